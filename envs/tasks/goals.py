"""How far each of a batch of landmark tasks has come."""

import numpy as np

from selfplay.envs import nearest
from selfplay.envs.arrays import Arrays, own_copy
from selfplay.envs.base import Score, Spec, Step
from selfplay.envs.launcher import Given, per_world
from selfplay.envs.tasks import rule as rule_module
from selfplay.envs.tasks.batch import Tasks
from selfplay.envs.tasks.rule import NOTES, Rule, apply_rule

CLOSING = 5  # the last steps, over which coverage is averaged
BY_SHARE = 2 / 3  # of the pay goes by the share covered, with boxes or with MANY landmarks
MANY = 9
# What is kept of each task, in the order in which `see_steps` takes it.
STATE = (
    *("landmarks", "zone", "count", "limit", "time"),
    *("dark", "uncovered", "coverage", "solved", "terminated", "over"),
)


@per_world(nearest, rule_module)
def see_steps(
    b: int,
    given: Given,
    landmarks: np.ndarray,
    zone: np.ndarray,
    count: np.ndarray,
    limit: np.ndarray,
    time: np.ndarray,
    dark: np.ndarray,
    uncovered: np.ndarray,
    coverage: np.ndarray,
    solved: np.ndarray,
    terminated: np.ndarray,
    over: np.ndarray,
    work: np.ndarray,
    at: np.ndarray,
    carriers: np.ndarray,
    alive: np.ndarray,
    ends: np.ndarray,
    cuts: np.ndarray,
    obs: np.ndarray,
    reward: np.ndarray,
) -> None:
    """From `at` on, arrays have B rows for each step. The arena's flags become the task's."""
    rule, agents, needed = Rule(*given), at.shape[1], max(count[b], 1)
    for first in range(0, len(obs), len(landmarks)):
        time[b] += 1
        row, judged, left = first + b, time[b] > 0 and not over[b], limit[b] - time[b]
        team, progress = (at[first:], carriers[first:], alive[first:]), (dark, uncovered, solved)
        apply_rule(b, rule, *team, landmarks, zone, judged, *progress, work, obs[first:])
        living, pay = 0, 0.0
        for i in range(agents):
            living += alive[row, i]
        if judged:
            too_few, late = living < min(needed, agents), left <= 0 or cuts[row]
            solved[b] &= not too_few
            pay, ended = 1.0 * solved[b], ends[row] or too_few or (late and rule.clock)
            if rule.holds:  # it pays 1 while every landmark is covered
                share = 1 - uncovered[b] / needed
                coverage[b] += (left < CLOSING) * share / min(limit[b], CLOSING)
                partly = not rule.by_agents or dark.shape[1] >= MANY
                pay = 1.0 if share == 1 else BY_SHARE * share * partly
            terminated[b] = ended or (solved[b] and not rule.holds)
            over[b] = terminated[b] or late
        ends[row], cuts[row] = terminated[b], over[b] and not terminated[b]
        for i in range(agents):
            reward[row, i] = pay
            if rule.clock:
                obs[row, i, -1] = max(left, 0) / rule.limit


class Goals:
    """The progress of B tasks. It simulates nothing, so it can also score a recorded path."""

    def __init__(self, rule: Rule, spec: Spec, slots: int, tasks: Tasks, arrays: Arrays) -> None:
        self._rule, self._given, self._spec, self._arrays = rule, tuple(rule), spec, arrays
        count, put = len(tasks), arrays.put
        dark = own_copy(tasks.landmark_mask, (count, slots), bool)
        self.landmarks = arrays.own(tasks.landmarks, (count, slots, 2))
        self.zone, self.dark = arrays.own(tasks.zone, (count, 3)), put(dark)
        self.count, self.limit = put(dark.sum(1)), arrays.own(tasks.limit, (count,), np.int64)
        self.solved, self.terminated, self.over = map(put, np.zeros((3, count), bool))
        self.uncovered, self.coverage = put(np.zeros(count, int)), put(np.zeros(count))
        self.time = put(np.full(count, -1))
        self._work = put(nearest.scratch(count, slots, len(NOTES)))
        self._state = [vars(self)[name] for name in STATE]

    def see(self, bare: Step, positions: np.ndarray, carriers: np.ndarray) -> Step:
        """Add the task to the arena's next step, or to several whose rows follow one another.

        The first is the start, which is not judged.
        """
        arrays, filled, (rows, agents, head) = self._arrays, self._arrays.filled, bare.obs.shape
        obs = arrays.zeros((rows, agents, self._spec.obs_size), np.float32)
        obs[..., :head], reward = bare.obs, arrays.empty((rows, agents), np.float32)
        at = filled((rows, agents, 2), float, positions)
        alive = filled((rows, agents), bool, bare.alive)
        loads = at if self._rule.by_agents else filled(carriers.shape, float, carriers)
        ends, cuts = filled((rows,), bool, bare.terminated), filled((rows,), bool, bare.truncated)
        steps = at, loads, alive, ends, cuts, obs, reward
        arrays.launch(see_steps, self._given, *self._state, self._work, *steps)
        no_state = arrays.constant(0, (rows, 0), np.float32)
        return Step(obs, reward, ends, cuts, bare.available, alive, no_state)

    def score(self) -> Score:
        host, holds = self._arrays.host, self._rule.holds
        left = host(self.uncovered if holds else self.dark.sum(1))
        score = Score(host(self.solved).copy(), 1 - left / np.maximum(host(self.count), 1))
        return score._replace(measures={"coverage": host(self.coverage).copy()}) if holds else score

    def keep(self, worlds: np.ndarray) -> None:
        self._state = [array.take(worlds, 0) for array in self._state]
        vars(self).update(zip(STATE, self._state, strict=True))
