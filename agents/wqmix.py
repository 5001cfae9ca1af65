"""Weighted QMIX (Rashid et al. 2020): QMIX, fitted best where a free critic says it counts."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from selfplay.agents.base import Saved, Spaces, averaged, weighted_mean
from selfplay.agents.distributions import best
from selfplay.agents.episodes import Episodes
from selfplay.agents.optimiser import Optimiser, Trained
from selfplay.agents.q_agents import (
    FreeMixer,
    MonotonicMixer,
    QAgents,
    Team,
    margin_loss,
    values_of,
)
from selfplay.agents.replay import Replay
from selfplay.agents.returns import lambda_returns
from selfplay.agents.settings import QSettings


class WeightedQMIX(Saved):
    """`optimistic` weighting (OW) favours underestimates; the other (CW), likely best actions."""

    def __init__(
        self, spaces: Spaces, settings: QSettings, rng: np.random.Generator, optimistic: bool
    ) -> None:
        self.settings, self.optimistic = settings, optimistic
        self.policy = QAgents(spaces, settings, rng)
        self.team = Team(self.policy, MonotonicMixer(spaces, settings, rng))
        self.optimiser = Optimiser(self.team.parameters(), settings.lr, settings.max_grad_norm)
        free = Team(QAgents(spaces, settings, rng), FreeMixer(spaces, settings, rng))
        self.critic = Trained(free, settings)
        self.replay = Replay(settings, self.policy.prepare, whole=True)

    def update(
        self, episodes: Episodes, demonstrations: Episodes | None, rng: np.random.Generator
    ) -> dict[str, float]:
        updates = self.replay.add(episodes, demonstrations)
        self.policy.anneal(self.replay.played)
        possible = self.replay.value_range()
        return averaged([self._descend(possible, rng) for _ in range(updates)])

    def _descend(
        self, possible: tuple[float, float], rng: np.random.Generator
    ) -> dict[str, Tensor]:
        settings, critic, target = self.settings, self.critic.online, self.critic.target
        rows, drawn = self.replay.draw(rng)
        actions, weight = rows["actions"], rows["weight"][:, None]
        values, free, judged = values_of(rows, self.policy, critic.agents, target.agents)
        with torch.no_grad():
            greedy = best(values, rows["available"])
            worth = target.mix(judged, greedy, rows).clamp(*possible)
            reward = rows["reward"].mean(1, keepdim=True)
            returns = lambda_returns(rows, reward, worth, settings.gamma, settings.td_lambda)
        error = self.team.mix(values, actions, rows) - returns
        took_it = (actions == greedy).all(1, keepdim=True)
        counts = error < 0 if self.optimistic else took_it | (returns > worth)
        td_loss = weighted_mean(torch.where(counts, 1.0, settings.alpha) * error.square(), weight)
        cloned = margin_loss(values, rows, settings.margin) if self.replay.demonstrated else 0.0
        self.optimiser.descend(td_loss + settings.cloning * cloned)
        free_error = critic.mix(free, actions, rows) - returns
        free_loss = weighted_mean(free_error.square(), weight)
        self.critic.descend(free_loss)
        self.replay.prioritise(rows, drawn, error)
        return {"value_loss": td_loss, "critic_loss": free_loss, "value": returns.mean()}
