"""ACKTR (Wu et al. 2017): A2C's losses, descended along the natural gradient."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from selfplay.agents import actor_critic
from selfplay.agents.base import Saved, Spaces, averaged
from selfplay.agents.episodes import Episodes
from selfplay.agents.kfac import KFAC
from selfplay.agents.rows import Rows
from selfplay.agents.settings import ACKTRSettings


class ACKTR(Saved):
    def __init__(self, spaces: Spaces, settings: ACKTRSettings, rng: np.random.Generator) -> None:
        self.settings = settings
        self.policy = actor_critic.Actor(spaces, settings.hidden, False, rng)
        self.critic = actor_critic.Critic(spaces, settings, rng, central=True)
        pace = settings.lr, settings.trust_region, settings.damping
        self.policy_steps, self.critic_steps = KFAC(self.policy, *pace), KFAC(self.critic, *pace)

    def update(
        self, episodes: Episodes, demonstrations: Episodes | None, rng: np.random.Generator
    ) -> dict[str, float]:
        settings, reports = self.settings, []
        own = actor_critic.experience(self.policy, self.critic, episodes)
        shown = actor_critic.lessons(self.policy, episodes, demonstrations, settings.cloning)
        # The actions were drawn from this very policy, as the Fisher matrix requires.
        self.policy_steps.measure(lambda: self.policy.judge(own)[0] * own["acting"])
        self.critic_steps.measure(lambda: self._value_likelihood(own, rng))
        for batch, lesson in actor_critic.minibatches(own, shown, settings.minibatches, rng):
            policy_loss, entropy = actor_critic.policy_gradient(
                self.policy, batch, lesson, settings
            )
            value_loss = self.critic.loss(batch)
            self.policy_steps.descend(policy_loss)
            self.critic_steps.descend(0.5 * value_loss)
            reports.append(
                {"policy_loss": policy_loss, "value_loss": value_loss, "entropy": entropy}
            )
        return averaged(reports)

    def _value_likelihood(self, rows: Rows, rng: np.random.Generator) -> Tensor:
        """Of draws from a unit Gaussian around each value, which makes the critic a model too."""
        value = self.critic(rows)
        drawn = value.detach() + torch.as_tensor(rng.standard_normal(value.shape, np.float32))
        return -0.5 * torch.square(value - drawn)
