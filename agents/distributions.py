"""How a network's outputs become actions: a masked choice, or a Beta within bounds."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from selfplay.agents.base import Spaces

UNAVAILABLE = -1e9  # finite, so that a row with no action available gives no NaN


class Choice:
    masked = True

    def __init__(self, actions: int) -> None:
        self.outputs = actions

    def greedy(self, outputs: Tensor, available: Tensor) -> Tensor:
        return torch.where(available, outputs, UNAVAILABLE).argmax(-1)

    def sample(self, outputs: Tensor, available: Tensor, rng: np.random.Generator) -> np.ndarray:
        """By the Gumbel-max trick."""
        uniform = rng.random(outputs.shape, np.float32) + np.float32(1e-30)
        noisy = outputs.numpy() - np.log(-np.log(uniform))
        actions: np.ndarray = np.where(available.numpy(), noisy, -np.inf).argmax(-1)
        return actions

    def judge(self, outputs: Tensor, available: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        """The log-probability of each action, and the entropy."""
        # With actions on the first axis, PyTorch vectorises across the batch: several times faster.
        logits = torch.where(available, outputs, UNAVAILABLE).movedim(-1, 0).contiguous()
        log_probs = logits.log_softmax(0)
        return log_probs.gather(0, actions[None])[0], -(log_probs.exp() * log_probs).sum(0)


class Bounded:
    """A Beta per dimension (Chou et al. 2017). Unlike a Gaussian, it cannot drift out of bounds."""

    masked = False

    def __init__(self, actions: int, low: float, high: float) -> None:
        self.outputs, self.low, self.span = 2 * actions, low, high - low

    def greedy(self, outputs: Tensor, available: Tensor) -> Tensor:
        alpha, beta = self._shapes(outputs)
        return self.low + self.span * alpha / (alpha + beta)

    def sample(self, outputs: Tensor, available: Tensor, rng: np.random.Generator) -> np.ndarray:
        alpha, beta = self._shapes(outputs)
        return (self.low + self.span * rng.beta(alpha.numpy(), beta.numpy())).astype(np.float32)

    def judge(self, outputs: Tensor, available: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        beta = torch.distributions.Beta(*self._shapes(outputs), validate_args=False)
        unit = ((actions - self.low) / self.span).clamp(1e-5, 1 - 1e-5)
        return beta.log_prob(unit).sum(-1), beta.entropy().sum(-1)

    def _shapes(self, outputs: Tensor) -> tuple[Tensor, Tensor]:
        alpha, beta = (1 + functional.softplus(outputs)).chunk(2, -1)
        return alpha, beta


def distribution_for(spaces: Spaces) -> Choice | Bounded:
    if spaces.bounds is None:
        return Choice(spaces.actions)
    return Bounded(spaces.actions, *spaces.bounds)
