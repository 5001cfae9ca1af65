"""Episodes: what a rollout makes and a learner learns from."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, kw_only=True)
class Episodes:
    """B whole episodes of N agents, padded to T steps. Padding may hold anything."""

    obs: np.ndarray  # [T + 1, B, N, obs_size]; row `length[b]` is the real last observation
    available: np.ndarray  # [T + 1, B, N, actions]
    alive: np.ndarray  # [T + 1, B, N]
    actions: np.ndarray  # [T, B, N], or [T, B, N, actions] if continuous
    reward: np.ndarray  # [T, B, N]
    length: np.ndarray  # [B] at least 1
    terminated: np.ndarray  # [B] how the last step ended: for good, or else at a time limit

    def __len__(self) -> int:
        return len(self.length)

    @property
    def truncated(self) -> np.ndarray:
        return ~self.terminated

    @property
    def padding(self) -> np.ndarray:
        """[T, B], true after an episode's last step."""
        return np.arange(len(self.reward))[:, None] >= self.length

    @property
    def steps(self) -> int:
        return int(self.length.sum())

    def select(self, worlds: np.ndarray | slice) -> Episodes:
        ends = {"length": self.length[worlds], "terminated": self.terminated[worlds]}
        return Episodes(**{name: a[:, worlds] for name, a in self._over_time().items()}, **ends)

    def of_agents(self, agents: slice) -> Episodes:
        parts = {name: array[:, :, agents] for name, array in self._over_time().items()}
        return dataclasses.replace(self, **parts)

    @staticmethod
    def join(parts: Sequence[Episodes]) -> Episodes:
        length = np.concatenate([part.length for part in parts])
        longest, joined = max(len(part.reward) for part in parts), {}
        for name, like in parts[0]._over_time().items():
            steps = len(like) - len(parts[0].reward) + longest
            joined[name], at = np.zeros((steps, len(length), *like.shape[2:]), like.dtype), 0
            for part in parts:
                array = getattr(part, name)
                joined[name][: len(array), at : at + len(part)] = array
                at += len(part)
        terminated = np.concatenate([part.terminated for part in parts])
        return Episodes(**joined, length=length, terminated=terminated)

    def _over_time(self) -> dict[str, np.ndarray]:
        return {n: getattr(self, n) for n in ("obs", "available", "alive", "actions", "reward")}


def step_indices(lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The time and the episode of every real step, one episode after another."""
    episode = np.repeat(np.arange(len(lengths)), lengths)
    return np.arange(len(episode)) - (np.cumsum(lengths) - lengths)[episode], episode
