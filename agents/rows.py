"""Episodes without their padding: one row for each real step, cut into minibatches."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from selfplay.agents.episodes import step_indices


def real_steps(padded: np.ndarray, lengths: np.ndarray) -> Tensor:
    """The first `lengths[b]` rows of each episode in [T, B, ...], one episode after another."""
    return torch.from_numpy(padded[step_indices(lengths)])


@dataclass
class Rows:
    columns: dict[str, Tensor]  # each [M, ...]
    lengths: np.ndarray | None  # of the episodes, if they must stay whole

    def __getitem__(self, name: str) -> Tensor:
        return self.columns[name]

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def shuffled(self, parts: int, rng: np.random.Generator) -> Iterator[Rows]:
        """Split at random into `parts` minibatches, of which some are empty if rows are few."""
        if self.lengths is None:
            for rows in np.array_split(rng.permutation(len(self)), parts):
                yield self._take(rows, None)
            return
        starts = np.cumsum(self.lengths) - self.lengths
        for chosen in np.array_split(rng.permutation(len(self.lengths)), parts):
            time, episode = step_indices(self.lengths[chosen])
            yield self._take(starts[chosen][episode] + time, self.lengths[chosen])

    def _take(self, rows: np.ndarray, lengths: np.ndarray | None) -> Rows:
        index = torch.from_numpy(rows)
        return Rows({name: c.index_select(0, index) for name, c in self.columns.items()}, lengths)
