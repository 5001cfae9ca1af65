"""Steps over one flat vector of weights, which for small networks is far quicker than a list."""

from __future__ import annotations

import copy
from collections.abc import Iterable
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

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
        self._lr, self._parameters, self._max_norm = lr, list(parameters), max_norm
        self.weights = flattened(self._parameters)
        first, second = torch.zeros(2, len(self.weights))
        self._state = {"first": first, "second": second, "steps": torch.zeros(())}
        self._slowdown = 1.0

    def anneal(self, amount: float) -> None:
        """The learning rate is divided by one plus all these amounts."""
        self._slowdown += amount

    def descend(self, loss: Tensor) -> None:
        parts = torch.autograd.grad(loss, self._parameters)
        gradient = torch.cat([part.reshape(-1) for part in parts])
        gradient *= (self._max_norm / (gradient.norm() + 1e-6)).clamp(max=1)
        first, second, steps = ([tensor] for tensor in self._state.values())
        # The function, since making `torch.optim.Adam` imports the compiler, which takes a second.
        adam(
            *([self.weights], [gradient], first, second, [], steps),
            fused=True,
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=self._lr / self._slowdown,
            weight_decay=0.0,
            eps=1e-5,
            maximize=False,
        )

    def state_dict(self) -> dict[str, Any]:
        return self._state | {"slowdown": self._slowdown}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._slowdown = state["slowdown"]
        for name, tensor in self._state.items():
            tensor.copy_(state[name])


class Trained(Generic[Network]):
    """A network with its optimiser, and a `target` copy that trails it by `tau` at each step."""

    def __init__(self, network: Network, settings: ReplaySettings) -> None:
        self.online, self.target = network, copy.deepcopy(network).requires_grad_(False)
        self._optimiser = Optimiser(network.parameters(), settings.lr, settings.max_grad_norm)
        self._tau = settings.tau
        self._trailing = flattened(list(self.target.parameters()))

    def descend(self, loss: Tensor) -> None:
        self._optimiser.descend(loss)
        self._trailing.lerp_(self._optimiser.weights, self._tau)

    def state_dict(self) -> dict[str, Any]:
        weights = {"online": self._optimiser.weights, "target": self._trailing}
        return weights | {"optimiser": self._optimiser.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._optimiser.weights.copy_(state["online"])
        self._trailing.copy_(state["target"])
        self._optimiser.load_state_dict(state["optimiser"])
