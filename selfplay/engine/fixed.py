"""Rollouts of fixed shape, which a GPU replays as graphs. Tests also run them on the CPU.

No world leaves its batch. A finished one holds still, and the host only asks after each chunk of
steps whether all have finished.
"""

import dataclasses
import functools
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from selfplay.agents import graphs
from selfplay.agents.episodes import SEEN, Episodes
from selfplay.engine.executor import Executor, on
from selfplay.engine.rollout import Fewer, Outcomes, Rollout, RolloutJob, noise_shape
from selfplay.envs.base import Step, World
from selfplay.envs.device import DeviceArrays, placed, runs_on_device
from selfplay.envs.tasks import Tasks
from selfplay.envs.tasks.family import fitted

CHUNK = 13  # steps in a graph, at most
LEAST = 64  # worlds in a batch. Sizes double from here, so that few graphs serve all
KEPT = 64  # graphs, each with its buffers
LARGE = ("obs", "state", "available")  # curricula read the rest of a path's episodes, in NumPy

Named = dict[str, Tensor]


class FixedExecutor(Executor):
    """Whatever has a user's world, rules or networks is left to the ordinary executor."""

    def __init__(self, world: World, device: str) -> None:
        super().__init__(world, device)
        self._players: Any = functools.lru_cache(KEPT)(lambda *key: Player(device))

    def play(self, jobs: Sequence[RolloutJob], rng: np.random.Generator | None) -> list[Rollout]:
        return [self._played(job, rng) for job in jobs]

    def _played(self, job: RolloutJob, rng: np.random.Generator | None) -> Rollout:
        policy, tasks, wrap, record = job
        world, rules = fitted(self.world, tasks), getattr(wrap, "func", wrap)
        portable = runs_on_device(world) and (not wrap or vars(rules).get("on_device"))
        if not (portable and noise_shape(policy, 1)):
            return super().play([job], rng)[0]
        size = max(LEAST, 1 << (len(tasks) - 1).bit_length())
        player = self._players(world, policy, _identity(wrap), record, size, rng is None)
        with on(self.device), torch.no_grad():
            return player.play(world, job, size, rng)


def _identity(wrap: Any) -> Hashable:
    """The same rules come in a new `partial` each time."""
    if isinstance(wrap, functools.partial):
        return wrap.func, wrap.args, *wrap.keywords.items()
    return wrap


