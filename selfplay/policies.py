"""Taking trained policies out of a run."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from selfplay.agents.base import Learner, TorchPolicy
from selfplay.assembly import make_learner, make_world
from selfplay.config import Config
from selfplay.envs.base import Spec
from selfplay.envs.seating import Seating, seating_of
from selfplay.errors import UserError
from selfplay.storage.folder import RunFolder

FRESH = ("replay", "optimiser", "meta_optimiser")  # a warm start does not carry these over


class Trained(NamedTuple):
    """A run's learners as of its last checkpoint."""

    config: Config
    spec: Spec
    seating: Seating
    step: int
    policies: list[TorchPolicy]
    states: dict[str, Any]  # of every learner and teacher, by name

    def policy(self, learner: int) -> TorchPolicy:
        if learner not in range(len(self.policies)):
            raise UserError(f"learner must be from 0 to {len(self.policies) - 1}, got {learner!r}")
        return self.policies[learner]


def load_trained(path: str | os.PathLike[str]) -> Trained:
    folder = RunFolder(path)
    config, state = folder.config(), folder.checkpoint()
    config.refuse_other_than(state["config"])
    with contextlib.closing(make_world(config)) as world:
        spec, seating = world.spec, seating_of(world)
    policies = [make_learner(config, spec, k).policy for k in range(config.learners)]
    for k, policy in enumerate(policies):
        policy.load_state_dict(state["learners"][f"learner{k}"]["policy"])
    return Trained(config, spec, seating, state["counts"]["steps"], policies, state["learners"])


def load_policy(
    path: str | os.PathLike[str], learner: int = 0, sample: bool = False, seed: int | None = None
) -> TeamPolicy:
    """A learner's policy for a PettingZoo env. It is greedy, as in evaluation, unless `sample`."""
    trained = load_trained(path)
    rng = np.random.default_rng(seed) if sample else None
    return TeamPolicy(trained.policy(learner), trained.seating, rng)


class TeamPolicy:
    """Acts on dicts by agent. Call `reset` as each episode begins."""

    def __init__(
        self, network: TorchPolicy, seating: Seating, rng: np.random.Generator | None
    ) -> None:
        self.network, self._seating, self._rng = network, seating, rng
        self.reset()

    def reset(self) -> None:
        self._memory = self.network.first_memory(1)

    def act(self, obs: dict[str, Any], infos: dict[str, Any] | None = None) -> dict[str, Any]:
        """An action for each agent in `obs`."""
        seen, available = self._seating.seen(obs, infos or {})
        actions, self._memory = self.network.act(
            seen[None], available[None], self._memory, self._rng
        )
        return self._seating.actions(actions[0], obs)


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
