"""Who plays the rollouts and runs the updates: this process, unless others take over."""

import contextlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from contextvars import copy_context
from typing import NamedTuple

import numpy as np
import torch

from selfplay.agents.base import Learner
from selfplay.agents.episodes import Episodes
from selfplay.agents.threads import helped_by, one_thread_each, pool
from selfplay.engine.remote import Hosted
from selfplay.engine.rollout import Rollout, RolloutJob, play_shard, shards
from selfplay.envs.base import World

Job = tuple[RolloutJob, np.random.Generator | None]


class UpdateJob(NamedTuple):
    learner: Learner
    episodes: Episodes
    demonstrations: Episodes | None
    rng: np.random.Generator


def on(device: str) -> contextlib.AbstractContextManager[object]:
    """Within this, new tensors are made on the device. On the CPU it costs nothing."""
    return contextlib.nullcontext() if device == "cpu" else _on_gpu(device)


@contextlib.contextmanager
def _on_gpu(device: str) -> Iterator[None]:
    """Matrix products take TF32, as cuDNN's and JAX's do by default."""
    products = torch.backends.cuda.matmul
    before, products.fp32_precision = products.fp32_precision, "tf32"
    try:
        with torch.device(device):
            yield
    finally:
        products.fp32_precision = before


def keep_freed_memory() -> None:
    """Freeing a large block makes glibc keep later ones, which saves a tenth of an update."""
    np.empty(30_000_000, np.uint8)


class Executor:
    """Plays in this thread, and on a CPU shares updates among `threads` others."""

    def __init__(self, world: World, device: str = "cpu", threads: int = 1) -> None:
        self.world, self.device = world, device
        keep_freed_memory()
        self._helpers = pool(threads) if threads > 1 and device == "cpu" else None

    def play(self, jobs: Sequence[RolloutJob], rng: np.random.Generator | None) -> list[Rollout]:
        """Greedily, unless given `rng`, from which each shard gets a stream of its own."""
        cuts = [shards(self.world, job) for job in jobs]
        seeded = [(shard, rng.spawn(1)[0] if rng else None) for cut in cuts for shard in cut]
        results = iter(self._play(seeded))
        return [Rollout.join(list(itertools.islice(results, len(cut)))) for cut in cuts]

    def host(self, build: Callable[[], Learner]) -> Learner:
        """Make a learner wherever its updates will run."""
        with on(self.device):
            return build()

    def placed(self, learners: list[Learner]) -> list[Learner]:
        """Before each iteration: the hosted learners, with a stand-in for any that now moves."""
        return learners

    def update(self, jobs: Sequence[UpdateJob]) -> list[dict[str, float]]:
        away = {
            k: learner.start("update", *given)
            for k, (learner, *given) in enumerate(jobs)
            if isinstance(learner, Hosted)
        }
        here = iter(self._update_here([job for k, job in enumerate(jobs) if k not in away]))
        return [away[k]() if k in away else next(here) for k in range(len(jobs))]

    def close(self) -> None:
        if self._helpers:
            self._helpers.shutdown(cancel_futures=True)

    def _play(self, jobs: list[Job]) -> list[Rollout]:
        # Starting Numba's threads would otherwise undo the limit, since it shares PyTorch's OpenMP.
        with on(self.device), one_thread_each():
            return [play_shard(self.world, *job) for job in jobs]

    def _update_here(self, jobs: list[UpdateJob]) -> list[dict[str, float]]:
        if self._helpers is None:
            return [self._update(job) for job in jobs]
        # This thread only waits, since it could not help with an update that is still going on.
        begun = [self._helpers.submit(copy_context().run, self._update, each) for each in jobs]
        return [update.result() for update in begun]

    def _update(self, job: UpdateJob) -> dict[str, float]:
        learner, episodes, demonstrations, rng = job
        if not type(learner).__module__.startswith("selfplay."):  # a user's takes NumPy's arrays
            episodes, demonstrations = episodes.numpy(), demonstrations and demonstrations.numpy()
        # The loop reports a learner that diverges, more clearly than NumPy's warnings.
        with (
            on(self.device),
            helped_by(self._helpers),
            np.errstate(invalid="ignore", over="ignore"),
        ):
            return learner.update(episodes, demonstrations, rng)
