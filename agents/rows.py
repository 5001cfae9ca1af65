"""Episodes without their padding, as tensors with one row for each step."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor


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
