"""How a network's outputs become actions: a masked choice, or a Beta within bounds."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from selfplay.agents.base import Spaces
from selfplay.agents.kernels import as_rows, choice
from selfplay.agents.perceptron import fused


def masked(outputs: Tensor, available: Tensor) -> Tensor:
    return torch.where(available, outputs, choice.UNAVAILABLE)


def best(outputs: Tensor, available: Tensor) -> Tensor:
    """The available action with the greatest output."""
    if not fused(outputs):
        return masked(outputs, available).argmax(-1)
    return torch.from_numpy(picked(choice.greatest, outputs.numpy(force=True), available.numpy()))


def picked(
    pick: Callable[..., np.ndarray], outputs: np.ndarray, available: np.ndarray, *more: np.ndarray
) -> np.ndarray:
    """The action that a kernel picks from each row of outputs."""
    logits, mask = as_rows(outputs), as_rows(available)
    if logits.shape != mask.shape:
        raise ValueError(f"{outputs.shape} outputs do not fit a mask of {available.shape}")
    return pick(logits, mask, *more).reshape(outputs.shape[:-1])


def chosen(values: Tensor, actions: Tensor) -> Tensor:
    """The value of each action taken, from one value for each action."""
    return values.gather(-1, actions[..., None])[..., 0]


def one_hot(actions: Tensor, count: int) -> Tensor:
    return functional.embedding(actions, torch.eye(count))


def flags(actions: np.ndarray, count: int) -> np.ndarray:
    """`one_hot` for arrays."""
    return np.eye(count, dtype=np.float32).take(actions, 0)


def gumbel(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """Noise that turns an argmax of logits into a draw from their softmax."""
    uniform = rng.random(shape, np.float32) + np.float32(1e-30)
    return -np.log(-np.log(uniform))


def log_softmax(outputs: Tensor, available: Tensor) -> Tensor:
    """With actions moved to the first axis, where PyTorch is several times faster."""
    return masked(outputs, available).movedim(-1, 0).contiguous().log_softmax(0)


class Choice:
    def __init__(self, actions: int) -> None:
        self.outputs = actions

    def greedy(self, outputs: Tensor, available: Tensor) -> Tensor:
        return best(outputs, available)

    def sample(self, outputs: Tensor, available: Tensor, rng: np.random.Generator) -> Tensor:
        return torch.as_tensor(
            self.pick(outputs.numpy(force=True), available.numpy(force=True), rng)
        )

    def pick(
        self, outputs: np.ndarray, available: np.ndarray, rng: np.random.Generator | None
    ) -> np.ndarray:
        """`sample` for arrays or, without `rng`, `greedy`."""
        if rng is None:
            return picked(choice.greatest, outputs, available)
        dice = rng.random(outputs.size // self.outputs, np.float32)
        return picked(choice.draw, outputs, available, dice)

    def judge(self, outputs: Tensor, available: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        """The log-probability of each action, and the entropy."""
        log_probs = log_softmax(outputs, available)
        return log_probs.gather(0, actions[None])[0], -(log_probs.exp() * log_probs).sum(0)


class Bounded:
    """A Beta per dimension (Chou et al. 2017). Unlike a Gaussian, it cannot drift out of bounds."""

    def __init__(self, actions: int, low: float, high: float) -> None:
        self.outputs, self.low, self.span = 2 * actions, low, high - low

    def greedy(self, outputs: Tensor, available: Tensor) -> Tensor:
        alpha, beta = self._shapes(outputs)
        return self.low + self.span * alpha / (alpha + beta)

    def sample(self, outputs: Tensor, available: Tensor, rng: np.random.Generator) -> Tensor:
        unit = rng.beta(*(shape.numpy(force=True) for shape in self._shapes(outputs)))
        return torch.as_tensor(self.low + self.span * unit, dtype=torch.float32)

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
