"""MAPPO and IPPO (Yu et al. 2022), with cloning of demonstrations (OpenAI 2021)."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from selfplay.agents.actor_critic import Actor, Critic, experience, lessons, minibatches
from selfplay.agents.augment import permuted
from selfplay.agents.base import Saved, Spaces, averaged
from selfplay.agents.episodes import Episodes
from selfplay.agents.optimiser import Optimiser
from selfplay.agents.rows import Rows
from selfplay.agents.settings import PPOSettings


def clipped_objective(ratio: Tensor, advantage: Tensor, clip: float, dual: float | None) -> Tensor:
    """min(ρA, clip(ρ, 1 − ε, 1 + ε)A), and with a dual clip c no less than cA where A < 0."""
    if dual is not None:
        ratio = ratio.clamp(max=dual)
    return torch.minimum(ratio * advantage, ratio.clamp(1 - clip, 1 + clip) * advantage)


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

    def update(
        self, episodes: Episodes, demonstrations: Episodes | None, rng: np.random.Generator
    ) -> dict[str, float]:
        settings = self.settings
        self.optimiser.anneal(episodes.steps / settings.lr_halving)
        own = experience(self.policy, self.critic, episodes)
        shown = lessons(self.policy, episodes, demonstrations, settings.cloning)
        versions = [own, self._augmented(own, rng)] if settings.augment else [own]
        return averaged(
            [
                self._descend(batch, lesson)
                for version in versions * settings.epochs
                for batch, lesson in minibatches(version, shown, settings.minibatches, rng)
            ]
        )

    @torch.no_grad()
    def _augmented(self, rows: Rows, rng: np.random.Generator) -> Rows:
        """A shuffled copy, whose ratios start from 1 as the original's do."""
        shuffled = permuted(rows, self.spaces, rng)
        return shuffled.but(log_prob=self.policy.judge(shuffled)[0], unshuffled=rows["obs"])

    def _descend(self, batch: Rows, lesson: Rows | None) -> dict[str, Tensor]:
        settings, acting, advantage = self.settings, batch["acting"], batch["advantage"]
        log_prob, entropies, cloned = self.policy.judge_beside(batch, lesson)
        log_ratio = log_prob - batch["log_prob"]
        if settings.joint_ratio:
            log_ratio = (log_ratio * acting).sum(1, keepdim=True).expand_as(acting)
            advantage = advantage.mean(1, keepdim=True)
        ratio = log_ratio.exp()
        gains = clipped_objective(ratio, advantage, settings.clip, settings.dual_clip)
        share = acting / acting.sum().clamp(min=1)
        gain, entropy = (gains * share).sum(), (entropies * share).sum()
        # The state that the critic sees beside the observations is never shuffled.
        value_loss = self.critic.loss(batch.but(obs=batch.columns.get("unshuffled", batch["obs"])))
        self.optimiser.descend(0.5 * value_loss - gain - settings.entropy * entropy - cloned)
        kl = ((ratio.detach() - 1 - log_ratio.detach()) * share).sum()
        return {"policy_loss": -gain, "value_loss": value_loss, "entropy": entropy, "kl": kl}
