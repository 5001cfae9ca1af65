"""Layers that learners share. They see real steps only, as rows, never padding."""

from __future__ import annotations

import itertools
import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from selfplay.agents.base import Spaces
from selfplay.agents.episodes import step_indices

RELU = math.sqrt(2)  # the gain that keeps a signal's size through a rectifier


def linear(inputs: int, outputs: int, gain: float, rng: np.random.Generator) -> nn.Linear:
    """A layer drawn from `rng`, so that PyTorch's global generator plays no part."""
    layer = nn.Linear(inputs, outputs, device="meta")
    weight = rng.normal(0, gain / math.sqrt(inputs), (outputs, inputs))
    layer.weight = nn.Parameter(torch.tensor(weight, dtype=torch.float32))
    layer.bias = nn.Parameter(torch.zeros(outputs))
    return layer


def mlp(sizes: list[int], last_gain: float, rng: np.random.Generator) -> nn.Sequential:
    layers: list[nn.Module] = []
    for inputs, outputs in itertools.pairwise(sizes[:-1]):
        layers += [linear(inputs, outputs, RELU, rng), nn.ReLU()]
    return nn.Sequential(*layers, linear(sizes[-2], sizes[-1], last_gain, rng))


def with_ids(*parts: Tensor) -> Tensor:
    """Join [M, N, ...] tensors and a one-hot of each agent's number."""
    agents = parts[0].shape[1]
    return torch.cat([*parts, torch.eye(agents).expand(parts[0].shape[0], agents, agents)], -1)


class NearestFirst(nn.Module):
    """Sorts each list of entities by distance, so that their order in the world is irrelevant."""

    def __init__(self, spaces: Spaces) -> None:
        super().__init__()
        self.lists = [group[:3] for group in spaces.entities if group[3] and group[1] > 1]

    def forward(self, obs: Tensor) -> Tensor:
        for start, rows, width in self.lists:
            end = start + rows * width
            entities = obs[..., start:end].unflatten(-1, (rows, width))
            distance = entities[..., 0].square() + entities[..., 1].square()
            order = distance.argsort(-1)[..., None].expand_as(entities)
            nearest_first = entities.gather(-2, order).flatten(-2)
            obs = torch.cat([obs[..., :start], nearest_first, obs[..., end:]], -1)
        return obs


