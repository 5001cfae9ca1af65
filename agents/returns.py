"""Returns, and their running scale."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from selfplay.agents.rows import Rows


def lambda_returns(rows: Rows, reward: Tensor, value: Tensor, gamma: float, lam: float) -> Tensor:
    """TD(λ) returns, [M, n], of unpadded episodes. Less `value`, they are GAE's advantages.

    Only `ends` stops bootstrapping, so a truncated episode leans on its closing row's value.
    """
    assert rows.lengths is not None
    discount = (gamma * ~rows["ends"])[:, None]
    carry = lam * discount * (rows["left"] > 1)[:, None]
    returns, ahead = reward + (discount - carry) * value.roll(-1, 0), 1
    # Each pass doubles how far G[t] = returns[t] + carry[t]·G[t + 1] has been unrolled.
    while ahead < rows.lengths.max():
        returns = returns + carry * pad(returns[ahead:], (0, 0, 0, ahead))
        carry, ahead = carry * pad(carry[ahead:], (0, 0, 0, ahead)), 2 * ahead
    return returns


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
