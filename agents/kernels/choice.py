"""A softmax over the available actions, on rows of logits."""

from __future__ import annotations

import numpy as np
from numba import njit

from selfplay.agents.kernels import kernel

UNAVAILABLE = -1e9  # finite, so that a row with no action available gives no NaN
NEGLIGIBLE = np.float32(-20)  # this far below the greatest logit, a probability counts as 0
ZERO, ONE = np.float32(0), np.float32(1)


@njit(inline="always")
def exp(x: np.float32) -> np.float32:
    """For x ≤ 0, right to 2e-7. Unlike libm's exp, it can be vectorised."""
    small, less_one = x * np.float32(1 / 64), ZERO
    for k in range(7):
        less_one = small * np.float32(1 / (7 - k)) * (ONE + less_one)
    for _ in range(6):
        less_one *= np.float32(2) + less_one  # squares one plus it
    return ZERO if (x < NEGLIGIBLE) | (less_one < -ONE) else ONE + less_one


@kernel
def _odds(logits: np.ndarray, available: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The logits less their greatest, the exponentials of those, and each row's sum of them.

    The first two have actions on the first axis, so that loops are long.
    """
    rows, count = logits.shape
    shifted, odds = np.empty((count, rows), logits.dtype), np.empty((count, rows), logits.dtype)
    top, total = np.full(rows, UNAVAILABLE, logits.dtype), np.zeros(rows, logits.dtype)
    for k in range(count):
        for m in range(rows):
            logit = logits[m, k]
            shifted[k, m] = logit if available[m, k] else np.float32(UNAVAILABLE)
        for m in range(rows):
            top[m] = max(top[m], shifted[k, m])
    for k in range(count):
        for m in range(rows):
            shifted[k, m] -= top[m]
        for m in range(rows):
            odds[k, m] = exp(shifted[k, m])
        for m in range(rows):
            total[m] += odds[k, m]
    return shifted, odds, total


@kernel
def greatest(logits: np.ndarray, available: np.ndarray) -> np.ndarray:
    """Each row's first best action."""
    actions, top = np.zeros(len(logits), np.int64), np.full(len(logits), -np.inf, logits.dtype)
    for k in range(logits.shape[1]):
        for m in range(len(logits)):
            logit, so_far = logits[m, k], top[m]
            better = available[m, k] & ((so_far == -np.inf) | (logit > so_far))
            actions[m], top[m] = k if better else actions[m], logit if better else so_far
    return actions


@kernel
def draw(logits: np.ndarray, available: np.ndarray, dice: np.ndarray) -> np.ndarray:
    """An action for each row, from a number drawn uniformly from [0, 1)."""
    _, odds, total = _odds(logits, available)
    actions, mass = np.zeros(len(logits), np.int64), dice * total
    for k in range(len(odds)):
        for m in range(len(mass)):
            # The last possible action takes whatever rounding leaves over.
            actions[m] = k if (odds[k, m] != 0) & (not mass[m] < 0) else actions[m]
            mass[m] -= odds[k, m]
    return actions


@kernel
def judge(
    logits: np.ndarray, available: np.ndarray, actions: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Each action's log-probability and the entropy, and the slopes of both for `chain`."""
    logs, probs, total = _odds(logits, available)
    log_prob, entropy, log_total = np.zeros_like(total), np.zeros_like(total), np.log(total)
    for k in range(len(logs)):
        for m in range(len(total)):
            logs[k, m], probs[k, m] = logs[k, m] - log_total[m], probs[k, m] / total[m]
        for m in range(len(total)):
            entropy[m] -= probs[k, m] * logs[k, m]
        for m in range(len(total)):
            log = logs[k, m]
            log_prob[m] += log if actions[m] == k else ZERO
    for k in range(len(logs)):
        for m in range(len(total)):
            logs[k, m] = -probs[k, m] * (logs[k, m] + entropy[m])
        for m in range(len(total)):
            probs[k, m] = np.float32(actions[m] == k) - probs[k, m]
    return log_prob, entropy, probs, logs


@kernel
def chain(
    by_log_prob: np.ndarray, by_entropy: np.ndarray, of_log_prob: np.ndarray, of_entropy: np.ndarray
) -> np.ndarray:
    """A loss's slope in the logits. It must have none in the odds of an unavailable action."""
    by_logits = np.empty(of_log_prob.T.shape, of_log_prob.dtype)
    for k in range(len(of_log_prob)):
        for m in range(len(by_logits)):
            by_logits[m, k] = by_log_prob[m] * of_log_prob[k, m] + by_entropy[m] * of_entropy[k, m]
    return by_logits


@kernel
def through_softmax(logits: np.ndarray, available: np.ndarray, by_probs: np.ndarray) -> np.ndarray:
    """A loss's slope in the logits, from that in their probabilities."""
    _, odds, total = _odds(logits, available)
    mean, by_logits = np.zeros_like(total), np.empty_like(logits)
    for k in range(len(odds)):
        for m in range(len(total)):
            odds[k, m] /= total[m]
            mean[m] += odds[k, m] * by_probs[m, k]
    for k in range(len(odds)):
        for m in range(len(total)):
            by_logits[m, k] = odds[k, m] * (by_probs[m, k] - mean[m])
    return by_logits
