"""A2C (Mnih et al. 2016) with a centralised critic."""

from __future__ import annotations

import numpy as np

from selfplay.agents import actor_critic
from selfplay.agents.base import Saved, Spaces, averaged
from selfplay.agents.episodes import Episodes
from selfplay.agents.optimiser import Optimiser
from selfplay.agents.settings import A2CSettings


class A2C(Saved):
    def __init__(self, spaces: Spaces, settings: A2CSettings, rng: np.random.Generator) -> None:
        self.settings = settings
        self.policy = actor_critic.Actor(spaces, settings.hidden, False, rng)
        self.critic = actor_critic.Critic(spaces, settings, rng, central=True)
        weights = [*self.policy.parameters(), *self.critic.parameters()]
        self.optimiser = Optimiser(weights, settings.lr, settings.max_grad_norm)

    def update(
        self, episodes: Episodes, demonstrations: Episodes | None, rng: np.random.Generator
    ) -> dict[str, float]:
        settings, reports = self.settings, []
        own = actor_critic.experience(self.policy, self.critic, episodes)
        shown = actor_critic.lessons(self.policy, episodes, demonstrations, settings.cloning)
        for batch, lesson in actor_critic.minibatches(own, shown, settings.minibatches, rng):
            policy_loss, entropy = actor_critic.policy_gradient(
                self.policy, batch, lesson, settings
            )
            value_loss = self.critic.loss(batch)
            self.optimiser.descend(policy_loss + 0.5 * value_loss)
            reports.append(
                {"policy_loss": policy_loss, "value_loss": value_loss, "entropy": entropy}
            )
        return averaged(reports)
