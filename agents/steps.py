"""Steps picked from a table of arrays. Only their numbers move, until a column is asked for."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from selfplay.agents.episodes import step_indices
from selfplay.agents.rows import Rows
from selfplay.agents.threads import job_count


@dataclass
class Steps:
    table: dict[str, np.ndarray]
    index: np.ndarray
    lengths: np.ndarray | None  # steps in each episode, if episodes must stay whole

    def __getitem__(self, name: str) -> np.ndarray:
        return self.table[name].take(self.index, 0)

    def __len__(self) -> int:
        return len(self.index)

    def __add__(self, other: Steps) -> Steps:
        both = [steps.lengths for steps in (self, other) if steps.lengths is not None]
        lengths = np.concatenate(both) if both else None
        return Steps(self.table, np.concatenate([self.index, other.index]), lengths)

    def rows(self, *names: str) -> Rows:
        return Rows.of({name: self[name] for name in names}, self.lengths)

    def where(self, kept: np.ndarray) -> Steps:
        """Episodes that must stay whole are kept or dropped as a whole."""
        lengths = None if self.lengths is None else self.lengths[kept[self.lengths.cumsum() - 1]]
        return Steps(self.table, self.index[kept], lengths)

    def cuts(self, cost: int, agents: int, sequences: int = 96) -> int:
        """Into how many jobs to cut this many multiplications.

        Never so many that one is empty, or leaves a GRU fewer `sequences` to run side by side.
        """
        if self.lengths is None:
            return job_count(cost, len(self))
        return job_count(cost, len(self.lengths) // math.ceil(sequences / agents))

    def shuffled(self, rng: np.random.Generator) -> Steps:
        if self.lengths is None:
            return Steps(self.table, rng.permutation(self.index), None)
        starts, order = np.cumsum(self.lengths) - self.lengths, rng.permutation(len(self.lengths))
        time, episode = step_indices(self.lengths[order])
        return Steps(self.table, self.index[starts[order][episode] + time], self.lengths[order])

    def split(self, count: int) -> list[Steps]:
        """Into equal runs of steps, or of whole episodes. If those are few, the last are empty."""
        if count == 1:
            return [self]
        if self.lengths is None:
            return [Steps(self.table, index, None) for index in np.array_split(self.index, count)]
        episodes = np.array_split(self.lengths, count)
        indices = np.split(self.index, np.cumsum([each.sum() for each in episodes[:-1]]))
        return [Steps(self.table, *pair) for pair in zip(indices, episodes, strict=True)]
