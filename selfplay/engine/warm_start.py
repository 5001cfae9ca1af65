"""Starting a run from the networks of another."""

import contextlib
import dataclasses
import os
from collections.abc import Sequence
from typing import Any

import torch

from selfplay.agents.base import Learner, Spaces
from selfplay.agents.resizing import carry_over
from selfplay.config import Config
from selfplay.config.schema import overridden
from selfplay.engine import spaces
from selfplay.engine.assembly import loading_networks, make_learner
from selfplay.errors import UserError, blamed_on_user
from selfplay.storage.folder import RunFolder
from selfplay.storage.provenance import Provenance

FRESH = ("replay", "optimiser", "meta_optimiser")  # these are not carried over
SIZES = ("agents", "obs_size", "state_size", "actions")


def fitted(config: Config) -> Config:
    """With the settings without which the networks of the run that it starts from would not fit."""
    if config.init_from is None or not RunFolder(config.init_from).checkpoints():
        return config
    source, changes = RunFolder(config.init_from).config(), {}
    if config.on_users_env and source.trains_plain:
        changes["plain_env"] = True
    for algo in {*config.algos} & {*source.algos}:
        if not getattr(source.settings_of(algo), "critic_state", True):
            changes[f"{algo}.critic_state"] = False
    return overridden(config, changes)


def inherited(config: Config, made: Provenance) -> Provenance:
    """A new run prepares its observations as did the run whose networks it starts from."""
    if config.init_from is None:
        return made
    source = RunFolder(config.init_from)
    if not source.checkpoints():
        raise UserError(f"{source.path} has no checkpoint")
    if source.format() != 1:
        lists = source.provenance().sorted_entities
    elif source.config().env == "spread":  # the only world of that format that sorts
        with contextlib.closing(spaces.world_of(source)) as world:
            lists = spaces.noted(made, world).sorted_entities
    else:
        lists = []
    return dataclasses.replace(made, sorted_entities=lists)


def warm_start(learners: Sequence[Learner], path: str | os.PathLike[str]) -> None:
    """Give each learner the networks of the same learner in another run.

    If that run has fewer learners, they are used again in turn. Its team may be of another size.
    """
    folder = RunFolder(path)
    states = folder.checkpoint()["learners"]
    sources = [state for name, state in states.items() if name.startswith("learner")]

    def merged(own: Any, theirs: Any, name: str) -> Any:
        if isinstance(own, dict):
            # Networks keep the scales that they learned with, or go on without any.
            given = (
                {k: v for k, v in theirs.items() if _is_scale(k)}
                if isinstance(theirs, dict)
                else {}
            )
            own = {k: v for k, v in own.items() if not _is_scale(k)} | given
            keys = own.keys() if isinstance(theirs, dict) and own.keys() == theirs.keys() else None
            if keys is None:
                raise UserError(
                    f"cannot start from {path}: its {name} is of another algorithm or design"
                )
            return {
                k: own[k] if k in FRESH else merged(own[k], theirs[k], f"{name}.{k}") for k in keys
            }
        if isinstance(own, torch.Tensor) and own.shape != theirs.shape:
            shapes = f"{tuple(theirs.shape)} there and {tuple(own.shape)} here"
            raise UserError(f"cannot start from {path}: the shape of {name} is {shapes}")
        return theirs

    for k, learner in enumerate(learners):
        number, spec = k % len(sources), getattr(learner.policy, "spaces", None)
        state = sources[number]
        if spec is not None and _differs(folder, spec):
            state = _resized(folder, number, state, spec)
        learner.load_state_dict(merged(learner.state_dict(), state, f"learner{k}"))


def _is_scale(key: str) -> bool:
    return "scales" in key.split(".") and key.endswith(".moments")


def _differs(folder: RunFolder, spec: Spaces) -> bool:
    stored = folder.provenance().spaces or {"agents": folder.config().agents}
    return any(stored[name] != getattr(spec, name) for name in SIZES if name in stored)


def _resized(folder: RunFolder, number: int, state: dict[str, Any], spec: Any) -> dict[str, Any]:
    """The state of that run's learner, had it been made for these spaces."""
    config = folder.config()
    with contextlib.closing(spaces.world_of(folder)) as world:
        trained = world.spec
    source = make_learner(config, trained, number)
    with loading_networks(config):
        source.load_state_dict(state)
    with blamed_on_user(f"cannot start from {folder.path}, which trained {config.algos[number]}: "):
        learner = make_learner(config, spec, number)
        carry_over(source, trained, learner, spec)
    return learner.state_dict()
