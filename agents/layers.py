"""Layers that learners share. They see real steps only, as rows, never padding."""

from __future__ import annotations

import itertools

import numpy as np
import torch
from torch import Tensor, nn

from selfplay.agents.base import Spaces
from selfplay.agents.perceptron import RELU, linear, through
from selfplay.agents.recurrent import Recurrent


class Perceptron(nn.Sequential):
    """Linear layers, with a rectifier between each two."""

    def forward(self, inputs: Tensor) -> Tensor:
        return through(inputs, *(layer for layer in self if isinstance(layer, nn.Linear)))


def mlp(sizes: list[int], last_gain: float, rng: np.random.Generator) -> Perceptron:
    layers: list[nn.Module] = []
    for inputs, outputs in itertools.pairwise(sizes[:-1]):
        layers += [linear(inputs, outputs, RELU, rng), nn.ReLU()]
    return Perceptron(*layers, linear(sizes[-2], sizes[-1], last_gain, rng))


def with_ids(*parts: Tensor) -> Tensor:
    """Join [M, N, ...] tensors and a one-hot of each agent's number."""
    agents = parts[0].shape[1]
    return torch.cat([*parts, torch.eye(agents).expand(parts[0].shape[0], agents, agents)], -1)


class NearestFirst(nn.Module):
    """Sorts each list of entities by distance, so that their order in the world is irrelevant."""

    def __init__(self, spaces: Spaces) -> None:
        super().__init__()
        self.lists = [group[:3] for group in spaces.entities if group[3] and group[1] > 1]

    def forward(self, obs: Tensor) -> Tensor:
        for start, rows, width in self.lists:
            end = start + rows * width
            entities = obs[..., start:end].unflatten(-1, (rows, width))
            distance = entities[..., 0].square() + entities[..., 1].square()
            order = distance.argsort(-1)[..., None].expand_as(entities)
            nearest_first = entities.gather(-2, order).flatten(-2)
            obs = torch.cat([obs[..., :start], nearest_first, obs[..., end:]], -1)
        return obs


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
