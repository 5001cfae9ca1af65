"""A GRU over whole episodes: our kernel on the CPU, and PyTorch's fused one elsewhere."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from selfplay.agents.episodes import step_indices_on
from selfplay.agents.kernels import ENABLED, usable
from selfplay.agents.kernels.gru import gru
from selfplay.agents.networks.wide_gru import WideGRU
from selfplay.agents.perceptron import is_plain_linear, linear, through

WIDE = 256  # sequences, from which a GPU is quicker step by step than with cuDNN


@dataclass
class Memory:
    """Asks a network for one step from this `state`, which the network then replaces."""

    state: Tensor


# What rows are in time: whole episodes of these lengths, one after another, or else a single step.
Time = np.ndarray | Memory | None


class Recurrent(nn.Module):
    """A GRU with PyTorch's equations, and a memory for each agent."""

    def __init__(self, size: int, rng: np.random.Generator) -> None:
        super().__init__()
        self.memory_size = size
        self.inputs, self.hidden = (linear(size, 3 * size, 3**-0.5, rng) for _ in range(2))

    def forward(self, rows: Tensor, time: Time) -> Tensor:
        """The state after each row of [M, size] or [M, N, size]. Episodes start from zeros."""
        if time is None:
            raise ValueError("a recurrent network needs the episodes' lengths, or a Memory")
        if isinstance(time, Memory):
            time.state = self._cell(through(rows, self.inputs), time.state)
            return time.state
        if usable(rows) and is_plain_linear(self.hidden):
            return gru(through(rows, self.inputs), self.hidden.weight, self.hidden.bias, time)
        if time.min() == time.max():
            return self._padded(rows.unflatten(0, (len(time), -1))).flatten(0, 1)
        step, episode = step_indices_on(rows.device, time)
        blank = rows.new_zeros(len(time), time.max(), *rows.shape[1:])
        return self._padded(blank.index_put((episode, step), rows))[episode, step]

    def along(self, rows: Tensor) -> Tensor:
        """Run along the second axis of [M, N, size]."""
        if usable(rows) or not rows.is_cpu:
            states: Tensor = self(rows.flatten(0, 1), np.full(*rows.shape[:2]))
            return states.view(rows.shape)
        memory = Memory(torch.zeros_like(rows[:, 0]))
        return torch.stack([self(column, memory) for column in rows.unbind(1)], 1)

    def _padded(self, episodes: Tensor) -> Tensor:
        """Over the second axis of [episodes, T, ..., size]."""
        by_time = episodes.transpose(0, 1)
        steps, layers = by_time.flatten(1, -2), (self.inputs, self.hidden)
        state = steps.new_zeros(steps.shape[1:])
        # Neither cuDNN nor ours has second derivatives.
        plain = all(map(is_plain_linear, layers)) and (steps.is_cpu or ENABLED.get())
        if plain and steps.is_cuda and len(state) >= WIDE:
            projected = through(steps.contiguous(), self.inputs)
            states = WideGRU.apply(projected, self.hidden.weight, self.hidden.bias)
        elif plain:
            # It wants one buffer that holds the matrices and then the biases.
            weights = [*(each.weight for each in layers), *(each.bias for each in layers)]
            flat = torch.cat([w.flatten() for w in weights]).split([w.numel() for w in weights])
            views = [part.view_as(w) for part, w in zip(flat, weights, strict=True)]
            training = torch.is_grad_enabled()
            states, _ = torch.gru(steps, state[None], views, True, 1, 0.0, training, False, False)
        else:
            projected = through(steps, self.inputs)
            states = torch.stack([state := self._cell(each, state) for each in projected])
        return states.reshape(by_time.shape).transpose(0, 1)

    def _cell(self, projected: Tensor, state: Tensor) -> Tensor:
        gated, recalled = 2 * self.memory_size, self.hidden(state)
        if state.is_cuda:  # what `nn.GRUCell` calls there: the lines below as one kernel
            flat = (each.flatten(0, -2) for each in (projected, recalled, state))
            fused: Tensor = torch.ops.aten._thnn_fused_gru_cell(*flat)[0]
            return fused.view_as(state)
        reset, update = (projected[..., :gated] + recalled[..., :gated]).sigmoid().chunk(2, -1)
        new = (projected[..., gated:] + reset * recalled[..., gated:]).tanh()
        return new + update * (state - new)
