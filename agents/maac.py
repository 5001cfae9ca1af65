"""MAAC (Iqbal and Sha 2019): soft actors, and a critic that attends to teammates."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from selfplay.agents.actor_critic import Actor
from selfplay.agents.base import Saved, Spaces
from selfplay.agents.distributions import Choice, chosen, log_softmax, one_hot
from selfplay.agents.episodes import Episodes
from selfplay.agents.layers import mlp, with_ids
from selfplay.agents.off_policy import Terms, averaged, replayed_step
from selfplay.agents.optimiser import Trained
from selfplay.agents.perceptron import RELU, linear, through
from selfplay.agents.pullback import Pullback, by_autograd, flat_gradient
from selfplay.agents.replay import Batch, Replay
from selfplay.agents.settings import MAACSettings


class AttentionCritic(nn.Module):
    """Qᵢ(o, ·, u₋ᵢ), [M, N, actions]: a value for each of agent i's actions, given the others'."""

    def __init__(self, spaces: Spaces, settings: MAACSettings, rng: np.random.Generator) -> None:
        super().__init__()
        hidden, inputs = settings.hidden, spaces.obs_size + spaces.agents
        if hidden % settings.heads:
            raise ValueError(f"maac.heads ({settings.heads}) must divide maac.hidden ({hidden})")
        self.heads, self.actions = settings.heads, spaces.actions
        self.embed_view = linear(inputs, hidden, RELU, rng)
        self.embed_deed = linear(inputs + spaces.actions, hidden, RELU, rng)
        self.query = linear(hidden, hidden, 1, rng)
        self.key_value = linear(hidden, 2 * hidden, 1, rng)
        self.judge = mlp([2 * hidden, hidden, spaces.actions], 0.1, rng)

    def forward(self, obs: Tensor, actions: Tensor) -> Tensor:
        view = through(with_ids(obs), self.embed_view, rectified=True)
        deed = through(
            with_ids(obs, one_hot(actions, self.actions)), self.embed_deed, rectified=True
        )
        parts = (through(view, self.query), *through(deed, self.key_value).chunk(2, -1))
        query, key, value = (part.unflatten(-1, (self.heads, -1)).transpose(1, 2) for part in parts)
        mates = ~torch.eye(obs.shape[1], dtype=torch.bool)
        heard = scaled_dot_product_attention(query, key, value.relu(), mates)
        heard = heard.transpose(1, 2).flatten(2)
        values: Tensor = self.judge(torch.cat([view, heard], -1))
        return values


class MAAC(Saved):
    def __init__(self, spaces: Spaces, settings: MAACSettings, rng: np.random.Generator) -> None:
        self.settings, self.policy = settings, Actor(spaces, settings.hidden, False, rng)
        self.actor = Trained(self.policy.trunk, settings)
        self.critic = Trained(AttentionCritic(spaces, settings, rng), settings)
        self.replay = Replay(settings, self.policy.prepare, whole=False)

    def update(
        self, episodes: Episodes, demonstrations: Episodes | None, rng: np.random.Generator
    ) -> dict[str, float]:
        updates = range(self.replay.add(episodes, demonstrations))
        return averaged([replayed_step(self, rng) for _ in updates])

    def values(self, batch: Batch, rng: np.random.Generator) -> tuple[Pullback, np.ndarray]:
        rows, critic = (
            batch.rows("obs", "actions", "next_obs", "next_available"),
            self.critic.online,
        )
        with torch.no_grad():
            outputs = self.actor.target(rows["next_obs"])
            log_probs, following = _choose(outputs, rows["next_available"], rng)
            ahead = self.critic.target(rows["next_obs"], following)
            ahead = chosen(ahead - self.settings.entropy * log_probs, following)
        value = chosen(critic(rows["obs"], rows["actions"]), rows["actions"])
        return by_autograd([value], critic.parameters()), ahead.numpy(force=True)

    def improvement(self, batch: Batch, rng: np.random.Generator) -> Terms:
        rows = batch.rows("obs", "available", "actions", "shown", "agent_weight")
        settings, outputs = self.settings, self.actor.online(rows["obs"])
        log_probs, redrawn = _choose(outputs, rows["available"], rng)
        probs = log_probs.exp()
        with torch.no_grad():
            values = self.critic.online(rows["obs"], redrawn)
            counterfactual = values - (probs * values).sum(-1, keepdim=True)
            entropy = -(probs * log_probs).sum(-1)
        # The critic values all of an agent's actions, so the mean over them needs no sampling.
        losses = (probs * (settings.entropy * log_probs - counterfactual)).sum(-1)
        losses = losses + settings.output_penalty * outputs.square().mean(-1)
        cloned = rows["shown"][:, None] * chosen(log_probs, rows["actions"])
        loss = (rows["agent_weight"] * (losses - settings.cloning * cloned)).sum()
        return {
            "policy_loss": loss.item(),
            "entropy": (rows["agent_weight"] * entropy).sum().item(),
            "gradient": flat_gradient([loss], [*self.actor.online.parameters()]).numpy(force=True),
        }


def _choose(outputs: Tensor, available: Tensor, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
    """The log-probability of every action, and one drawn."""
    drawn = Choice(outputs.shape[-1]).sample(outputs, available, rng)
    return log_softmax(outputs, available).movedim(0, -1), drawn
