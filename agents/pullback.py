"""A network's results as arrays, and a way back from a loss's slopes in them to its gradient.

Kernels provide these without PyTorch's graph, which costs more than a small network's arithmetic.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn


class Pullback(NamedTuple):
    results: Sequence[np.ndarray]
    gradient: Callable[..., np.ndarray]  # of the weights as one vector, given a slope per result


def flat_gradient(
    results: Sequence[Tensor],
    weights: Sequence[nn.Parameter],
    slopes: Sequence[Tensor] | None = None,
) -> Tensor:
    return torch.cat([part.reshape(-1) for part in torch.autograd.grad(results, weights, slopes)])


def by_autograd(results: Sequence[Tensor], weights: Iterable[nn.Parameter]) -> Pullback:
    """For any network, on any device."""

    def gradient(*slopes: np.ndarray) -> np.ndarray:
        given = [torch.as_tensor(slope) for slope in slopes]
        return flat_gradient(results, list(weights), given).numpy(force=True)

    return Pullback([result.numpy(force=True) for result in results], gradient)
