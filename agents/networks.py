"""Networks that learners share. They see real steps only, as rows [M, N, ...], never padding."""

from __future__ import annotations

import math

import numpy as np
import torch
from torch import Tensor, nn

from selfplay.agents.base import Spaces
from selfplay.agents.distributions import distribution_for
from selfplay.agents.episodes import step_indices


def linear(inputs: int, outputs: int, gain: float, rng: np.random.Generator) -> nn.Linear:
    """A layer drawn from `rng`, so that PyTorch's global generator plays no part."""
    layer = nn.Linear(inputs, outputs, device="meta")
    weight = rng.normal(0, gain / math.sqrt(inputs), (outputs, inputs))
    layer.weight = nn.Parameter(torch.tensor(weight, dtype=torch.float32))
    layer.bias = nn.Parameter(torch.zeros(outputs))
    return layer


class NearestFirst(nn.Module):
    """Sorts each list of entities by distance, so that their order in the world is irrelevant."""

    def __init__(self, spaces: Spaces) -> None:
        super().__init__()
        self.lists = [(at, rows, width) for at, rows, width, done in spaces.entities if not done]

    def forward(self, obs: Tensor) -> Tensor:
        for start, rows, width in self.lists:
            if rows > 1:
                end = start + rows * width
                entities = obs[..., start:end].unflatten(-1, (rows, width))
                distance = entities[..., 0].square() + entities[..., 1].square()
                order = distance.argsort(-1)[..., None].expand_as(entities)
                nearest_first = entities.gather(-2, order).flatten(-2)
                obs = torch.cat([obs[..., :start], nearest_first, obs[..., end:]], -1)
        return obs


class Dense(nn.Module):
    """A second hidden layer with no memory."""

    memory_size = 0

    def __init__(self, size: int, rng: np.random.Generator) -> None:
        super().__init__()
        self.layer = linear(size, size, math.sqrt(2), rng)

    def forward(self, rows: Tensor, lengths: np.ndarray | None) -> Tensor:
        return torch.relu_(self.layer(rows))

    def step(self, rows: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        return self.forward(rows, None), memory


class Recurrent(nn.Module):
    """A GRU as the second hidden layer, with a memory for each agent."""

    def __init__(self, size: int, rng: np.random.Generator) -> None:
        super().__init__()
        self.memory_size = size
        self.gru = nn.GRU(size, size, device="meta")
        for name, weight in list(self.gru.named_parameters()):
            drawn = rng.uniform(-1, 1, weight.shape) / math.sqrt(size)
            setattr(self.gru, name, nn.Parameter(torch.tensor(drawn, dtype=torch.float32)))

    def forward(self, rows: Tensor, lengths: np.ndarray) -> Tensor:
        """Run from empty memory over episodes of these lengths, stored one after another."""
        time, episode = step_indices(lengths)
        steps = rows.view(len(time), -1, self.memory_size)
        # PyTorch's packed order: by time, with the longest episodes first.
        order = np.lexsort((episode, -lengths[episode], time))
        running = torch.from_numpy(np.bincount(time) * steps.shape[1])
        packed = steps.index_select(0, torch.from_numpy(order)).flatten(0, 1)
        hidden: Tensor = self.gru(nn.utils.rnn.PackedSequence(packed, running))[0].data
        return hidden.view_as(steps).index_select(0, torch.from_numpy(order.argsort())).view_as(rows)

    def step(self, rows: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        hidden = self.gru(rows[None], memory.reshape(1, -1, self.memory_size))[0][0]
        return hidden, hidden.view_as(memory)


class Actor(nn.Module):
    """One network for all agents, each acting on its own observation."""

    def __init__(
        self, spaces: Spaces, hidden: int, recurrent: bool, rng: np.random.Generator
    ) -> None:
        super().__init__()
        self.agents = spaces.agents
        self.prepare = NearestFirst(spaces)
        self.distribution = distribution_for(spaces)
        self.embed = linear(spaces.obs_size, hidden, math.sqrt(2), rng)
        self.core = Recurrent(hidden, rng) if recurrent else Dense(hidden, rng)
        self.head = linear(hidden, self.distribution.outputs, 0.01, rng)
        if spaces.action_prior is not None:
            self.head.bias.data = torch.tensor(spaces.action_prior).log()

    def replay(self, inputs: Tensor, lengths: np.ndarray | None) -> Tensor:
        """Outputs for prepared rows. A recurrent actor needs whole episodes, and their lengths."""
        hidden = self.core(self.embed(inputs.flatten(0, 1)).relu_(), lengths)
        outputs: Tensor = self.head(hidden).view(*inputs.shape[:2], -1)
        return outputs

    def step(self, obs: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        embedded = self.embed(self.prepare(obs).flatten(0, 1)).relu_()
        hidden, memory = self.core.step(embedded, memory)
        return self.head(hidden).view(*obs.shape[:2], -1), memory

    def forward(self, obs: Tensor, available: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        outputs, memory = self.step(obs, memory)
        return self.distribution.greedy(outputs, available), memory

    def first_memory(self, worlds: int) -> np.ndarray:
        return np.zeros((worlds, self.agents, self.core.memory_size), np.float32)

    @torch.inference_mode()
    def act(
        self,
        obs: np.ndarray,
        available: np.ndarray,
        memory: np.ndarray,
        rng: np.random.Generator | None,
    ) -> tuple[np.ndarray, np.ndarray]:
        outputs, remembered = self.step(torch.from_numpy(obs), torch.from_numpy(memory))
        mask = torch.from_numpy(available.copy())  # PyTorch cannot wrap a read-only array
        if rng is None:
            return self.distribution.greedy(outputs, mask).numpy(), remembered.numpy()
        return self.distribution.sample(outputs, mask, rng), remembered.numpy()


class Critic(nn.Module):
    """A value for each agent from its own view or, if central, one from the mean of all views."""

    def __init__(
        self, spaces: Spaces, hidden: int, recurrent: bool, central: bool, rng: np.random.Generator
    ) -> None:
        super().__init__()
        self.central = central
        self.embed = linear(spaces.obs_size, hidden, math.sqrt(2), rng)
        self.core = Recurrent(hidden, rng) if recurrent else Dense(hidden, rng)
        self.head = linear(hidden, 1, 0.1, rng)

    def forward(self, inputs: Tensor, lengths: np.ndarray | None) -> Tensor:
        """[M, N], or [M, 1] if central."""
        views = self.embed(inputs.flatten(0, 1)).relu_()
        if self.central:
            views = views.view(*inputs.shape[:2], -1).sum(1) / inputs.shape[1]
        values: Tensor = self.head(self.core(views, lengths)).view(len(inputs), -1)
        return values
