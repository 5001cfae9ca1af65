"""Starting a run from the networks of another."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

import torch

from selfplay.agents.base import Learner
from selfplay.errors import UserError
from selfplay.storage.folder import RunFolder

FRESH = ("replay", "optimiser", "meta_optimiser")  # these are not carried over


def warm_start(learners: Sequence[Learner], path: str | os.PathLike[str]) -> None:
    """Give each learner the networks of the same learner in another run.

    If that run has fewer learners, they are used again in turn.
    """
    states = RunFolder(path).checkpoint()["learners"]
    sources = [state for name, state in states.items() if name.startswith("learner")]

    def merged(own: Any, theirs: Any, name: str) -> Any:
        if isinstance(own, dict):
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
        learner.load_state_dict(
            merged(learner.state_dict(), sources[k % len(sources)], f"learner{k}")
        )
