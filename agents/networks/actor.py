"""The stochastic policy of the actor-critic learners."""

import numpy as np
import torch
from torch import Tensor

from selfplay.agents.base import Spaces
from selfplay.agents.distributions import Choice, distribution_for
from selfplay.agents.networks.choosers import outputs_for_choosers
from selfplay.agents.networks.encoders import Encoder, make_encoder
from selfplay.agents.networks.policy import SharedPolicy
from selfplay.agents.networks.sets import action_trunk
from selfplay.agents.networks.trunk import Trunk
from selfplay.agents.noise import Random
from selfplay.agents.rows import Rows
from selfplay.agents.settings import LearnerSettings


class Actor(SharedPolicy):
    """One network for all agents, each acting on its own observation."""

    def __init__(
        self,
        spaces: Spaces,
        settings: LearnerSettings,
        rng: np.random.Generator,
        encoder: Encoder | None = None,
        recurrent: bool = False,
    ) -> None:
        super().__init__(spaces, settings, settings.hidden * recurrent)
        hidden, self.distribution = settings.hidden, distribution_for(spaces)
        embed = make_encoder(encoder, spaces, spaces.obs_size, hidden, rng)
        sizes = hidden, self.distribution.outputs
        self.trunk = action_trunk(spaces, embed, sizes, recurrent, 0.01, rng)
        if spaces.action_prior is not None and type(self.trunk) is Trunk:
            self.trunk.head.bias.data = torch.tensor(spaces.action_prior).log()

    def forward(self, obs: Tensor, available: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        outputs, memory = self.trunk.step(self.seen(obs), memory)
        actions = self.distribution.greedy(outputs, available)
        return self.parted(actions, outputs, obs, available), memory

    def noise_shape(self, worlds: int) -> tuple[int, int, int]:
        return worlds, self.agents, self.distribution.uniforms

    def explore(
        self, obs: Tensor, available: Tensor, memory: Tensor, rng: Random
    ) -> tuple[Tensor, ...]:
        outputs, memory = self.trunk.step(self.seen(obs), memory)
        if not isinstance(self.distribution, Choice):  # a Beta's density is cheaper in one pass
            return self.distribution.sample(outputs, available, rng), memory
        actions, log_prob = self.distribution.sample_with_log_prob(outputs, available, rng)
        return actions, memory, log_prob

    def evaluate(self, batch: Rows) -> tuple[Tensor, Tensor]:
        """The log-probability of each action in the batch, and the entropy: both [M, N]."""
        if self.memory_size and isinstance(self.distribution, Choice):
            outputs = outputs_for_choosers(self.trunk, batch)
        else:
            outputs = self.trunk(batch["obs"], batch.lengths)
        return self.distribution.judge(outputs, batch["available"], batch["actions"])
