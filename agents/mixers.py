"""Mixers, which make a team's value from its agents' q and the state."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from selfplay.agents.base import Spaces
from selfplay.agents.kernels import mixing
from selfplay.agents.layers import mlp
from selfplay.agents.perceptron import arrays_of, fused, linear
from selfplay.agents.pullback import Pullback, by_autograd
from selfplay.agents.settings import QSettings


def state_size(spaces: Spaces) -> int:
    """Without a state, mixers see all the observations."""
    return spaces.state_size or spaces.agents * spaces.obs_size


class Mixer(nn.Module):
    """This one leaves the agents' values apart, [M, N]. The others give [M, 1]."""

    def forward(self, q: Tensor, state: Tensor) -> Tensor:
        return q

    def pullback(self, q: np.ndarray, state: np.ndarray) -> Pullback:
        """Its gradient begins with that of `q`."""
        given = torch.as_tensor(q).requires_grad_()
        mixed = self.forward(given, torch.as_tensor(state))
        return by_autograd([mixed], [given, *self.parameters()])


class SumMixer(Mixer):
    def forward(self, q: Tensor, state: Tensor) -> Tensor:
        return q.sum(1, keepdim=True)


class MonotonicMixer(Mixer):
    """Q_tot = |W₂(s)|ᵀ ELU(|W₁(s)| q + b₁(s)) + V(s), which rises with each agent's q."""

    def __init__(self, spaces: Spaces, settings: QSettings, rng: np.random.Generator) -> None:
        super().__init__()
        hidden, size = settings.hidden, settings.mixer_hidden
        self.widths = [hidden, hidden, size, size]
        self.embed = linear(state_size(spaces), sum(self.widths), 0.6, rng)
        self.first = linear(hidden, spaces.agents * size, 0.6, rng)
        self.second, self.value = linear(hidden, size, 0.6, rng), linear(size, 1, 0.1, rng)

    def forward(self, q: Tensor, state: Tensor) -> Tensor:
        to_first, to_second, to_value, bias = self.embed(state).split(self.widths, 1)
        first = self.first(to_first.relu()).abs().view(*q.shape, -1)
        hidden = functional.elu((q[..., None] * first).sum(1) + bias)
        mixed = (hidden * self.second(to_second.relu()).abs()).sum(1, keepdim=True)
        return mixed + self.value(to_value.relu())

    def pullback(self, q: np.ndarray, state: np.ndarray) -> Pullback:
        if not fused(self.value.bias):
            return super().pullback(q, state)
        arrays, q = tuple(arrays_of(self.embed, self.first, self.second, self.value)), q.T.copy()
        worth, notes = mixing.mix(arrays[::2], arrays[1::2], state, q)
        return Pullback(
            [worth[:, None]],
            lambda slope: mixing.unmix(arrays[::2], state, q, notes, slope.ravel()),
        )


class FreeMixer(Mixer):
    """Any function of the state and the agents' q."""

    def __init__(self, spaces: Spaces, settings: QSettings, rng: np.random.Generator) -> None:
        super().__init__()
        size, hidden = state_size(spaces), 2 * settings.hidden
        self.net = mlp([size + spaces.agents, hidden, hidden, 1], 0.5, rng)
        self.value = mlp([size, settings.mixer_hidden, 1], 0.1, rng)

    def forward(self, q: Tensor, state: Tensor) -> Tensor:
        mixed: Tensor = self.net(torch.cat([state, q], 1)) + self.value(state)
        return mixed
