"""Steps over one flat vector of weights, which for small networks is far quicker than a list."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Sequence
from typing import Any, Generic, TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from selfplay.agents.kernels.adam import BETAS, EPSILON, clipped_adam
from selfplay.agents.perceptron import fused
from selfplay.agents.pullback import flat_gradient, row_cost
from selfplay.agents.settings import ReplaySettings

Network = TypeVar("Network", bound=nn.Module)


def flattened(parameters: list[nn.Parameter]) -> Tensor:
    """One vector, of which every parameter becomes a view."""
    weights = nn.utils.parameters_to_vector(parameters).detach()
    nn.utils.vector_to_parameters(weights, parameters)
    return weights


class Optimiser:
    """Adam with a limit on the gradient's length."""

    def __init__(self, parameters: Iterable[nn.Parameter], lr: float, max_norm: float) -> None:
        self._lr, self._parameters, self._max_norm = lr, list(parameters), float(max_norm)
        self.weights = flattened(self._parameters)
        first, second = torch.zeros(2, len(self.weights))
        self._state = {"first": first, "second": second, "steps": torch.zeros(())}
        self._slowdown = 1.0

    def anneal(self, amount: float) -> None:
        """The learning rate is divided by one plus all these amounts."""
        self._slowdown += amount

    def descend(self, loss: Tensor) -> None:
        self.step(self.gradient(loss))

    def gradient(self, loss: Tensor) -> Tensor:
        return flat_gradient([loss], self._parameters)

    def step(self, gradient: Tensor) -> None:
        lr, vectors = self._lr / self._slowdown, (self.weights, gradient, *self._state.values())
        if fused(gradient):
            clipped_adam(*(each.numpy() for each in vectors), lr, self._max_norm)
            return
        shortened = gradient * (self._max_norm / (gradient.norm() + 1e-6)).clamp(max=1)
        first, second, steps = ([tensor] for tensor in self._state.values())
        # The function, since making `torch.optim.Adam` imports the compiler, which takes a second.
        adam(
            *([self.weights], [shortened], first, second, [], steps),
            fused=True,
            amsgrad=False,
            beta1=BETAS[0],
            beta2=BETAS[1],
            lr=lr,
            weight_decay=0.0,
            eps=EPSILON,
            maximize=False,
        )

    def step_along(self, parts: Sequence[np.ndarray]) -> None:
        """Given the gradient of each network in turn."""
        self.step(torch.as_tensor(np.concatenate(parts)))

    def state_dict(self) -> dict[str, Any]:
        return self._state | {"slowdown": self._slowdown}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._slowdown = state["slowdown"]
        for name, tensor in self._state.items():
            tensor.copy_(state[name])


class Trained(Generic[Network]):
    """A network with its optimiser, and a `target` copy that trails it by `tau` at each step.

    `frozen` shares the weights of `online`, but only passes gradients through.
    """

    def __init__(self, network: Network, settings: ReplaySettings) -> None:
        self.online, self.target = network, copy.deepcopy(network).requires_grad_(False)
        self._optimiser = Optimiser(network.parameters(), settings.lr, settings.max_grad_norm)
        self.frozen = copy.deepcopy(self.target)
        nn.utils.vector_to_parameters(self._optimiser.weights, self.frozen.parameters())
        self._tau, self.cost = settings.tau, row_cost(network)
        self._trailing = flattened(list(self.target.parameters()))

    def step(self, gradient: np.ndarray) -> None:
        self._optimiser.step(torch.as_tensor(gradient))
        self._trailing.lerp_(self._optimiser.weights, self._tau)

    def state_dict(self) -> dict[str, Any]:
        weights = {"online": self._optimiser.weights, "target": self._trailing}
        return weights | {"optimiser": self._optimiser.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._optimiser.weights.copy_(state["online"])
        self._trailing.copy_(state["target"])
        self._optimiser.load_state_dict(state["optimiser"])
