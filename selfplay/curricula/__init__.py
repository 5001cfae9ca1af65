"""Curricula: what decides the tasks that learners train on."""

from __future__ import annotations

import pkgutil
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import numpy as np

    from selfplay.config import Config
    from selfplay.curricula.base import Curriculum
    from selfplay.envs.base import World

# Classes are named by path, so that listing the curricula loads no PyTorch.
CURRICULA: dict[str, tuple[str, dict[str, Any]]] = {
    "selfplay": ("selfplay.curricula.alice:SelfPlay", {"learning": True}),
    "random-alice": ("selfplay.curricula.alice:SelfPlay", {"learning": False}),
    "none": ("selfplay.curricula.plain:Targets", {}),
    "shaped": ("selfplay.curricula.plain:Targets", {"shaped": True}),
    "plr": ("selfplay.curricula.plr:PLR", {}),
    "sfl": ("selfplay.curricula.sfl:SFL", {}),
}
SOURCES = ("alice", "random", "target", "replay")  # where a task can come from


def make(config: Config, world: World, rng: np.random.Generator) -> Curriculum:
    """A ValueError says why this curriculum cannot serve this world."""
    path, variant = CURRICULA[str(config.curriculum)]
    curriculum: Curriculum = pkgutil.resolve_name(path)(config, world, rng, **variant)
    return curriculum
