"""Small building blocks."""

import itertools

import numpy as np
import torch
from torch import Tensor, nn

from selfplay.agents.perceptron import RELU, Perceptron, linear
from selfplay.agents.rows import Rows


def mlp(sizes: list[int], last_gain: float, rng: np.random.Generator) -> Perceptron:
    layers: list[nn.Module] = []
    for inputs, outputs in itertools.pairwise(sizes[:-1]):
        layers += [linear(inputs, outputs, RELU, rng), nn.ReLU()]
    return Perceptron(*layers, linear(sizes[-2], sizes[-1], last_gain, rng))


def with_ids(*parts: Tensor, count: int | None = None) -> Tensor:
    """Join [M, N, ...] tensors and a one-hot of each agent's number, modulo any `count`."""
    steps, agents = parts[0].shape[:2]
    ids = torch.eye(count or agents, device=parts[0].device)
    if len(ids) != agents:
        ids = ids[torch.arange(agents, device=ids.device) % len(ids)]
    return torch.cat([*parts, ids.expand(steps, -1, -1)], -1)


def with_state(batch: Rows, wanted: bool) -> Tensor:
    """Each agent's observation, followed by the state if that is `wanted` and the world has one."""
    obs = batch["obs"]
    if not (wanted and batch.stored("state").numel()):
        return obs
    return torch.cat([obs, batch["state"][:, None].expand(-1, obs.shape[1], -1)], -1)
