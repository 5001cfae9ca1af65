"""The step that MADDPG, BiCNet and MAAC share: an actor and a critic learn from one batch."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from torch import Tensor

from selfplay.agents.base import weighted_mean
from selfplay.agents.optimiser import Trained
from selfplay.agents.replay import Replay
from selfplay.agents.rows import Rows
from selfplay.agents.threads import together


def replayed_step(
    actor: Trained[Any],
    critic: Trained[Any],
    actor_losses: Callable[[Rows, np.random.Generator], dict[str, Tensor]],
    values: Callable[[Rows, np.random.Generator], tuple[Tensor, Tensor]],
    replay: Replay,
    rng: np.random.Generator,
) -> dict[str, Tensor]:
    """Both gradients are taken before either network moves, so two threads can share them.

    `values` gives each agent's Q and the worth of its next step, and `actor_losses` its
    `policy_loss` and whatever else is to be reported. All of those are [M, N].
    """
    (rows, drawn), (first, second) = replay.draw(rng), rng.spawn(2)
    weight = rows["weight"][:, None]

    def of_critic() -> tuple[Tensor, dict[str, Tensor]]:
        value, ahead = values(rows, first)
        returns = rows["reward"] + replay.settings.gamma * ~rows["ends"][:, None] * ahead
        error = value - returns
        loss = weighted_mean(error.square(), weight)
        replay.prioritise(rows, drawn, error)
        return critic.gradient(loss), {"value_loss": loss, "value": returns.mean()}

    def of_actor() -> tuple[Tensor, dict[str, Tensor]]:
        each, acting = actor_losses(rows, second), weight * rows["alive"]
        report = {name: weighted_mean(terms, acting) for name, terms in each.items()}
        return actor.gradient(report["policy_loss"]), report

    (by_critic, critics), (by_actor, actors) = together([of_critic, of_actor])
    critic.step(by_critic)
    actor.step(by_actor)
    return {name: each.detach() for name, each in (actors | critics).items()}
