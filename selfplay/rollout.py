"""The one rollout loop, which serves Alice, the learners and evaluation."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from selfplay.agents.base import Policy
from selfplay.agents.episodes import Episodes
from selfplay.envs.base import Episodic
from selfplay.envs.tasks import Tasks


@dataclass(frozen=True, kw_only=True)
class Outcomes:
    """How each of B tasks went, or [K, B] for K learners."""

    solved: np.ndarray
    activated: np.ndarray  # share of the landmarks switched on
    time: np.ndarray  # steps taken
    reward: np.ndarray  # the return: summed over agents unless they share a team reward

    @staticmethod
    def stack(parts: list[Outcomes]) -> Outcomes:
        return Outcomes(**{n: np.stack([vars(part)[n] for part in parts]) for n in vars(parts[0])})


@dataclass(frozen=True)
class Played:
    outcomes: Outcomes
    episodes: Episodes
    path: np.ndarray  # [T + 1, B, ...] snapshots if they were asked for, else empty


class Play(Protocol):
    """A rollout that explores, and whose steps count toward the run's budget."""

    def __call__(
        self, world: Episodic, policy: Policy, tasks: Tasks, trace: bool = False
    ) -> Played: ...


def rollout(
    world: Episodic,
    policy: Policy,
    tasks: Tasks,
    rng: np.random.Generator | None,
    trace: bool = False,
) -> Played:
    """Play exactly one episode of each task: greedily, unless given `rng`."""
    count = len(tasks)
    length, activated = np.zeros(count, int), np.zeros(count)
    terminated, solved = np.zeros((2, count), bool)
    step, memory = world.reset(tasks), policy.first_memory(count)
    playing, obs, available = np.arange(count), step.obs, step.available
    steps, players, actions = [step], [playing], []
    path = [world.snapshot()] if trace else []
    while len(playing):
        action, memory = policy.act(obs, available, memory, rng)
        step = world.step(action)
        actions.append(action)
        steps.append(step)
        players.append(playing)
        if trace:
            path.append(world.snapshot())
        obs, available = step.obs, step.available
        over = step.terminated | step.truncated
        if over.any():
            ended, score = playing[over], world.score()
            length[ended], terminated[ended] = len(actions), step.terminated[over]
            solved[ended], activated[ended] = score.solved[over], score.activated[over]
            # Finished worlds leave the batch, so that no network runs on padding.
            rest = np.flatnonzero(~over)
            world.keep(rest)
            playing, obs, available, memory = (
                array.take(rest, 0) for array in (playing, obs, available, memory)
            )

    def padded(arrays: list[np.ndarray]) -> np.ndarray:
        whole = np.zeros((len(arrays), count, *arrays[0].shape[1:]), arrays[0].dtype)
        for row, worlds, array in zip(whole, players[-len(arrays) :], arrays, strict=True):
            row[worlds] = array
        return whole

    episodes = Episodes(
        obs=padded([step.obs for step in steps]),
        available=padded([step.available for step in steps]),
        alive=padded([step.alive for step in steps]),
        actions=padded(actions),
        reward=padded([step.reward for step in steps[1:]]),
        length=length,
        terminated=terminated,
    )
    returns = episodes.reward.sum(0, np.float64)
    reward = returns[:, 0] if world.spec.team_reward else returns.sum(1)
    outcomes = Outcomes(solved=solved, activated=activated, time=length, reward=reward)
    return Played(outcomes, episodes, padded(path) if trace else np.empty(0))
