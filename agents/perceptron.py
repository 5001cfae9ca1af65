"""Linear layers, with rectifiers between them."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from selfplay.agents.kernels.perceptron import Fused, Net

RELU = math.sqrt(2)  # the gain that keeps a signal's size through a rectifier
_FUSED = ContextVar("fused", default=True)


def linear(inputs: int, outputs: int, gain: float, rng: np.random.Generator) -> nn.Linear:
    """A layer drawn from `rng`, so that PyTorch's global generator plays no part."""
    layer = nn.Linear(inputs, outputs, device="meta")
    weight = rng.normal(0, gain / math.sqrt(inputs), (outputs, inputs))
    layer.weight = nn.Parameter(torch.tensor(weight, dtype=torch.float32))
    layer.bias = nn.Parameter(torch.zeros(outputs))
    return layer


class Affine(NamedTuple):
    """A linear layer whose weights are worked out from another's."""

    weight: Tensor
    bias: Tensor

    def __call__(self, rows: Tensor) -> Tensor:
        return nn.functional.linear(rows, *self)


def through(inputs: Tensor, *layers: nn.Linear | Affine, rectified: bool = False) -> Tensor:
    """Each layer in turn. The last is followed by a rectifier only if `rectified`."""
    rectifiers = len(layers) - 1 + rectified
    if not fused(inputs):
        rows = inputs.reshape(-1, inputs.shape[-1])
        for number, layer in enumerate(layers):
            rows = layer(rows).relu() if number < rectifiers else layer(rows)
        return rows.view(*inputs.shape[:-1], rows.shape[-1])
    weights = _weights(layers)
    if torch.is_grad_enabled() and any(each.requires_grad for each in (inputs, *weights)):
        outputs: Tensor = Fused.apply(inputs, rectifiers, *weights)
        return outputs
    done = Net.of(weights, rectifiers).run(inputs.numpy(force=True), noted=False)
    return torch.from_numpy(done.outputs)


def as_net(*layers: nn.Linear | Affine, rectified: bool = False) -> Net:
    """A copy of these layers that works on arrays, as `through` does on tensors."""
    return Net.of(_weights(layers), len(layers) - 1 + rectified)


def _weights(layers: Sequence[nn.Linear | Affine]) -> list[Tensor]:
    return [each for layer in layers for each in (layer.weight, layer.bias)]


def fused(inputs: Tensor) -> bool:
    """Whether our kernels take these inputs."""
    return inputs.is_cpu and _FUSED.get()


@contextlib.contextmanager
def layer_by_layer() -> Iterator[None]:
    """Use PyTorch's own operations, as hooks, second derivatives and export require."""
    before = _FUSED.set(False)
    try:
        yield
    finally:
        _FUSED.reset(before)
