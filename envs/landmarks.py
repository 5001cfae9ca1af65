"""Landmark tasks on any ground: cover every landmark at once, then gather in the finish zone."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from selfplay.envs import fields
from selfplay.envs.arena import Ground
from selfplay.envs.arrays import constant, own_copy
from selfplay.envs.base import Score, Step
from selfplay.envs.rule import Rule, judge, view_size
from selfplay.envs.tasks import Tasks


class Goals:
    """The progress of B tasks. It simulates nothing, so it can also judge a recorded path."""

    def __init__(self, world: LandmarkWorld, tasks: Tasks) -> None:
        self._rule, self._spec, self._clock = tuple(world.rule), world.spec, world.clock
        count, agents = len(tasks), world.spec.agents
        self.landmarks = own_copy(tasks.landmarks, (count, agents, 2))
        self.zone = own_copy(tasks.zone, (count, 3))
        self.dark = own_copy(tasks.landmark_mask, (count, agents), bool)
        self.count, self.limit = self.dark.sum(1), tasks.limit
        self.solved, self.terminated, self.over = np.zeros((3, count), bool)
        self._time = -1

    def see(self, bare: Step, positions: np.ndarray) -> Step:
        """Add the task to the arena's next step. The first is the start, which is not judged."""
        self._time += 1
        count, agents, head = bare.obs.shape
        judged = ~self.over if self._time else np.zeros(count, bool)
        obs, solved = np.zeros((count, agents, self._spec.obs_size), np.float32), self.solved.copy()
        obs[..., :head] = bare.obs
        at, alive = np.ascontiguousarray(positions), np.array(bare.alive, order="C")
        judge(
            self._rule, at, alive, self.landmarks, self.zone, judged, self.dark, solved, obs, head
        )
        ended, late = solved | bare.terminated, (self.limit <= self._time) | bare.truncated
        if not alive.all():
            too_few = judged & (alive.sum(1) < np.maximum(self.count, 1))
            solved, ended = solved & ~too_few, ended | too_few
        if self._clock:
            obs[..., -1] = (np.maximum(self.limit - self._time, 0) / self._spec.limit)[:, None]
            ended = ended | late
        self.solved, self.terminated = solved, self.terminated | (ended & judged)
        self.over = self.over | self.terminated | (late & judged)
        reward = np.empty((count, agents), np.float32)
        reward[:] = (solved & judged)[:, None]
        flags = self.terminated.copy(), self.over ^ self.terminated
        return Step(obs, reward, *flags, bare.available, alive, constant(0, (count, 0), np.float32))

    def keep(self, worlds: np.ndarray) -> None:
        for name in ("landmarks", "zone", "dark", "count", "limit", "solved", "terminated", "over"):
            setattr(self, name, getattr(self, name).take(worlds, 0))


class LandmarkWorld:
    """With a `clock`, agents see the time left, and running out of it is a true ending."""

    def __init__(
        self, arena: Ground, worlds: int, seed: int | None, latch: bool = False, clock: bool = False
    ) -> None:
        self.arena, self.scenery, self.clock = arena, arena.scenery, clock
        self.snapshot, self.pieces, self.close = arena.snapshot, arena.pieces, arena.close
        x0, y0, x1, y1 = arena.scenery.box
        middle, unit = ((x0 + x1) / 2, (y0 + y1) / 2), max(x1 - x0, y1 - y0) / 2
        self.rule = Rule(float(arena.sizes.reach), bool(latch), *middle, unit)
        obs_size = arena.spec.obs_size + view_size(arena.spec.agents) + clock
        self.spec = dataclasses.replace(
            arena.spec, obs_size=obs_size, state_size=0, team_reward=True
        )
        self._worlds, self._rng = worlds, np.random.default_rng(seed)
        self.goals = Goals(self, self.sample(0, np.random.default_rng(0)))

    def sample(self, count: int, rng: np.random.Generator) -> Tasks:
        sizes, starts = self.arena.sizes, self.arena.starts(count, rng)
        each = sizes.landmarks + 1
        places = self.arena.places(count * each, rng).reshape(count, each, 2)
        zone = np.column_stack([places[:, -1], np.full(count, sizes.zone_radius)])
        return self._tasks(starts, places[:, :-1], zone, self.spec.limit)

    def task(self, description: dict[str, Any]) -> Tasks:
        fields.reject_unknown(description, ("starts", "landmarks", "zone", "limit"))
        start, reachable = self.arena.described_start(description), self.arena.reachable
        landmarks = fields.points(description, "landmarks", range(self.spec.agents + 1), reachable)
        zone = fields.numbers(description, "zone", "[x, y, radius]", [(3,)])
        fields.points({"zone": [zone[:2]]}, "zone", [1], reachable)
        if zone[2] <= 0:
            raise ValueError(f"zone: the radius must be above 0, got {zone[2]:g}")
        limit = fields.limit_of(description, self.spec.limit)
        return self._tasks(start, landmarks[None], zone[None], limit)

    def mutate(self, tasks: Tasks, scale: float, rng: np.random.Generator) -> Tasks:
        """Move landmarks and zones by about `scale` half-widths of the arena."""
        points = np.concatenate([tasks.landmarks, tasks.zone[:, None, :2]], 1)
        moved = points + rng.normal(0, scale * self.rule.unit, points.shape)
        points = np.where(self.arena.reachable(moved)[..., None], moved, points)
        zone = np.column_stack([points[:, -1], tasks.zone[:, 2]])
        return dataclasses.replace(tasks, landmarks=points[:, :-1], zone=zone)

    def reset(self, tasks: Tasks | None = None) -> Step:
        if tasks is None:
            tasks = self.sample(self._worlds, self._rng)
        self.goals = Goals(self, tasks)
        return self.goals.see(self.arena.load(tasks.snapshot), self.positions())

    def step(self, actions: np.ndarray) -> Step:
        return self.goals.see(self.arena.advance(actions, self.goals.over), self.positions())

    def keep(self, worlds: np.ndarray) -> None:
        self.arena.keep(worlds)
        self.goals.keep(worlds)

    def score(self) -> Score:
        goals = self.goals
        return Score(goals.solved.copy(), 1 - goals.dark.sum(1) / np.maximum(goals.count, 1))

    def positions(self) -> np.ndarray:
        return self.arena.positions(self.arena.snapshot())

    def _tasks(self, starts: np.ndarray, given: np.ndarray, zone: np.ndarray, limit: int) -> Tasks:
        """There is always room for one landmark per agent, since Alice drops that many."""
        count, used, _ = given.shape
        landmarks = np.zeros((count, self.spec.agents, 2))
        mask = np.zeros((count, self.spec.agents), bool)
        landmarks[:, :used], mask[:, :used] = given, True
        limits = np.full(count, limit)
        return Tasks(
            snapshot=starts, landmarks=landmarks, landmark_mask=mask, zone=zone, limit=limits
        )
