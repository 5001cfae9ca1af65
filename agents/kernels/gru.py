"""The GRU's loop over time."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
import torch
from numba import njit
from torch import Tensor

from selfplay.agents.episodes import step_indices
from selfplay.agents.kernels import block_rows, kernel
from selfplay.agents.threads import parts, together

GATED = 3  # a row takes this many times as long as its product alone
SEQUENCES = 32  # the fewest in a part, whose products would otherwise be too thin
ONE, HALF, SATURATED = np.array([1, 0.5, 8.5], np.float32)


def by_time(lengths: np.ndarray, agents: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows in order of time, and how many there are at each.

    The longest episodes come first, so that those still running always do.
    """
    time, episode = step_indices(lengths)
    steps = np.lexsort((episode, -lengths[episode], time))
    return (steps[:, None] * agents + np.arange(agents)).ravel(), np.bincount(time) * agents


class Unroll(torch.autograd.Function):
    """`Recurrent.step` over whole episodes, given what its input layer has `seen`."""

    @staticmethod
    def forward(
        ctx: Any, seen: Tensor, weight: Tensor, bias: Tensor, lengths: np.ndarray
    ) -> Tensor:
        agents, rows = seen.shape[1:-1].numel(), seen.flatten(0, -2)
        bounds, cost = agents * np.append(0, lengths.cumsum()), GATED * weight.numel() * len(rows)
        cuts = parts(len(lengths), cost // len(lengths), fewest=-(-SEQUENCES // agents))
        ctx.parts = [
            (slice(bounds[cut.start], bounds[cut.stop]), by_time(lengths[cut], agents))
            for cut in cuts
        ]
        hidden = seen.new_empty(*seen.shape[:-1], weight.shape[1])
        by_row = hidden.flatten(0, -2)
        notes = torch.empty_like(rows), torch.empty_like(by_row), torch.empty_like(by_row)
        ctx.save_for_backward(weight, *notes)
        _in_parts(_forward, ctx.parts, (weight, bias), (rows, by_row, *notes))
        return hidden

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        (weight, *notes), by_hidden = ctx.saved_tensors, gradients[0].contiguous()
        by_seen, by_recalled = torch.empty_like(notes[0]), torch.empty_like(notes[0])
        by_row = by_hidden.flatten(0, -2), *notes, by_seen, by_recalled
        by_weight = sum(map(torch.from_numpy, _in_parts(_backward, ctx.parts, (weight,), by_row)))
        assert isinstance(by_weight, Tensor)
        return by_seen.view(*by_hidden.shape[:-1], -1), by_weight, by_recalled.sum(0), None


def _in_parts(
    work: Any, cuts: list[Any], shared: tuple[Tensor, ...], by_row: tuple[Tensor, ...]
) -> list[Any]:
    whole, cut = ([each.detach().numpy() for each in group] for group in (shared, by_row))
    work = partial(work, block_rows(whole[0].size), *whole)
    return together([partial(work, *order, *(a[rows] for a in cut)) for rows, order in cuts])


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
def _product(rows: np.ndarray, matrix: np.ndarray, out: np.ndarray, size: int) -> None:
    for first in range(0, len(rows), size):
        np.dot(rows[first : first + size], matrix, out[first : first + size])


@kernel
def _forward(
    block: int,
    weight: np.ndarray,
    bias: np.ndarray,
    order: np.ndarray,
    running: np.ndarray,
    seen: np.ndarray,
    hidden: np.ndarray,
    gates: np.ndarray,
    fresh: np.ndarray,
    before: np.ndarray,
) -> None:
    """Fill in the `hidden` memory after each row and, in order of time, what `_backward` needs.

    `gates` get the reset gate, the share kept, and what was recalled for the `fresh` memory.
    """
    size, turned = weight.shape[1], weight.T.copy()
    state, first = np.zeros((running[0], size), seen.dtype), 0
    for count in running:
        _product(state[:count], turned, gates[first : first + count], block)
        for j in range(count):
            # Each loop touches few arrays, or it would not be vectorised.
            at, row = first + j, order[first + j]
            for k in range(2 * size):
                total = seen[row, k] + gates[at, k] + bias[k]
                gates[at, k] = HALF + HALF * _tanh(HALF * total)
            recalled, offered, offset = gates[at, 2 * size :], seen[row, 2 * size :], bias[-size:]
            for k in range(size):
                recalled[k] += offset[k]
            for k in range(size):
                fresh[at, k] = _tanh(offered[k] + gates[at, k] * recalled[k])
            kept = gates[at, size:]
            for k in range(size):
                before[at, k] = state[j, k]
            for k in range(size):
                state[j, k] = fresh[at, k] + kept[k] * (state[j, k] - fresh[at, k])
            for k in range(size):
                hidden[row, k] = state[j, k]
        first += count


@kernel
def _backward(
    block: int,
    weight: np.ndarray,
    order: np.ndarray,
    running: np.ndarray,
    by_hidden: np.ndarray,
    gates: np.ndarray,
    fresh: np.ndarray,
    before: np.ndarray,
    by_seen: np.ndarray,
    by_recalled: np.ndarray,
) -> np.ndarray:
    """Fill in the last two slopes, the second in order of time, and return that of the weight."""
    size, first = weight.shape[1], len(gates)
    total = np.zeros((running[0], size), gates.dtype)
    passed = total.copy()
    for count in running[::-1]:
        first -= count
        for j in range(count):
            at, row = first + j, order[first + j]
            kept, recalled = gates[at, size:], gates[at, 2 * size :]
            by_kept, by_fresh = by_seen[row, size:], by_seen[row, 2 * size :]
            for k in range(size):
                total[j, k] += passed[j, k] + by_hidden[row, k]
            for k in range(size):
                by_fresh[k] = total[j, k] * (ONE - kept[k]) * (ONE - fresh[at, k] * fresh[at, k])
            for k in range(size):
                total[j, k] *= kept[k]
            for k in range(size):
                by_kept[k] = total[j, k] * (ONE - kept[k]) * (before[at, k] - fresh[at, k])
            for k in range(size):
                by_seen[row, k] = by_fresh[k] * recalled[k] * gates[at, k] * (ONE - gates[at, k])
            for k in range(2 * size):
                by_recalled[at, k] = by_seen[row, k]
            by_offer = by_recalled[at, 2 * size :]
            for k in range(size):
                by_offer[k] = by_fresh[k] * gates[at, k]
        _product(by_recalled[first : first + count], weight, passed[:count], block)
    return np.dot(by_recalled.T, before)
