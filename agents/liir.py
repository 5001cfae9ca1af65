"""LIIR (Du et al. 2019): each agent also earns a reward that is learned for the team's sake."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from selfplay.agents import actor_critic
from selfplay.agents.base import Saved, Spaces, weighted_mean
from selfplay.agents.distributions import chosen
from selfplay.agents.episodes import Episodes
from selfplay.agents.layers import mlp, with_ids
from selfplay.agents.objective import Objective
from selfplay.agents.optimiser import Optimiser
from selfplay.agents.perceptron import layer_by_layer
from selfplay.agents.practice import Practice
from selfplay.agents.rows import Rows
from selfplay.agents.settings import LIIRSettings

Weights = dict[str, Tensor]


def meta_objective(
    log_probs: Callable[[Weights], Tensor],
    weights: Weights,
    advantage: Tensor,
    team_advantage: Tensor,
    acting: Tensor,
    step: float,
) -> Tensor:
    """The team's gain from one policy step along `advantage`, through which it is differentiable.

    θ′ = θ + ξ·∇ mean(A·log π), and J = mean(A_team·Πᵢ π_θ′ / π_θ). Tensors are [M, N].
    """
    before = log_probs(weights)
    gain = weighted_mean(before * advantage, acting)
    slopes = torch.autograd.grad(gain, list(weights.values()), create_graph=True)
    stepped = {
        name: weights[name] + step * slope for name, slope in zip(weights, slopes, strict=True)
    }
    joint_ratio = ((log_probs(stepped) - before.detach()) * acting).sum(1, keepdim=True).exp()
    return weighted_mean(team_advantage * joint_ratio, acting)


class IntrinsicReward(nn.Module):
    """Depends on an agent's view, number and action, and on the mean view of the team."""

    def __init__(self, spaces: Spaces, hidden: int, rng: np.random.Generator) -> None:
        super().__init__()
        self.net = mlp([2 * spaces.obs_size + spaces.agents, hidden, spaces.actions], 0.1, rng)

    def forward(self, obs: Tensor, actions: Tensor) -> Tensor:
        rewards = self.net(with_ids(obs, obs.mean(1, keepdim=True).expand_as(obs)))
        return 10 * torch.tanh(chosen(rewards, actions) / 10)


class LIIR(Saved):
    def __init__(self, spaces: Spaces, settings: LIIRSettings, rng: np.random.Generator) -> None:
        self.settings, pace = settings, (settings.lr, settings.max_grad_norm)
        self.policy = actor_critic.Actor(spaces, settings.hidden, False, rng)
        self.critic = actor_critic.Critic(spaces, settings, rng, central=False)
        self.team_critic = actor_critic.Critic(spaces, settings, rng, central=True)
        self.intrinsic = IntrinsicReward(spaces, settings.hidden, rng)
        learned = nn.ModuleList([self.policy, self.critic, self.team_critic])
        self.optimiser = Optimiser(learned.parameters(), *pace)
        self.meta_optimiser = Optimiser(self.intrinsic.parameters(), *pace)
        critics = {"target": self.critic, "team_target": self.team_critic}
        self.practice = Practice(self.policy, critics, Objective(settings.entropy))

    def update(
        self, episodes: Episodes, demonstrations: Episodes | None, rng: np.random.Generator
    ) -> dict[str, float]:
        settings, rows = self.settings, self.policy.rows(episodes)
        earned = self.intrinsic(rows["obs"], rows["actions"]) * rows["alive"]
        mixed = rows["reward"].mean(1, keepdim=True) + settings.intrinsic_weight * earned
        advantage, target = self.critic.appraise(rows, mixed)
        team_advantage, team_target = self.team_critic.appraise(rows, rows["reward"])
        self._improve_rewards(rows, advantage, team_advantage)
        rows = rows.but(advantage=advantage.detach(), target=target, team_target=team_target)
        shown = actor_critic.lessons(self.policy, episodes, demonstrations, settings.cloning)
        passes = [self.practice.material(rows, shown)]
        report = self.practice.run(passes, settings.minibatches, self.optimiser.step_along, rng)
        return report | {"intrinsic_reward": earned.mean().item()}

    def _improve_rewards(self, rows: Rows, advantage: Tensor, team_advantage: Tensor) -> None:
        @layer_by_layer()
        def log_probs(weights: Weights) -> Tensor:
            outputs = torch.func.functional_call(self.policy.trunk, weights, rows["obs"])
            return self.policy.distribution.judge(outputs, rows["available"], rows["actions"])[0]

        weights: Weights = dict(self.policy.trunk.named_parameters())
        acting, step = rows["acting"] * (rows["left"] > 0)[:, None], self.settings.inner_step
        gain = meta_objective(log_probs, weights, advantage, team_advantage, acting, step)
        # Dividing out the two small factors keeps the gradient clear of Adam's epsilon.
        self.meta_optimiser.descend(-gain / max(step * self.settings.intrinsic_weight, 1e-8))
