"""Weighted QMIX (Rashid et al. 2020): QMIX, fitted best where a free critic says it counts."""

from __future__ import annotations

import numpy as np

from selfplay.agents.base import Spaces
from selfplay.agents.mixers import FreeMixer, MonotonicMixer
from selfplay.agents.off_policy import Terms, fitted
from selfplay.agents.optimiser import Optimiser, Trained
from selfplay.agents.q_agents import QAgents
from selfplay.agents.q_learning import Team, ValueLearner
from selfplay.agents.replay import Batch
from selfplay.agents.settings import QSettings


class WeightedQMIX(ValueLearner):
    """`optimistic` weighting (OW) favours underestimates; the other (CW), likely best actions."""

    def __init__(
        self, spaces: Spaces, settings: QSettings, rng: np.random.Generator, optimistic: bool
    ) -> None:
        self.team = Team(QAgents(spaces, settings, rng), MonotonicMixer(spaces, settings, rng))
        self.optimiser = Optimiser(self.team.parameters(), settings.lr, settings.max_grad_norm)
        free = Team(QAgents(spaces, settings, rng), FreeMixer(spaces, settings, rng))
        self.critic, self.optimistic = Trained(free, settings), optimistic
        super().__init__(settings, self.team)

    def gradients(self, possible: tuple[float, float], batch: Batch) -> Terms:
        teams = _, critic, target = self.team, self.critic.online, self.critic.target
        inputs, actions, weight = self.policy.inputs(batch), batch["actions"], batch["weight"]
        values, free, judged = (team.agents.pullback(inputs, batch.lengths) for team in teams)
        greedy = self.greedy(values, batch)
        ahead = target.worth(judged, greedy, batch).results[0].clip(*possible)
        returns = self.returns(ahead, batch)
        [worth], gradient = self.team.worth(values, actions, batch)
        batch.error, took_it = worth - returns, (actions == greedy).all(1, keepdims=True)
        counts = batch.error < 0 if self.optimistic else took_it | (returns > ahead)
        own, slope = fitted(worth, returns, np.where(counts, weight, self.settings.alpha * weight))
        [free_worth], free_gradient = critic.worth(free, actions, batch)
        terms, free_slope = fitted(free_worth, returns, weight)
        return {
            "value_loss": own["value_loss"],
            "critic_loss": terms["value_loss"],
            "value": terms["value"],
            "gradient": gradient(slope, self.margin_slope(values, batch)),
            "critic_gradient": free_gradient(free_slope),
        }

    def step(self, terms: Terms) -> None:
        self.optimiser.step_along([terms.pop("gradient")])
        self.critic.step(terms.pop("critic_gradient"))
