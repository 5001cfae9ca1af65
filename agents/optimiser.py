"""Adam over one flat vector of weights, which for small networks is far quicker than a list."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn


class Optimiser:
    def __init__(self, parameters: Iterable[nn.Parameter], lr: float, max_norm: float) -> None:
        self._parameters, self._max_norm = list(parameters), max_norm
        self._weights = nn.utils.parameters_to_vector(self._parameters).detach()
        # This makes every parameter a view of the vector.
        nn.utils.vector_to_parameters(self._weights, self._parameters)
        self._adam = torch.optim.Adam([self._weights], lr, eps=1e-5, fused=True)

    def descend(self, loss: Tensor) -> None:
        gradient = nn.utils.parameters_to_vector(torch.autograd.grad(loss, self._parameters))
        self._weights.grad = gradient * (self._max_norm / (gradient.norm() + 1e-6)).clamp(max=1)
        self._adam.step()

    def set_lr(self, lr: float) -> None:
        self._adam.param_groups[0]["lr"] = lr

    def state_dict(self) -> dict[str, Any]:
        return dict(self._adam.state[self._weights])

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._adam.state[self._weights] = {name: value.clone() for name, value in state.items()}
