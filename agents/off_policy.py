"""The steps of learners with a replay, whose batches come in parts that threads can share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Protocol

import numpy as np

from selfplay.agents.optimiser import Trained
from selfplay.agents.pullback import Pullback
from selfplay.agents.replay import Batch, Replay
from selfplay.agents.threads import together

# What one part adds to its batch's gradients and reported means, by name.
Terms = dict[str, Any]


def summed(work: Callable[..., Terms], *for_each: Sequence[Any]) -> Terms:
    first, *rest = together([partial(work, *given) for given in zip(*for_each, strict=True)])
    return {name: sum((terms[name] for terms in rest), term) for name, term in first.items()}


def averaged(reports: Sequence[Terms]) -> dict[str, float]:
    return {name: float(np.mean([r[name] for r in reports])) for name in next(iter(reports), ())}


def fitted(value: np.ndarray, returns: np.ndarray, weight: np.ndarray) -> tuple[Terms, np.ndarray]:
    """The weighted squared error of values, [M, n], and its slope in them."""
    error, share = value - returns, weight / value.shape[1]
    slope = share * error
    return {"value_loss": np.vdot(slope, error), "value": (share * returns).sum()}, 2 * slope


class ActorAndCritic(Protocol):
    """MADDPG, BiCNet or MAAC."""

    @property
    def actor(self) -> Trained[Any]: ...
    @property
    def critic(self) -> Trained[Any]: ...
    @property
    def replay(self) -> Replay: ...

    def values(self, batch: Batch, rng: np.random.Generator) -> tuple[Pullback, np.ndarray]:
        """Each agent's Q, and the worth of its next step: both [M, N]."""

    def improvement(self, batch: Batch, rng: np.random.Generator) -> Terms:
        """The actor's `gradient` and `policy_loss`, and whatever else is to be reported."""


def replayed_step(learner: ActorAndCritic, rng: np.random.Generator) -> Terms:
    """The critic moves first. Taking both gradients at once is unsteady in battles."""
    actor, critic, replay = learner.actor, learner.critic, learner.replay

    def criticism(batch: Batch, rng: np.random.Generator) -> Terms:
        ([value], gradient), ahead = learner.values(batch, rng)
        returns = batch["reward"] + np.where(
            batch["ends"][:, None], 0, replay.settings.gamma * ahead
        )
        terms, slope = fitted(value, returns, batch["weight"])
        batch.error = value - returns
        return terms | {"gradient": gradient(slope)}

    parts = replay.draw(rng, actor.cost + critic.cost)
    streams = rng.spawn(len(parts))
    report = summed(criticism, parts, streams)
    critic.step(report.pop("gradient"))
    replay.prioritise(parts)
    report |= summed(learner.improvement, parts, streams)
    actor.step(report.pop("gradient"))
    return report
