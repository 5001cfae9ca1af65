"""The Q-network of value learners, which is also their policy."""

from __future__ import annotations

from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from selfplay.agents.base import Spaces, TorchPolicy
from selfplay.agents.distributions import best, flags, one_hot
from selfplay.agents.layers import NearestFirst, Trunk, array_with_ids, with_ids
from selfplay.agents.pullback import Pullback
from selfplay.agents.replay import Batch
from selfplay.agents.settings import QSettings

Values = TypeVar("Values", Tensor, np.ndarray)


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

    def inputs(self, batch: Batch) -> np.ndarray:
        """For whole episodes and their closing rows."""
        last = flags(np.roll(batch["actions"], 1, 0), self.actions)
        last[batch["time"] == 0] = 0
        return array_with_ids(batch["obs"], last)

    def pullback(self, inputs: np.ndarray, lengths: np.ndarray | None) -> Pullback:
        """Of every action's Q, [M, N, actions]."""
        [outputs], gradient = done = self.trunk.pullback(inputs, lengths)
        if not self.settings.dueling:
            return done

        def through_heads(slope: np.ndarray) -> np.ndarray:
            by_value = slope.sum(-1, keepdims=True)
            return gradient(np.concatenate([by_value, slope - by_value / self.actions], -1))

        return Pullback([self._combined(outputs)], through_heads)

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

    def _combined(self, outputs: Values) -> Values:
        if not self.settings.dueling:
            return outputs
        value, advantages = outputs[..., :1], outputs[..., 1:]
        return value + advantages - advantages.mean(-1)[..., None]
