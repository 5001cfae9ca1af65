"""Target tasks as they come, for the world's own reward or a changed one."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from selfplay.agents.base import Learner
from selfplay.config import Config
from selfplay.curricula.base import Classroom, Feedback, Proposal
from selfplay.envs.base import Step, World
from selfplay.envs.landmarks import LandmarkWorld
from selfplay.envs.tasks import Tasks
from selfplay.rollout import Outcomes


class Targets:
    def __init__(
        self, config: Config, world: World, rng: np.random.Generator, shaped: bool = False
    ) -> None:
        if shaped and not isinstance(world, LandmarkWorld):
            raise ValueError(
                f"the shaped curriculum needs landmark tasks, and {config.env} has none"
            )
        if shaped and config.time_penalty:
            raise ValueError("the shaped curriculum and time_penalty both replace the reward")
        self.teachers: dict[str, Learner] = {}
        self._world = world
        self._wrap = functools.partial(Shaped, weight=config.shaping) if shaped else None

    def propose(self, count: int, room: Classroom) -> Proposal:
        return Proposal.of([("target", self._world.sample(count, room.rng))], wrap=self._wrap)

    def record(self, proposal: Proposal, outcomes: Outcomes, room: Classroom) -> Feedback:
        return Feedback()

    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        pass


class Repaid:
    """A landmark world with another reward."""

    def __init__(self, world: LandmarkWorld) -> None:
        self._world, self.spec = world, world.spec
        self.keep, self.score, self.snapshot = world.keep, world.score, world.snapshot

    def reset(self, tasks: Tasks) -> Step:
        self._time = 0
        return self._world.reset(tasks)


class TimePenalty(Repaid):
    """−c·t in all, with c = 1 / limit (Sukhbaatar et al. 2018). Failing early saves nothing."""

    def step(self, actions: np.ndarray) -> Step:
        goals = self._world.goals
        playing, step = ~goals.over, self._world.step(actions)
        self._time += 1
        forfeited = (goals.over & ~goals.solved) * (goals.limit - self._time)
        step.reward[:] = (playing * -(1 + forfeited) / self.spec.limit)[:, None]
        return step


class Shaped(Repaid):
    """The hand-made control: the team also earns every fall in its distance from the goals."""

    SWITCHING_ON = 3.0  # outweighs the distance to the zone, which then begins to count

    def __init__(self, world: LandmarkWorld, weight: float) -> None:
        super().__init__(world)
        self._weight = weight

    def step(self, actions: np.ndarray) -> Step:
        before, step = self._distance(), self._world.step(actions)
        step.reward += self._weight * (before - self._distance())[:, None]
        return step

    def _distance(self) -> np.ndarray:
        """The mean from each landmark to its nearest agent or, once they are on, to the zone."""
        world, goals = self._world, self._world.goals
        pieces = world.pieces(world.snapshot())[:, : self.spec.agents]
        at, alive = pieces[..., 0] + 1j * pieces[..., 1], pieces[..., 3] > 0
        marks = goals.landmarks[..., 0] + 1j * goals.landmarks[..., 1]
        gaps = np.where(alive[:, None], abs(marks[..., None] - at[:, None]), 3 * world.rule.unit)
        to_marks = (gaps.min(2) * goals.dark).sum(1) / np.maximum(goals.count, 1)
        to_zone = (abs(at - (goals.zone[:, :1] + 1j * goals.zone[:, 1:2])) * alive).mean(1)
        dark = goals.dark.any(1)
        distance: np.ndarray = np.where(dark, to_marks, to_zone) / world.rule.unit
        return distance + self.SWITCHING_ON * dark