class Dense(nn.Module):
    """A hidden layer with no memory."""

    memory_size = 0

    def __init__(self, size: int, rng: np.random.Generator) -> None:
        super().__init__()
        self.layer = linear(size, size, RELU, rng)

    def forward(self, rows: Tensor, lengths: np.ndarray | None) -> Tensor:
        return torch.relu_(self.layer(rows))

    def step(self, rows: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        return self.forward(rows, None), memory


class Recurrent(nn.Module):
    """A GRU with PyTorch's equations, and a memory for each agent."""

    def __init__(self, size: int, rng: np.random.Generator) -> None:
        super().__init__()
        self.memory_size = size
        self.inputs, self.hidden = (linear(size, 3 * size, 3**-0.5, rng) for _ in range(2))

    def forward(self, rows: Tensor, lengths: np.ndarray) -> Tensor:
        """Run from empty memory over episodes of these lengths, stored one after another."""
        time, episode = step_indices(lengths)
        steps = rows.view(len(time), -1, self.memory_size)
        # By time, longest episodes first, so that those still running always come first.
        order = np.lexsort((episode, -lengths[episode], time))
        running = (np.bincount(time) * steps.shape[1]).tolist()
        gates = self.inputs(steps.index_select(0, torch.as_tensor(order)).flatten(0, 1))
        hidden: Tensor = Unroll.apply(gates, self.hidden.weight, self.hidden.bias, running)
        return hidden.view_as(steps).index_select(0, torch.as_tensor(order.argsort())).view_as(rows)

    def step(self, rows: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        size, before = self.memory_size, memory.reshape(-1, self.memory_size)
        seen, recalled = self.inputs(rows), self.hidden(before)
        reset, kept = (seen[:, : 2 * size] + recalled[:, : 2 * size]).sigmoid().chunk(2, 1)
        fresh = (seen[:, 2 * size :] + reset * recalled[:, 2 * size :]).tanh()
        hidden = fresh + kept * (before - fresh)
        return hidden, hidden.view(memory.shape)


class Unroll(torch.autograd.Function):
    """`Recurrent.step` over whole sequences, `running[t]` rows at time t.

    On a CPU, `nn.GRU` records some thirty small operations for each time step. Here the backward
    pass works out all local slopes at once, and is left with three.
    """

    @staticmethod
    def forward(ctx: Any, seen: Tensor, weight: Tensor, bias: Tensor, running: list[int]) -> Tensor:
        size, turned = weight.shape[1], weight.T.contiguous()
        recalled, hidden = torch.empty_like(seen), seen.new_empty(len(seen), size)
        gates, fresh = seen[:, : 2 * size].clone(), seen[:, 2 * size :].clone()
        whole = (recalled, *recalled.split(2 * size, 1), gates, *gates.chunk(2, 1), fresh, hidden)
        state, before = seen.new_zeros(running[0], size), []
        for count, recall, to_gates, to_fresh, gate, reset, kept, new, out in zip(
            running, *(tensor.split(running) for tensor in whole), strict=True
        ):
            before.append(state[:count])
            torch.addmm(bias, before[-1], turned, out=recall)
            gate.add_(to_gates).sigmoid_()
            state = torch.lerp(new.addcmul_(reset, to_fresh).tanh_(), before[-1], kept, out=out)
        if any(ctx.needs_input_grad):
            ctx.running = running
            ctx.save_for_backward(weight, recalled, gates, fresh, torch.cat(before))
        return hidden

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        weight, recalled, gates, fresh, before = ctx.saved_tensors
        size, running, (reset, kept) = weight.shape[1], ctx.running, gates.chunk(2, 1)
        by_fresh = (1 - kept) * (1 - fresh * fresh)
        by_recall = by_fresh * reset
        by_reset = by_recall * (1 - reset) * recalled[:, 2 * size :]
        slopes = torch.stack([by_reset, (before - fresh) * kept * (1 - kept), by_recall], 1)
        total, flat = gradients[0].clone(memory_format=torch.contiguous_format), slopes.flatten(1)
        parts = [t.split(running) for t in (total, total[:, None], slopes, flat, kept)]
        totals, columns, by_gate, by_row, kepts = parts
        for t in reversed(range(len(running))):
            by_gate[t].mul_(columns[t])
            if t:
                totals[t - 1][: running[t]].addcmul_(totals[t], kepts[t]).addmm_(by_row[t], weight)
        by_weight, by_bias = flat.T @ before, flat.sum(0)
        torch.mul(by_fresh, total, out=slopes[:, 2])
        return flat, by_weight, by_bias, None


class Trunk(nn.Module):
    """Two hidden layers, the second a GRU if `recurrent`, and a head: one for all agents."""

    def __init__(
        self,
        sizes: tuple[int, int, int],
        recurrent: bool,
        last_gain: float,
        rng: np.random.Generator,
    ) -> None:
        super().__init__()
        inputs, hidden, outputs = sizes
        self.embed = linear(inputs, hidden, RELU, rng)
        self.core = Recurrent(hidden, rng) if recurrent else Dense(hidden, rng)
        self.head = linear(hidden, outputs, last_gain, rng)

    def forward(self, inputs: Tensor, lengths: np.ndarray | None = None) -> Tensor:
        """[M, N, outputs]. A recurrent trunk needs whole episodes, and their lengths."""
        hidden = self.core(self.embed(inputs.flatten(0, 1)).relu_(), lengths)
        outputs: Tensor = self.head(hidden)
        return outputs.view(inputs.shape[0], inputs.shape[1], -1)

    def step(self, inputs: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        hidden, memory = self.core.step(self.embed(inputs.flatten(0, 1)).relu_(), memory)
        return self.head(hidden).view(inputs.shape[0], inputs.shape[1], -1), memory
