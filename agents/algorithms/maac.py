"""MAAC (Iqbal and Sha 2019): soft actors, and a critic that attends to teammates."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from selfplay.agents.base import Saved, Spaces, averaged
from selfplay.agents.data.replay import Replay
from selfplay.agents.distributions import Choice, chosen, log_softmax, one_hot
from selfplay.agents.episodes import Episodes
from selfplay.agents.layers import mlp, with_ids, with_state
from selfplay.agents.networks.actor import Actor
from selfplay.agents.networks.encoders import Encoder, make_encoder
from selfplay.agents.networks.sets import for_action_critic
from selfplay.agents.noise import Random
from selfplay.agents.optimiser import WithTarget
from selfplay.agents.perceptron import Perceptron, linear, through
from selfplay.agents.rows import Rows
from selfplay.agents.settings import MAACSettings
from selfplay.agents.threads import meanwhile

RELATIVE_ALPHA, LEAST_ALPHA = 0.02, 0.003


class AttentionCritic(nn.Module):
    """Qᵢ(o, ·, u₋ᵢ), [M, N, actions]: a value for each of agent i's actions, given the others'."""

    def __init__(
        self,
        spaces: Spaces,
        settings: MAACSettings,
        rng: np.random.Generator,
        encoder: Encoder | None,
    ) -> None:
        super().__init__()
        hidden, self.ids = settings.hidden, spaces.agents
        inputs = spaces.obs_size + spaces.state_size * settings.critic_state + self.ids
        if hidden % settings.heads:
            raise ValueError(f"maac.heads ({settings.heads}) must divide maac.hidden ({hidden})")
        self.heads, self.actions = settings.heads, spaces.actions
        encoder = for_action_critic(encoder, spaces)
        self.embed_obs, self.embed_obs_action = (
            Perceptron(make_encoder(encoder, spaces, size, hidden, rng), nn.ReLU())
            for size in (inputs, inputs + spaces.actions)
        )
        self.query = linear(hidden, hidden, 1, rng)
        self.key_value = linear(hidden, 2 * hidden, 1, rng)
        self.head = mlp([2 * hidden, hidden, spaces.actions], 0.1, rng)

    def forward(self, obs: Tensor, actions: Tensor) -> Tensor:
        own = self.embed_obs(with_ids(obs, count=self.ids))
        acted = self.embed_obs_action(with_ids(obs, one_hot(actions, self.actions), count=self.ids))
        parts = (through(own, self.query), *through(acted, self.key_value).chunk(2, -1))
        query, key, value = (part.unflatten(-1, (self.heads, -1)).transpose(1, 2) for part in parts)
        mates = ~torch.eye(obs.shape[1], dtype=torch.bool, device=obs.device)
        attended = scaled_dot_product_attention(query, key, value.relu(), mates)
        return self.head(torch.cat([own, attended.transpose(1, 2).flatten(2)], -1))


class MAAC(Saved):
    def __init__(
        self,
        spaces: Spaces,
        settings: MAACSettings,
        rng: np.random.Generator,
        encoder: Encoder | None = None,
    ) -> None:
        self.settings, self.policy = settings, Actor(spaces, settings, rng, encoder)
        self.actor, self.choice = WithTarget(self.policy.trunk, settings), Choice(spaces.actions)
        self.critic = WithTarget(AttentionCritic(spaces, settings, rng, encoder), settings)
        self.replay = Replay(settings, self.policy, whole=False)

    def temperature(self, batch: Rows) -> Tensor | float:
        """α. One that suits sparse rewards would let a policy freeze under large ones."""
        if self.settings.entropy is not None:
            return self.settings.entropy
        return (RELATIVE_ALPHA * batch["reward"].square().mean().sqrt()).clamp(min=LEAST_ALPHA)

    def critic_loss(self, batch: Rows, rng: Random) -> tuple[Tensor, Tensor]:
        """The squared error from y = r + γ(Q′ − α log π′), and the mean of y."""
        settings, actions = self.settings, batch["actions"]
        obs, alpha = with_state(batch, settings.critic_state), self.temperature(batch)

        @meanwhile
        def returns() -> Tensor:
            next_obs = with_state(batch.following(), settings.critic_state)
            logits = self.actor.target(batch["next_obs"])
            drawn, log_prob = self.choice.sample_with_log_prob(logits, batch["next_available"], rng)
            soft = chosen(self.critic.target(next_obs, drawn), drawn) - alpha * log_prob
            return batch["reward"] + settings.gamma * soft.masked_fill(batch["ends"][:, None], 0)

        q, wanted = chosen(self.critic.online(obs, actions), actions), returns()
        error = q - wanted
        self.replay.prioritise(batch, error)
        weight = batch["weight"] / error.shape[1]
        return (weight * error.square()).sum(), (weight * wanted).sum()

    def actor_loss(self, batch: Rows, rng: Random) -> tuple[Tensor, Tensor]:
        """E[α log π − A] with a counterfactual baseline, and the entropy."""
        settings, logits = self.settings, self.actor.online(batch["obs"])
        log_probs = log_softmax(logits, batch["available"])
        probs = log_probs.exp()
        with torch.no_grad():
            drawn = self.choice.sample(logits, batch["available"], rng)
            q = self.critic.online(with_state(batch, settings.critic_state), drawn)
            advantage = q - (probs * q).sum(-1, keepdim=True)
            entropy = -(probs * log_probs).sum(-1)
        # The critic values all of an agent's actions, so the mean over them needs no sampling.
        losses = (probs * (self.temperature(batch) * log_probs - advantage)).sum(-1)
        losses = losses + settings.output_penalty * logits.square().mean(-1)
        cloned = batch["demonstrated"] * chosen(log_probs, batch["actions"])
        weight = batch["agent_weight"]
        return (weight * (losses - settings.cloning * cloned)).sum(), (weight * entropy).sum()

    def update(
        self, episodes: Episodes, demonstrations: Episodes | None, rng: np.random.Generator
    ) -> dict[str, float]:
        updates = self.replay.add(episodes, demonstrations)
        return averaged(self.replay.descend(self._step, updates, rng))

    def _step(self, batch: Rows, rng: Random) -> dict[str, Tensor]:
        value_loss, value = self.critic_loss(batch, rng)
        self.critic.zero_grad()
        value_loss.backward()
        self.critic.step()
        loss, entropy = self.actor_loss(batch, rng)
        self.actor.zero_grad()
        loss.backward()
        self.actor.step()
        return {"value_loss": value_loss, "value": value, "policy_loss": loss, "entropy": entropy}
