"""The Curriculum seam: tasks out, outcomes in."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np

from selfplay.agents.base import Learner, Policy
from selfplay.agents.episodes import Episodes
from selfplay.curricula import SOURCES
from selfplay.envs.base import Episodic
from selfplay.envs.tasks import Tasks
from selfplay.rollout import Outcomes, Play


class Classroom(NamedTuple):
    """What a curriculum may use in one iteration."""

    step: int
    policies: Sequence[Policy]  # the learners'
    play: Play
    rng: np.random.Generator


class Demonstrations(NamedTuple):
    episodes: Episodes
    tasks: np.ndarray  # the index of the task that each episode solves


@dataclass(frozen=True)
class Proposal:
    tasks: Tasks
    source: np.ndarray  # [B] indices into `SOURCES`
    demonstrations: Demonstrations | None = None
    wrap: Callable[[Any], Episodic] | None = None  # changes the rules that learners train under
    notes: dict[str, np.ndarray] = field(default_factory=dict)  # [B] each, stored with the tasks

    @staticmethod
    def of(parts: Sequence[tuple[str, Tasks]], **extras: Any) -> Proposal:
        """Tasks from several sources, one after another."""
        source = np.concatenate([np.full(len(tasks), SOURCES.index(name)) for name, tasks in parts])
        return Proposal(Tasks.join([tasks for _, tasks in parts]), source, **extras)

    def for_failures(self, solved: np.ndarray) -> Episodes | None:
        """Demonstrations of the tasks that a learner did not solve."""
        if self.demonstrations is None:
            return None
        episodes, tasks = self.demonstrations
        return episodes.select(~solved[tasks]) or None


@dataclass(frozen=True)
class Feedback:
    scalars: dict[str, float] = field(default_factory=dict)
    lessons: dict[str, Episodes] = field(default_factory=dict)  # for teachers, by name
    learners_rest: bool = False  # whether the learners skip this iteration's update


class Curriculum(Protocol):
    """Built as `Curriculum(config, world, rng)`."""

    teachers: dict[str, Learner]  # which the loop updates and saves like any other learner

    def propose(self, count: int, room: Classroom) -> Proposal: ...

    def record(self, proposal: Proposal, outcomes: Outcomes, room: Classroom) -> Feedback:
        """Take in how the latest proposal went, [K, B], before the learners update."""

    def state_dict(self) -> dict[str, Any]: ...

    def load_state_dict(self, state: dict[str, Any]) -> None: ...
