"""How a deterministic actor's outputs become actions: as tensors to act, and as arrays to learn."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from torch import Tensor

from selfplay.agents.distributions import best, flags, gumbel, log_softmax, picked
from selfplay.agents.kernels import as_rows, choice
from selfplay.agents.replay import Batch

# Actions as a critic sees them, and the way from a slope in those to one in the outputs.
Relaxed = tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]


class Squashed:
    """Continuous actions, which critics see between −1 and 1."""

    def __init__(self, low: float, high: float) -> None:
        self.middle, self.half = (low + high) / 2, (high - low) / 2

    def act(self, outputs: Tensor, available: Tensor, noise: Tensor | float) -> Tensor:
        return self.middle + self.half * (outputs.tanh() + noise).clamp(-1, 1)

    def expected(self, outputs: Tensor, available: Tensor) -> Tensor:
        return outputs.tanh()

    def encode(self, actions: np.ndarray) -> np.ndarray:
        return ((actions - self.middle) / self.half).astype(np.float32)

    def relaxed(
        self, outputs: np.ndarray, available: np.ndarray, rng: np.random.Generator
    ) -> Relaxed:
        squashed = np.tanh(outputs)
        return squashed, lambda slope: slope * (1 - squashed**2)

    def cloning(
        self, outputs: np.ndarray, batch: Batch, weight: np.ndarray
    ) -> tuple[float, np.ndarray]:
        """The weighted loss for not taking the batch's actions, and its slope."""
        squashed = np.tanh(outputs)
        error = squashed - self.encode(batch["actions"])
        slope = weight[..., None] * error
        return float(np.vdot(slope, error)), 2 * slope * (1 - squashed**2)


class OneHot:
    """Discrete actions, made differentiable by straight-through Gumbel-softmax."""

    def __init__(self, count: int) -> None:
        self.count = count

    def act(self, outputs: Tensor, available: Tensor, noise: Tensor | float) -> Tensor:
        return best(outputs + noise, available)

    def expected(self, outputs: Tensor, available: Tensor) -> Tensor:
        return log_softmax(outputs, available).exp().movedim(0, -1)

    def encode(self, actions: np.ndarray) -> np.ndarray:
        return flags(actions, self.count)

    def relaxed(
        self, outputs: np.ndarray, available: np.ndarray, rng: np.random.Generator
    ) -> Relaxed:
        noisy = outputs + gumbel(outputs.shape, rng)

        def back(slope: np.ndarray) -> np.ndarray:
            rows = map(as_rows, (noisy, available, slope))
            return choice.through_softmax(*rows).reshape(outputs.shape)

        return self.encode(picked(choice.greatest, noisy, available)), back

    def cloning(
        self, outputs: np.ndarray, batch: Batch, weight: np.ndarray
    ) -> tuple[float, np.ndarray]:
        given, share = (as_rows(outputs), as_rows(batch["available"])), -weight.ravel()
        log_prob, _, *slopes = choice.judge(*given, batch["actions"].ravel())
        slope = choice.chain(share, np.zeros_like(share), *slopes)
        return float(np.vdot(share, log_prob)), slope.reshape(outputs.shape)
