"""Learners. They know no world and no curriculum."""

from __future__ import annotations

import pkgutil
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import numpy as np

    from selfplay.agents.base import Learner, Spaces
    from selfplay.agents.settings import PPOSettings

# Classes are named by path, so that listing the learners loads no PyTorch.
LEARNERS: dict[str, tuple[str, dict[str, Any]]] = {
    "mappo": ("selfplay.agents.ppo:PPO", {"central": True}),
    "ippo": ("selfplay.agents.ppo:PPO", {"central": False}),
}


def make(algo: str, spaces: Spaces, settings: PPOSettings, rng: np.random.Generator) -> Learner:
    """A new learner, with weights drawn from `rng`."""
    path, variant = LEARNERS[algo]
    learner: Learner = pkgutil.resolve_name(path)(spaces, settings, rng, **variant)
    return learner
