"""Rollouts in Ray actors, and on a cluster also updates and the runs of a sweep."""

import contextlib
import functools
import logging
import os
import signal
import socket
import threading
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import psutil

from selfplay.agents.base import Learner
from selfplay.config import Config
from selfplay.engine.executor import Executor, Job
from selfplay.engine.machine import cores
from selfplay.engine.remote import Host, Hosted, Player, packed
from selfplay.engine.rollout import Rollout
from selfplay.envs.base import World
from selfplay.errors import UserError

# Ray reads these as it is imported. The second keeps a local Ray on loopback.
os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
try:
    import ray
except ImportError:
    raise UserError('Ray is an extra: in the repository, pip install -e ".[ray]"') from None

RESTARTS = 20  # of each worker, so that an env that always crashes does end the run
ONE_THREAD = {"env_vars": dict.fromkeys(("OMP_NUM_THREADS", "NUMBA_NUM_THREADS"), "1")}


class RayExecutor(Executor):
    def __init__(self, world: World, config: Config, make_world: Callable[[], World]) -> None:
        super().__init__(world, config.device, config.threads or cores())
        self._hosting = config.ray_address is not None and config.device == "cpu"
        with contextlib.ExitStack() as stack:
            places = stack.enter_context(_connected(config.ray_address, config.workers))
            if config.workers > places:
                raise UserError(f"--workers is {config.workers}, but the cluster has {places} CPUs")
            options = {
                "max_restarts": RESTARTS,
                "max_task_retries": RESTARTS,
                "scheduling_strategy": "SPREAD",
            }
            player = ray.remote(Player).options(num_cpus=1, **options)
            self.players = [player.remote(make_world) for _ in range(config.workers or places)]
            self._connection = stack.pop_all()

    def host(self, build: Callable[[], Learner]) -> Learner:
        if not self._hosting:
            return super().host(build)
        host = ray.remote(Host).options(num_cpus=0, scheduling_strategy="SPREAD").remote()
        return Hosted(functools.partial(_begin, host), build)

    def close(self) -> None:
        super().close()
        for player in self.players:
            ray.kill(player)
        self._connection.close()

    def _play(self, jobs: list[Job]) -> list[Rollout]:
        policies = {id(rollout.policy): rollout.policy for rollout, _ in jobs}
        sent = {key: ray.put(packed(policy)) for key, policy in policies.items()}

        def submit(player: Any, job: Job) -> Any:
            rollout, rng = job
            return player.play.remote(sent[id(rollout.policy)], rollout._replace(policy=None), rng)  # type: ignore[arg-type]

        with _explained():
            return list(ray.util.ActorPool(self.players).map(submit, jobs))


def _begin(actor: Any, method: str, *arguments: Any) -> Callable[[], Any]:
    pending = getattr(actor, method).remote(*arguments)
    return _explained()(functools.partial(ray.get, pending))


@contextlib.contextmanager
def spread[Given, Result](
    work: Callable[[Given], Result], address: str
) -> Iterator[tuple[Callable[[Given], Result], int]]:
    """`work` as a call that runs somewhere on the cluster, and how many fit at once."""

    def call(given: Given) -> Result:
        with _explained():
            return ray.get(remote.remote(given))

    with _connected(address, 0) as places:
        remote = ray.remote(work).options(num_cpus=1, scheduling_strategy="SPREAD")
        yield call, places


@contextlib.contextmanager
def _connected(address: str | None, workers: int) -> Iterator[int]:
    """Join a cluster or start a local Ray, unless the caller already has. Gives its CPUs."""
    with contextlib.ExitStack() as stack:
        if not ray.is_initialized():
            quiet = {
                "logging_level": logging.ERROR,
                "log_to_driver": False,
                "runtime_env": ONE_THREAD,
            }
            local = {
                "num_cpus": workers,
                "include_dashboard": False,
                "_node_ip_address": "127.0.0.1",
            }
            if address is not None:
                _refuse_unreachable(address)
            handler = signal.getsignal(signal.SIGTERM)  # Ray would leave its own in place
            if handler is not None and threading.current_thread() is threading.main_thread():
                stack.callback(signal.signal, signal.SIGTERM, handler)
            stack.callback(ray.shutdown)
            try:
                with without_api_server():
                    ray.init(address or "local", **quiet, **({} if address else local))
            except ConnectionError as error:
                # Joining does not help with a token.
                if address and not isinstance(error, ray.exceptions.AuthenticationError):
                    raise UserError(f"{error}. {_joining(address)}") from None
                raise UserError(str(error)) from None
        yield int(ray.cluster_resources().get("CPU", 0))


def without_api_server() -> contextlib.AbstractContextManager[object]:
    """Within this, a new Ray starts no API server, which we do not use.

    Even with the dashboard and usage statistics off, that process sends requests to the clouds'
    metadata addresses to learn where it runs. Ray has no option to leave it out.
    """
    return mock.patch("ray._private.node.Node.start_api_server")


def _refuse_unreachable(address: str) -> None:
    """Ray itself would keep trying for minutes."""
    host, _, port = address.rpartition(":")
    try:
        socket.create_connection((host.strip("[]"), int(port)), timeout=5).close()
    except (OSError, ValueError, OverflowError) as error:
        raise UserError(
            f"no Ray cluster answers at {address!r}, which should be HOST:PORT ({error})"
        ) from None
    if not any(each.info["name"] == "raylet" for each in psutil.process_iter(["name"])):
        raise UserError(f"this machine is no node of a Ray cluster. {_joining(address)}")


def _joining(address: str) -> str:
    return f"Run this on one of its nodes, or join it first: ray start --address {address}"


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except ray.exceptions.RayTaskError as error:
        if isinstance(error.cause, UserError | MemoryError):
            raise error.cause from None
        raise
    except ray.exceptions.RayError as error:
        cause = str(error).strip().splitlines()[-1]
        raise UserError(
            f"Ray lost a process for good ({cause}); --resume goes on from the last checkpoint"
        ) from None
