"""Playing and learning in another process, which may be Ray's or one of our own."""

import io
import pickle
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
import torch

from selfplay.agents.base import Learner, TorchPolicy
from selfplay.agents.episodes import Episodes
from selfplay.agents.threads import one_thread_each
from selfplay.engine.rollout import Rollout, RolloutJob, play_shard
from selfplay.envs.base import World

# Begins a call of a method of something elsewhere, and returns what waits for its result.
Call = Callable[..., Callable[[], Any]]


class _Packer(pickle.Pickler):
    """Sends each tensor as its own numbers, on no device, and not as a view of a larger one."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, torch.nn.Parameter):
            return torch.nn.Parameter, (value.detach(), False)
        if isinstance(value, torch.Tensor):
            return torch.tensor, (value.numpy(force=True),)
        return NotImplemented


def packed(value: object) -> bytes:
    buffer = io.BytesIO()
    _Packer(buffer).dump(value)
    return buffer.getvalue()


class Player:
    """It holds nothing but a world, so a shard that it loses can simply be played again."""

    def __init__(self, make_world: Callable[[], World]) -> None:
        numba.set_num_threads(1)
        self._world = make_world()

    @one_thread_each()
    def play(self, policy: bytes, rollout: RolloutJob, rng: np.random.Generator | None) -> Rollout:
        return play_shard(self._world, rollout._replace(policy=pickle.loads(policy)), rng)


class Host:
    """Holds a learner and its replay."""

    def build(self, build: Callable[[], Learner]) -> bytes:
        self._learner = build()
        return packed(self._learner.policy)

    @one_thread_each()
    @np.errstate(invalid="ignore", over="ignore")  # the loop reports a learner that diverges
    def call(self, method: str, arguments: bytes) -> tuple[bytes, bytes]:
        result = getattr(self._learner, method)(*pickle.loads(arguments))
        return packed(result), packed(self._learner.policy)


class Hosted:
    """Stands in for the learner of a `Host`, with a copy of its latest policy."""

    def __init__(self, host: Call, build: Callable[[], Learner]) -> None:
        self._host = host
        self.policy: TorchPolicy = pickle.loads(host("build", build)())

    def start(self, method: str, *arguments: Any) -> Callable[[], Any]:
        pending = self._host("call", method, packed(arguments))

        def wait() -> Any:
            result, self.policy = map(pickle.loads, pending())
            return result

        return wait

    def update(
        self, episodes: Episodes, demonstrations: Episodes | None, rng: np.random.Generator
    ) -> dict[str, float]:
        return self.start("update", episodes, demonstrations, rng)()

    def state_dict(self) -> dict[str, Any]:
        return self.start("state_dict")()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.start("load_state_dict", state)()
