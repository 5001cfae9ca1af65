"""Natural-gradient steps with a Kronecker-factored Fisher matrix (Martens and Grosse 2015)."""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from selfplay.agents.perceptron import layer_by_layer

KEPT = 0.95  # of the old factors at each measurement


class KFAC:
    """For a network whose weights are all in linear layers, each used once in a pass."""

    def __init__(self, network: nn.Module, lr: float, trust_region: float, damping: float) -> None:
        self._layers = [layer for layer in network.modules() if isinstance(layer, nn.Linear)]
        self._lr, self._trust_region, self._damping = lr, trust_region, damping
        self._state = {"weight": torch.zeros(())}
        for k, layer in enumerate(self._layers):
            self._state[f"inputs{k}"] = torch.zeros(layer.in_features + 1, layer.in_features + 1)
            self._state[f"slopes{k}"] = torch.zeros(layer.out_features, layer.out_features)

    def measure(self, log_likelihood: Callable[[], Tensor]) -> None:
        """Update the factors from the log-likelihood of each of some draws from the network."""
        seen: dict[nn.Module, tuple[Tensor, Tensor]] = {}

        def note(layer: nn.Module, inputs: tuple[Tensor], outputs: Tensor) -> None:
            seen[layer] = inputs[0].detach(), outputs

        hooks = [layer.register_forward_hook(note) for layer in self._layers]
        with layer_by_layer():
            draws = log_likelihood()
        for hook in hooks:
            hook.remove()
        slopes = torch.autograd.grad(draws.sum(), [seen[layer][1] for layer in self._layers])
        self._state["weight"].lerp_(torch.ones(()), 1 - KEPT)
        for k, (layer, slope) in enumerate(zip(self._layers, slopes, strict=True)):
            inputs = pad(seen[layer][0], (0, 1), value=1.0)
            self._state[f"inputs{k}"].lerp_(inputs.T @ inputs / len(inputs), 1 - KEPT)
            self._state[f"slopes{k}"].lerp_(slope.T @ slope / draws.numel(), 1 - KEPT)

    def step(self, flat: Tensor) -> None:
        """Along F⁻¹∇ for a `flat` gradient, as far as the trust region allows (Wu et al. 2017)."""
        weights = [weight for layer in self._layers for weight in (layer.weight, layer.bias)]
        parts, steps, length = flat.split([each.numel() for each in weights]), [], torch.zeros(())
        gradients = [part.view_as(weight) for part, weight in zip(parts, weights, strict=True)]
        for k in range(len(self._layers)):
            gradient = torch.column_stack(gradients[2 * k : 2 * k + 2])
            step = self._solve(f"inputs{k}", self._solve(f"slopes{k}", gradient).T).T
            steps += [step[:, :-1], step[:, -1]]
            length += (step * gradient).sum()
        size = (2 * self._trust_region / length.clamp(min=1e-12)).sqrt().clamp(max=self._lr)
        for weight, step in zip(weights, steps, strict=True):
            weight.data -= size * step

    def _solve(self, name: str, right: Tensor) -> Tensor:
        factor = self._state[name] / self._state["weight"]
        damped = factor + self._damping**0.5 * torch.eye(len(factor))
        solution: Tensor = torch.linalg.solve_ex(damped, right).result
        return solution

    def state_dict(self) -> dict[str, Tensor]:
        return self._state

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        for name, tensor in self._state.items():
            tensor.copy_(state[name])
