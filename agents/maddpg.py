"""MADDPG (Lowe et al. 2017), with ensembles of sub-policies."""

from __future__ import annotations

from typing import Any

import numpy as np
from torch import Tensor, nn

from selfplay.agents.base import Saved, Spaces
from selfplay.agents.ddpg import DDPG, ActionCritic
from selfplay.agents.deterministic import NoisyActors
from selfplay.agents.episodes import Episodes
from selfplay.agents.kernels import Arrays, as_rows, teams
from selfplay.agents.layers import Trunk, array_with_ids, mlp, with_ids
from selfplay.agents.off_policy import averaged, replayed_step
from selfplay.agents.optimiser import Trained
from selfplay.agents.perceptron import RELU, arrays_of, fused, linear
from selfplay.agents.pullback import Pullback
from selfplay.agents.replay import Replay
from selfplay.agents.settings import MADDPGSettings


class CentralCritic(ActionCritic):
    """Qᵢ from agent i's view and action, and the mean encoding of everyone else's."""

    def __init__(self, spaces: Spaces, hidden: int, rng: np.random.Generator) -> None:
        super().__init__()
        self.embed = linear(spaces.obs_size + spaces.actions + spaces.agents, hidden, RELU, rng)
        self.judge = mlp([2 * hidden, hidden, 1], 0.1, rng)

    def forward(self, obs: Tensor, actions: Tensor, replayed: Tensor | None) -> Tensor:
        (first, last), own = self.judge.layers(), self.embed(with_ids(obs, actions)).relu()
        of_own, of_mates = first.weight.chunk(2, 1)
        of_mates = of_mates / max(obs.shape[1] - 1, 1)
        if replayed is None:
            # Teammates are the team less oneself, so their part takes one product for each team.
            told, of_own = own.sum(1, keepdim=True), of_own - of_mates
        else:
            mates = self.embed(with_ids(obs, replayed)).relu()
            told = mates.sum(1, keepdim=True) - mates
        values: Tensor = last((own @ of_own.T + told @ of_mates.T + first.bias).relu())
        return values[..., 0]

    def pullback(self, obs: np.ndarray, actions: np.ndarray) -> Pullback:
        if not fused(self.embed.bias):
            return super().pullback(obs, actions)
        rows, (matrices, biases) = as_rows(array_with_ids(obs, actions)), self._arrays()
        values, notes = teams.judge(matrices, biases, agents := obs.shape[1], rows, rows[:0])
        return Pullback(
            [values.reshape(-1, agents)],
            lambda slope: teams.by_weights(matrices, agents, rows, notes, slope.ravel()),
        )

    def steering(self, obs: np.ndarray, actions: np.ndarray, replayed: np.ndarray) -> Pullback:
        if not fused(self.embed.bias):
            return super().steering(obs, actions, replayed)
        (_, agents, seen), (matrices, biases) = obs.shape, self._arrays()
        rows = (as_rows(array_with_ids(obs, each)) for each in (actions, replayed))
        values, notes = teams.judge(matrices, biases, agents, *rows)
        return Pullback(
            [values.reshape(-1, agents)],
            lambda slope: teams.by_rows(matrices, agents, notes, slope.ravel())[:, seen:-agents],
        )

    def _arrays(self) -> tuple[Arrays, Arrays]:
        arrays = tuple(arrays_of(self.embed, *self.judge.layers()))
        return arrays[::2], arrays[1::2]


class Member(Saved):
    """A sub-policy, with the replay of the episodes that it played."""

    def __init__(self, actor: nn.Module, prepare: nn.Module, settings: MADDPGSettings) -> None:
        self.actor = Trained(actor, settings)
        self.replay = Replay(settings, prepare, whole=False, share=1 / settings.ensemble)


class MADDPG(Saved):
    def __init__(self, spaces: Spaces, settings: MADDPGSettings, rng: np.random.Generator) -> None:
        sizes = spaces.obs_size, settings.hidden, spaces.actions
        actors = [Trunk(sizes, False, 0.01, rng) for _ in range(settings.ensemble)]
        self.policy = NoisyActors(spaces, settings, actors)
        critic: ActionCritic = CentralCritic(spaces, settings.hidden, rng)
        self.critic = Trained(critic, settings)
        self.members = [Member(actor, self.policy.prepare, settings) for actor in actors]

    def update(
        self, episodes: Episodes, demonstrations: Episodes | None, rng: np.random.Generator
    ) -> dict[str, float]:
        reports = []
        for number, member in enumerate(self.members, 1):
            own = episodes.select(episodes.memory[:, 0, 0] == number)
            losses = DDPG(member.actor, self.critic, member.replay, self.policy)
            updates = range(member.replay.add(own, demonstrations))
            reports += [replayed_step(losses, rng) for _ in updates]
        self.policy.perturb(episodes.obs[0], episodes.available[0], rng)
        return averaged(reports)

    def state_dict(self) -> dict[str, Any]:
        members = {f"member{k}": member.state_dict() for k, member in enumerate(self.members)}
        return super().state_dict() | members

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        for k, member in enumerate(self.members):
            member.load_state_dict(state[f"member{k}"])
