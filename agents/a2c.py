"""A2C (Mnih et al. 2016) with a centralised critic."""

from __future__ import annotations

import numpy as np

from selfplay.agents import actor_critic
from selfplay.agents.base import Saved, Spaces
from selfplay.agents.episodes import Episodes
from selfplay.agents.objective import Objective
from selfplay.agents.optimiser import Optimiser
from selfplay.agents.practice import Practice
from selfplay.agents.settings import A2CSettings


class A2C(Saved):
    def __init__(self, spaces: Spaces, settings: A2CSettings, rng: np.random.Generator) -> None:
        self.settings = settings
        self.policy = actor_critic.Actor(spaces, settings.hidden, False, rng)
        self.critic = actor_critic.Critic(spaces, settings, rng, central=True)
        weights = [*self.policy.parameters(), *self.critic.parameters()]
        self.optimiser = Optimiser(weights, settings.lr, settings.max_grad_norm)
        self.practice = Practice(self.policy, {"target": self.critic}, Objective(settings.entropy))

    def update(
        self, episodes: Episodes, demonstrations: Episodes | None, rng: np.random.Generator
    ) -> dict[str, float]:
        settings = self.settings
        own = actor_critic.experience(self.policy, self.critic, episodes)
        shown = actor_critic.lessons(self.policy, episodes, demonstrations, settings.cloning)
        passes = [self.practice.material(own, shown)]
        return self.practice.run(passes, settings.minibatches, self.optimiser.step_along, rng)
