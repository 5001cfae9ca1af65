"""Spreading a run over this machine's cores, in processes, since threads wait for Python's lock.

A run begins alone. If it lasts, it starts others, and hands work over once they are ready.
Results do not depend on when that is.
"""

import functools
import importlib
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import psutil

from selfplay.agents.base import Learner
from selfplay.agents.threads import helped_by, pool
from selfplay.engine.child import Child
from selfplay.engine.executor import Executor, Job, UpdateJob, keep_freed_memory
from selfplay.engine.machine import free_memory
from selfplay.engine.remote import Call, Host, Hosted, Player, packed
from selfplay.engine.rollout import Rollout
from selfplay.envs.base import World

PATIENCE = 2.0  # seconds after the first iteration, so that a short run starts no process


class ProcessExecutor(Executor):
    def __init__(self, world: World, threads: int, make_world: Callable[[], World]) -> None:
        super().__init__(world, "cpu", threads)
        self._threads, self._make_world, self._source = threads, make_world, _source()
        self._builds: list[Callable[[], Learner]] = []
        self._shards = self._updates = 0  # the most that there were to do at once
        self._since: float | None = None
        self._children: list[Child] = []
        self._starter = ThreadPoolExecutor(threads)
        self._starting: list[Future[Call]] = []
        self.players: list[Call] = []

    def host(self, build: Callable[[], Learner]) -> Learner:
        self._builds.append(build)
        return super().host(build)

    def placed(self, learners: list[Learner]) -> list[Learner]:
        # This process keeps the teachers, or else a learner.
        movable = min(len(learners), self._updates - 1)
        if (wanted := max(movable, self._shards - 1)) > 0 and not self._children:
            self._since = self._since or time.monotonic()
            if time.monotonic() - self._since >= PATIENCE:
                self._start(wanted)
        if not (self._starting and all(each.done() for each in self._starting)):
            return learners
        started, self._starting = self._starting, []
        # If our code was edited meanwhile, they would train with another than this run's.
        if _source() != self._source or any(each.exception() for each in started):
            self._end_children()
            return learners
        self.players, homes = [each.result() for each in started], len(self._children) + 1
        return [
            self._moved(learner, self._builds[k], self._children[k % homes])
            if k < movable and k % homes < len(self._children)
            else learner
            for k, learner in enumerate(learners)
        ]

    def update(self, jobs: Sequence[UpdateJob]) -> list[dict[str, float]]:
        self._updates = max(self._updates, len(jobs))
        return super().update(jobs)

    def close(self) -> None:
        self._end_children()
        self._starter.shutdown()
        super().close()

    def _start(self, wanted: int) -> None:
        affordable = free_memory() // (2 * psutil.Process().memory_info().rss)
        self._children = [Child() for _ in range(min(wanted, self._threads - 1, affordable))]
        modules = [name for name in list(sys.modules) if name.startswith("selfplay.")]
        make = functools.partial(_prepared, modules, self._make_world)
        self._starting = [self._starter.submit(child.hold, make) for child in self._children]

    def _end_children(self) -> None:
        for child in self._children:
            child.close()

    def _moved(self, learner: Learner, build: Callable[[], Learner], child: Child) -> Learner:
        hosted = Hosted(child.hold(functools.partial(_HelpedHost, self._threads)), build)
        hosted.load_state_dict(learner.state_dict())
        return hosted

    def _play(self, jobs: list[Job]) -> list[Rollout]:
        if jobs and jobs[0][1]:  # evaluations are too few to start processes for
            self._shards = max(self._shards, len(jobs))
        homes, sent = len(self.players) + 1, functools.cache(packed)
        away = {
            k: self.players[k % homes - 1]("play", sent(job.policy), job._replace(policy=None), rng)  # type: ignore[arg-type]
            for k, (job, rng) in enumerate(jobs)
            if k % homes
        }
        here = iter(super()._play(jobs[::homes]))
        return [away[k]() if k in away else next(here) for k in range(len(jobs))]

    def _update_here(self, jobs: list[UpdateJob]) -> list[dict[str, float]]:
        if self.players:
            return [self._update(job) for job in jobs]
        return super()._update_here(jobs)


class _HelpedHost(Host):
    """Large layers still share their rows among threads, which use whatever cores are idle."""

    def __init__(self, threads: int) -> None:
        self._helpers = pool(threads - 1)

    def call(self, method: str, arguments: bytes) -> Any:
        with helped_by(self._helpers):
            return super().call(method, arguments)


def _prepared(modules: list[str], make_world: Callable[[], World]) -> Player:
    keep_freed_memory()
    for name in modules:
        importlib.import_module(name)
    return Player(make_world)


def _source() -> dict[Path, int]:
    """When each file of this package was last changed."""
    files = (
        folder / name
        for root in sys.modules["selfplay"].__path__
        for folder, _, names in Path(root).walk(follow_symlinks=True)
        for name in names
    )
    return {file: file.lstat().st_mtime_ns for file in files if file.suffix in (".py", ".toml")}
