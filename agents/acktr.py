"""ACKTR (Wu et al. 2017): A2C's losses, descended along the natural gradient."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from selfplay.agents import actor_critic
from selfplay.agents.base import Saved, Spaces
from selfplay.agents.episodes import Episodes
from selfplay.agents.kfac import KFAC
from selfplay.agents.objective import Objective
from selfplay.agents.practice import Practice
from selfplay.agents.rows import Rows
from selfplay.agents.settings import ACKTRSettings


class ACKTR(Saved):
    def __init__(self, spaces: Spaces, settings: ACKTRSettings, rng: np.random.Generator) -> None:
        self.settings = settings
        self.policy = actor_critic.Actor(spaces, settings.hidden, False, rng)
        self.critic = actor_critic.Critic(spaces, settings, rng, central=True)
        pace = settings.lr, settings.trust_region, settings.damping
        self.policy_steps, self.critic_steps = KFAC(self.policy, *pace), KFAC(self.critic, *pace)
        self.practice = Practice(self.policy, {"target": self.critic}, Objective(settings.entropy))

    def update(
        self, episodes: Episodes, demonstrations: Episodes | None, rng: np.random.Generator
    ) -> dict[str, float]:
        settings = self.settings
        own = actor_critic.experience(self.policy, self.critic, episodes)
        shown = actor_critic.lessons(self.policy, episodes, demonstrations, settings.cloning)
        material = self.practice.material(own, shown)
        rows = material.own.rows("obs", "available", "actions", "acting", "state")
        # The actions were drawn from this very policy, as the Fisher matrix requires.
        self.policy_steps.measure(lambda: self.policy.judge(rows)[0] * rows["acting"])
        self.critic_steps.measure(lambda: self._value_likelihood(rows, rng))
        return self.practice.run([material], settings.minibatches, self._step, rng)

    def _step(self, gradients: list[np.ndarray]) -> None:
        for steps, gradient in zip((self.policy_steps, self.critic_steps), gradients, strict=True):
            steps.step(torch.as_tensor(gradient))

    def _value_likelihood(self, rows: Rows, rng: np.random.Generator) -> Tensor:
        """Of draws from a unit Gaussian around each value, which makes the critic a model too."""
        value = self.critic(rows)
        drawn = value.detach() + torch.as_tensor(rng.standard_normal(value.shape, np.float32))
        return -0.5 * torch.square(value - drawn)
