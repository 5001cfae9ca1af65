"""Kernels as stages of a network: each runs on arrays, and can take a loss's slopes back."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor


class Stage(Protocol):
    def run(self, inputs: np.ndarray, noted: bool = True) -> Pass:
        """Only a `noted` pass can go back."""


class Pass(Protocol):
    @property
    def outputs(self) -> np.ndarray: ...

    def back(
        self, by_outputs: np.ndarray, of_weights: bool = True, of_inputs: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """The slopes in the weights, as one vector, and in the inputs, as rows.

        One that is not asked for means nothing.
        """


class Chain:
    """Stages that run one after another."""

    def __init__(self, *stages: Stage) -> None:
        self._stages = stages

    def run(self, inputs: np.ndarray, noted: bool = True) -> Pass:
        passes = []
        for stage in self._stages:
            passes.append(stage.run(inputs, noted))
            inputs = passes[-1].outputs
        return _Passes(passes, inputs)


class _Passes(NamedTuple):
    passes: Sequence[Pass]
    outputs: np.ndarray

    def back(
        self, by_outputs: np.ndarray, of_weights: bool = True, of_inputs: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        parts = []
        for done in reversed(self.passes):
            wanted = of_inputs or done is not self.passes[0]
            by_weights, by_outputs = done.back(by_outputs, of_weights, wanted)
            parts.append(by_weights)
        return np.concatenate(parts[::-1]), by_outputs


def applied(stage: Stage, inputs: Tensor, weights: Sequence[Tensor]) -> Tensor:
    """Run a stage that was made from these weights, as an operation that PyTorch can go back on."""
    if torch.is_grad_enabled() and any(each.requires_grad for each in (inputs, *weights)):
        outputs: Tensor = _Applied.apply(stage, inputs, *weights)
        return outputs
    return torch.from_numpy(stage.run(inputs.numpy(force=True), noted=False).outputs)


class _Applied(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, stage: Stage, inputs: Tensor, *weights: Tensor) -> Tensor:
        # PyTorch frees what is saved once it has gone back, and notices changes made in place.
        holder: Any = torch.empty(0)
        holder.done = stage.run(inputs.numpy(force=True))
        outputs = torch.from_numpy(holder.done.outputs)
        ctx.save_for_backward(holder, inputs, outputs)
        ctx.shapes = [each.shape for each in weights]
        return outputs

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        if torch.is_grad_enabled():
            raise RuntimeError("second derivatives need the network to run `layer_by_layer`")
        (holder, inputs, _), (_, of_inputs, *of_weights) = ctx.saved_tensors, ctx.needs_input_grad
        flat, by_rows = holder.done.back(gradients[0].numpy(), any(of_weights), of_inputs)
        by_weights, start = [], 0
        for shape, wanted in zip(ctx.shapes, of_weights, strict=True):
            part, start = flat[start : start + shape.numel()], start + shape.numel()
            by_weights.append(torch.from_numpy(part.reshape(shape)) if wanted else None)
        by_inputs = torch.from_numpy(by_rows.reshape(inputs.shape)) if of_inputs else None
        return None, by_inputs, *by_weights
