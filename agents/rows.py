"""Episodes without their padding, as tensors with one row for each step."""

from __future__ import annotations

from collections.abc import Sequence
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

    def joined(self, other: Rows, *names: str) -> Rows:
        """These columns, with the other's rows after ours."""
        both = [rows.lengths for rows in (self, other) if rows.lengths is not None]
        lengths = np.concatenate(both) if both else None
        return Rows({name: torch.cat([self[name], other[name]]) for name in names}, lengths)

    def shuffled(self, rng: np.random.Generator) -> Rows:
        if self.lengths is None:
            return self.take(rng.permutation(len(self)), None)
        starts, order = np.cumsum(self.lengths) - self.lengths, rng.permutation(len(self.lengths))
        time, episode = step_indices(self.lengths[order])
        return self.take(starts[order][episode] + time, self.lengths[order])

    def split(self, count: int) -> list[Rows]:
        """Into equal runs of rows, or of whole episodes. If those are few, the last are empty."""
        if self.lengths is None:
            lengths: Sequence[np.ndarray | None] = [None] * count
            sizes = [(len(self) + k) // count for k in reversed(range(count))]
        else:
            lengths = episodes = np.array_split(self.lengths, count)
            sizes = [int(each.sum()) for each in episodes]
        cuts = zip(
            *(column.split_with_sizes(sizes) for column in self.columns.values()), strict=True
        )
        return [
            Rows(dict(zip(self.columns, cut, strict=True)), each)
            for cut, each in zip(cuts, lengths, strict=True)
        ]

    def take(self, rows: np.ndarray, lengths: np.ndarray | None) -> Rows:
        index = torch.as_tensor(rows)
        return Rows({name: c.index_select(0, index) for name, c in self.columns.items()}, lengths)
