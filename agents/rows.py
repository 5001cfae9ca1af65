"""Episodes without their padding, as tensors with one row for each step."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from selfplay.agents.episodes import step_indices


@dataclass
class Rows:
    columns: dict[str, Tensor]  # each [M, ...]
    lengths: np.ndarray | None  # rows in each episode, if episodes must stay whole

    @staticmethod
    def of(arrays: dict[str, np.ndarray], lengths: np.ndarray | None) -> Rows:
        return Rows({name: torch.as_tensor(array) for name, array in arrays.items()}, lengths)

    def __getitem__(self, name: str) -> Tensor:
        return self.columns[name]

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def but(self, **columns: Tensor) -> Rows:
        return Rows(self.columns | columns, self.lengths)

    def shuffled(self, parts: int, rng: np.random.Generator) -> Iterator[Rows]:
        """Split at random into `parts` minibatches, of which some are empty if rows are few."""
        if self.lengths is None:
            for rows in np.array_split(rng.permutation(len(self)), parts):
                yield self.take(rows, None)
            return
        starts = np.cumsum(self.lengths) - self.lengths
        for chosen in np.array_split(rng.permutation(len(self.lengths)), parts):
            time, episode = step_indices(self.lengths[chosen])
            yield self.take(starts[chosen][episode] + time, self.lengths[chosen])

    def take(self, rows: np.ndarray, lengths: np.ndarray | None) -> Rows:
        index = torch.as_tensor(rows)
        return Rows({name: c.index_select(0, index) for name, c in self.columns.items()}, lengths)
