"""Returns, and their running scale."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from selfplay.agents.kernels import kernel
from selfplay.agents.rows import Rows


def lambda_returns(rows: Rows, reward: Tensor, value: Tensor, gamma: float, lam: float) -> Tensor:
    """TD(λ) returns, [M, n], of unpadded episodes. Less `value`, they are GAE's advantages.

    Only `ends` stops bootstrapping, so a truncated episode leans on its closing row's value.
    """
    ending = rows["left"].numpy(force=True), rows["ends"].numpy(force=True)
    leaning, carry = _shares(*ending, gamma, lam)
    ahead = torch.as_tensor(leaning, dtype=value.dtype) * value.roll(-1, 0)
    returns: Tensor = _Carried.apply(reward + ahead, carry)
    return returns


def array_returns(
    left: np.ndarray, ends: np.ndarray, reward: np.ndarray, value: np.ndarray, *pace: float
) -> np.ndarray:
    """`lambda_returns` for arrays, given γ and λ."""
    leaning, carry = _shares(left, ends, *pace)
    return _unrolled(reward + leaning.astype(value.dtype) * np.roll(value, -1, 0), carry)


def _shares(
    left: np.ndarray, ends: np.ndarray, gamma: float, lam: float
) -> tuple[np.ndarray, np.ndarray]:
    """How much each row's return takes of the next value, [M, 1], and of the next return."""
    discount = gamma * ~ends
    carry = lam * discount * (left > 1)
    return (discount - carry)[:, None], carry


class _Carried(torch.autograd.Function):
    """G[t] = x[t] + carry[t]·G[t + 1], on the CPU for any device."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, carry: np.ndarray) -> Tensor:
        ctx.carry = carry
        return torch.as_tensor(_unrolled(x.numpy(force=True).copy(), carry), device=x.device)

    @staticmethod
    def backward(ctx: Any, *slopes: Tensor) -> tuple[Tensor, None]:
        # The same sums, taken the other way in time.
        return _Carried.apply(slopes[0].flip(0), np.roll(ctx.carry[::-1], -1)).flip(0), None


@kernel
def _unrolled(x: np.ndarray, carry: np.ndarray) -> np.ndarray:
    for t in range(len(x) - 2, -1, -1):
        for i in range(x.shape[1]):
            x[t, i] += carry[t] * x[t + 1, i]
    return x


class ReturnScale(nn.Module):
    """Lets a critic predict numbers near unit size, whatever the size of the rewards."""

    KEPT = 0.95  # of the old statistics at each update
    LEAST_VARIANCE = 1e-2  # or a critic would chase noise while no reward has been seen

    moments: Tensor

    def __init__(self, enabled: bool) -> None:
        super().__init__()
        self.enabled = enabled
        self.register_buffer("moments", torch.zeros(3))  # weighted sums of 1, x and x²

    def mean_and_spread(self) -> tuple[float, float]:
        if not self.enabled:
            return 0.0, 1.0
        weight, first, second = self.moments.tolist()
        mean = first / max(weight, 1e-8)
        return mean, max(second / max(weight, 1e-8) - mean**2, self.LEAST_VARIANCE) ** 0.5

    def observe(self, returns: Tensor) -> None:
        latest = torch.stack([torch.ones(()), returns.mean(), returns.square().mean()])
        self.moments.lerp_(latest, 1 - self.KEPT)
