"""The ground of `landmarks` and `rooms`: a fenced square with no collisions."""

import dataclasses
from typing import Any

import numpy as np

from selfplay.envs import fields
from selfplay.envs.arena import Sizes
from selfplay.envs.arrays import HOST, refuse_actions
from selfplay.envs.base import Entities, Scenery, Spec, Step
from selfplay.envs.launcher import Given, Kernel
from selfplay.envs.mpe.kernels import DOOR, EDGE, REACH, step_field
from selfplay.envs.mpe.sight import MATE, SIGHT, VELOCITY, checked
from selfplay.envs.nearest import scratch


def at_rest(positions: np.ndarray) -> np.ndarray:
    """A snapshot of agents that stand still at these positions."""
    snapshot = np.zeros((*positions.shape[:-1], 4))
    snapshot[..., :2] = positions
    return snapshot


def discs(snapshot: np.ndarray, radius: float) -> np.ndarray:
    pieces = snapshot.copy()
    pieces[..., 2:] = radius, 1
    return pieces


class Particles:
    """Agents that are points, move by MPE's physics, and neither die nor earn anything.

    An agent sees its velocity, and its nearest teammates' offsets and velocities, nearest first.
    """

    cannot_restore = ""
    placeable = True
    arrays = HOST
    _kernel: Kernel  # advances and observes
    _rules: Given

    def __init__(
        self, agents: int, continuous: bool, limit: int, sight: int, padded: bool = False
    ) -> None:
        self.sight = checked(sight)
        mates = (sight if padded else min(agents, sight)) - 1
        self.spec = Spec(
            agents=agents,
            obs_size=VELOCITY + MATE * mates,
            actions=2 if continuous else 5,
            bounds=(-1.0, 1.0) if continuous else None,
            limit=limit,
            entities=(Entities(VELOCITY, mates, MATE, ordered=True),),
        )
        self._body = np.empty((0, agents, 4))

    def load(self, snapshot: np.ndarray) -> Step:
        count, put = len(snapshot), self.arrays.put
        self._body = self.arrays.own(snapshot, (count, *self._body.shape[1:]))
        self._work = put(scratch(count, self._body.shape[1]))
        self._given = tuple(put(x) if isinstance(x, np.ndarray) else x for x in self._rules)
        return self._step(self.arrays.idle(self.spec, count), put(np.ones(count, bool)))

    def advance(self, actions: np.ndarray, held: np.ndarray) -> Step:
        return self._step(self.arrays.actions(self.spec, len(self._body), actions), held)

    def won(self) -> np.ndarray:
        return np.zeros(len(self._body), bool)

    def keep(self, worlds: np.ndarray) -> None:
        self._body = self._body.take(worlds, 0)

    def snapshot(self) -> np.ndarray:
        return self.arrays.copy(self._body)

    def positions(self, snapshot: np.ndarray) -> np.ndarray:
        return snapshot[..., : self.spec.agents, :2]

    def team_in(self, snapshot: np.ndarray) -> int:
        """The size of the team that these snapshots are of."""
        return int(snapshot.shape[-2] - self._body.shape[1] + self.spec.agents)

    def close(self) -> None:
        pass

    def _show(self, numbers: int, *lists: Entities) -> None:
        """Add so many numbers to each view."""
        size, entities = self.spec.obs_size + numbers, self.spec.entities + lists
        self.spec = dataclasses.replace(self.spec, obs_size=size, entities=entities)

    def _step(self, actions: np.ndarray, held: np.ndarray) -> Step:
        arrays, body, constant = self.arrays, self._body, self.arrays.constant
        count, agents = len(body), self.spec.agents
        obs = arrays.empty((count, agents, self.spec.obs_size), np.float32)
        never = constant(False, (count,))
        if arrays.launch(self._kernel, self._given, body, actions, held, self._work, obs) >= 0:
            refuse_actions(self.spec, count, actions)
        return Step(
            obs,
            reward=arrays.zeros((count, agents), np.float32),
            terminated=never,
            truncated=never,
            available=constant(True, (count, agents, self.spec.actions)),
            alive=constant(True, (count, agents)),
            state=constant(0, (count, 0), np.float32),
        )


class Field(Particles):
    _kernel = step_field

    def __init__(
        self, agents: int = 3, continuous: bool = False, sight: int = SIGHT, *, walled: bool = False
    ) -> None:
        super().__init__(agents, continuous, 70 if walled or agents > 4 else 50, sight)
        self.scenery = Scenery((-EDGE, -EDGE, EDGE, EDGE), ((0.0, -EDGE, 0.0, DOOR),) * walled)
        self.sizes = Sizes(agents, REACH, zone_radius=0.3, zone_margin=0.05, sight=sight)
        self._walled, self._rules = walled, (walled,)

    def resized(self, agents: int) -> Field:
        return Field(agents, self.spec.bounds is not None, self.sight, walled=self._walled)

    def places(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return rng.uniform(-1, 1, (count, 2))

    def reachable(self, points: np.ndarray) -> np.ndarray:
        inside: np.ndarray = np.abs(points).max(-1) <= EDGE
        return inside

    def starts(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return at_rest(rng.uniform(-1, 1, (count, self.spec.agents, 2)))

    def described_start(self, description: dict[str, Any]) -> np.ndarray:
        return at_rest(fields.points(description, "starts", [self.spec.agents], self.reachable))[
            None
        ]

    def pieces(self, snapshot: np.ndarray) -> np.ndarray:
        return discs(snapshot, 0.05)
