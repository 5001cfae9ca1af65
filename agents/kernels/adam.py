"""Adam's step (Kingma and Ba 2015)."""

from __future__ import annotations

import math

import numpy as np

from selfplay.agents.kernels import kernel

BETAS, EPSILON = (0.9, 0.999), 1e-5


@kernel
def clipped_adam(
    weights: np.ndarray,
    gradient: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
    steps: np.ndarray,
    lr: float,
    max_norm: float,
) -> None:
    """Shorten the gradient to `max_norm`, and move the weights, the moments and the count."""
    steps += 1
    count, length = float(steps.item()), math.sqrt(np.dot(gradient, gradient))
    scale = np.float32(1 if length <= max_norm else max_norm / (length + 1e-6))
    pace, unbias = np.float32(lr / (1 - BETAS[0] ** count)), np.float32(1 / (1 - BETAS[1] ** count))
    for k in range(len(weights)):
        slope = scale * gradient[k]
        first[k] += np.float32(1 - BETAS[0]) * (slope - first[k])
        second[k] += np.float32(1 - BETAS[1]) * (slope * slope - second[k])
        weights[k] -= pace * first[k] / (math.sqrt(unbias * second[k]) + np.float32(EPSILON))
