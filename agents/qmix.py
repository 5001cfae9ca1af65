"""QMIX (Rashid et al. 2018), VDN (Sunehag et al. 2017) and IQL, which differ only in mixing."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor, nn

from selfplay.agents import q_agents
from selfplay.agents.base import Saved, Spaces, averaged, weighted_mean
from selfplay.agents.distributions import best
from selfplay.agents.episodes import Episodes
from selfplay.agents.optimiser import Trained
from selfplay.agents.replay import Replay
from selfplay.agents.returns import lambda_returns
from selfplay.agents.settings import QSettings


class QMIX(Saved):
    def __init__(self, spaces: Spaces, settings: QSettings, rng: np.random.Generator, mixing: str):
        self.settings, self.independent = settings, mixing == "none"
        self.policy = q_agents.QAgents(spaces, settings, rng)
        mixer: nn.Module = q_agents.NoMixer() if self.independent else q_agents.SumMixer()
        if mixing == "monotonic":
            mixer = q_agents.MonotonicMixer(spaces, settings, rng)
        self.team = Trained(q_agents.Team(self.policy, mixer), settings)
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
        settings, online, target = self.settings, self.team.online, self.team.target
        rows, drawn = self.replay.draw(rng)
        values, judged = q_agents.values_of(rows, self.policy, target.agents)
        with torch.no_grad():
            # Double Q: the online network chooses, and the target network judges.
            greedy = best(values, rows["available"])
            ahead = target.mix(judged, greedy, rows).clamp(*possible)
            reward = rows["reward"] if self.independent else rows["reward"].mean(1, keepdim=True)
            returns = lambda_returns(rows, reward, ahead, settings.gamma, settings.td_lambda)
        error = online.mix(values, rows["actions"], rows) - returns
        loss = td_loss = weighted_mean(error.square(), rows["weight"][:, None])
        if self.replay.demonstrated:
            loss = loss + settings.cloning * q_agents.margin_loss(values, rows, settings.margin)
        self.team.descend(loss)
        self.replay.prioritise(rows, drawn, error)
        return {"value_loss": td_loss.detach(), "value": returns.mean()}
