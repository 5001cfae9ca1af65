"""MAPPO and IPPO (Yu et al. 2022), with cloning of demonstrations (OpenAI 2021)."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import hardtanh

from selfplay.agents.algorithms.cloning import cloning_loss
from selfplay.agents.base import Saved, Spaces, averaged
from selfplay.agents.data import on_policy
from selfplay.agents.data.augment import permuted
from selfplay.agents.episodes import Episodes
from selfplay.agents.networks.actor import Actor
from selfplay.agents.networks.critic import Critic
from selfplay.agents.networks.decomposition import Decomposition
from selfplay.agents.networks.encoders import Encoder
from selfplay.agents.optimiser import Optimiser
from selfplay.agents.rows import Rows
from selfplay.agents.settings import PPOSettings
from selfplay.agents.soap import Soap
from selfplay.agents.steps import Steps


def clipped_objective(
    ratio: Tensor, advantage: Tensor, clip: float, dual_clip: float | None = None
) -> Tensor:
    """min(ρA, clip(ρ, 1 − ε, 1 + ε)A), and with a dual clip c, at least cA where A < 0."""
    unclipped, clipped = ratio * advantage, hardtanh(ratio, 1 - clip, 1 + clip) * advantage
    # This is their minimum, and hardtanh is a clamp. Written so, `backward` is far quicker.
    objective = unclipped - (unclipped - clipped).relu()
    if dual_clip is None:
        return objective
    return torch.where(advantage < 0, objective.maximum(dual_clip * advantage), objective)


class PPO(Saved):
    """With a `central` critic, agents share the advantage of the team's mean reward."""

    def __init__(
        self,
        spaces: Spaces,
        settings: PPOSettings,
        rng: np.random.Generator,
        central: bool,
        encoder: Encoder | None = None,
    ) -> None:
        self.spaces, self.settings, recurrent = spaces, settings, settings.recurrent
        self.policy = Actor(spaces, settings, rng, encoder, recurrent)
        self.critic = Critic(spaces, settings, rng, encoder, central=central, recurrent=recurrent)
        weights = [*self.policy.parameters(), *self.critic.parameters()]
        optimiser = Soap if settings.optimiser == "soap" else Optimiser
        self.optimiser = optimiser(weights, settings.lr, settings.max_grad_norm)
        self.steps, self.decomposition = Steps(), None
        if settings.decompose and (settings.own_rewards or settings.joint_ratio):
            raise ValueError("decompose goes with neither own_rewards nor joint_ratio")
        if settings.decompose and not central:
            self.decomposition = Decomposition(spaces, settings, rng, encoder)

    def loss(self, batch: Rows, own: Rows) -> tuple[Tensor, dict[str, Tensor]]:
        """The loss of a minibatch, and the scalars to log. Tensors are [steps, agents].

        `batch` ends with demonstrated steps, whose `weight` is 0. `own` is without them.
        """
        settings, weight, advantage = self.settings, batch["weight"], batch["advantage"]
        log_prob, entropies = self.policy.evaluate(batch)
        log_ratio = log_prob - batch["log_prob"]
        ratio = agent_ratio = log_ratio.exp()
        if settings.joint_ratio:
            log_ratio = (log_ratio * (weight > 0)).sum(1, keepdim=True)
            ratio, advantage = log_ratio.exp(), advantage.mean(1, keepdim=True)

        objective = clipped_objective(ratio, advantage, settings.clip, settings.dual_clip)
        policy_loss = -(weight * objective).sum()
        entropy = (weight * entropies).sum()
        value_loss = on_policy.squared_error(self.critic(own), own["target"], own)
        loss = policy_loss - settings.entropy * entropy + 0.5 * value_loss
        loss = loss + cloning_loss(agent_ratio, batch)

        report = {"policy_loss": policy_loss, "entropy": entropy, "value_loss": value_loss}
        with torch.no_grad():
            change = ratio - 1
            report["kl"] = (weight * (change - log_ratio)).sum()
            report["clip_fraction"] = (weight * change.abs().gt_(settings.clip)).sum()
        return loss, report

    def update(
        self, episodes: Episodes, demonstrations: Episodes | None, rng: np.random.Generator
    ) -> dict[str, float]:
        settings, policy = self.settings, self.policy
        self.optimiser.anneal(episodes.steps / settings.lr_halving)
        self.optimiser.prepare()
        rows, explained = on_policy.with_targets(
            policy, self.critic, episodes, settings, self.decomposition
        )
        demos = on_policy.demonstration_rows(policy, demonstrations, episodes, settings.cloning)
        passes = [on_policy.minibatches(rows, demos, settings.recurrent)]
        if settings.augment:
            # The critic keeps the first order, since the state beside it is never shuffled.
            views = permuted(rows, self.spaces, settings.recurrent, rng)
            views = on_policy.with_log_prob(policy, views)
            passes.append(on_policy.minibatches(rows, demos, settings.recurrent, views))

        reports = (
            report
            for each in passes * settings.epochs
            for report in each.descend(self._step, settings.minibatches, rng, self.steps)
        )
        return averaged(reports, explained_variance=explained)

    def _step(self, batch: Rows, own: Rows) -> dict[str, Tensor]:
        loss, report = self.loss(batch, own)
        self.optimiser.zero_grad()
        loss.backward()
        self.optimiser.step()
        return report
