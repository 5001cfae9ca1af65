"""MADDPG's `CentralCritic`, with its layers in order, on rows in which each team lies together."""

from __future__ import annotations

import numpy as np

from selfplay.agents.kernels import Arrays, kernel, product
from selfplay.agents.kernels.choice import ZERO
from selfplay.agents.kernels.perceptron import layer_slope, stop_at_rectifiers


@kernel
def judge(
    matrices: Arrays, biases: Arrays, agents: int, rows: np.ndarray, as_mates: np.ndarray
) -> tuple[np.ndarray, Arrays]:
    """Each row's value, and notes. Unless `as_mates` is empty, teammates are seen in those rows."""
    of_own, of_mates = _halves(matrices[1], agents)
    own = _rectified(_times(rows, matrices[0].T), biases[0].reshape(1, -1))
    if len(as_mates):
        told = _rectified(_times(as_mates, matrices[0].T), biases[0].reshape(1, -1))
        total = _team_sum(told, agents)
        for row in range(len(told)):
            for k in range(told.shape[1]):
                told[row, k] = total[row // agents, k] - told[row, k]
    else:
        told, of_own = _team_sum(own, agents), of_own - of_mates
    heard = _times(told, of_mates.T)
    for row in heard:
        row += biases[1]
    hidden = _rectified(_times(own, of_own.T), heard)
    return np.dot(hidden, matrices[2][0]) + biases[2][0], (own, told, hidden)


@kernel
def by_weights(
    matrices: Arrays, agents: int, rows: np.ndarray, notes: Arrays, by_values: np.ndarray
) -> np.ndarray:
    """A loss's slope in every layer, after `judge` without `as_mates`."""
    (own, told, hidden), (of_own, of_mates) = notes, _halves(matrices[1], agents)
    by_hidden = _by_hidden(matrices[2][0], hidden, by_values)
    by_heard = _team_sum(by_hidden, agents)
    by_own, by_told = _times(by_hidden, of_own - of_mates), _times(by_heard, of_mates)
    for row in range(len(own)):
        for k in range(own.shape[1]):
            total = by_own[row, k] + by_told[row // agents, k]
            by_own[row, k] = total if own[row, k] > 0 else ZERO
    first = np.dot(by_hidden.T, own)
    second = (np.dot(by_heard.T, told) - first) / np.float32(max(agents - 1, 1))
    middle = np.hstack((first, second)).ravel(), _team_sum(by_heard, len(by_heard))[0]
    last = layer_slope(by_values.reshape(1, -1), hidden)
    return np.concatenate((layer_slope(by_own.T, rows), *middle, last))


@kernel
def by_rows(matrices: Arrays, agents: int, notes: Arrays, by_values: np.ndarray) -> np.ndarray:
    """A loss's slope in the agents' own rows, after `judge` with `as_mates`."""
    own, _, hidden = notes
    by_own = _times(_by_hidden(matrices[2][0], hidden, by_values), _halves(matrices[1], agents)[0])
    stop_at_rectifiers(by_own, own)
    return _times(by_own, matrices[0])


@kernel
def _halves(matrix: np.ndarray, agents: int) -> tuple[np.ndarray, np.ndarray]:
    """What multiplies an agent's own encoding, and the sum of its teammates'."""
    width = len(matrix)
    return matrix[:, :width].copy(), matrix[:, width:] * np.float32(1 / max(agents - 1, 1))


@kernel
def _times(rows: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    outputs = np.empty((len(rows), matrix.shape[1]), rows.dtype)
    product(rows, np.ascontiguousarray(matrix), outputs)
    return outputs


@kernel
def _rectified(rows: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """In place, after adding offsets that each serve an equal run of rows."""
    run = len(rows) // len(offsets)
    for row in range(len(rows)):
        offset = offsets[row // run]
        for k in range(len(offset)):
            total = rows[row, k] + offset[k]
            rows[row, k] = ZERO if total < 0 else total
    return rows


@kernel
def _team_sum(rows: np.ndarray, agents: int) -> np.ndarray:
    total = np.zeros((len(rows) // agents, rows.shape[1]), rows.dtype)
    for row in range(len(rows)):
        for k in range(rows.shape[1]):
            total[row // agents, k] += rows[row, k]
    return total


@kernel
def _by_hidden(last: np.ndarray, hidden: np.ndarray, by_values: np.ndarray) -> np.ndarray:
    slope = np.empty_like(hidden)
    for row in range(len(hidden)):
        by_value = by_values[row]
        for k in range(len(last)):
            passed = by_value * last[k]
            slope[row, k] = passed if hidden[row, k] > 0 else ZERO
    return slope
