"""Replay without padding, capped in bytes, uniform or prioritised (Schaul et al. 2016)."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch import nn

from selfplay.agents.episodes import Episodes, step_indices
from selfplay.agents.kernels import kernel
from selfplay.agents.settings import ReplaySettings
from selfplay.agents.steps import Steps

TREE_BYTES = 32  # at most, for each row
SEQUENCES = 48  # the fewest that a GRU runs side by side in a part


class SumTree:
    """Draws leaves in proportion to their weights, in logarithmic time."""

    def __init__(self, leaves: int) -> None:
        self._depth = (leaves - 1).bit_length()
        self._nodes = np.zeros(2 << self._depth)
        self.leaves = self._nodes[1 << self._depth :]

    @property
    def total(self) -> float:
        return float(self._nodes[1])

    def set(self, leaves: np.ndarray, weights: np.ndarray) -> None:
        self.leaves[leaves], nodes = weights, leaves + (1 << self._depth)
        for _ in range(self._depth):
            nodes >>= 1
            self._nodes[nodes] = self._nodes[2 * nodes] + self._nodes[2 * nodes + 1]

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return _descend(self._nodes, self._depth, rng.random(count) * self.total)


@kernel
def _descend(nodes: np.ndarray, depth: int, mass: np.ndarray) -> np.ndarray:
    at = np.ones(len(mass), np.int64)
    for _ in range(depth):
        for k in range(len(at)):
            left = nodes[2 * at[k]]
            # The second test keeps rounding from ever leading to an empty leaf.
            right = (mass[k] >= left) & (nodes[2 * at[k] + 1] > 0)
            mass[k], at[k] = mass[k] - left * right, 2 * at[k] + right
    return at - (1 << depth)


class Batch(Steps):
    """Part of a draw. It has the replay's columns, and those of the rows that follow as `next_obs`
    and so on. `weight`, [M, 1], and `agent_weight`, which leaves out the dead, are importance
    weights that sum to 1 over the whole draw.
    """

    error: np.ndarray  # [M, n], which the learner fills in for `prioritise`

    def __init__(self, steps: Steps, weights: dict[str, np.ndarray]) -> None:
        super().__init__(steps.table, steps.index, steps.lengths)
        self._gathered = weights

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self._gathered:
            column, later = self.table[name.removeprefix("next_")], name.startswith("next_")
            self._gathered[name] = column.take(self.index + later, 0, mode="wrap")
        return self._gathered[name]


class Replay:
    """A ring of `Episodes.unpadded` rows. It hands out `whole` episodes, or else single steps."""

    def __init__(
        self, settings: ReplaySettings, prepare: nn.Module, whole: bool, share: float = 1.0
    ) -> None:
        self.settings, self._prepare, self._whole = settings, prepare, whole
        self._bytes = settings.replay_mb * 1e6 * share
        self._columns: dict[str, np.ndarray] = {}
        self.played = self._written = self._capacity = 0
        self._highest, self._tree, self.demonstrated = 1.0, SumTree(1), False

    def add(self, episodes: Episodes, demonstrations: Episodes | None) -> int:
        """Store these, and return how many updates their steps have earned."""
        for part, shown in ((demonstrations, True), (episodes, False)):
            if part:
                self._store(part, shown)
        before = self._updates()
        self.played += episodes.steps
        return self._updates() - before

    def draw(self, rng: np.random.Generator, cost: int = 0) -> list[Batch]:
        """A batch, in as many parts as suit networks of this `cost` for each agent's row."""
        drawn, columns = self._tree.draw(self.settings.batch, rng), self._columns
        weight = self._tree.leaves[drawn] ** -self.settings.importance
        if self._whole:
            lengths = columns["left"][drawn] + 1
            time, episode = step_indices(lengths)
            steps = Steps(columns, (drawn[episode] + time) % self._capacity, lengths)
            weight = weight[episode] * (steps["left"] > 0)
        else:
            steps = Steps(columns, drawn, None)
        weights = {"weight": weight[:, None], "agent_weight": weight[:, None] * steps["alive"]}
        weights = {
            name: (w / max(w.sum(), 1e-30)).astype(np.float32) for name, w in weights.items()
        }
        agents, parts, start = columns["alive"].shape[1], [], 0
        for part in steps.split(steps.cuts(len(steps) * agents * cost, agents, SEQUENCES)):
            own = {name: each[start : start + len(part)] for name, each in weights.items()}
            parts.append(Batch(part, own))
            start += len(part)
        return parts

    def prioritise(self, parts: list[Batch]) -> None:
        """Draw these again in proportion to their TD errors, to the power α."""
        for part in parts if self.settings.priority else ():
            size, drawn = np.abs(part.error).mean(1) * (part["left"] > 0), part.index
            if (lengths := part.lengths) is not None:
                starts = lengths.cumsum() - lengths
                size, drawn = np.add.reduceat(size, starts) / (lengths - 1), drawn[starts]
            priority = (size + 1e-3) ** self.settings.priority
            self._tree.set(drawn, priority)
            self._highest = max(self._highest, float(priority.max()))

    def value_range(self) -> tuple[float, float]:
        """What a return can be, given the least and the greatest reward that are here.

        Targets are held to it. No loss anchors the value after a time limit, so it could run away.
        """
        rewards, gamma = self._columns["reward"][: self._written], self.settings.gamma
        ends = np.array([rewards.min(), rewards.max()]) * [[1], [1 / max(1 - gamma, 1e-9)]]
        return float(ends.min()), float(ends.max())

    def _updates(self) -> int:
        settings = self.settings
        return int(max(self.played - settings.learning_starts, 0) * settings.updates_per_step)

    def _store(self, episodes: Episodes, shown: bool) -> None:
        rows = episodes.unpadded()
        rows["obs"] = self._prepare(torch.as_tensor(rows["obs"])).numpy(force=True)
        rows["shown"] = np.full(len(rows["left"]), shown)
        if not self._columns:
            self._allocate(rows)
        if episodes.length.max() >= self._capacity:
            raise MemoryError("replay_mb is too small to hold one episode")
        rows = {name: array[-self._capacity :] for name, array in rows.items()}
        at = (self._written + np.arange(len(rows["left"]))) % self._capacity
        for name, array in rows.items():
            self._columns[name][at] = array
        # An episode's oldest row is overwritten first, so whatever can be drawn is still whole.
        drawable = rows["time"] == 0 if self._whole else rows["left"] > 0
        self._tree.set(at, drawable * self._highest)
        self._written += len(at)
        self.demonstrated |= shown

    def _allocate(self, like: dict[str, np.ndarray]) -> None:
        row_bytes = sum(array[0].nbytes for array in like.values()) + TREE_BYTES
        self._capacity = max(int(self._bytes // row_bytes), 1)
        self._tree = SumTree(self._capacity)
        for name, array in like.items():
            self._columns[name] = np.zeros((self._capacity, *array.shape[1:]), array.dtype)

    def state_dict(self) -> dict[str, Any]:
        filled = min(self._written, self._capacity)
        return {
            "counts": [self.played, self._written, self._highest, self.demonstrated],
            "columns": {name: column[:filled] for name, column in self._columns.items()},
            "priorities": self._tree.leaves[:filled],
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.played, self._written, self._highest, self.demonstrated = state["counts"]
        if state["columns"]:
            self._allocate(state["columns"])
            for name, column in state["columns"].items():
                self._columns[name][: len(column)] = column
            self._tree.set(np.arange(len(state["priorities"])), state["priorities"])
