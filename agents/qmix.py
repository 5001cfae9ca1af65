"""QMIX (Rashid et al. 2018), VDN (Sunehag et al. 2017) and IQL, which differ only in mixing."""

from __future__ import annotations

import numpy as np

from selfplay.agents.base import Spaces
from selfplay.agents.mixers import Mixer, MonotonicMixer, SumMixer
from selfplay.agents.off_policy import Terms, fitted
from selfplay.agents.optimiser import Trained
from selfplay.agents.q_agents import QAgents
from selfplay.agents.q_learning import Team, ValueLearner
from selfplay.agents.replay import Batch
from selfplay.agents.settings import QSettings


class QMIX(ValueLearner):
    def __init__(self, spaces: Spaces, settings: QSettings, rng: np.random.Generator, mixing: str):
        agents, mixer = QAgents(spaces, settings, rng), SumMixer() if mixing == "sum" else Mixer()
        if mixing == "monotonic":
            mixer = MonotonicMixer(spaces, settings, rng)
        self.team = Trained(Team(agents, mixer), settings)
        super().__init__(settings, self.team.online)

    def gradients(self, possible: tuple[float, float], batch: Batch) -> Terms:
        online, target, inputs = self.team.online, self.team.target, self.policy.inputs(batch)
        judged, values = (team.agents.pullback(inputs, batch.lengths) for team in (target, online))
        # Double Q: the online network chooses, and the target network judges.
        [ahead] = target.worth(judged, self.greedy(values, batch), batch).results
        returns = self.returns(ahead.clip(*possible), batch)
        [worth], gradient = online.worth(values, batch["actions"], batch)
        terms, slope = fitted(worth, returns, batch["weight"])
        batch.error = worth - returns
        return terms | {"gradient": gradient(slope, self.margin_slope(values, batch))}

    def step(self, terms: Terms) -> None:
        self.team.step(terms.pop("gradient"))
