"""`spread`: mpe2's simple_spread, with its observations, rewards and physics.

A small batch steps in about a microsecond, so this world stands alone and makes no call that it
can avoid.
"""

from typing import Any

import numpy as np

from selfplay.envs import fields
from selfplay.envs.arrays import HOST, refuse_actions
from selfplay.envs.base import Entities, Scenery, Score, Spec, Step
from selfplay.envs.mpe import kernels
from selfplay.envs.mpe.field import at_rest, discs
from selfplay.envs.mpe.kernels import IMPULSE, LANDMARK, SPREAD_ROW, step_spread
from selfplay.envs.tasks import Tasks

FLOAT, WHOLE, FLAG = np.dtype(np.float32), np.dtype(np.int64), np.dtype(bool)


class Spread:
    scenery = Scenery((-1.3, -1.3, 1.3, 1.3))
    arrays = HOST

    def __init__(
        self, worlds: int, seed: int | None, agents: int = 3, continuous: bool = False
    ) -> None:
        self.spec = Spec(
            agents=agents,
            obs_size=6 * agents,
            actions=5,
            bounds=(0.0, 1.0) if continuous else None,
            limit=25,
            team_reward=False,
            entities=(
                Entities(4, agents, 2, True),
                Entities(4 + 2 * agents, agents - 1, 2, True),
                Entities(2 + 4 * agents, agents - 1, 2, ordered=True),  # their silent channels
            ),
        )
        self._worlds, self._rng = worlds, np.random.default_rng(seed)
        self._team = (True,) * agents
        self._hold(np.empty((0, agents, SPREAD_ROW)), np.empty(0, int))

    def _hold(self, state: np.ndarray, left: np.ndarray) -> None:
        (count, agents, _), constant = state.shape, self.arrays.constant
        self._state, self._left = state, left
        self._shape, self._obs_shape = (count, agents), (count, agents, self.spec.obs_size)
        self._direct = self._shape if self.spec.bounds is None and count else None
        self._never = constant(False, (count,))
        self._available = constant(True, (count, agents, self.spec.actions))
        self._alive = constant(True, self._shape)
        self._no_state = constant(0, (count, 0), np.float32)

    def sample(self, count: int, rng: np.random.Generator) -> Tasks:
        return self._tasks(*self._draw(count, rng), self.spec.limit)

    def task(self, description: dict[str, Any]) -> Tasks:
        fields.reject_unknown(description, ("starts", "landmarks", "limit"))
        starts = fields.points(description, "starts", [self.spec.agents])
        landmarks = fields.points(description, "landmarks", [self.spec.agents])
        limit = fields.limit_of(description, self.spec.limit)
        return self._tasks(at_rest(starts[None]), landmarks[None], limit)

    def pieces(self, snapshot: np.ndarray) -> np.ndarray:
        return discs(snapshot, kernels.CONTACT_DISTANCE / 2)

    def snapshot(self) -> np.ndarray:
        return self.arrays.copy(self._state[..., :IMPULSE])

    def reset(self, tasks: Tasks | None = None) -> Step:
        if tasks is None:
            snapshot, landmarks = self._draw(self._worlds, self._rng)
            limit = np.full(self._worlds, self.spec.limit)
        else:
            snapshot, landmarks, limit = tasks.snapshot, tasks.landmarks, tasks.limit
            shape = len(tasks), self.spec.agents
            if (snapshot.shape, landmarks.shape) != ((*shape, 4), (*shape, 2)):
                raise ValueError(f"these tasks are for another world: got {snapshot.shape}")
        arrays, team = self.arrays, (len(snapshot), self.spec.agents)
        state = arrays.put(np.empty((*team, SPREAD_ROW)))
        arrays.launch(kernels.start_spread, (), state, arrays.put(snapshot), arrays.put(landmarks))
        self._hold(state, arrays.zeros(team[0], WHOLE))
        step = self.step(arrays.idle(self.spec, team[0]))
        self._left, step.truncated = arrays.put(np.array(limit, WHOLE)), self._never
        return step

    def step(self, actions: np.ndarray) -> Step:
        if not (
            type(actions) is np.ndarray and actions.dtype is WHOLE and actions.shape == self._direct
        ):
            actions = self._converted(actions)
        arrays, team, state = self.arrays, self._shape, self._state
        obs, reward = arrays.empty(self._obs_shape, FLOAT), arrays.empty(team, FLOAT)
        late = arrays.empty(team[0], FLAG)
        fault = arrays.launch(
            step_spread, self._team, state, actions, self._left, obs, reward, late
        )
        if fault >= 0:
            refuse_actions(self.spec, len(obs), actions)
        return Step(obs, reward, self._never, late, self._available, self._alive, self._no_state)

    def keep(self, worlds: np.ndarray) -> None:
        self._hold(self._state[worlds], self._left[worlds])

    def score(self) -> Score:
        """Solved means that every landmark is covered at this moment."""
        offsets = self._state[:, :, None, LANDMARK:] - self._state[:, None, :, :2]
        covered = self.arrays.host(((offsets * offsets).sum(-1) < kernels.REACH**2).any(-1))
        return Score(np.all(covered, -1), covered.mean(-1))

    def close(self) -> None:
        pass

    def _draw(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        starts, landmarks = rng.uniform(-1, 1, (2, count, self.spec.agents, 2))
        return at_rest(starts), landmarks

    def _tasks(self, snapshot: np.ndarray, landmarks: np.ndarray, limit: int) -> Tasks:
        marked = {"landmarks": landmarks, "landmark_mask": np.ones(landmarks.shape[:2], bool)}
        return Tasks(**vars(Tasks.bare(snapshot, limit)) | marked)

    def _converted(self, actions: np.ndarray) -> np.ndarray:
        actions = self.arrays.actions(self.spec, len(self._state), actions)
        if self.spec.bounds is None:
            return actions
        return actions[..., 2::2] - actions[..., 1::2]  # right minus left, up minus down
