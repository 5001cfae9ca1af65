"""BiCNet (Peng et al. 2017): actor and critic pass messages along the team, in both directions."""

import numpy as np
import torch
from torch import Tensor, nn

from selfplay.agents.algorithms.maddpg import DDPG
from selfplay.agents.base import Saved, Spaces, averaged
from selfplay.agents.data.replay import Replay
from selfplay.agents.episodes import Episodes
from selfplay.agents.layers import mlp, with_state
from selfplay.agents.networks.deterministic import NoisyActors
from selfplay.agents.networks.encoders import Encoder, make_encoder
from selfplay.agents.networks.recurrent import Recurrent
from selfplay.agents.networks.sets import for_action_critic
from selfplay.agents.optimiser import WithTarget
from selfplay.agents.perceptron import through
from selfplay.agents.rows import Rows
from selfplay.agents.settings import DDPGSettings


class AcrossAgents(nn.Module):
    """[M, N, inputs] to [M, N, outputs], through a GRU that runs each way along the agents."""

    def __init__(
        self,
        spaces: Spaces,
        sizes: tuple[int, int, int],
        rng: np.random.Generator,
        encoder: Encoder | None,
    ) -> None:
        super().__init__()
        inputs, hidden, outputs = sizes
        message = (hidden + 1) // 2
        self.embed = make_encoder(encoder, spaces, inputs, 2 * message, rng)
        self.activation = nn.ReLU()
        self.onward, self.backward = Recurrent(message, rng), Recurrent(message, rng)
        self.head = mlp([4 * message, hidden, outputs], 0.1, rng)

    def forward(self, inputs: Tensor) -> Tensor:
        embedded = through(inputs, self.embed, self.activation)
        first, second = embedded.chunk(2, -1)
        messages = self.onward.along(first), self.backward.along(second.flip(1)).flip(1)
        return self.head(torch.cat([embedded, *messages], -1))


class TeamCritic(nn.Module):
    def __init__(
        self,
        spaces: Spaces,
        settings: DDPGSettings,
        rng: np.random.Generator,
        encoder: Encoder | None,
    ) -> None:
        super().__init__()
        self.stated = settings.critic_state
        inputs = spaces.obs_size + spaces.state_size * self.stated + spaces.actions
        self.net = AcrossAgents(spaces, (inputs, settings.hidden, 1), rng, encoder)

    def forward(self, batch: Rows, actions: Tensor, replayed: Tensor | None = None) -> Tensor:
        """Every Qᵢ depends on all the `actions`, so each agent's actor serves the whole team."""
        return self.net(torch.cat([with_state(batch, self.stated), actions], -1)).squeeze(-1)


class BiCNet(Saved):
    def __init__(
        self,
        spaces: Spaces,
        settings: DDPGSettings,
        rng: np.random.Generator,
        encoder: Encoder | None = None,
    ) -> None:
        if for_action_critic(encoder, spaces) is not encoder:
            raise ValueError("bicnet cannot aim at entities with the encoder sets; use linear")
        sizes = spaces.obs_size, settings.hidden, spaces.actions
        self.actor = WithTarget(AcrossAgents(spaces, sizes, rng, encoder), settings)
        self.critic = WithTarget(TeamCritic(spaces, settings, rng, encoder), settings)
        self.policy = NoisyActors(spaces, settings, [self.actor.online])
        self.replay = Replay(settings, self.policy, whole=False)

    def update(
        self, episodes: Episodes, demonstrations: Episodes | None, rng: np.random.Generator
    ) -> dict[str, float]:
        ddpg = DDPG(self.actor, self.critic, self.replay, self.policy)
        updates = self.replay.add(episodes, demonstrations)
        report = averaged(self.replay.descend(ddpg.step, updates, rng))
        self.policy.perturb(episodes.obs[0], episodes.available[0], rng)
        return report
