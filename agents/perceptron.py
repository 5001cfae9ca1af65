"""Linear layers, with rectifiers between them."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator
from contextvars import ContextVar

import numpy as np
import torch
from torch import Tensor, nn

from selfplay.agents.kernels.perceptron import Net
from selfplay.agents.kernels.stages import applied

RELU = math.sqrt(2)  # the gain that keeps a signal's size through a rectifier
_FUSED = ContextVar("fused", default=True)


def linear(inputs: int, outputs: int, gain: float, rng: np.random.Generator) -> nn.Linear:
    """A layer drawn from `rng`, so that PyTorch's global generator plays no part."""
    layer = nn.Linear(inputs, outputs, device="meta")
    weight = rng.normal(0, gain / math.sqrt(inputs), (outputs, inputs))
    layer.weight = nn.Parameter(torch.tensor(weight, dtype=torch.float32))
    layer.bias = nn.Parameter(torch.zeros(outputs))
    return layer


def through(inputs: Tensor, *layers: nn.Linear, rectified: bool = False) -> Tensor:
    """Each layer in turn. The last is followed by a rectifier only if `rectified`."""
    if not fused(inputs):
        rows, rectifiers = inputs.reshape(-1, inputs.shape[-1]), len(layers) - 1 + rectified
        for number, layer in enumerate(layers):
            rows = layer(rows).relu() if number < rectifiers else layer(rows)
        return rows.view(*inputs.shape[:-1], rows.shape[-1])
    return applied(as_net(*layers, rectified=rectified), inputs, weights_of(*layers))


def as_net(*layers: nn.Linear, rectified: bool = False) -> Net:
    """A copy of these layers that works on arrays, as `through` does on tensors."""
    return Net.of(arrays_of(*layers), len(layers) - 1 + rectified)


def weights_of(*layers: nn.Linear) -> list[Tensor]:
    return [each for layer in layers for each in (layer.weight, layer.bias)]


def arrays_of(*layers: nn.Linear) -> list[np.ndarray]:
    return [each.numpy(force=True) for each in weights_of(*layers)]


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
