"""BiCNet (Peng et al. 2017): actor and critic pass messages along the team, in both directions."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor, nn

from selfplay.agents.base import Saved, Spaces
from selfplay.agents.ddpg import DDPG, ActionCritic
from selfplay.agents.deterministic import NoisyActors
from selfplay.agents.episodes import Episodes
from selfplay.agents.layers import mlp
from selfplay.agents.off_policy import averaged, replayed_step
from selfplay.agents.optimiser import Trained
from selfplay.agents.perceptron import RELU, linear, through
from selfplay.agents.pullback import Pullback, by_autograd
from selfplay.agents.recurrent import Recurrent
from selfplay.agents.replay import Replay
from selfplay.agents.settings import DDPGSettings


class AcrossAgents(nn.Module):
    """[M, N, inputs] to [M, N, outputs], through a GRU that runs each way along the agents."""

    def __init__(self, inputs: int, hidden: int, outputs: int, rng: np.random.Generator) -> None:
        super().__init__()
        self.message = (hidden + 1) // 2
        self.embed = linear(inputs, 2 * self.message, RELU, rng)
        self.onward, self.backward = Recurrent(self.message, rng), Recurrent(self.message, rng)
        self.head = mlp([4 * self.message, hidden, outputs], 0.1, rng)

    def forward(self, inputs: Tensor) -> Tensor:
        embedded = through(inputs, self.embed, rectified=True)
        first, second = embedded.chunk(2, -1)
        heard = [embedded, self.onward.along(first), self.backward.along(second.flip(1)).flip(1)]
        outputs: Tensor = self.head(torch.cat(heard, -1))
        return outputs

    def pullback(self, inputs: np.ndarray) -> Pullback:
        return by_autograd([self.forward(torch.as_tensor(inputs))], self.parameters())


class TeamCritic(ActionCritic):
    def __init__(self, spaces: Spaces, hidden: int, rng: np.random.Generator) -> None:
        super().__init__()
        self.net = AcrossAgents(spaces.obs_size + spaces.actions, hidden, 1, rng)

    def forward(self, obs: Tensor, actions: Tensor, replayed: Tensor | None) -> Tensor:
        """Every Qᵢ depends on every action, so each agent's actor serves the whole team."""
        return self.net.forward(torch.cat([obs, actions], -1))[..., 0]


class BiCNet(Saved):
    def __init__(self, spaces: Spaces, settings: DDPGSettings, rng: np.random.Generator) -> None:
        actor = AcrossAgents(spaces.obs_size, settings.hidden, spaces.actions, rng)
        self.policy = NoisyActors(spaces, settings, [actor])
        critic: ActionCritic = TeamCritic(spaces, settings.hidden, rng)
        self.actor, self.critic = Trained(actor, settings), Trained(critic, settings)
        self.replay = Replay(settings, self.policy.prepare, whole=False)

    def update(
        self, episodes: Episodes, demonstrations: Episodes | None, rng: np.random.Generator
    ) -> dict[str, float]:
        updates = range(self.replay.add(episodes, demonstrations))
        losses = DDPG(self.actor, self.critic, self.replay, self.policy)
        reports = [replayed_step(losses, rng) for _ in updates]
        self.policy.perturb(episodes.obs[0], episodes.available[0], rng)
        return averaged(reports)
