"""Running layers in turn. Plain linear layers and ReLUs take one kernel; any other is called."""

import contextlib
import math
from collections.abc import Iterable, Iterator

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.modules import module as hooks

from selfplay.agents import kernels
from selfplay.agents.kernels.perceptron import perceptron
from selfplay.agents.kernels.stack import LINEAR, MEAN, RECTIFIED, RECTIFY

RELU = math.sqrt(2)  # the gain that keeps a signal's size through a ReLU


class Perceptron(nn.Sequential):
    """An `nn.Sequential` of any layers, which is quicker on a CPU."""

    def forward(self, inputs: Tensor) -> Tensor:
        return through(inputs, *self)


class MeanOverAgents(nn.Module):
    def forward(self, inputs: Tensor) -> Tensor:
        return inputs.mean(-2)


class BesideOthers(nn.Module):
    """Appends to each agent's features the mean of its teammates'."""

    def forward(self, inputs: Tensor, theirs: Tensor | None = None) -> Tensor:
        theirs = inputs if theirs is None else theirs
        others = (theirs.sum(-2, keepdim=True) - theirs) / max(inputs.shape[-2] - 1, 1)
        return torch.cat([inputs, others], -1)


_LINEAR, _RELU, _SEQUENTIAL = nn.Linear.forward, nn.ReLU.forward, nn.Sequential.forward
_PERCEPTRON, _MEAN, _BESIDE = Perceptron.forward, MeanOverAgents.forward, BesideOthers.forward


def linear(
    inputs: int,
    outputs: int,
    gain: float,
    rng: np.random.Generator,
    kind: type[nn.Linear] = nn.Linear,
) -> nn.Linear:
    """A layer drawn from `rng`, so that PyTorch's global generator plays no part."""
    with torch.random.fork_rng(()):  # the meta device draws nothing, but imports SymPy
        layer = kind(inputs, outputs, device="cpu")
    weight = rng.normal(0, gain / math.sqrt(inputs), (outputs, inputs))
    layer.weight = nn.Parameter(torch.tensor(weight, dtype=torch.float32))
    layer.bias = nn.Parameter(torch.zeros(outputs))
    return layer


def through(inputs: Tensor, *layers: nn.Module) -> Tensor:
    """What `nn.Sequential(*layers)` gives, but sooner."""
    kinds: list[int] = []
    weights: list[Tensor] = []
    for layer, forward in _unnested(layers):
        if forward is _LINEAR and (kinds or kernels.usable(inputs)) and (found := _weights(layer)):
            kinds.append(LINEAR)
            weights += found
        elif forward is _RELU and kinds and kinds[-1] == LINEAR:
            kinds[-1] = RECTIFIED
        elif forward is _RELU and not kinds and kernels.usable(inputs):
            kinds.append(RECTIFY)
        elif forward is _MEAN and kinds and MEAN not in kinds:
            kinds.append(MEAN)
        else:
            inputs = layer(perceptron(inputs, kinds, weights) if kinds else inputs)
            kinds, weights = [], []
    return perceptron(inputs, kinds, weights) if kinds else inputs


def beside(pool: nn.Module, own: Tensor, theirs: Tensor, head: nn.Module) -> Tensor:
    """What `head(pool(own, theirs))` gives for a `BesideOthers`, but sooner.

    The mean of teammates is the team's sum less oneself, so it takes one product for each team.
    """
    (first, forward), *rest = _unnested([head])
    weights = _weights(first) if forward is _LINEAR and kernels.usable(own) else []
    if not weights or _forward_of(pool) is not _BESIDE:
        return head(pool(own, theirs))
    (of_own, of_others), bias = weights[0].chunk(2, 1), weights[1]
    of_others, told = of_others / max(own.shape[-2] - 1, 1), theirs.sum(-2, keepdim=True)
    of_own, told = (of_own - of_others, told) if theirs is own else (of_own, told - theirs)
    summed = perceptron(own, [LINEAR], [of_own.contiguous(), bias])
    summed += perceptron(told, [LINEAR], [of_others, torch.zeros_like(bias)])
    return through(summed, *(layer for layer, _ in rest))


def is_plain_linear(layer: nn.Module) -> bool:
    """Whether calling it is W·x + b and nothing else."""
    return _forward_of(layer) is _LINEAR and layer.bias is not None


@contextlib.contextmanager
def layer_by_layer() -> Iterator[None]:
    """Use only PyTorch's own operations, as second derivatives, `torch.func` and export require."""
    before = kernels.ENABLED.set(False)
    try:
        yield
    finally:
        kernels.ENABLED.reset(before)


def _unnested(layers: Iterable[nn.Module]) -> Iterator[tuple[nn.Module, object]]:
    for layer in layers:
        forward = _forward_of(layer)
        if forward is _SEQUENTIAL or forward is _PERCEPTRON:
            yield from _unnested(layer)  # type: ignore[arg-type]
        else:
            yield layer, forward


def _forward_of(layer: nn.Module) -> object:
    """The function that calling a module runs, or None if a hook would run as well."""
    return None if is_hooked(layer) else getattr(layer.forward, "__func__", None)


def is_hooked(layer: nn.Module) -> bool:
    return bool(
        layer._forward_hooks
        or layer._forward_pre_hooks
        or layer._backward_hooks
        or layer._backward_pre_hooks
        or hooks._global_forward_hooks
        or hooks._global_forward_pre_hooks
        or hooks._global_backward_hooks
        or hooks._global_backward_pre_hooks
    )


def _weights(layer: nn.Module) -> list[Tensor]:
    """A linear layer's matrix and bias, or nothing if they are not as the kernel needs them."""
    found: list[Tensor] = []
    for name in ("weight", "bias"):
        each = layer._parameters.get(name)
        if type(each) is not nn.Parameter or not (kernels.usable(each) and each.is_contiguous()):
            return []
        found.append(each)
    return found
