"""A softmax over the available actions, on rows of logits."""

from __future__ import annotations

import math

import numpy as np
from numba import njit

from selfplay.agents.kernels import kernel

UNAVAILABLE = -1e9  # finite, so that a row with no action available gives no NaN
NEGLIGIBLE = -30  # this far below the greatest logit, a probability counts as 0


@njit(inline="always")
def _weigh(
    logits: np.ndarray,
    available: np.ndarray,
    m: int,
    shifted: np.ndarray,
    odds: np.ndarray,
    at: int,
) -> np.float32:
    """Write row m less its greatest logit, and the exponentials of that. Returns their sum."""
    top, total = np.float32(UNAVAILABLE), np.float32(0)
    for k in range(logits.shape[1]):
        shifted[at, k] = logits[m, k] if available[m, k] else UNAVAILABLE
        top = max(top, shifted[at, k])
    for k in range(logits.shape[1]):
        shifted[at, k] -= top
        odds[at, k] = 0 if shifted[at, k] < NEGLIGIBLE else math.exp(shifted[at, k])
        total += odds[at, k]
    return total


@kernel
def draw(logits: np.ndarray, available: np.ndarray, dice: np.ndarray) -> np.ndarray:
    """An action for each row, from a number drawn uniformly from [0, 1)."""
    actions = np.zeros(len(logits), np.int64)
    shifted, odds = np.empty_like(logits[:1]), np.empty_like(logits[:1])
    for m in range(len(logits)):
        mass = dice[m] * _weigh(logits, available, m, shifted, odds, 0)
        for k in range(logits.shape[1]):
            # The last possible action takes whatever rounding leaves over.
            if (odds[0, k] != 0) & (not mass < 0):
                actions[m] = k
            mass -= odds[0, k]
    return actions


@kernel
def judge(
    logits: np.ndarray, available: np.ndarray, actions: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Each action's log-probability and the entropy, and then the slope of each in the logits."""
    log_prob, entropy = np.zeros((2, len(logits)), logits.dtype)
    logs, probs = np.empty_like(logits), np.empty_like(logits)
    for m in range(len(logits)):
        total = _weigh(logits, available, m, logs, probs, m)
        log_total, scale, spread = math.log(total), np.float32(1) / total, np.float32(0)
        for k in range(logits.shape[1]):
            logs[m, k], probs[m, k] = logs[m, k] - log_total, probs[m, k] * scale
            spread -= probs[m, k] * logs[m, k]
        entropy[m], log_prob[m] = spread, logs[m, min(max(actions[m], 0), logits.shape[1] - 1)]
        for k in range(logits.shape[1]):
            logs[m, k] = -probs[m, k] * (logs[m, k] + spread)
            probs[m, k] = np.float32(k == actions[m]) - probs[m, k] if available[m, k] else 0
    return log_prob, entropy, probs, logs


@kernel
def chain(
    by_log_prob: np.ndarray, by_entropy: np.ndarray, of_log_prob: np.ndarray, of_entropy: np.ndarray
) -> np.ndarray:
    """A loss's slope in the logits, from its slopes in what `judge` returns."""
    by_logits = np.empty_like(of_log_prob)
    for m in range(len(by_logits)):
        for k in range(by_logits.shape[1]):
            by_logits[m, k] = by_log_prob[m] * of_log_prob[m, k] + by_entropy[m] * of_entropy[m, k]
    return by_logits
