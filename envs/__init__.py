"""Batched worlds. They know nothing of learning."""

from __future__ import annotations

import inspect
import numbers
import pkgutil
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from selfplay.envs.base import World

# Builders are named by path, so that listing the worlds compiles nothing. Each takes `worlds` and
# `seed`, and as `name` whatever the user typed after the colon.
WORLDS: dict[str, tuple[str, dict[str, Any]]] = {
    "landmarks": ("selfplay.envs.mpe:landmarks", {"walled": False}),
    "rooms": ("selfplay.envs.mpe:landmarks", {"walled": True}),
    "spread": ("selfplay.envs.mpe.spread:Spread", {}),
    "smac:MAP": ("selfplay.envs.smac.battle:battle", {}),
    "smac-landmarks:MAP": ("selfplay.envs.smac.battle:landmarks", {}),
    "sc2:MAP": ("selfplay.envs.smac.real:battle", {}),
    "sc2-landmarks:MAP": ("selfplay.envs.smac.real:landmarks", {}),
    "pettingzoo:MODULE": ("selfplay.envs.foreign:world", {}),
}
MOST_AGENTS = 500


def make(
    env: str,
    worlds: int = 1,
    seed: int | None = None,
    agents: int | None = None,
    continuous: bool = False,
    **options: Any,
) -> World:
    """A batch of `worlds` copies of a world. `latch=True` switches landmarks on one by one."""
    family, colon, name = env.partition(":")
    key = next((key for key in WORLDS if key.partition(":")[:2] == (family, colon)), None)
    if key is None:
        raise ValueError(f"unknown env {env!r}; choose from {', '.join(WORLDS)}")
    if not isinstance(worlds, numbers.Integral) or worlds < 1:
        raise ValueError(f"worlds must be a whole number of at least 1, got {worlds!r}")
    if agents is not None and agents not in range(1, MOST_AGENTS + 1):
        raise ValueError(f"agents must be a whole number from 1 to {MOST_AGENTS}, got {agents!r}")
    path, scenario = WORLDS[key]
    build = pkgutil.resolve_name(path)
    known = inspect.signature(build).parameters
    options |= {"continuous": continuous, "agents": "agents" in known and agents and int(agents)}
    asked = {option: value for option, value in options.items() if value}
    for option in asked.keys() - known.keys():
        raise ValueError(f"env {env} has no option {option!r}")
    world: World = build(
        int(worlds), seed, **scenario, **asked, **({"name": name} if colon else {})
    )
    if agents not in (None, world.spec.agents):
        world.close()
        raise ValueError(f"env {env} always has {world.spec.agents} agents, not {agents}")
    if continuous and world.spec.bounds is None:
        world.close()
        raise ValueError(f"env {env} has no continuous actions")
    return world
