"""The Learner seam: episodes in, a better policy out."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
import torch

from selfplay.agents.episodes import Episodes


class Spaces(Protocol):
    """What a learner is told about its world. A world's `spec` fits."""

    @property
    def agents(self) -> int: ...
    @property
    def obs_size(self) -> int: ...
    @property
    def actions(self) -> int: ...
    @property
    def bounds(self) -> tuple[float, float] | None: ...
    @property
    def entities(self) -> Sequence[tuple[int, int, int, bool]]: ...
    @property
    def action_prior(self) -> Sequence[float] | None: ...


class Policy(Protocol):
    """Acts for every agent of B worlds. It keeps no state: the caller holds its memory."""

    def first_memory(self, worlds: int) -> np.ndarray:
        """The memory at the start of an episode, [B, ...]."""

    def act(
        self,
        obs: np.ndarray,
        available: np.ndarray,
        memory: np.ndarray,
        rng: np.random.Generator | None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Actions and the next memory. Explores with `rng`, and is greedy without one."""


class Learner(Protocol):
    @property
    def policy(self) -> Policy:
        """Also a torch module whose `forward(obs, available, memory)` acts greedily."""

    def update(
        self, episodes: Episodes, demonstrations: Episodes | None, rng: np.random.Generator
    ) -> dict[str, float]:
        """Learn from the policy's latest episodes, and report losses by name."""

    def state_dict(self) -> dict[str, Any]:
        """Everything that learning depends on, with the policy's own state under "policy".

        Nested dicts with string keys, of tensors, arrays and JSON values.
        """

    def load_state_dict(self, state: dict[str, Any]) -> None: ...


def as_module(policy: Policy) -> torch.nn.Module:
    """A learner's policy, for saving and export."""
    if not isinstance(policy, torch.nn.Module):
        raise TypeError(f"a learner's policy must be a torch module, got {type(policy).__name__}")
    return policy
