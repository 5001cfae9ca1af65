"""A GRU over unpadded episodes."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor, nn

from selfplay.agents.kernels.gru import Gru, by_time
from selfplay.agents.kernels.stages import Chain, Stage, applied
from selfplay.agents.perceptron import arrays_of, as_net, fused, linear, through, weights_of


class Recurrent(nn.Module):
    """A GRU with PyTorch's equations, and a memory for each agent."""

    def __init__(self, size: int, rng: np.random.Generator) -> None:
        super().__init__()
        self.memory_size = size
        self.inputs, self.hidden = (linear(size, 3 * size, 3**-0.5, rng) for _ in range(2))

    def forward(self, rows: Tensor, lengths: np.ndarray, *first: nn.Linear) -> Tensor:
        """Run from empty memory over episodes of these lengths, stored one after another.

        Rows are [M, size] or [M, N, size], or whatever a `first` layer makes that size.
        """
        if not fused(rows):
            return self._packed(through(rows, *first, rectified=True) if first else rows, lengths)
        weights = weights_of(*first, self.inputs, self.hidden)
        return applied(self.stage(lengths, *first), rows, weights)

    def stage(self, lengths: np.ndarray, *first: nn.Linear) -> Stage:
        weight, bias = arrays_of(self.hidden)
        return Chain(as_net(*first, self.inputs), Gru(weight, bias, lengths))

    def along(self, rows: Tensor) -> Tensor:
        """Run from empty memory along the second axis of [M, N, size]."""
        if fused(rows):
            return self.forward(rows.flatten(0, 1), np.full(*rows.shape[:2])).view_as(rows)
        memories = [torch.zeros_like(rows[:, 0])]
        for column in rows.unbind(1):
            memories.append(self.step(column, memories[-1]))
        return torch.stack(memories[1:], 1)

    def _packed(self, rows: Tensor, lengths: np.ndarray) -> Tensor:
        """By PyTorch's own GRU, which is quick on a GPU and slow on a CPU."""
        order, running = by_time(lengths, rows.shape[1:-1].numel())
        weights = [self.inputs.weight, self.hidden.weight, self.inputs.bias, self.hidden.bias]
        sequence = rows.flatten(0, -2)[torch.as_tensor(order)], torch.from_numpy(running)
        empty = rows.new_zeros(1, running[0], self.memory_size)
        hidden, _ = torch.gru(*sequence, empty, weights, True, 1, 0.0, True, False)
        return hidden[torch.as_tensor(order.argsort())].view_as(rows)

    def step(self, rows: Tensor, memory: Tensor, *first: nn.Linear) -> Tensor:
        """The next memory."""
        gated = 2 * self.memory_size
        seen, recalled = through(rows, *first, self.inputs), through(memory, self.hidden)
        reset, kept = (seen[..., :gated] + recalled[..., :gated]).sigmoid().chunk(2, -1)
        fresh = (seen[..., gated:] + reset * recalled[..., gated:]).tanh()
        return fresh + kept * (memory - fresh)
