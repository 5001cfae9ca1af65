"""What value learners share: the agents' Q-network, mixers, and DQfD's margin."""

from __future__ import annotations

import functools

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from selfplay.agents.base import Spaces, TorchPolicy, weighted_mean
from selfplay.agents.distributions import best, chosen, masked, one_hot
from selfplay.agents.layers import NearestFirst, Trunk, mlp, with_ids
from selfplay.agents.perceptron import linear, through
from selfplay.agents.rows import Rows
from selfplay.agents.settings import QSettings
from selfplay.agents.threads import together


class QAgents(TorchPolicy):
    """One network for all agents, given their last action and number. It explores ε-greedily."""

    epsilon: Tensor

    def __init__(self, spaces: Spaces, settings: QSettings, rng: np.random.Generator) -> None:
        super().__init__(spaces.agents, spaces.actions + settings.hidden * settings.recurrent)
        self.settings, self.actions, self.prepare = settings, spaces.actions, NearestFirst(spaces)
        inputs = spaces.obs_size + spaces.actions + spaces.agents
        sizes = inputs, settings.hidden, spaces.actions + settings.dueling
        self.trunk = Trunk(sizes, settings.recurrent, 0.1, rng)
        self.register_buffer("epsilon", torch.ones(()))

    def anneal(self, played: int) -> None:
        done = min(played / self.settings.epsilon_steps, 1)
        self.epsilon.fill_(1 + done * (self.settings.epsilon - 1))

    def values(self, rows: Rows) -> Tensor:
        """Q of every action, [M, N, actions], over whole episodes and their closing rows."""
        last = one_hot(rows["actions"].roll(1, 0), self.actions) * (rows["time"] > 0)[:, None, None]
        return self._combined(self.trunk(with_ids(rows["obs"], last), rows.lengths))

    def forward(self, obs: Tensor, available: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        values, hidden = self._step(obs, memory)
        return self._taking(best(values, available), hidden)

    def explore(
        self, obs: Tensor, available: Tensor, memory: Tensor, rng: np.random.Generator
    ) -> tuple[Tensor, Tensor]:
        values, hidden = self._step(obs, memory)
        dice = torch.as_tensor(rng.random((*values.shape[:2], self.actions + 1), np.float32))
        values = torch.where(dice[..., :1] < self.epsilon, dice[..., 1:], values)
        return self._taking(best(values, available), hidden)

    def _step(self, obs: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        last, hidden = memory[..., : self.actions], memory[..., self.actions :]
        outputs, hidden = self.trunk.step(with_ids(self.prepare(obs), last), hidden)
        return self._combined(outputs), hidden

    def _taking(self, actions: Tensor, hidden: Tensor) -> tuple[Tensor, Tensor]:
        return actions, torch.cat([one_hot(actions, self.actions), hidden], -1)

    def _combined(self, outputs: Tensor) -> Tensor:
        if not self.settings.dueling:
            return outputs
        value, advantages = outputs[..., :1], outputs[..., 1:]
        return value + advantages - advantages.mean(-1, keepdim=True)


def state_size(spaces: Spaces) -> int:
    return spaces.state_size or spaces.agents * spaces.obs_size


def state_of(rows: Rows) -> Tensor:
    return rows["state"] if rows["state"].shape[1] else rows["obs"].flatten(1)


class MonotonicMixer(nn.Module):
    """Q_tot = |W₂(s)|ᵀ ELU(|W₁(s)| q + b₁(s)) + V(s), which rises with each agent's q."""

    def __init__(self, spaces: Spaces, settings: QSettings, rng: np.random.Generator) -> None:
        super().__init__()
        hidden, size = settings.hidden, settings.mixer_hidden
        self.widths = [hidden, hidden, size, size]
        self.embed = linear(state_size(spaces), sum(self.widths), 0.6, rng)
        self.first = linear(hidden, spaces.agents * size, 0.6, rng)
        self.second, self.value = linear(hidden, size, 0.6, rng), linear(size, 1, 0.1, rng)

    def forward(self, q: Tensor, rows: Rows) -> Tensor:
        embedded = through(state_of(rows), self.embed)
        to_first, to_second, to_value, bias = embedded.split(self.widths, 1)
        first = through(to_first.relu(), self.first).abs().view(*q.shape, -1)
        hidden = functional.elu((q[..., None] * first).sum(1) + bias)
        mixed = (hidden * through(to_second.relu(), self.second).abs()).sum(1, keepdim=True)
        return mixed + through(to_value.relu(), self.value)


class FreeMixer(nn.Module):
    """Any function of the state and the agents' q."""

    def __init__(self, spaces: Spaces, settings: QSettings, rng: np.random.Generator) -> None:
        super().__init__()
        size, hidden = state_size(spaces), 2 * settings.hidden
        self.net = mlp([size + spaces.agents, hidden, hidden, 1], 0.5, rng)
        self.value = mlp([size, settings.mixer_hidden, 1], 0.1, rng)

    def forward(self, q: Tensor, rows: Rows) -> Tensor:
        state = state_of(rows)
        mixed: Tensor = self.net(torch.cat([state, q], 1)) + self.value(state)
        return mixed


class SumMixer(nn.Module):
    def forward(self, q: Tensor, rows: Rows) -> Tensor:
        return q.sum(1, keepdim=True)


class NoMixer(nn.Module):
    def forward(self, q: Tensor, rows: Rows) -> Tensor:
        return q


class Team(nn.Module):
    def __init__(self, agents: QAgents, mixer: nn.Module) -> None:
        super().__init__()
        self.agents, self.mixer = agents, mixer

    def mix(self, values: Tensor, actions: Tensor, rows: Rows) -> Tensor:
        """The worth of these joint actions: [M, 1], or [M, N] with no mixer."""
        mixed: Tensor = self.mixer(chosen(values, actions), rows)
        return mixed


def values_of(rows: Rows, *networks: QAgents) -> list[Tensor]:
    """Each network's values, on as many threads as are idle."""
    return together([functools.partial(network.values, rows) for network in networks])


def margin_loss(values: Tensor, rows: Rows, margin: float) -> Tensor:
    """max_a [Q(a) + margin·(a ≠ a_E)] − Q(a_E) on demonstrated steps (Hester et al. 2018)."""
    rivals = masked(
        values + margin * (1 - one_hot(rows["actions"], values.shape[-1])), rows["available"]
    )
    shortfall = rivals.amax(-1) - chosen(values, rows["actions"])
    return weighted_mean(shortfall * rows["shown"][:, None], rows["weight"][:, None])
