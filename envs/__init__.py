"""Batched worlds. They know nothing of learning."""

from __future__ import annotations

import numbers
import pkgutil
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from selfplay.envs.base import World

# Classes are named by path, so that listing the worlds compiles nothing.
WORLDS: dict[str, tuple[str, dict[str, Any]]] = {
    "landmarks": ("selfplay.envs.mpe.landmarks:Landmarks", {}),
    "rooms": ("selfplay.envs.mpe.landmarks:Landmarks", {"walled": True}),
    "spread": ("selfplay.envs.mpe.spread:Spread", {}),
}
MOST_AGENTS = 500


def make(
    env: str,
    worlds: int = 1,
    seed: int | None = None,
    agents: int = 3,
    continuous: bool = False,
    **options: Any,
) -> World:
    """A batch of `worlds` copies of a world. `latch=True` switches landmarks on one by one."""
    if env not in WORLDS:
        raise ValueError(f"unknown env {env!r}; choose from {', '.join(WORLDS)}")
    if not isinstance(worlds, numbers.Integral) or worlds < 1:
        raise ValueError(f"worlds must be a whole number of at least 1, got {worlds!r}")
    if not isinstance(agents, numbers.Integral) or not 1 <= agents <= MOST_AGENTS:
        raise ValueError(f"agents must be a whole number from 1 to {MOST_AGENTS}, got {agents!r}")
    path, scenario = WORLDS[env]
    build = pkgutil.resolve_name(path)
    world: World = build(int(worlds), seed, int(agents), continuous, **scenario, **options)
    return world
