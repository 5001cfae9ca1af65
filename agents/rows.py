"""The batch that every loss takes: tensors by name, with one row for each step."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from selfplay.agents.episodes import Array


@dataclass
class Rows:
    columns: dict[str, Tensor]  # each [M, ...]
    lengths: np.ndarray | None  # rows in each episode, if episodes must stay whole
    fetch: Callable[[str], Tensor] | None = None  # gathers a further column when it is first read
    # Scales a column as it is read, by its name, so that pictures stay bytes until then.
    view: Callable[[str, Tensor], Tensor] | None = None
    fixed: bool = False  # whether its minibatches are padded to fixed shapes, or it is one of them

    @staticmethod
    def of(arrays: dict[str, Array], lengths: np.ndarray | None) -> Rows:
        return Rows({name: torch.as_tensor(array) for name, array in arrays.items()}, lengths)

    def __getitem__(self, name: str) -> Tensor:
        return self.view(name, self.stored(name)) if self.view else self.stored(name)

    def stored(self, name: str) -> Tensor:
        if name not in self.columns and self.fetch:
            self.columns[name] = self.fetch(name)
        return self.columns[name]

    def __len__(self) -> int:
        known = list(self.columns.values())  # a copy, since a helper may be fetching another
        return len(known[0] if known else self["left"])

    @property
    def episode_lengths(self) -> np.ndarray:
        if self.lengths is None:
            raise ValueError("these rows are single steps, and not whole episodes")
        return self.lengths

    def real_steps(self) -> Tensor:
        """The numbers of all but the closing rows of unpadded episodes."""
        count = len(self) - len(self.episode_lengths)
        return torch.nonzero_static(self["left"] > 0, size=count)[:, 0]

    def following(self) -> Rows:
        """Of rows drawn from a replay, those that come one step later."""
        return Rows({}, self.lengths, lambda name: self.stored(f"next_{name}"), self.view)

    def but(self, **columns: Tensor) -> Rows:
        return Rows(self.columns | columns, self.lengths, self.fetch, self.view, self.fixed)

    def take(self, index: Array, lengths: np.ndarray | None = None) -> Rows:
        """These rows. Only the columns that are read get copied."""

        def fetch(name: str) -> Tensor:
            column = self.stored(name)
            if column.is_cpu and not column.requires_grad:  # NumPy is several times quicker
                return torch.from_numpy(column.numpy().take(index, 0))
            return column[index]

        return Rows({}, lengths, fetch, self.view)
