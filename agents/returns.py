"""Advantages, and the running scale of returns."""

import numpy as np
import torch
from torch import Tensor, nn


def gae(
    reward: np.ndarray,
    value: np.ndarray,
    length: np.ndarray,
    terminated: np.ndarray,
    gamma: float,
    lam: float,
) -> np.ndarray:
    """Generalised advantages (Schulman et al. 2016), [T, B, N], zero on padding.

    `value` is [T + 1, B, N]. A truncated episode bootstraps from its last observation's value.
    """
    time = np.arange(len(reward))[:, None]
    ends_for_good = (terminated & (time == length - 1))[..., None]
    error = reward + gamma * np.where(ends_for_good, 0, value[1:]) - value[:-1]
    advantage = np.where((time < length)[..., None], error, 0)
    for t in reversed(range(len(reward) - 1)):
        advantage[t] += gamma * lam * advantage[t + 1]
    return advantage


class ReturnScale(nn.Module):
    """Lets a critic predict numbers near unit size, whatever the size of the rewards."""

    KEPT = 0.95  # of the old statistics at each update
    LEAST_VARIANCE = 1e-2  # or a critic would chase noise while no reward has been seen

    moments: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("moments", torch.zeros(3))  # weighted sums of 1, x and x²

    def mean_and_spread(self) -> tuple[float, float]:
        weight, first, second = self.moments.tolist()
        mean = first / max(weight, 1e-8)
        return mean, max(second / max(weight, 1e-8) - mean**2, self.LEAST_VARIANCE) ** 0.5

    def observe(self, returns: Tensor) -> None:
        latest = torch.stack([torch.ones(()), returns.mean(), returns.square().mean()])
        self.moments.lerp_(latest, 1 - self.KEPT)
