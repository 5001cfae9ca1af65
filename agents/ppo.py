"""MAPPO and IPPO (Yu et al. 2022), with cloning of demonstrations (OpenAI 2021)."""

from __future__ import annotations

import math

import numpy as np

from selfplay.agents.actor_critic import Actor, Critic, experience, lessons
from selfplay.agents.augment import permuted
from selfplay.agents.base import Saved, Spaces
from selfplay.agents.episodes import Episodes
from selfplay.agents.objective import Objective
from selfplay.agents.optimiser import Optimiser
from selfplay.agents.practice import Practice
from selfplay.agents.settings import PPOSettings


class PPO(Saved):
    """With a `central` critic, agents share the advantage of the team's mean reward."""

    def __init__(
        self, spaces: Spaces, settings: PPOSettings, rng: np.random.Generator, central: bool
    ) -> None:
        self.spaces, self.settings = spaces, settings
        self.policy = Actor(spaces, settings.hidden, settings.recurrent, rng)
        self.critic = Critic(spaces, settings, rng, central=central, recurrent=settings.recurrent)
        weights = [*self.policy.parameters(), *self.critic.parameters()]
        self.optimiser = Optimiser(weights, settings.lr, settings.max_grad_norm)
        dual_clip = settings.dual_clip or math.inf
        objective = Objective(settings.entropy, settings.clip, dual_clip, settings.joint_ratio)
        self.practice = Practice(self.policy, {"target": self.critic}, objective)

    def update(
        self, episodes: Episodes, demonstrations: Episodes | None, rng: np.random.Generator
    ) -> dict[str, float]:
        settings = self.settings
        self.optimiser.anneal(episodes.steps / settings.lr_halving)
        own = experience(self.policy, self.critic, episodes)
        shown = lessons(self.policy, episodes, demonstrations, settings.cloning)
        versions = [own]
        if settings.augment:
            # The critic keeps the first order, since the state beside it is never shuffled.
            shuffled = permuted(own, self.spaces, settings.recurrent, rng)
            versions.append(shuffled.but(views=own["obs"]))
        passes = [self.practice.material(version, shown) for version in versions] * settings.epochs
        return self.practice.run(passes, settings.minibatches, self.optimiser.step_along, rng)
