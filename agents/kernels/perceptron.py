"""Linear layers and their rectifiers, on blocks of rows that stay in cache from first to last."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from selfplay.agents.kernels import as_rows, block_rows, kernel
from selfplay.agents.threads import parts, together


class Net(NamedTuple):
    """A stage of linear layers."""

    weights: np.ndarray  # each layer's matrix and then its bias, all in one vector
    sizes: np.ndarray  # of the inputs, and of each layer's outputs
    rectifiers: int  # the first so many layers have one
    block: int  # rows

    @staticmethod
    def of(arrays: Sequence[np.ndarray], rectifiers: int) -> Net:
        """From each layer's matrix and then its bias."""
        sizes = np.array([arrays[0].shape[1], *map(len, arrays[1::2])])
        block = block_rows(max(matrix.size for matrix in arrays[::2]))
        return Net(np.concatenate(arrays, None), sizes, rectifiers, block)

    def run(self, inputs: np.ndarray, noted: bool = True) -> _Run:
        rows, sizes = as_rows(inputs), self.sizes.tolist()
        outputs = np.empty((len(rows), sizes[-1]), rows.dtype)
        hidden = np.empty((len(rows) * noted, sum(sizes[1:-1])), rows.dtype)
        self.in_parts(_forward, rows, hidden, outputs)
        return _Run(self, rows, hidden, outputs.reshape(*inputs.shape[:-1], sizes[-1]))

    def in_parts(self, work: Any, *by_row: np.ndarray) -> list[Any]:
        cuts = parts(len(by_row[0]), len(self.weights))
        if len(cuts) == 1:
            return [work(*self, *by_row)]
        return together([partial(work, *self, *(array[cut] for array in by_row)) for cut in cuts])


class _Run(NamedTuple):
    net: Net
    rows: np.ndarray
    hidden: np.ndarray  # block after block
    outputs: np.ndarray

    def back(
        self, by_outputs: np.ndarray, of_weights: bool = True, of_inputs: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        net, rows, hidden, outputs = self
        by_rows = np.empty((len(rows) * of_inputs, rows.shape[1]), rows.dtype)
        work = partial(_backward, of_weights)
        first, *rest = net.in_parts(
            work, rows, hidden, as_rows(outputs), as_rows(by_outputs), by_rows
        )
        return sum(rest, first), by_rows


@kernel
def stop_at_rectifiers(slope: np.ndarray, outputs: np.ndarray) -> None:
    """No slope passes a rectifier whose output was 0."""
    flat, active = slope.reshape(-1), outputs.reshape(-1)
    for k in range(len(flat)):
        flat[k] = flat[k] if active[k] > 0 else np.float32(0)


@kernel
def layer_slope(by_outputs: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """In a layer's matrix and then its bias, from that in its outputs: a column for each row."""
    by_bias = np.dot(by_outputs, np.ones(len(rows), rows.dtype))
    return np.concatenate((np.dot(by_outputs, rows).ravel(), by_bias))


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
    size: int,
    rows: np.ndarray,
    hidden: np.ndarray,
    outputs: np.ndarray,
) -> None:
    depth = len(sizes) - 1
    spare, turned = np.empty((size, hidden.shape[1]), rows.dtype), np.empty_like(weights)
    many = len(rows) > 2 * size  # enough to repay transposing the matrices
    for number in range(depth * many):
        matrix, other = _layer(weights, sizes, number)[0], _layer(turned, sizes, number)[0]
        other = other.reshape(matrix.T.shape)
        for j in range(len(other)):
            for k in range(len(matrix)):
                other[j, k] = matrix[k, j]
    for first in range(0, len(rows), size):
        these = slice(first, first + size)
        below = rows[these]
        block = hidden[these] if len(hidden) else spare[: len(below)]
        for number in range(depth):
            matrix, bias = _layer(weights, sizes, number)
            above = outputs[these] if number == depth - 1 else _units(block, sizes, number)
            if many:
                np.dot(below, _layer(turned, sizes, number)[0].reshape(matrix.T.shape), above)
            else:
                np.dot(below, matrix.T, above)
            floor = np.float32(0 if number < rectifiers else -np.inf)
            for j in range(len(above)):
                for k in range(len(bias)):
                    total = above[j, k] + bias[k]
                    above[j, k] = floor if total < floor else total  # max() would hide a NaN
            below = above


@kernel
def _backward(
    of_weights: bool,
    weights: np.ndarray,
    sizes: np.ndarray,
    rectifiers: int,
    size: int,
    rows: np.ndarray,
    hidden: np.ndarray,
    outputs: np.ndarray,
    by_outputs: np.ndarray,
    by_rows: np.ndarray,
) -> np.ndarray:
    """The slope of the weights. That of the rows goes into `by_rows`, unless it is empty."""
    by_weights = np.zeros(len(weights) * of_weights, weights.dtype)
    latest = np.empty_like(by_weights)
    spare = np.empty((size, hidden.shape[1]), rows.dtype)
    for first in range(0, len(rows), size):
        these = slice(first, first + size)
        above, slope, block = outputs[these], by_outputs[these].copy(), hidden[these]
        for number in range(len(sizes) - 2, -1, -1):
            below = _units(block, sizes, number - 1) if number else rows[these]
            if number < rectifiers:
                stop_at_rectifiers(slope, above)
            if of_weights:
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
