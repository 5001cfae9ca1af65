"""Layers that learners share. They see real steps only, as rows, never padding."""

from __future__ import annotations

import itertools

import numpy as np
import torch
from torch import Tensor, nn

from selfplay.agents.base import Spaces
from selfplay.agents.kernels import as_rows
from selfplay.agents.kernels.sorting import nearest_first
from selfplay.agents.kernels.stages import Chain, Stage
from selfplay.agents.perceptron import RELU, as_net, fused, linear, through
from selfplay.agents.pullback import Pullback, by_autograd, by_kernels
from selfplay.agents.recurrent import Recurrent


class Perceptron(nn.Sequential):
    """Linear layers, with a rectifier between each two."""

    def forward(self, inputs: Tensor) -> Tensor:
        return through(inputs, *self.layers())

    def layers(self) -> list[nn.Linear]:
        return [layer for layer in self if isinstance(layer, nn.Linear)]


def mlp(sizes: list[int], last_gain: float, rng: np.random.Generator) -> Perceptron:
    layers: list[nn.Module] = []
    for inputs, outputs in itertools.pairwise(sizes[:-1]):
        layers += [linear(inputs, outputs, RELU, rng), nn.ReLU()]
    return Perceptron(*layers, linear(sizes[-2], sizes[-1], last_gain, rng))


def with_ids(*parts: Tensor) -> Tensor:
    """Join [M, N, ...] tensors and a one-hot of each agent's number."""
    agents = parts[0].shape[1]
    return torch.cat([*parts, torch.eye(agents).expand(parts[0].shape[0], agents, agents)], -1)


def array_with_ids(*parts: np.ndarray) -> np.ndarray:
    count, agents, _ = parts[0].shape
    ids = np.broadcast_to(np.eye(agents, dtype=np.float32), (count, agents, agents))
    return np.concatenate([*parts, ids], -1)


class NearestFirst(nn.Module):
    """Sorts each list of entities by distance, so that their order in the world is irrelevant."""

    def __init__(self, spaces: Spaces) -> None:
        super().__init__()
        self.lists = [group[:3] for group in spaces.entities if group[3] and group[1] > 1]
        self._table = np.array(self.lists)

    def forward(self, obs: Tensor) -> Tensor:
        if self.lists and fused(obs) and not obs.requires_grad:
            return torch.from_numpy(self.of_array(obs.numpy()))
        for start, count, width in self.lists:
            end = start + count * width
            entities = obs[..., start:end].unflatten(-1, (count, width))
            distance = entities[..., 0].square() + entities[..., 1].square()
            order = distance.argsort(-1)[..., None].expand_as(entities)
            ordered = entities.gather(-2, order).flatten(-2)
            obs = torch.cat([obs[..., :start], ordered, obs[..., end:]], -1)
        return obs

    def of_array(self, obs: np.ndarray) -> np.ndarray:
        return nearest_first(as_rows(obs), self._table).reshape(obs.shape) if self.lists else obs


class Dense(nn.Module):
    """A hidden layer with no memory."""

    def __init__(self, size: int, rng: np.random.Generator) -> None:
        super().__init__()
        self.layer = linear(size, size, RELU, rng)


class Trunk(nn.Module):
    """Two hidden layers, the second a GRU if `recurrent`, and a head: one for all agents."""

    def __init__(
        self,
        sizes: tuple[int, int, int],
        recurrent: bool,
        last_gain: float,
        rng: np.random.Generator,
    ) -> None:
        super().__init__()
        inputs, hidden, outputs = sizes
        self.embed = linear(inputs, hidden, RELU, rng)
        self.core = Recurrent(hidden, rng) if recurrent else Dense(hidden, rng)
        self.head = linear(hidden, outputs, last_gain, rng)

    def forward(self, inputs: Tensor, lengths: np.ndarray | None = None) -> Tensor:
        """[M, N, outputs]. A recurrent trunk needs whole episodes, and their lengths."""
        return self.onward(inputs, lengths, self.embed)

    def pullback(self, inputs: np.ndarray, lengths: np.ndarray | None = None) -> Pullback:
        if not fused(weight := self.head.bias):
            return by_autograd([self.forward(torch.as_tensor(inputs), lengths)], self.parameters())
        return by_kernels(self.stage(lengths, self.embed), inputs, weight)

    def stage(self, lengths: np.ndarray | None, *first: nn.Linear) -> Stage:
        """`onward`, as kernels."""
        core = self.core
        if isinstance(core, Dense):
            return as_net(*first, core.layer, self.head)
        assert lengths is not None
        return Chain(core.stage(lengths, *first), as_net(self.head))

    def onward(self, inputs: Tensor, lengths: np.ndarray | None, *first: nn.Linear) -> Tensor:
        """From the second layer on, or from a `first` one."""
        core = self.core
        if isinstance(core, Dense):
            return through(inputs, *first, core.layer, self.head)
        assert lengths is not None
        return through(core(inputs, lengths, *first), self.head)

    def step(self, inputs: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        core = self.core
        if isinstance(core, Dense):
            return self.forward(inputs), memory
        memory = core.step(inputs, memory, self.embed)
        return through(memory, self.head), memory
