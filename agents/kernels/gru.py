"""The GRU's loop over time."""

import math
from functools import partial
from typing import Any

import numpy as np
import torch
from numba import njit
from torch import Tensor

from selfplay.agents.kernels import ONE, as_rows, kernel, linear, refuse_second_derivatives, tracked
from selfplay.agents.threads import parts, together

SEQUENCES = 64  # the fewest in a part, whose products would otherwise be too thin
HALF, SATURATED = np.float32(0.5), np.float32(8.5)


def gru(projected: Tensor, weight: Tensor, bias: Tensor, lengths: np.ndarray) -> Tensor:
    """The state after each row of whole episodes, given W_ih·x + b_ih, and W_hh and b_hh."""
    if lengths.sum() != len(projected) or lengths.min() < 1:
        raise ValueError(f"episodes of lengths {lengths} do not make up {len(projected)} rows")
    if not projected.shape[-1] == len(weight) == 3 * weight.shape[1]:
        raise ValueError(f"{projected.shape} is incompatible with a GRU of {weight.shape}")
    saving = tracked(projected, weight, bias)
    states: Tensor = _GRU.apply(projected, weight, bias, lengths, saving)
    return states


class _GRU(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, projected: Tensor, weight: Tensor, bias: Tensor, lengths: np.ndarray, saving: bool
    ) -> Tensor:
        rows, agents = as_rows(projected), math.prod(projected.shape[1:-1])
        cost = 2 * weight.numel() * len(rows) // len(lengths)
        cuts = parts(len(lengths), cost, fewest=-(-SEQUENCES // agents))
        starts = agents * np.append(0, lengths.cumsum())
        ctx.runs = [slice(starts[cut.start], starts[cut.stop]) for cut in cuts]
        states = np.empty((len(rows), weight.shape[1]), np.float32)
        work = partial(_forward, as_rows(weight), as_rows(bias)[0], saving, agents)
        pairs = zip(cuts, ctx.runs, strict=True)
        ctx.saved = together([partial(work, lengths[c], rows[r], states[r]) for c, r in pairs])
        ctx.save_for_backward(weight)
        return torch.from_numpy(states.reshape(*projected.shape[:-1], -1))

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        refuse_second_derivatives()
        weight, grad = as_rows(ctx.saved_tensors[0]), as_rows(grads[0])
        grad_in = np.empty((len(grad), len(weight)), np.float32)
        pairs = zip(ctx.saved, ctx.runs, strict=True)
        found = together([partial(_backward, weight, *s, grad[r], grad_in[r]) for s, r in pairs])
        of_weights = (sum(rest, first) for first, *rest in zip(*found, strict=True))
        results = grad_in.reshape(*grads[0].shape[:-1], -1), *of_weights
        return *map(torch.from_numpy, results), None, None


@kernel
def by_time(lengths: np.ndarray, agents: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows in order of time, and how many there are at each.

    The longest episodes come first, so that those still running always do.
    """
    running, starts = np.zeros(lengths.max(), np.int64), lengths.cumsum() - lengths
    for length in lengths:
        running[:length] += agents
    order, free = np.empty(running.sum(), np.int64), running.cumsum() - running
    for wanted in range(len(running), 0, -1):
        for episode in np.flatnonzero(lengths == wanted):
            for time in range(wanted):
                for agent in range(agents):
                    order[free[time] + agent] = (starts[episode] + time) * agents + agent
                free[time] += agents
    return order, running


@njit(inline="always")
def _tanh(x: np.float32) -> np.float32:
    """Lambert's continued fraction, right to 1e-6. Unlike libm's tanh, it can be vectorised."""
    x = SATURATED if x > SATURATED else x
    x = -SATURATED if x < -SATURATED else x
    upper, lower = np.float32(27), ONE
    for k in range(13):
        upper, lower = np.float32(25 - 2 * k) * upper + x * x * lower, upper
    return x * lower / upper


@kernel
def _cell(
    projected: np.ndarray, order: np.ndarray, gates: np.ndarray, new: np.ndarray, state: np.ndarray
) -> None:
    """Advance each `state` by its row in `order`, and fill in the `new` candidate.

    `gates` come as W_hh·h + b_hh. Their first two thirds become the reset and update gates.
    """
    size = state.shape[1]
    for j, row in enumerate(order):
        # Each loop touches few arrays, or it would not be vectorised.
        for k in range(2 * size):
            gates[j, k] = HALF + HALF * _tanh(HALF * (projected[row, k] + gates[j, k]))
        update, recalled, offered = gates[j, size:], gates[j, 2 * size :], projected[row, -size:]
        for k in range(size):
            new[j, k] = _tanh(offered[k] + gates[j, k] * recalled[k])
        for k in range(size):
            state[j, k] = new[j, k] + update[k] * (state[j, k] - new[j, k])


@kernel
def _forward(
    weight: np.ndarray,
    bias: np.ndarray,
    saving: bool,
    agents: int,
    lengths: np.ndarray,
    projected: np.ndarray,
    states: np.ndarray,
) -> tuple[np.ndarray, ...]:
    """Fill in the `states`. Return, in order of time, what `_backward` needs."""
    size, matrix = weight.shape[1], linear.transpose(weight, np.empty_like(weight))
    order, running = by_time(lengths, agents)
    state, first = np.zeros((running[0], size), np.float32), 0
    gates = np.empty((len(states) if saving else len(state), 3 * size), np.float32)
    new, before = np.empty_like(states[: len(gates)]), np.empty_like(states[: len(gates)])
    for count in running:
        at, rows = slice(first * saving, first * saving + count), order[first : first + count]
        for j in range(count * saving):
            for k in range(size):
                before[first + j, k] = state[j, k]
        linear.forward(state[:count], matrix, bias, False, gates[at])
        _cell(projected, rows, gates[at], new[at], state)
        for j, row in enumerate(rows):
            for k in range(size):
                states[row, k] = state[j, k]
        first += count
    return order, running, gates, new, before


@kernel
def _backward(
    weight: np.ndarray,
    order: np.ndarray,
    running: np.ndarray,
    gates: np.ndarray,
    new: np.ndarray,
    before: np.ndarray,
    grad_out: np.ndarray,
    grad_in: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Fill in `grad_in`, and return the gradients of the weight and the bias."""
    size, first = weight.shape[1], len(gates)
    total = np.zeros((running[0], size), np.float32)  # the gradient of each state
    grad_weight, grad_bias = np.zeros_like(weight), np.zeros(len(weight), np.float32)
    grad_gates, grad_before = np.empty_like(gates[: len(total)]), np.empty_like(total)
    for count in running[::-1]:
        first -= count
        for j in range(count):
            at, row = first + j, order[first + j]
            update, recalled = gates[at, size:], gates[at, 2 * size :]
            grad_update, grad_new = grad_in[row, size:], grad_in[row, 2 * size :]
            for k in range(size):
                total[j, k] += grad_out[row, k]
            for k in range(size):
                grad_new[k] = total[j, k] * (ONE - update[k]) * (ONE - new[at, k] * new[at, k])
            for k in range(size):
                total[j, k] *= update[k]
            for k in range(size):
                grad_update[k] = total[j, k] * (ONE - update[k]) * (before[at, k] - new[at, k])
            for k in range(size):
                grad_in[row, k] = grad_new[k] * recalled[k] * gates[at, k] * (ONE - gates[at, k])
            for k in range(2 * size):
                grad_gates[j, k] = grad_in[row, k]
            grad_recalled = grad_gates[j, 2 * size :]
            for k in range(size):
                grad_recalled[k] = grad_new[k] * gates[at, k]
        given = grad_gates[:count], before[first : first + count], weight, before[:0]
        linear.backward(*given, grad_before[:count], grad_weight, grad_bias)
        for j in range(count):
            for k in range(size):
                total[j, k] += grad_before[j, k]
    return grad_weight, grad_bias
