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


def replayed_step(
    actor: Trained[Any],
    critic: Trained[Any],
    actor_losses: Callable[[Rows, np.random.Generator], dict[str, Tensor]],
    values: Callable[[Rows, np.random.Generator], tuple[Tensor, Tensor]],
    replay: Replay,
    rng: np.random.Generator,
) -> dict[str, Tensor]:
    """The critic moves first. Taking both gradients at once is quicker, but unsteady in battles.

    `values` gives each agent's Q and the worth of its next step, and `actor_losses` its
    `policy_loss` and whatever else is to be reported. All of those are [M, N].
    """
    rows, drawn = replay.draw(rng)
    weight, (value, ahead) = rows["weight"][:, None], values(rows, rng)
    returns = rows["reward"] + replay.settings.gamma * ~rows["ends"][:, None] * ahead
    error = value - returns
    report = {"value_loss": weighted_mean(error.square(), weight), "value": returns.mean()}
    critic.descend(report["value_loss"])
    replay.prioritise(rows, drawn, error)
    for name, terms in actor_losses(rows, rng).items():
        report[name] = weighted_mean(terms, weight * rows["alive"])
    actor.descend(report["policy_loss"])
    return {name: each.detach() for name, each in report.items()}
