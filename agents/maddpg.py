"""MADDPG (Lowe et al. 2017), with ensembles of sub-policies."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from selfplay.agents.base import Saved, Spaces, averaged
from selfplay.agents.deterministic import NoisyActors, ddpg_step
from selfplay.agents.episodes import Episodes
from selfplay.agents.layers import Trunk, mlp, with_ids
from selfplay.agents.optimiser import Trained
from selfplay.agents.perceptron import RELU, Affine, linear, through
from selfplay.agents.replay import Replay
from selfplay.agents.settings import MADDPGSettings


class CentralCritic(nn.Module):
    """Qᵢ from agent i's view and action, and the mean encoding of everyone else's."""

    def __init__(self, spaces: Spaces, hidden: int, rng: np.random.Generator) -> None:
        super().__init__()
        self.embed = linear(spaces.obs_size + spaces.actions + spaces.agents, hidden, RELU, rng)
        self.judge = mlp([2 * hidden, hidden, 1], 0.1, rng)

    def forward(self, obs: Tensor, actions: Tensor, replayed: Tensor | None) -> Tensor:
        """Given `replayed` actions, each agent's teammates take those."""
        first, last = self.judge.layers()
        of_own, of_mates = first.weight.chunk(2, 1)
        of_mates, nothing = of_mates / max(obs.shape[1] - 1, 1), torch.zeros_like(first.bias)
        if replayed is None:
            # Teammates are the team less oneself, so their part takes one product for each team.
            own = through(with_ids(obs, actions), self.embed, rectified=True)
            seen = through(own, Affine(of_own - of_mates, nothing))
            heard = own.sum(1, keepdim=True)
        else:
            seen = through(with_ids(obs, actions), self.embed, Affine(of_own, nothing))
            with torch.no_grad():
                mates = through(with_ids(obs, replayed), self.embed, rectified=True)
            heard = mates.sum(1, keepdim=True) - mates
        hidden = (seen + through(heard, Affine(of_mates, first.bias))).relu_()
        return through(hidden, last)[..., 0]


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
        self.critic: Trained[nn.Module] = Trained(
            CentralCritic(spaces, settings.hidden, rng), settings
        )
        self.members = [Member(actor, self.policy.prepare, settings) for actor in actors]

    def update(
        self, episodes: Episodes, demonstrations: Episodes | None, rng: np.random.Generator
    ) -> dict[str, float]:
        reports = []
        for number, member in enumerate(self.members, 1):
            own = episodes.select(episodes.memory[:, 0, 0] == number)
            for _ in range(member.replay.add(own, demonstrations)):
                reports.append(
                    ddpg_step(member.actor, self.critic, self.policy, member.replay, rng)
                )
        self.policy.perturb(episodes.obs[0], episodes.available[0], rng)
        return averaged(reports)

    def state_dict(self) -> dict[str, Any]:
        members = {f"member{k}": member.state_dict() for k, member in enumerate(self.members)}
        return super().state_dict() | members

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        for k, member in enumerate(self.members):
            member.load_state_dict(state[f"member{k}"])
