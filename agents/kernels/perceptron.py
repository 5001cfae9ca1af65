"""A run of linear layers, ReLUs and a mean over agents, as one operation of autograd."""

import functools
import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from selfplay.agents.kernels import refuse_second_derivatives, stack, tracked
from selfplay.agents.kernels.stack import HIDDEN, MEAN, RECTIFIED, RECTIFY, UNITS
from selfplay.agents.threads import parts, together

WRITING = 24  # multiplications that take as long as writing one output, which thin layers mostly do


def perceptron(inputs: Tensor, kinds: Sequence[int], weights: Sequence[Tensor]) -> Tensor:
    """`weights` holds each linear layer's matrix and bias. One layer may pool over axis −2."""
    if tracked(inputs, *weights):
        return _Perceptron.apply(kinds, inputs, *weights)
    return _run(inputs, kinds, weights, keep=False)[0]


class _Perceptron(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, kinds: Sequence[int], inputs: Tensor, *weights: Tensor) -> Tensor:
        result, *ctx.saved = _run(inputs, kinds, weights, keep=True)
        # So that autograd notices a change in place to one that `backward` reads.
        ctx.save_for_backward(inputs, result if kinds[-1] == RECTIFIED else None, *weights)
        return result

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        refuse_second_derivatives()
        plan, flat, cuts, (rows, hidden, out) = ctx.saved
        (inputs, _, *weights), (_, of_inputs, *of_weights) = ctx.saved_tensors, ctx.needs_input_grad
        grad_rows = np.empty((len(rows) * of_inputs, rows.shape[1]), np.float32)
        arrays = rows, hidden, out, grad_rows, _by_group(grads[0], out.shape)
        work = partial(stack.backward, plan, flat, any(of_weights))
        first, *rest = together([partial(work, *(each[cut] for each in arrays)) for cut in cuts])
        found, start = sum(rest, first), 0
        results = [torch.from_numpy(grad_rows.reshape(inputs.shape)) if of_inputs else None]
        for weight, wanted in zip(weights, of_weights, strict=True):
            part = found[start : (start := start + weight.numel())].reshape(weight.shape)
            results.append(torch.from_numpy(part) if wanted else None)
        return None, *results


def _run(
    inputs: Tensor, kinds: Sequence[int], weights: Sequence[Tensor], keep: bool
) -> tuple[Tensor, np.ndarray, np.ndarray, list[slice], tuple[np.ndarray, ...]]:
    """The result, and what `backward` needs if the hidden values are to be kept."""
    *leading, width = inputs.shape
    group, given = leading.pop() if MEAN in kinds else 1, [w.detach().numpy() for w in weights]
    plan, cost = _planned(group, width, tuple(kinds), tuple(each.shape for each in given))
    count, flat = math.prod(leading), np.concatenate([*given, np.empty(0, np.float32)], axis=None)
    out = np.empty((count, plan[-1, UNITS]), np.float32)
    hidden = np.empty((count * keep, plan[-1, HIDDEN]), np.float32)
    arrays, cuts = (_by_group(inputs, (count, group * width)), hidden, out), parts(count, cost)
    together([partial(stack.forward, plan, flat, *(each[cut] for each in arrays)) for cut in cuts])
    return torch.from_numpy(out.reshape(*leading, out.shape[1])), plan, flat, cuts, arrays


def _by_group(values: Tensor, shape: tuple[int, ...]) -> np.ndarray:
    return np.ascontiguousarray(values.detach().numpy()).reshape(shape)


@functools.cache
def _planned(
    group: int, width: int, kinds: tuple[int, ...], shapes: tuple[tuple[int, ...], ...]
) -> tuple[np.ndarray, int]:
    """A plan for `stack`, and the multiplications that a group takes."""
    plan, given = [(0, group, width, 0, 0)], iter(shapes)
    weights = hidden = cost = 0
    for kind in kinds:
        size = 0
        if kind == MEAN:
            group = 1
        elif kind != RECTIFY:
            matrix, bias = next(given), next(given)
            if matrix != (*bias, width):
                raise ValueError(f"{width} inputs are incompatible with a layer of {matrix}")
            size, width = matrix[0] * (width + 1), bias[0]
        cost += group * (size + WRITING * width)
        plan.append((kind, group, width, weights, hidden))
        weights, hidden = weights + size, hidden + group * width
    return np.array(plan), cost
