"""Who plays the rollouts and runs the updates: this process, unless Ray takes over."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import torch

from selfplay.agents.base import Learner
from selfplay.agents.episodes import Episodes
from selfplay.envs.base import World
from selfplay.rollout import Match, Played, play_shard, shards

Job = tuple[Match, np.random.Generator | None]


class Lesson(NamedTuple):
    learner: Learner
    episodes: Episodes
    demonstrations: Episodes | None
    rng: np.random.Generator


def on(device: str) -> contextlib.AbstractContextManager[object]:
    """Within this, new tensors are made on the device. On the CPU it costs nothing."""
    return contextlib.nullcontext() if device == "cpu" else torch.device(device)


@contextlib.contextmanager
def one_thread_each() -> Iterator[None]:
    """Our networks are too small to split, and a split would change how their sums round."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


class Crew:
    """Plays in this thread, and updates up to `threads` learners side by side."""

    def __init__(self, world: World, device: str = "cpu", threads: int = 1) -> None:
        self.world, self.device = world, device
        self._threads = ThreadPoolExecutor(threads) if threads > 1 else None

    def play(self, matches: Sequence[Match], rng: np.random.Generator | None) -> list[Played]:
        """Greedily, unless given `rng`, from which each shard gets a stream of its own."""
        cuts = [shards(self.world, match) for match in matches]
        jobs = [(shard, rng.spawn(1)[0] if rng else None) for cut in cuts for shard in cut]
        results = iter(self._play(jobs))
        return [Played.join(list(itertools.islice(results, len(cut)))) for cut in cuts]

    def host(self, build: Callable[[], Learner]) -> Learner:
        """Make a learner wherever its updates will run."""
        with on(self.device):
            return build()

    def update(self, lessons: Sequence[Lesson]) -> list[dict[str, float]]:
        return list((self._threads.map if self._threads else map)(self._update, lessons))

    def close(self) -> None:
        if self._threads:
            self._threads.shutdown(cancel_futures=True)

    def _play(self, jobs: list[Job]) -> list[Played]:
        with on(self.device), one_thread_each():
            return [play_shard(self.world, *job) for job in jobs]

    def _update(self, lesson: Lesson) -> dict[str, float]:
        with on(self.device):
            return lesson.learner.update(lesson.episodes, lesson.demonstrations, lesson.rng)
