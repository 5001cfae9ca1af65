"""What value learners share: a team's value, its targets, DQfD's margin and the replayed steps."""

from __future__ import annotations

from functools import partial

import numpy as np
from torch import nn

from selfplay.agents.base import Saved
from selfplay.agents.distributions import flags, picked
from selfplay.agents.episodes import Episodes
from selfplay.agents.kernels.choice import greatest
from selfplay.agents.mixers import Mixer
from selfplay.agents.off_policy import Terms, averaged, summed
from selfplay.agents.pullback import Pullback, row_cost
from selfplay.agents.q_agents import QAgents
from selfplay.agents.replay import Batch, Replay
from selfplay.agents.returns import array_returns
from selfplay.agents.settings import QSettings


class Team(nn.Module):
    def __init__(self, agents: QAgents, mixer: Mixer) -> None:
        super().__init__()
        self.agents, self.mixer = agents, mixer

    def worth(self, values: Pullback, actions: np.ndarray, batch: Batch) -> Pullback:
        """Of these joint actions, given the agents' values of every action.

        Its gradient is the whole team's, and may be given a further slope in those values.
        """
        [every], count = values.results, len(actions)
        at = np.arange(0, every.size, every.shape[-1]) + actions.ravel()
        state = batch["state" if batch["state"].size else "obs"].reshape(count, -1)
        mixed = self.mixer.pullback(every.take(at).reshape(actions.shape), state)

        def gradient(slope: np.ndarray, further: np.ndarray | None = None) -> np.ndarray:
            both, by_values = mixed.gradient(slope), np.zeros(every.shape, np.float32)
            by_values.put(at, both[: len(at)])
            of_agents = values.gradient(by_values if further is None else by_values + further)
            return np.concatenate([of_agents, both[len(at) :]])

        return Pullback(mixed.results, gradient)


class ValueLearner(Saved):
    def __init__(self, settings: QSettings, team: Team) -> None:
        self.settings, self.policy, self._cost = settings, team.agents, row_cost(team)
        self.replay = Replay(settings, self.policy.prepare, whole=True)

    def gradients(self, possible: tuple[float, float], batch: Batch) -> Terms:
        """With the losses to report. Values that are not `possible` must not become targets."""
        raise NotImplementedError

    def step(self, terms: Terms) -> None:
        """Take the gradients out of these, and move along them."""
        raise NotImplementedError

    def update(
        self, episodes: Episodes, demonstrations: Episodes | None, rng: np.random.Generator
    ) -> dict[str, float]:
        updates, reports = self.replay.add(episodes, demonstrations), []
        self.policy.anneal(self.replay.played)
        work = partial(self.gradients, self.replay.value_range())
        for _ in range(updates):
            parts = self.replay.draw(rng, self._cost)
            reports.append(summed(work, parts))
            self.step(reports[-1])
            self.replay.prioritise(parts)
        return averaged(reports)

    def greedy(self, values: Pullback, batch: Batch) -> np.ndarray:
        return picked(greatest, values.results[0], batch["available"])

    def returns(self, ahead: np.ndarray, batch: Batch) -> np.ndarray:
        """The team's, or each agent's if there is a value `ahead` for each."""
        reward, settings = batch["reward"], self.settings
        reward = reward if reward.shape == ahead.shape else reward.mean(1, keepdims=True)
        ending = batch["left"], batch["ends"]
        return array_returns(*ending, reward, ahead, settings.gamma, settings.td_lambda)

    def margin_slope(self, values: Pullback, batch: Batch) -> np.ndarray | None:
        """Of max_a [Q(a) + margin·(a ≠ a_E)] − Q(a_E) on demonstrations (Hester et al. 2018)."""
        if not self.replay.demonstrated:
            return None
        [every], settings = values.results, self.settings
        shown = flags(batch["actions"], every.shape[-1])
        rival = picked(greatest, every - settings.margin * shown, batch["available"])
        weight = settings.cloning / every.shape[1] * batch["weight"] * batch["shown"][:, None]
        return weight[..., None] * (flags(rival, every.shape[-1]) - shown)
