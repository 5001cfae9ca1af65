"""Alice's turn: a world that adds the phase and the stop action, and the tasks that it leaves."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass

import numpy as np

from selfplay.agents.base import Policy
from selfplay.agents.episodes import Episodes
from selfplay.envs.base import Score, Spec, Step, TeachableWorld
from selfplay.envs.circle import smallest_circles
from selfplay.envs.tasks import Tasks
from selfplay.rollout import Play

CONTINUE, SET, STOP = range(3)
CUES = 11  # three offsets with their lengths, the phase and the clock


def alice_spec(world: TeachableWorld) -> Spec:
    """Alice's agents see their bodies as learners do, and cues in place of a task."""
    spec = world.spec
    entities = tuple(group for group in spec.entities if group.start < world.body_size)
    return dataclasses.replace(spec, obs_size=world.body_size + CUES, entities=entities)


def stop_spec(world: TeachableWorld, patience: float) -> Spec:
    """The stop controller sees the mean of her agents' views. Untrained, it waits `patience`."""
    prior = (patience - 1, 1.0, 1.0)
    return dataclasses.replace(
        alice_spec(world), agents=1, actions=3, bounds=None, entities=(), action_prior=prior
    )


class Teaching:
    """Seats the stop controller beside Alice's N agents, as agent N.

    Its choice applies once that step's move is made. Rewards are filled in later, when the
    learners have tried the task.
    """

    def __init__(self, world: TeachableWorld, zone_only: bool) -> None:
        self._world, self._zone_only = world, zone_only
        self.spec = dataclasses.replace(alice_spec(world), agents=world.spec.agents + 1)

    def reset(self, tasks: Tasks) -> Step:
        """Only the start and the limit of the tasks matter."""
        nowhere = np.tile([0.0, 0.0, -1.0], (len(tasks), 1))
        unset = np.zeros_like(tasks.landmark_mask)
        step = self._world.reset(dataclasses.replace(tasks, landmark_mask=unset, zone=nowhere))
        self._start = self._world.positions(tasks.snapshot)
        self._marks = self._start.copy()
        self._is_set, self._stopped = np.zeros((2, len(tasks)), bool)
        self._limit, self._time = tasks.limit, 0
        return self._show(step, self._start)

    def step(self, actions: np.ndarray) -> Step:
        step = self._world.step(actions[:, :-1])
        choice = stop_choices(actions, self.spec)
        positions = self._world.positions(self._world.snapshot())
        self._marks = np.where(self._is_set[:, None, None], self._marks, positions)
        self._is_set = self._is_set | (choice == SET)
        self._stopped = self._stopped | (choice == STOP)
        self._time += 1
        return self._show(step, positions)

    def keep(self, worlds: np.ndarray) -> None:
        self._world.keep(worlds)
        for name in ("_start", "_marks", "_is_set", "_stopped", "_limit"):
            setattr(self, name, getattr(self, name).take(worlds, 0))

    def score(self) -> Score:
        return Score(self._stopped, self._is_set.astype(float))

    def snapshot(self) -> np.ndarray:
        return self._world.snapshot()

    def _show(self, step: Step, positions: np.ndarray) -> Step:
        count, team = step.alive.shape
        body, is_set, left = self._world.body_size, self._is_set, self._limit - self._time
        obs = np.empty((count, team + 1, self.spec.obs_size), np.float32)
        obs[:, :-1, :body] = step.obs[..., :body]
        cues = obs[:, :-1, body:]
        centre = np.einsum("bnd->bd", positions)[:, None] / team
        for k, anchor in enumerate((self._start, self._marks, centre)):
            cues[..., 2 * k : 2 * k + 2] = anchor - positions
        cues[..., 6:9] = np.hypot(cues[..., 0:6:2], cues[..., 1:6:2])
        cues[..., 9] = is_set[:, None]
        cues[..., 10] = (self._time / self._limit)[:, None]
        obs[:, -1] = np.einsum("bnd->bd", obs[:, :-1]) / team

        available = np.zeros((count, team + 1, max(self.spec.actions, 3)), bool)
        available[:, :-1, : self.spec.actions] = step.available
        may_stop = is_set | self._zone_only
        available[:, -1, CONTINUE] = left > np.where(may_stop, 1, 2)
        available[:, -1, SET] = ~is_set & (left > 1)
        available[:, -1, STOP] = may_stop
        alive = np.ones((count, team + 1), bool)
        alive[:, :-1] = step.alive
        reward = np.zeros((count, team + 1), np.float32)
        # Her deadline pays out and she sees the clock, so it is a true ending.
        return Step(obs, reward, self._stopped, np.zeros(count, bool), available, alive)


