"""The learners' settings. Nothing here imports PyTorch, so `--help` stays quick."""

from dataclasses import dataclass
from typing import Annotated, NamedTuple


class Within(NamedTuple):
    """The range that a setting must lie in, ends included."""

    low: float
    high: float = float("inf")


Count = Annotated[int, Within(1)]
Share = Annotated[float, Within(0, 1)]
Weight = Annotated[float, Within(0)]


@dataclass(frozen=True, kw_only=True)
class PPOSettings:
    recurrent: bool = False
    """Give the actor and the critic a GRU, trained over whole episodes."""
    hidden: Count = 64
    """Units in each of the two hidden layers."""
    lr: Weight = 2e-3
    """Adam's learning rate."""
    gamma: Share = 0.97
    """Discount."""
    gae_lambda: Share = 0.9
    """How far advantages look ahead."""
    epochs: Count = 2
    """Passes over each batch."""
    minibatches: Count = 4
    """Gradient steps in each pass."""
    clip: Weight = 0.2
    """How far a probability ratio may move from 1 and still be rewarded."""
    entropy: Weight = 0.01
    """Weight of the entropy bonus."""
    cloning: Weight = 1.0
    """Weight of Alice's path on tasks that the learner failed."""
    max_grad_norm: Weight = 1.0
    """Gradients longer than this are shortened."""
