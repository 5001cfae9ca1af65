"""QMIX's monotonic mixer. Inside, steps lie along the last axis, so that loops are long."""

from __future__ import annotations

import numpy as np

from selfplay.agents.kernels import Arrays, kernel
from selfplay.agents.kernels.choice import ONE, ZERO, exp
from selfplay.agents.kernels.perceptron import layer_slope, stop_at_rectifiers


@kernel
def mix(
    matrices: Arrays, biases: Arrays, state: np.ndarray, q: np.ndarray
) -> tuple[np.ndarray, Arrays]:
    """Q_tot from q, [N, M], and notes for `unmix`. Layers are in `MonotonicMixer`'s order."""
    size, hidden = matrices[2].shape
    embedded = _affine(matrices[0], biases[0], state.T)
    rectified, mixed = embedded[:-size].reshape(-1), embedded[-size:]
    for k in range(len(rectified)):
        rectified[k] = ZERO if rectified[k] < 0 else rectified[k]
    first = _affine(matrices[1], biases[1], embedded[:hidden])
    second = _affine(matrices[2], biases[2], embedded[hidden : 2 * hidden])
    worth = _affine(matrices[3], biases[3], embedded[2 * hidden : -size])[0]
    for k in range(size):
        for i in range(len(q)):
            for m in range(len(worth)):
                mixed[k, m] += q[i, m] * abs(first[i * size + k, m])
        for m in range(len(worth)):
            total = mixed[k, m]
            mixed[k, m] = (ZERO if total < 0 else total) + (exp(min(total, ZERO)) - ONE)
        for m in range(len(worth)):
            worth[m] += mixed[k, m] * abs(second[k, m])
    return worth, (embedded, first, second)


@kernel
def unmix(
    matrices: Arrays, state: np.ndarray, q: np.ndarray, notes: Arrays, by_worth: np.ndarray
) -> np.ndarray:
    """A loss's slopes in q, as [M, N], and then in every layer, all in one vector."""
    (embedded, first, second), (size, hidden) = notes, matrices[2].shape
    by_embedded, by_q = np.empty_like(embedded), np.zeros_like(q)
    by_first, by_second = np.empty_like(first), np.empty_like(second)
    mixed, by_total = embedded[-size:], by_embedded[-size:]
    for k in range(size):
        for m in range(len(by_worth)):
            by_second[k, m] = by_worth[m] * mixed[k, m] * np.sign(second[k, m])
        for m in range(len(by_worth)):
            by_total[k, m] = by_worth[m] * abs(second[k, m]) * min(mixed[k, m] + ONE, ONE)
        for i in range(len(q)):
            at = i * size + k
            for m in range(len(by_worth)):
                by_first[at, m] = by_total[k, m] * q[i, m] * np.sign(first[at, m])
            for m in range(len(by_worth)):
                by_q[i, m] += by_total[k, m] * abs(first[at, m])
    by_layers = (
        _back(matrices[1], by_first, embedded, by_embedded, 0),
        _back(matrices[2], by_second, embedded, by_embedded, hidden),
        _back(matrices[3], by_worth.reshape(1, -1), embedded, by_embedded, 2 * hidden),
    )
    return np.concatenate((by_q.T.flatten(), layer_slope(by_embedded, state), *by_layers))


@kernel
def _affine(matrix: np.ndarray, bias: np.ndarray, columns: np.ndarray) -> np.ndarray:
    above = np.dot(matrix, columns)
    for k in range(len(above)):
        offset = bias[k]
        for m in range(above.shape[1]):
            above[k, m] += offset
    return above


@kernel
def _back(
    matrix: np.ndarray, by_above: np.ndarray, below: np.ndarray, by_below: np.ndarray, start: int
) -> np.ndarray:
    """Through a layer that takes the rectified units from `start` on. Returns its own slope."""
    these = slice(start, start + matrix.shape[1])
    stop_at_rectifiers(np.dot(matrix.T, by_above, by_below[these]), below[these])
    return layer_slope(by_above, below[these].T)