def stop_choices(actions: np.ndarray, spec: Spec) -> np.ndarray:
    """The stop controller's part of joint actions with any leading axes."""
    return actions[..., -1] if spec.bounds is None else actions[..., -1, 0].astype(int)


@dataclass(frozen=True)
class Teacher:
    """Alice and the stop controller acting as one policy in a `Teaching` world."""

    alice: Policy
    stop: Policy

    def first_memory(self, worlds: int) -> np.ndarray:
        parts = {"alice": self.alice.first_memory(worlds), "stop": self.stop.first_memory(worlds)}
        memory = np.empty(worlds, [(name, a.dtype, a.shape[1:]) for name, a in parts.items()])
        for name, part in parts.items():
            memory[name] = part
        return memory

    def act(
        self,
        obs: np.ndarray,
        available: np.ndarray,
        memory: np.ndarray,
        rng: np.random.Generator | None,
    ) -> tuple[np.ndarray, np.ndarray]:
        after = np.empty_like(memory)
        moves, after["alice"] = self.alice.act(obs[:, :-1], available[:, :-1], memory["alice"], rng)
        choice, after["stop"] = self.stop.act(obs[:, -1:], available[:, -1:, :3], memory["stop"], rng)
        actions = np.empty((len(obs), obs.shape[1], *moves.shape[2:]), moves.dtype)
        actions[:, :-1] = moves
        actions[:, -1] = choice if moves.ndim == 3 else choice[:, 0]
        return actions, after


@dataclass(frozen=True, kw_only=True)
class Turn:
    """What Alice did in B worlds, and the tasks that came of it."""

    tasks: Tasks
    path: np.ndarray  # [T + 1, B, ...] snapshots
    set_time: np.ndarray  # [B] the step after which landmarks were dropped, or 0 if never
    alice: Episodes
    stop: Episodes

    @property
    def time(self) -> np.ndarray:
        return self.alice.length


def take_turn(
    world: TeachableWorld, teacher: Teacher, starts: Tasks, zone_only: bool, play: Play
) -> Turn:
    """Let the teacher play from `starts`, for at most their limits."""
    played = play(Teaching(world, zone_only), teacher, starts, trace=True)
    joint, everyone = played.episodes, np.arange(len(starts))
    choices = stop_choices(joint.actions, world.spec)
    sets = (choices == SET) & ~joint.padding
    set_time = np.where(sets.any(0), sets.argmax(0) + 1, 0)
    positions = world.positions(played.path)
    zone = smallest_circles(positions[joint.length, everyone])
    zone[:, 2] = np.maximum(world.zone_radius, zone[:, 2] + world.zone_margin)
    tasks = Tasks(
        snapshot=starts.snapshot,
        landmarks=positions[set_time, everyone],
        landmark_mask=joint.alive[set_time, everyone, :-1] & (set_time > 0)[:, None],
        zone=zone,
        limit=np.full(len(starts), world.spec.limit),
    )
    stop = dataclasses.replace(
        joint.of_agents(slice(-1, None)),
        actions=choices[..., None],
        available=joint.available[:, :, -1:, :3],
    )
    alice = joint.of_agents(slice(-1))
    return Turn(tasks=tasks, path=played.path, set_time=set_time, alice=alice, stop=stop)


def demonstrate(world: TeachableWorld, turn: Turn) -> Episodes:
    """Alice's path as a learner would have seen it, cut where it first solves her task."""
    steps = [world.reset(turn.tasks)] + [world.jump(snapshot) for snapshot in turn.path[1:]]

    def over_time(name: str) -> np.ndarray:
        return np.stack([getattr(step, name) for step in steps])

    return Episodes(
        obs=over_time("obs"),
        available=over_time("available"),
        alive=over_time("alive"),
        actions=turn.alice.actions,
        reward=over_time("reward")[1:],
        length=over_time("terminated").argmax(0),
        terminated=np.ones(len(turn.tasks), bool),
    )
