"""A network's results as arrays, and a way back from a loss's slopes in them to its gradient.

Kernels provide these without PyTorch's graph, which costs more than a small network's arithmetic.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from selfplay.agents.kernels.stages import Stage


class Pullback(NamedTuple):
    results: Sequence[np.ndarray]
    gradient: Callable[..., np.ndarray]  # of the weights as one vector, given a slope per result


def flat_gradient(
    results: Sequence[Tensor], weights: Sequence[Tensor], slopes: Sequence[Tensor] | None = None
) -> Tensor:
    return torch.cat([part.reshape(-1) for part in torch.autograd.grad(results, weights, slopes)])


def by_autograd(results: Sequence[Tensor], weights: Iterable[Tensor]) -> Pullback:
    """For any network, on any device."""

    def gradient(*slopes: np.ndarray) -> np.ndarray:
        given = [torch.as_tensor(slope) for slope in slopes]
        return flat_gradient(results, list(weights), given).numpy(force=True)

    return Pullback([result.numpy(force=True) for result in results], gradient)


def by_kernels(stage: Stage, inputs: np.ndarray, weight: Tensor) -> Pullback:
    """For a stage, given any one of the weights that it was made from."""
    done = stage.run(inputs, learning(weight))
    return Pullback([done.outputs], lambda slope: done.back(slope)[0])


def learning(weight: Tensor) -> bool:
    """Whether a pass through this weight may be asked for its gradient."""
    return weight.requires_grad and torch.is_grad_enabled()


def row_cost(*networks: nn.Module) -> int:
    """Multiplications for each row, by which work is cut into jobs. A GPU's is never cut."""
    return sum(each.numel() for net in networks for each in net.parameters() if each.is_cpu)