class Player:
    """Plays jobs that differ only in their tasks, always in the same tensors."""

    def __init__(self, device: str) -> None:
        self._arrays = DeviceArrays(device)
        self._advance = graphs.captured(self._chunk, device)
        self._generator = torch.Generator(device)
        self._latest: Named = {}  # a chunk's steps, [steps, B, ...]

    def play(
        self, world: World, job: RolloutJob, size: int, rng: np.random.Generator | None
    ) -> Rollout:
        count, host, over = len(job.tasks), self._arrays.host, False
        with placed(world, self._arrays):
            start = self._reset(world, job._replace(tasks=_padded(job.tasks, size)), rng)
            parts = {name: [each[None, :count].clone()] for name, each in start.items()}
            while not over:
                if self._noise is not None:
                    self._noise.uniform_(generator=self._generator)
                finished = self._advance()
                for name, steps in self._latest.items():
                    parts.setdefault(name, []).append(steps[:, :count].clone())
                over = bool(finished)
            score = self._rules.score()
        length, terminated = host(self._length[:count]), host(self._terminated[:count])
        longest = int(length.max())
        whole: dict[str, Any] = {
            name: torch.cat(steps)[: longest + (name in start)] for name, steps in parts.items()
        }
        outcomes = Outcomes(
            solved=score.solved[:count],
            judged=np.ones(count, bool),
            activated=score.activated[:count],
            time=length,
            reward=Outcomes.team_return(self._rules.spec, host(whole["reward"].double().sum(0))),
            truncated=~terminated,
            measures={name: values[:count] for name, values in score.measures.items()},
        )
        memory: Any = self._memory[0][:count].clone()
        if job.record == "path":
            whole |= {name: host(each) for name, each in whole.items() if name not in LARGE}
            memory = self._first_memory(count)
            for part, last in zip(_parts(memory), self._memory, strict=True):
                part[...] = host(last[:count])
        path = whole.pop("path", np.empty((0, count)))
        whole = dict.fromkeys(LARGE, torch.empty(longest + 1, count, 0)) | whole
        episodes = Episodes(**whole, length=length, terminated=terminated, memory=memory)
        return Rollout(outcomes, episodes, path)

    def _reset(self, world: World, job: RolloutJob, rng: np.random.Generator | None) -> Named:
        arrays, size, limit = self._arrays, len(job.tasks), world.spec.limit
        put: Any = arrays.put
        arrays.rewind()
        self._rules: Any = job.wrap(world) if job.wrap else world
        policy: Any = job.policy
        self._policy = policy
        self._record, self._steps = job.record, -(-limit // -(-limit // CHUNK))
        step = self._rules.reset(job.tasks)
        self._seen = [put(step.obs), put(step.available)]
        seats = self._rules.spec.agents  # fewer than the policy's, while a team grows
        self._first_memory = Fewer(job.policy, seats).first_memory
        self._memory = [put(part) for part in _parts(self._first_memory(size))]
        self._length, self._noise = put(np.zeros(size, np.int64)), None
        self._over, self._terminated = map(put, np.zeros((2, size), bool))
        if rng is not None:
            self._generator.manual_seed(int(rng.integers(2**63)))
            shape = self._steps, size, seats, policy.noise_shape(size)[2]
            self._noise = arrays.lasting(shape, torch.float32)
        return self._kept(step)

    def _chunk(self) -> Tensor:
        """All that a graph holds. Returns whether every world has finished."""
        seen, memory, over, rows = self._seen, self._memory, self._over, []
        for k in range(self._steps):
            noise = None if self._noise is None else self._noise[k]
            several = len(memory) > 1
            actions, after, log_prob = self._policy.act_on(
                *seen, memory if several else memory[0], noise
            )
            pairs = zip(memory, after if several else [after], strict=True)
            memory = [_unless(over, old, new) for old, new in pairs]
            step = self._rules.step(actions)
            self._length += ~over
            seen, over = [step.obs, step.available], step.terminated | step.truncated
            told = {} if log_prob is None else {"log_prob": log_prob}
            rows.append(self._kept(step) | {"actions": actions, "reward": step.reward} | told)
        for name in rows[0]:  # the first call is never recorded, and makes the buffers
            column = [row[name] for row in rows]
            self._latest[name] = torch.stack(column, out=self._latest.get(name))
        lasting = *self._seen, *self._memory, self._over, self._terminated
        for tensor, latest in zip(lasting, (*seen, *memory, over, step.terminated), strict=True):
            tensor.copy_(latest)
        return over.all()

    def _kept(self, step: Step) -> Named:
        """What is recorded of the start, and of every step."""
        kept = {name: getattr(step, name) for name in SEEN}
        if self._record == "outcomes":
            return {"alive": kept["alive"]}
        return kept | ({"path": self._rules.snapshot()} if self._record == "path" else {})


def _padded(tasks: Tasks, size: int) -> Tasks:
    """Copies of the last task fill the batch, and end after one step."""
    number = np.arange(size)
    more = tasks[number.clip(max=len(tasks) - 1)]
    return dataclasses.replace(more, limit=np.where(number < len(tasks), more.limit, 1))


def _parts(memory: np.ndarray) -> list[np.ndarray]:
    """A policy made of several keeps their memories as the fields of one array."""
    return [memory[name] for name in memory.dtype.names] if memory.dtype.names else [memory]


def _unless(over: Tensor, old: Tensor, new: Tensor) -> Tensor:
    return torch.where(over[:, None, None], old, new) if old.numel() else old
