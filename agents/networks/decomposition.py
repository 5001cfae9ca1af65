"""Reward decomposition, which tells each agent of a large team what it added."""

import numpy as np
import torch
from torch import Tensor

from selfplay.agents.base import Saved, Spaces
from selfplay.agents.networks.encoders import Encoder, make_encoder
from selfplay.agents.networks.trunk import Trunk
from selfplay.agents.optimiser import Optimiser
from selfplay.agents.rows import Rows
from selfplay.agents.settings import Settings

STEPS = 8  # gradient steps in the one pass over a batch


class Decomposition(Saved):
    """Fits the team's reward as the mean of one part for each agent, read from its next view."""

    def __init__(
        self, spaces: Spaces, settings: Settings, rng: np.random.Generator, encoder: Encoder | None
    ) -> None:
        embed = make_encoder(encoder, spaces, spaces.obs_size, settings.hidden, rng)
        self.trunk = Trunk(embed, (settings.hidden, 1), False, 0, rng)  # so parts begin equal
        self.optimiser = Optimiser(self.trunk.parameters(), settings.lr, settings.max_grad_norm)

    def rewards(self, rows: Rows) -> Tensor:
        """Each agent's, [M, N], after a fit to these episodes. Their mean is still the team's."""
        team, real = rows["reward"].mean(1, keepdim=True), rows.real_steps()
        for first in range(min(STEPS, len(real))):
            steps = real[first::STEPS]
            fitted = self.trunk(rows.take(steps + 1)["obs"]).mean(1)
            # A constant error tells no agent from another, and fitting it would bend the parts.
            self.optimiser.descend((fitted - team[steps]).var(correction=0))
        with torch.no_grad():
            parts = self.trunk(rows["obs"]).squeeze(-1).roll(-1, 0)
        return team + parts - parts.mean(1, keepdim=True)
