"""A rectified layer averaged over a team, without ever holding all the agents' outputs."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from selfplay.agents.kernels import as_rows, block_rows, kernel
from selfplay.agents.kernels.choice import ZERO


class Pool(NamedTuple):
    """From [M, N, inputs] to [M, outputs]. It comes first, so no slope goes on to its inputs."""

    matrix: np.ndarray
    bias: np.ndarray

    def run(self, inputs: np.ndarray, noted: bool = True) -> _Pooled:
        rows, block = as_rows(inputs), block_rows(self.matrix.size)
        active = np.empty((len(rows) if noted else block, len(self.bias)), np.uint8)
        means = _forward(*self, block, inputs.shape[1], noted, rows, active)
        return _Pooled(block, rows, active, means)


class _Pooled(NamedTuple):
    block: int
    rows: np.ndarray
    active: np.ndarray
    outputs: np.ndarray

    def gradient(self, by_outputs: np.ndarray) -> np.ndarray:
        return _backward(self.block, self.rows, self.active, by_outputs)


@kernel
def _forward(
    matrix: np.ndarray,
    bias: np.ndarray,
    block: int,
    agents: int,
    noted: bool,
    rows: np.ndarray,
    active: np.ndarray,
) -> np.ndarray:
    turned, share = matrix.T.copy(), np.float32(1 / agents)
    means = np.zeros((len(rows) // agents, len(bias)), rows.dtype)
    above = np.empty((block, len(bias)), rows.dtype)
    for first in range(0, len(rows), block):
        below = rows[first : first + block]
        np.dot(below, turned, above[: len(below)])
        for j in range(len(below)):
            m, at = (first + j) // agents, first * noted + j
            for k in range(len(bias)):
                total = above[j, k] + bias[k]
                means[m, k] += ZERO if total < 0 else share * total
                active[at, k] = total > 0
    return means


@kernel
def _backward(block: int, rows: np.ndarray, active: np.ndarray, by_means: np.ndarray) -> np.ndarray:
    agents, width = len(rows) // len(by_means), active.shape[1]
    by_turned, by_bias = np.zeros((rows.shape[1], width), rows.dtype), np.zeros(width, rows.dtype)
    slope, latest = np.empty((block, width), rows.dtype), np.empty_like(by_turned)
    for first in range(0, len(rows), block):
        below = rows[first : first + block]
        for j in range(len(below)):
            m = (first + j) // agents
            for k in range(width):
                passed = by_means[m, k] * np.float32(active[first + j, k])
                slope[j, k] = passed
                by_bias[k] += passed
        by_turned += np.dot(below.T, slope[: len(below)], latest)
    return np.concatenate((by_turned.T.flatten(), by_bias)) / np.float32(agents)
