"""How a network's outputs become actions: a masked choice, or a Beta within bounds."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from selfplay.agents import noise
from selfplay.agents.base import Spaces
from selfplay.agents.kernels import categorical, usable
from selfplay.agents.noise import Random


def masked(outputs: Tensor, available: Tensor) -> Tensor:
    return torch.where(available, outputs, categorical.UNAVAILABLE)


def count_available(available: Tensor) -> Tensor:
    if not available.is_cpu:
        return available.sum(-1)
    # NumPy's is several times quicker along a short axis.
    return torch.from_numpy(np.einsum("mna->mn", available.numpy(), dtype=np.int16))


def best(outputs: Tensor, available: Tensor) -> Tensor:
    """The available action with the greatest output."""
    return torch.where(available, outputs, -torch.inf).argmax(-1)


def chosen(values: Tensor, actions: Tensor) -> Tensor:
    """The value of each action taken, from one value for each action."""
    return values.gather(-1, actions.unsqueeze(-1)).squeeze(-1)


def one_hot(actions: Tensor, count: int) -> Tensor:
    return functional.embedding(actions, torch.eye(count, device=actions.device))


def log_softmax(outputs: Tensor, available: Tensor) -> Tensor:
    # PyTorch is several times faster along the first axis than along a short last one.
    return masked(outputs, available).movedim(-1, 0).contiguous().log_softmax(0).movedim(0, -1)


class Choice:
    def __init__(self, actions: int) -> None:
        self.outputs, self.uniforms = actions, 1

    def greedy(self, outputs: Tensor, available: Tensor) -> Tensor:
        return best(outputs, available)

    def sample(self, outputs: Tensor, available: Tensor, rng: Random) -> Tensor:
        return self.sample_with_log_prob(outputs, available, rng)[0]

    def sample_with_log_prob(
        self, outputs: Tensor, available: Tensor, rng: Random
    ) -> tuple[Tensor, Tensor]:
        uniform = noise.uniform(outputs, outputs.shape[:-1], rng)
        if usable(outputs):
            return categorical.sample(outputs, available, uniform)
        log_probs = log_softmax(outputs, available)
        sums = log_probs.movedim(-1, 0).exp().cumsum(0)
        # Scaled by the last sum, which rounding moves from 1, it falls on a possible action.
        actions = (sums <= uniform * sums[-1]).sum(0)
        return actions, chosen(log_probs, actions)

    def judge(self, outputs: Tensor, available: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        """The log-probability of each action, and the entropy."""
        if usable(outputs):
            return categorical.LogProbAndEntropy.apply(outputs, available, actions)
        log_probs = log_softmax(outputs, available)
        return chosen(log_probs, actions), -(log_probs.exp() * log_probs).sum(-1)


class Bounded:
    """A Beta per dimension (Chou et al. 2017). Unlike a Gaussian, it cannot drift out of bounds."""

    def __init__(self, actions: int, low: float, high: float) -> None:
        self.outputs, self.low, self.span = 2 * actions, low, high - low
        self.uniforms = noise.PER_BETA * actions

    def greedy(self, outputs: Tensor, available: Tensor) -> Tensor:
        alpha, beta = self._shapes(outputs)
        return self.low + self.span * alpha / (alpha + beta)

    def sample(self, outputs: Tensor, available: Tensor, rng: Random) -> Tensor:
        return (self.low + self.span * noise.beta(*self._shapes(outputs), rng)).float()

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
