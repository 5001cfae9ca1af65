"""`landmarks` and `rooms`: cover every landmark at once, then gather in the finish zone."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from selfplay.envs import rule
from selfplay.envs.base import Entities, Score, Spec, Step
from selfplay.envs.mpe import particles
from selfplay.envs.mpe.kernels import DOOR, EDGE, move
from selfplay.envs.tasks import Tasks


class Landmarks:
    reach = particles.REACH
    zone_radius = particles.ZONE_RADIUS
    zone_margin = 0.05

    def __init__(
        self,
        worlds: int,
        seed: int | None,
        agents: int,
        continuous: bool,
        *,
        walled: bool = False,
        latch: bool = False,
    ) -> None:
        self.body_size = rule.body_size(agents)
        self.walls: tuple[tuple[float, float, float, float], ...] = (
            ((0.0, -EDGE, 0.0, DOOR),) if walled else ()
        )
        self.spec = Spec(
            agents=agents,
            obs_size=rule.obs_size(agents, agents),
            actions=2 if continuous else 5,
            bounds=(-1.0, 1.0) if continuous else None,
            limit=70 if walled or agents > 4 else 50,
            team_reward=True,
            entities=(
                Entities(rule.OWN, agents - 1, rule.MATE, True),
                Entities(self.body_size + rule.PHASE, agents, rule.GOAL, True),
            ),
        )
        self._worlds, self._rng, self._latch = worlds, np.random.default_rng(seed), latch
        self._body = np.empty((0, agents, 4))

    def sample(self, count: int, rng: np.random.Generator) -> Tasks:
        return particles.sample_tasks(self.spec, count, rng)

    def task(self, description: dict[str, Any]) -> Tasks:
        return particles.described_task(self.spec, description, EDGE, zoned=True)

    def mutate(self, tasks: Tasks, scale: float, rng: np.random.Generator) -> Tasks:
        def jittered(array: np.ndarray) -> np.ndarray:
            array = array.copy()
            points = array[..., :2]
            points[:] = np.clip(points + rng.normal(0, scale, points.shape), -1, 1)
            return array

        moved = {name: jittered(vars(tasks)[name]) for name in ("snapshot", "landmarks", "zone")}
        return dataclasses.replace(tasks, **moved)

    def positions(self, snapshot: np.ndarray) -> np.ndarray:
        return snapshot[..., :2]

    def snapshot(self) -> np.ndarray:
        return self._body.copy()

    def reset(self, tasks: Tasks | None = None) -> Step:
        if tasks is None:
            tasks = self.sample(self._worlds, self._rng)
        particles.check_tasks(self.spec, tasks)
        self._body = np.array(tasks.snapshot, np.float64, order="C")
        self._landmarks = np.array(tasks.landmarks, np.float64, order="C")
        self._zone = np.array(tasks.zone, np.float64, order="C")
        self._dark = np.array(tasks.landmark_mask, bool, order="C")
        self._count, self._limit = self._dark.sum(1), tasks.limit.copy()
        self._solved, self._finished = np.zeros((2, len(tasks)), bool)
        self._time = 0
        return self._judge(np.zeros(len(tasks), bool))

    def step(self, actions: np.ndarray) -> Step:
        actions = particles.as_actions(self.spec, len(self._body), actions)
        if not move(self._body, actions, self._finished, bool(self.walls)):
            particles.refuse_actions(self.spec, len(self._body), actions)
        self._time += 1
        return self._judge(~self._finished)

    def jump(self, snapshot: np.ndarray) -> Step:
        playing = ~self._finished
        self._body[playing] = snapshot[playing]
        self._time += 1
        return self._judge(playing)

    def keep(self, worlds: np.ndarray) -> None:
        for name in "_body _landmarks _zone _dark _count _limit _solved _finished".split():
            setattr(self, name, getattr(self, name).take(worlds, 0))

    def score(self) -> Score:
        return Score(self._solved.copy(), 1 - self._dark.sum(1) / np.maximum(self._count, 1))

    def _judge(self, playing: np.ndarray) -> Step:
        shape = self._body.shape[:2]
        obs = np.zeros((*shape, self.spec.obs_size), np.float32)
        task = (self._landmarks, self._zone)
        rule.judge(self._body, *task, playing, self.reach, self._latch, self._dark, self._solved, obs)
        self._finished = self._solved | (self._limit <= self._time)
        reward = np.empty(shape, np.float32)
        reward[:] = (self._solved & playing)[:, None]
        return Step(
            obs,
            reward,
            terminated=self._solved.copy(),
            truncated=self._finished ^ self._solved,
            available=np.ones((*shape, self.spec.actions), bool),
            alive=np.ones(shape, bool),
        )
