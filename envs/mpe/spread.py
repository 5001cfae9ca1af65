"""`spread`: mpe2's simple_spread, with its observations, rewards and physics."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from selfplay.envs.base import Entities, Score, Spec, Step
from selfplay.envs.mpe import particles
from selfplay.envs.mpe.kernels import IMPULSE, LANDMARK, SPREAD_ROW, step_spread
from selfplay.envs.mpe.particles import constant
from selfplay.envs.tasks import Tasks

FLOAT = np.dtype(np.float32)
WHOLE = np.dtype(np.int64)


class Spread:
    walls: tuple[tuple[float, float, float, float], ...] = ()

    def __init__(self, worlds: int, seed: int | None, agents: int, continuous: bool) -> None:
        self.spec = Spec(
            agents=agents,
            obs_size=6 * agents,
            actions=5,
            bounds=(0.0, 1.0) if continuous else None,
            limit=25,
            team_reward=False,
            entities=(Entities(4, agents, 2, False), Entities(4 + 2 * agents, agents - 1, 2, False)),
        )
        self._worlds, self._rng = worlds, np.random.default_rng(seed)
        self._team = (True,) * agents
        self._time = 0
        self._hold(np.empty((0, agents, SPREAD_ROW)), np.empty(0, int))

    def sample(self, count: int, rng: np.random.Generator) -> Tasks:
        return particles.sample_tasks(self.spec, count, rng)

    def task(self, description: dict[str, Any]) -> Tasks:
        return particles.described_task(self.spec, description, math.inf, zoned=False)

    def positions(self, snapshot: np.ndarray) -> np.ndarray:
        return snapshot[..., :2]

    def snapshot(self) -> np.ndarray:
        return self._state[..., :IMPULSE].copy()

    def reset(self, tasks: Tasks | None = None) -> Step:
        if tasks is None:
            tasks = self.sample(self._worlds, self._rng)
        particles.check_tasks(self.spec, tasks)
        state = np.empty((len(tasks), self.spec.agents, SPREAD_ROW))
        state[..., :IMPULSE], state[..., LANDMARK:] = tasks.snapshot, tasks.landmarks
        self._time = 0
        self._hold(state, tasks.limit)
        # A step in which every world holds still only observes.
        obs, reward = np.empty(self._obs_shape, FLOAT), np.empty(self._shape, FLOAT)
        idle, held = np.zeros(self._shape, WHOLE), constant(True, (len(tasks),))
        step_spread(self._team, state, idle, held, obs, reward)
        return Step(obs, reward, self._never, self._never, self._available, self._alive)

    def step(self, actions: np.ndarray) -> Step:
        # A small batch steps in about a microsecond, so the usual case skips every conversion.
        if not (
            type(actions) is np.ndarray and actions.dtype is WHOLE and actions.shape == self._direct
        ):
            actions = self._converted(actions)
        obs, reward = np.empty(self._obs_shape, FLOAT), np.empty(self._shape, FLOAT)
        if not step_spread(self._team, self._state, actions, self._finished, obs, reward):
            particles.refuse_actions(self.spec, len(obs), actions)
        self._time += 1
        if self._time >= self._first_limit:
            self._finished = self._limit <= self._time
            self._finished.flags.writeable = False
        return Step(obs, reward, self._never, self._finished, self._available, self._alive)

    def keep(self, worlds: np.ndarray) -> None:
        finished = self._finished[worlds]
        finished.flags.writeable = False
        self._hold(self._state[worlds], self._limit[worlds])
        self._finished = finished

    def score(self) -> Score:
        """Solved means that every landmark is covered at this moment."""
        offsets = self._state[:, :, None, LANDMARK:] - self._state[:, None, :, :2]
        covered = (np.square(offsets).sum(-1) < particles.REACH**2).any(-1)
        return Score(covered.all(-1), covered.mean(-1))

    def _converted(self, actions: np.ndarray) -> np.ndarray:
        actions = particles.as_actions(self.spec, len(self._state), actions)
        if self.spec.bounds is None:
            return actions
        return actions[..., 2::2] - actions[..., 1::2]  # right minus left, up minus down

    def _hold(self, state: np.ndarray, limit: np.ndarray) -> None:
        self._state, self._limit = state, limit
        self._first_limit = int(limit.min(initial=self.spec.limit))
        self._shape = state.shape[:2]
        self._direct = self._shape if self.spec.bounds is None and len(state) else None
        self._obs_shape = (*self._shape, self.spec.obs_size)
        self._finished = self._never = constant(False, self._shape[:1])
        self._available = constant(True, (*self._shape, self.spec.actions))
        self._alive = constant(True, self._shape)
