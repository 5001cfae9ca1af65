"""Weighted QMIX (Rashid et al. 2020): QMIX, fitted best where a free critic says it counts."""

import numpy as np
import torch
from torch import Tensor

from selfplay.agents.algorithms.qmix import Team, margin_loss, td_returns
from selfplay.agents.base import Saved, Spaces, averaged
from selfplay.agents.data.replay import Replay
from selfplay.agents.distributions import best
from selfplay.agents.episodes import Episodes
from selfplay.agents.networks.encoders import Encoder
from selfplay.agents.networks.mixers import FreeMixer, MonotonicMixer
from selfplay.agents.networks.q_agents import QAgents
from selfplay.agents.noise import Random
from selfplay.agents.optimiser import Optimiser, WithTarget
from selfplay.agents.rows import Rows
from selfplay.agents.settings import QSettings
from selfplay.agents.threads import meanwhile


class WeightedQMIX(Saved):
    """`optimistic` weighting (OW) favours underestimates; the other (CW), likely best actions."""

    def __init__(
        self,
        spaces: Spaces,
        settings: QSettings,
        rng: np.random.Generator,
        optimistic: bool,
        encoder: Encoder | None = None,
    ) -> None:
        self.settings, self.optimistic = settings, optimistic
        self.policy = QAgents(spaces, settings, rng, encoder)
        self.team = Team(self.policy, MonotonicMixer(spaces, settings, rng, encoder))
        self.optimiser = Optimiser(self.team.parameters(), settings.lr, settings.max_grad_norm)
        agents = QAgents(spaces, settings, rng, encoder)
        free = Team(agents, FreeMixer(spaces, settings, rng, encoder))
        self.critic = WithTarget(free, settings)
        self.replay = Replay(settings, self.policy, whole=True)

    def loss(self, batch: Rows) -> tuple[Tensor, dict[str, Tensor]]:
        """w·(q_tot − y)² + (Q* − y)², where y bootstraps from Q* at QMIX's greedy actions."""
        settings, inputs, actions = self.settings, self.policy.inputs(batch), batch["actions"]
        team, critic, target = self.team, self.critic.online, self.critic.target
        target_q = meanwhile(lambda: target.agents.q_values(inputs, batch.lengths))
        q, free_q = (each.agents.q_values(inputs, batch.lengths) for each in (team, critic))
        with torch.no_grad():
            greedy = best(q, batch["available"])
            value = target.q_tot(target_q(), greedy, batch).clamp(*self.replay.value_range)
            returns = td_returns(batch, value, settings)
        error = team.q_tot(q, actions, batch) - returns
        self.replay.prioritise(batch, error)

        likely_best = (actions == greedy).all(1, keepdim=True) | (returns > value)
        counts, uniform = error < 0 if self.optimistic else likely_best, batch["weight"]
        weight = torch.where(counts, uniform, settings.alpha * uniform)
        value_loss = (weight * error.square()).sum()
        critic_loss = (uniform * (critic.q_tot(free_q, actions, batch) - returns).square()).sum()
        loss = value_loss + critic_loss
        if self.replay.demonstrated:
            # Weighted as the TD error is, which it would otherwise swamp.
            loss = loss + settings.cloning * (weight * margin_loss(q, batch, settings.margin)).sum()
        report = {"value_loss": value_loss, "critic_loss": critic_loss}
        return loss, report | {"value": (uniform * returns).sum()}

    def update(
        self, episodes: Episodes, demonstrations: Episodes | None, rng: np.random.Generator
    ) -> dict[str, float]:
        updates = self.replay.add(episodes, demonstrations)
        self.policy.anneal(self.replay.played)
        return averaged(self.replay.descend(self._step, updates, rng))

    def _step(self, batch: Rows, rng: Random) -> dict[str, Tensor]:
        loss, report = self.loss(batch)
        self.optimiser.zero_grad()
        self.critic.zero_grad()
        loss.backward()
        self.optimiser.step()
        self.critic.step()
        return report
