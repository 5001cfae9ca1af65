"""MAPPO and IPPO (Yu et al. 2022), with cloning of demonstrations (OpenAI 2021)."""

from __future__ import annotations

import itertools
import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from selfplay.agents.base import Spaces
from selfplay.agents.episodes import Episodes, step_indices
from selfplay.agents.networks import Actor, Critic
from selfplay.agents.optimiser import Optimiser
from selfplay.agents.returns import ReturnScale, gae
from selfplay.agents.rows import Rows, real_steps
from selfplay.agents.settings import PPOSettings

CLONING_CAP = 1.2


def clipped_objective(log_ratio: Tensor, advantage: Tensor, clip: float) -> Tensor:
    """min(ρA, clip(ρ, 1 − ε, 1 + ε)A), from Schulman et al. 2017."""
    ratio = log_ratio.exp()
    return torch.minimum(ratio * advantage, ratio.clamp(1 - clip, 1 + clip) * advantage)


def cloning_objective(log_ratio: Tensor) -> Tensor:
    """min(ρ, 1.2): make a demonstrated action likelier, but only so much in one update."""
    return log_ratio.clamp(max=math.log(CLONING_CAP)).exp()


def weighted_mean(values: Tensor, weight: Tensor) -> Tensor:
    return (values * weight).sum() / weight.sum().clamp(min=1)


class PPO:
    """With a `central` critic, agents share the advantage of the team's mean reward."""

    def __init__(
        self, spaces: Spaces, settings: PPOSettings, rng: np.random.Generator, central: bool
    ) -> None:
        self.settings = settings
        self.policy = Actor(spaces, settings.hidden, settings.recurrent, rng)
        self.critic = Critic(spaces, settings.hidden, settings.recurrent, central, rng)
        self.scale = ReturnScale()
        weights = [*self.policy.parameters(), *self.critic.parameters()]
        self.optimiser = Optimiser(weights, settings.lr, settings.max_grad_norm)

    def update(
        self, episodes: Episodes, demonstrations: Episodes | None, rng: np.random.Generator
    ) -> dict[str, float]:
        settings = self.settings
        own = self._experience(episodes)
        shown = self._choices(demonstrations) if demonstrations and settings.cloning else None
        reports = []
        for _ in range(settings.epochs):
            lessons = shown.shuffled(settings.minibatches, rng) if shown else ()
            batches = own.shuffled(settings.minibatches, rng)
            for batch, lesson in itertools.zip_longest(batches, lessons):
                if batch:
                    reports.append(self._descend(batch, lesson))
        means = torch.stack(reports).mean(0).tolist()
        return dict(zip(("policy_loss", "value_loss", "entropy", "kl"), means, strict=True))

    def _descend(self, batch: Rows, lesson: Rows | None) -> Tensor:
        settings, acting = self.settings, batch["acting"]
        log_prob, entropies = self._judge(batch)
        log_ratio = log_prob - batch["log_prob"]
        gains = clipped_objective(log_ratio, batch["advantage"], settings.clip)
        policy_loss, entropy = -weighted_mean(gains, acting), weighted_mean(entropies, acting)
        value_loss = (self.critic(batch["inputs"], batch.lengths) - batch["target"]).square().mean()
        loss = policy_loss - settings.entropy * entropy + 0.5 * value_loss
        if lesson:
            cloned = cloning_objective(self._judge(lesson)[0] - lesson["log_prob"])
            loss = loss - settings.cloning * weighted_mean(cloned, lesson["acting"])
        self.optimiser.descend(loss)
        with torch.no_grad():
            kl = weighted_mean(log_ratio.exp() - 1 - log_ratio, acting)
            return torch.stack([policy_loss, value_loss, entropy, kl])

    def _judge(self, rows: Rows) -> tuple[Tensor, Tensor]:
        outputs = self.policy.replay(rows["inputs"], rows.lengths)
        return self.policy.distribution.judge(outputs, rows["available"], rows["actions"])

    @torch.no_grad()
    def _choices(self, episodes: Episodes) -> Rows:
        """What was seen and done at each step, and how likely the present policy finds it."""
        length = episodes.length
        available = real_steps(episodes.available, length)
        acting = real_steps(episodes.alive, length)
        if self.policy.distribution.masked:
            acting &= available.sum(-1) > 1  # a forced action teaches nothing
        columns = {
            "inputs": self.policy.prepare(real_steps(episodes.obs, length)),
            "available": available,
            "actions": real_steps(episodes.actions, length),
            "acting": acting.float(),
        }
        rows = Rows(columns, length if self.settings.recurrent else None)
        columns["log_prob"] = self._judge(rows)[0]
        return rows

    @torch.no_grad()
    def _experience(self, episodes: Episodes) -> Rows:
        """Choices with their normalised advantages and the critic's targets."""
        rows, length = self._choices(episodes), episodes.length
        reward = episodes.reward.mean(2, keepdims=True) if self.critic.central else episodes.reward
        value = self._values(episodes, rows["inputs"])
        gamma, lam = self.settings.gamma, self.settings.gae_lambda
        advantage = real_steps(gae(reward, value, length, episodes.terminated, gamma, lam), length)
        returns = advantage + real_steps(value, length)
        self.scale.observe(returns)
        mean, spread = self.scale.mean_and_spread()
        advantage = advantage - weighted_mean(advantage, rows["acting"])
        advantage /= weighted_mean(advantage.square(), rows["acting"]).sqrt() + 1e-6
        rows.columns |= {"advantage": advantage, "target": (returns - mean) / spread}
        return rows

    def _values(self, episodes: Episodes, inputs: Tensor) -> np.ndarray:
        """The value of every observation, the last of each episode included: [T + 1, B, N or 1]."""
        length = episodes.length
        time, episode = step_indices(length + 1)
        last = torch.from_numpy(time == length[episode])
        seen = inputs.new_empty(len(last), *inputs.shape[1:])
        seen[~last] = inputs
        seen[last] = self.policy.prepare(torch.from_numpy(episodes.obs[length, range(len(length))]))
        mean, spread = self.scale.mean_and_spread()
        values = mean + spread * self.critic(seen, length + 1).numpy()
        padded = np.zeros((*episodes.obs.shape[:2], values.shape[1]), np.float32)
        padded[time, episode] = values
        return padded

    def _parts(self) -> dict[str, nn.Module | Optimiser]:
        return {name: getattr(self, name) for name in ("policy", "critic", "scale", "optimiser")}

    def state_dict(self) -> dict[str, Any]:
        return {name: part.state_dict() for name, part in self._parts().items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, part in self._parts().items():
            part.load_state_dict(state[name])
