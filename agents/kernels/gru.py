"""The GRU's loop over time."""

from __future__ import annotations

import itertools
import math
from functools import partial
from typing import NamedTuple

import numpy as np
from numba import njit

from selfplay.agents.kernels import Arrays, as_rows, kernel, product
from selfplay.agents.threads import parts, together

GATED = 3  # a row takes this many times as long as its product alone
SEQUENCES = 32  # the fewest in a part, whose products would otherwise be too thin
ONE, HALF, SATURATED = np.array([1, 0.5, 8.5], np.float32)


class Gru(NamedTuple):
    """A stage that runs `Recurrent.step` over whole episodes, on what its input layer has seen."""

    weight: np.ndarray
    bias: np.ndarray
    lengths: np.ndarray

    def run(self, inputs: np.ndarray, noted: bool = True) -> _Unrolled:
        (weight, bias, lengths), seen = self, as_rows(inputs)
        agents, cost = math.prod(inputs.shape[1:-1]), GATED * weight.size * len(seen)
        cuts = parts(len(lengths), cost // len(lengths), fewest=-(-SEQUENCES // agents))
        ends = [agents * sum(lengths[: cut.stop].tolist()) for cut in cuts]
        rows = [slice(*pair) for pair in itertools.pairwise([0, *ends])]
        hidden = np.empty((len(seen), weight.shape[1]), seen.dtype)
        work = partial(_forward, weight, bias, noted, agents)
        notes = together(
            [
                partial(work, lengths[cut], seen[these], hidden[these])
                for cut, these in zip(cuts, rows, strict=True)
            ]
        )
        return _Unrolled(weight, rows, notes, hidden.reshape(*inputs.shape[:-1], -1))


class _Unrolled(NamedTuple):
    weight: np.ndarray
    rows: list[slice]  # of each part
    notes: list[Arrays]
    outputs: np.ndarray

    def back(
        self, by_outputs: np.ndarray, of_weights: bool = True, of_inputs: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        weight, by_hidden = self.weight, as_rows(by_outputs)
        by_seen = np.empty((len(by_hidden), len(weight)), weight.dtype)
        work = partial(_backward, weight)
        first, *rest = together(
            [
                partial(work, *notes, by_hidden[these], by_seen[these])
                for notes, these in zip(self.notes, self.rows, strict=True)
            ]
        )
        return sum(rest, first), by_seen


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
def _forward(
    weight: np.ndarray,
    bias: np.ndarray,
    noted: bool,
    agents: int,
    lengths: np.ndarray,
    seen: np.ndarray,
    hidden: np.ndarray,
) -> Arrays:
    """Fill in the `hidden` memory after each row. Return, in order of time, what `_backward` needs.

    `gates` get the reset gate, the share kept, and what was recalled for the `fresh` memory.
    """
    size, turned = weight.shape[1], weight.T.copy()
    order, running = by_time(lengths, agents)
    state, first = np.zeros((running[0], size), seen.dtype), 0
    gates = np.empty((len(seen) if noted else len(state), 3 * size), seen.dtype)
    fresh, before = np.empty_like(hidden[: len(gates)]), np.empty_like(hidden[: len(gates)])
    for count in running:
        product(state[:count], turned, gates[first * noted :][:count])
        for j in range(count):
            # Each loop touches few arrays, or it would not be vectorised.
            at, row = first * noted + j, order[first + j]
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
    return order, running, gates, fresh, before


@kernel
def _backward(
    weight: np.ndarray,
    order: np.ndarray,
    running: np.ndarray,
    gates: np.ndarray,
    fresh: np.ndarray,
    before: np.ndarray,
    by_hidden: np.ndarray,
    by_seen: np.ndarray,
) -> np.ndarray:
    """Fill in the slope in what was seen, and return those in the weight and the bias."""
    size, first = weight.shape[1], len(gates)
    total = np.zeros((running[0], size), gates.dtype)
    passed, by_weights = total.copy(), np.zeros(weight.size + len(weight), gates.dtype)
    by_recalled, by_bias = np.empty_like(gates), by_weights[weight.size :]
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
            for k in range(3 * size):
                by_bias[k] += by_recalled[at, k]
        product(by_recalled[first : first + count], weight, passed[:count])
    np.dot(by_recalled.T, before, by_weights[: weight.size].reshape(weight.shape))
    return by_weights
