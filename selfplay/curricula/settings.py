"""The curricula's settings. Nothing here imports PyTorch, so `--help` stays quick."""

from dataclasses import dataclass
from typing import Annotated, Literal

from selfplay.agents.settings import Count, Share, Weight, Whole, Within


@dataclass(frozen=True, kw_only=True)
class TeachingSettings:
    warmup: Whole = 250_000
    """Steps during which a random Alice makes every task."""
    random_share: Share = 0.05
    """Share of the tasks that a random Alice makes."""
    target_share: Share = 0.25
    """Share of the tasks drawn from the target distribution."""
    replay_share: Share = 0.2
    """Share that are mutations of target tasks solved only slowly. Alice makes all the rest."""
    mutation: Weight = 0.1
    """How far replayed landmarks and zones move, in half-widths of the arena."""
    demonstrated: Share = 0.5
    """Share of Alice's tasks that still come with her path once learners solve target tasks."""
    limit: Annotated[int, Within(2)] = 35
    """Alice's steps, at most. She never gets more than the learners."""
    patience: Annotated[float, Within(1.01)] = 6
    """Steps that an untrained stop controller waits, on average, before each of its decisions."""
    mode: Literal["repeat", "reverse"] = "repeat"
    """Whether learners repeat Alice's path, or start where she stopped and undo it."""
    budget: Literal["paced", "separate", "shared", "moving"] = "paced"
    """The learners' steps on her tasks: in step with hers; the world's limit; that limit less her
    steps; or a budget that follows the mean length of episodes, less her steps."""
    zone_only: bool = False
    """Let the stop controller stop before it sets landmarks."""
    alternate: Whole = 0
    """If above 0, teacher and learners take turns to update, for this many iterations each."""


@dataclass(frozen=True, kw_only=True)
class PLRSettings:
    replay_share: Share = 0.7
    """Share of the tasks that come from the buffer."""
    size: Annotated[int, Within(1, 100_000)] = 1000
    """Tasks in the buffer."""
    temperature: Annotated[float, Within(0.01)] = 1.0
    """A task of rank r is drawn in proportion to r^(−1 / this)."""
    staleness: Share = 0.3
    """Share of the draws that go by how long ago a task was played."""
    mutation: Weight = 0.1
    """If above 0, half of the replayed tasks are first moved this far, as in ACCEL."""


@dataclass(frozen=True, kw_only=True)
class SFLSettings:
    replay_share: Share = 0.7
    """Share of the tasks that come from the buffer."""
    size: Annotated[int, Within(1, 100_000)] = 256
    """Tasks in the buffer."""
    candidates: Annotated[int, Within(1, 100_000)] = 1000
    """Fresh target tasks scored at each search."""
    attempts: Annotated[int, Within(2, 100)] = 3
    """Attempts at each, from which its chance of success is estimated."""
    every: Count = 50
    """Iterations between searches."""
