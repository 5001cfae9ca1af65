"""The World seam: what a batched world offers, and what it adds for self-play."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from selfplay.envs.tasks import Tasks


class Entities(NamedTuple):
    """Interchangeable things in an observation: `rows` rows of `width` numbers from `start`.

    Each row begins with the thing's offset (dx, dy) from the observer.
    """

    start: int
    rows: int
    width: int
    nearest_first: bool  # whether the world already lists them in an order of their own


@dataclass(frozen=True, kw_only=True)
class Spec:
    """The spaces of a world, the same for every agent."""

    agents: int
    obs_size: int
    actions: int  # choices, or the length of a continuous action
    bounds: tuple[float, float] | None = None  # of a continuous action; None when discrete
    limit: int  # steps in a target task
    team_reward: bool  # all agents hold the same reward, which counts once in a return
    entities: tuple[Entities, ...] = ()
    action_prior: tuple[float, ...] | None = None  # odds that an untrained policy starts from


@dataclass(slots=True)
class Step:
    """What B worlds of N agents show after a reset or a step. Later steps never change it."""

    obs: np.ndarray  # [B, N, obs_size] float32
    reward: np.ndarray  # [B, N] float32
    terminated: np.ndarray  # [B] the episode is over, and nothing more can be earned
    truncated: np.ndarray  # [B] time ran out, so the value of `obs` still counts
    available: np.ndarray  # [B, N, actions]
    alive: np.ndarray  # [B, N]


class Score(NamedTuple):
    solved: np.ndarray  # [B]
    activated: np.ndarray  # [B] share of the landmarks that are on


class Episodic(Protocol):
    """The part of a world that a rollout needs."""

    spec: Spec

    def reset(self, tasks: Tasks) -> Step:
        """Start one world for each task."""

    def step(self, actions: np.ndarray) -> Step:
        """Advance every world. A finished one holds still, keeps its flags and pays nothing."""

    def keep(self, worlds: np.ndarray) -> None:
        """Drop all but the worlds with these indices from the batch."""

    def score(self) -> Score:
        """How far each world's task has come."""

    def snapshot(self) -> np.ndarray:
        """A copy of each world's state, laid out as `Tasks.snapshot`."""


class World(Episodic, Protocol):
    """A batch of worlds with a distribution of target tasks."""

    walls: tuple[tuple[float, float, float, float], ...]  # segments x0, y0, x1, y1, for pictures

    def reset(self, tasks: Tasks | None = None) -> Step:
        """Start the given tasks, or fresh target tasks from the world's own random stream."""

    def sample(self, count: int, rng: np.random.Generator) -> Tasks:
        """Draw target tasks."""

    def task(self, description: dict[str, Any]) -> Tasks:
        """One task from `starts`, `landmarks` and `zone`. A ValueError names a bad field."""

    def positions(self, snapshot: np.ndarray) -> np.ndarray:
        """Where the agents stand, [..., N, 2], in snapshots with any leading axes."""


@runtime_checkable
class TeachableWorld(World, Protocol):
    """A world of landmark and finish-zone tasks, in which Alice can make tasks."""

    body_size: int  # the leading numbers of an observation, which do not depend on the task
    reach: float  # how near an agent must come to cover a landmark
    zone_radius: float  # of a target task, and the least that Alice draws
    zone_margin: float  # what Alice's zone adds to the circle around her team

    def jump(self, snapshot: np.ndarray) -> Step:
        """Like `step`, but take the next state from a recording and simulate nothing."""

    def mutate(self, tasks: Tasks, scale: float, rng: np.random.Generator) -> Tasks:
        """Valid tasks near the given ones."""
