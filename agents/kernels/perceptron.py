"""Linear layers and their rectifiers, on blocks of rows that stay in cache from first to last."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from selfplay.agents.kernels import kernel
from selfplay.agents.threads import parts, together

BLOCK = 192  # rows


class Net(NamedTuple):
    weights: np.ndarray  # each layer's matrix and then its bias, all in one vector
    sizes: np.ndarray  # of the inputs, and of each layer's outputs
    rectifiers: int  # the first so many layers have one

    @staticmethod
    def of(weights: Sequence[Tensor], rectifiers: int) -> Net:
        arrays = [each.detach().numpy() for each in weights]
        sizes = np.array([arrays[0].shape[1], *map(len, arrays[1::2])])
        return Net(np.concatenate(arrays, None), sizes, rectifiers)

    def run(self, inputs: Tensor, noted: bool) -> tuple[np.ndarray, np.ndarray]:
        """The outputs and, if `noted`, the hidden layers, block after block."""
        rows = _as_rows(inputs)
        outputs = np.empty((len(rows), self.sizes[-1]), rows.dtype)
        hidden = np.empty((len(rows) * noted, self.sizes[1:-1].sum()), rows.dtype)
        cuts = parts(len(rows), len(self.weights))
        together([partial(_forward, *self, rows[cut], hidden[cut], outputs[cut]) for cut in cuts])
        return outputs.reshape(*inputs.shape[:-1], outputs.shape[1]), hidden


class Fused(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, rectifiers: int, *weights: Tensor) -> Tensor:
        ctx.net, ctx.shapes = Net.of(weights, rectifiers), [each.shape for each in weights]
        outputs, hidden = ctx.net.run(inputs, noted=True)
        ctx.save_for_backward(inputs, torch.from_numpy(hidden), torch.from_numpy(outputs))
        return torch.from_numpy(outputs)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        if torch.is_grad_enabled():
            raise RuntimeError("second derivatives need the network to run `layer_by_layer`")
        net, saved, of_inputs = ctx.net, ctx.saved_tensors, ctx.needs_input_grad[0]
        rows, *others = map(_as_rows, (*saved, *gradients))
        by_rows = np.empty((len(rows) * of_inputs, rows.shape[1]), rows.dtype)
        cuts, by_row = parts(len(rows), len(net.weights)), (rows, *others, by_rows)
        jobs = [partial(_backward, *net, *(array[cut] for array in by_row)) for cut in cuts]
        first, *rest = together(jobs)
        flat = torch.from_numpy(sum(rest, first))
        by_weights = flat.split_with_sizes([shape.numel() for shape in ctx.shapes])
        by_inputs = torch.from_numpy(by_rows.reshape(saved[0].shape)) if of_inputs else None
        return by_inputs, None, *map(Tensor.view, by_weights, ctx.shapes)


def _as_rows(tensor: Tensor) -> np.ndarray:
    array = np.ascontiguousarray(tensor.detach().numpy())
    return array if array.ndim == 2 else array.reshape(-1, array.shape[-1])


@kernel
def _layer(weights: np.ndarray, sizes: np.ndarray, number: int) -> tuple[np.ndarray, np.ndarray]:
    """A layer's matrix and bias, as views of all the weights."""
    start = 0
    for k in range(number):
        start += (sizes[k] + 1) * sizes[k + 1]
    inputs, outputs = sizes[number], sizes[number + 1]
    end = start + inputs * outputs
    return weights[start:end].reshape(outputs, inputs), weights[end : end + outputs]


@kernel
def _units(block: np.ndarray, sizes: np.ndarray, number: int) -> np.ndarray:
    """A hidden layer's outputs, which lie together within their block."""
    start, count = 0, len(block)
    for k in range(number):
        start += count * sizes[k + 1]
    return block.reshape(-1)[start : start + count * sizes[number + 1]].reshape(count, -1)


@kernel
def _forward(
    weights: np.ndarray,
    sizes: np.ndarray,
    rectifiers: int,
    rows: np.ndarray,
    hidden: np.ndarray,
    outputs: np.ndarray,
) -> None:
    depth, spare = len(sizes) - 1, np.empty((BLOCK, hidden.shape[1]), rows.dtype)
    for first in range(0, len(rows), BLOCK):
        these = slice(first, first + BLOCK)
        below = rows[these]
        block = hidden[these] if len(hidden) else spare[: len(below)]
        for number in range(depth):
            matrix, bias = _layer(weights, sizes, number)
            above = outputs[these] if number == depth - 1 else _units(block, sizes, number)
            np.dot(below, matrix.T, above)
            floor = np.float32(0 if number < rectifiers else -np.inf)
            for j in range(len(above)):
                for k in range(len(bias)):
                    total = above[j, k] + bias[k]
                    above[j, k] = floor if total < floor else total  # max() would hide a NaN
            below = above


@kernel
def _backward(
    weights: np.ndarray,
    sizes: np.ndarray,
    rectifiers: int,
    rows: np.ndarray,
    hidden: np.ndarray,
    outputs: np.ndarray,
    by_outputs: np.ndarray,
    by_rows: np.ndarray,
) -> np.ndarray:
    """The slope of the weights. That of the rows goes into `by_rows`, unless it is empty."""
    by_weights, latest = np.zeros_like(weights), np.empty_like(weights)
    spare = np.empty((BLOCK, hidden.shape[1]), rows.dtype)
    for first in range(0, len(rows), BLOCK):
        these = slice(first, first + BLOCK)
        above, slope, block = outputs[these], by_outputs[these].copy(), hidden[these]
        for number in range(len(sizes) - 2, -1, -1):
            below = _units(block, sizes, number - 1) if number else rows[these]
            if number < rectifiers:
                flat, active = slope.reshape(-1), above.reshape(-1)
                for k in range(len(flat)):
                    flat[k] = flat[k] if active[k] > 0 else np.float32(0)
            by_matrix, by_bias = _layer(latest, sizes, number)
            np.dot(slope.T, below, by_matrix)
            by_bias[:] = 0
            for j in range(len(slope)):
                for k in range(len(by_bias)):
                    by_bias[k] += slope[j, k]
            matrix, above = _layer(weights, sizes, number)[0], below
            if number:
                slope = np.dot(slope, matrix, _units(spare[: len(block)], sizes, number - 1))
            elif len(by_rows):
                np.dot(slope, matrix, by_rows[these])
        for k in range(len(latest)):
            by_weights[k] += latest[k]
    return by_weights
