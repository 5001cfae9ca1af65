"""From a config to the things that a run needs, refusing what cannot work before any work."""

import contextlib
import dataclasses
import functools
import importlib.util
from collections.abc import Iterator

import numpy as np
import torch

from selfplay import agents, envs
from selfplay.agents.base import Learner
from selfplay.agents.settings import ReplaySettings
from selfplay.config import Config, plugins
from selfplay.engine.executor import Executor
from selfplay.engine.fixed import FixedExecutor
from selfplay.engine.machine import cores, free_memory
from selfplay.engine.processes import ProcessExecutor
from selfplay.engine.streams import Stream, generator
from selfplay.envs.base import Spec, World
from selfplay.envs.device import runs_on_device
from selfplay.envs.tasks import Tasks
from selfplay.envs.tasks.family import family_of
from selfplay.errors import UserError, blamed_on_user
from selfplay.storage import maps

WORLDS = 128  # in an iteration, by default
ON_GPU = 4  # times as many there, and as many times the steps, so that updates are no fewer
PICTURE_BYTES = 512e6  # at most in an iteration's pictures as floats, by default


def make_world(config: Config, map_text: str | None = None) -> World:
    """`map_text` stands in for the file that the env names."""
    options = {"latch": config.latch, "clock": config.time_penalty}
    options |= {"plain_env": config.plain_env} if config.on_users_env else {}
    options |= plugins.args_of(config, "env")
    with maps.as_file(config.env, map_text) as env, blamed_on_user():
        return envs.make(env, 1, config.seed, config.agents, config.continuous, **options)


def make_learner(config: Config, spec: Spec, learner: int) -> Learner:
    algo, rng = config.algos[learner], generator(config.seed, Stream.WEIGHTS, 1 + learner)
    with blamed_on_user():
        return agents.make(algo, spec, config.settings_of(algo), rng, plugins.encoder(config))


@contextlib.contextmanager
def loading_networks(config: Config) -> Iterator[None]:
    """A user's env or learner may have changed since a run stored its networks."""
    try:
        yield
    except (RuntimeError, KeyError) as error:
        raise UserError(
            f"the run's networks no longer fit {config.algo} in {config.env}: "
            + " ".join(f"{type(error).__name__}: {error}".split())
        ) from error


def make_executor(
    config: Config, world: World, map_text: str | None = None, processes: bool = False
) -> Executor:
    again, threads = functools.partial(make_world, config, map_text), config.threads or cores()
    if config.workers or config.ray_address:
        from selfplay.engine.cluster import RayExecutor

        return RayExecutor(world, config, again)
    if _plays_on_gpu(config, world):
        return FixedExecutor(world, config.device)
    # A user's code may keep state in its module, and their simulator may not bear a second copy.
    ours = runs_on_device(world) and not plugins.modules(config)
    if processes and ours and threads > 1 and config.device == "cpu":
        return ProcessExecutor(world, threads, again)
    return Executor(world, config.device, threads)


def _plays_on_gpu(config: Config, world: World) -> bool:
    return (
        config.device == "cuda"
        and not (config.workers or config.ray_address)
        and runs_on_device(world)
    )


def _refuse_missing_gpu(config: Config, world: World) -> None:
    if config.device == "cuda" and not torch.cuda.is_available():
        raise UserError("--device cuda needs a GPU, and PyTorch finds none; use --device cpu")
    if _plays_on_gpu(config, world) and not importlib.util.find_spec("numba_cuda"):
        raise UserError(
            '--device cuda needs numba-cuda: in the repository, pip install -e ".[cuda]"'
        )


def held_out(world: World, task_set: str, count: int) -> Tasks:
    """The same target tasks for every run, whatever its seed."""
    return world.sample(count, generator(0, Stream[task_set.upper()]))


def defaults_in(world: World) -> Config:
    """The defaults, with those that depend on the kind of world."""
    if (family := family_of(world)) and family.has_cells:
        return Config(curriculum="selfplay", teacher_reward="frontier")
    return Config(curriculum="none", teacher_reward="learnability")


def resolved(config: Config, world: World) -> Config:
    """The config with every default that depends on the world filled in."""
    _refuse_missing_gpu(config, world)
    defaults, times = defaults_in(world), 1
    if _plays_on_gpu(config, world) and not config.worlds:
        times = ON_GPU
    config = dataclasses.replace(
        config,
        agents=world.spec.agents,
        encoder=config.encoder or ("conv" if world.spec.picture else "linear"),
        worlds=config.worlds or times * default_worlds(world.spec),
        curriculum=config.curriculum or defaults.curriculum,
        teacher_reward=config.teacher_reward or defaults.teacher_reward,
        steps=config.steps or times * config.budget,
        eval_tasks=config.eval_tasks or default_eval_tasks(world.spec),
    )
    _refuse_unpaid(config)
    needed = memory_needed(config, world)
    free = torch.cuda.mem_get_info()[0] if _plays_on_gpu(config, world) else free_memory()
    if needed > free:
        raise UserError(
            f"this run needs about {needed / 1e9:,.1f} GB of memory and {free / 1e9:.1f} GB is "
            "free; lower --worlds, --agents, --learners, --eval-tasks, or a learner's sizes"
        )
    return config


def default_worlds(spec: Spec) -> int:
    episode = 4 * spec.agents * spec.obs_size * _length(spec)
    return int(np.clip(PICTURE_BYTES // episode, 1, WORLDS)) if spec.picture else WORLDS


def default_eval_tasks(spec: Spec) -> int:
    """Large teams and large pictures are slow to play, so they get fewer."""
    affordable = min(max(10_000 // spec.agents, 100), max(8 * default_worlds(spec), 16))
    return min(1000 if spec.scaled else 512, 32 * spec.shard, affordable)


def _length(spec: Spec) -> int:
    return min(spec.limit, 500)  # a far limit is seldom reached


def _refuse_unpaid(config: Config) -> None:
    """A reward for each agent would be ignored by a learner with one value for the whole team."""
    readers = [(algo, agents.algorithm(algo).section) for algo in config.algos]
    hers = agents.algorithm(config.teacher_algo).section
    readers.append((config.teacher_algo, "alice" if hers == "ppo" else hers))
    paid = {section for algo, section in readers if agents.algorithm(algo).own_rewards}
    for algo, section in readers:
        for name in ("own_rewards", "decompose"):
            if getattr(getattr(config, section), name, False) and section not in paid:
                raise UserError(f"{algo} values the whole team, so it cannot use {section}.{name}")


def memory_needed(config: Config, world: World) -> float:
    """A rough count of bytes: the episodes held, the work on them, and the replay."""
    spec, task = world.spec, vars(world.sample(1, np.random.default_rng(0)))
    step = 4.0 * (spec.agents * (spec.obs_size + spec.actions + 4) + spec.state_size)
    length, worlds = _length(spec), config.worlds or default_worlds(spec)
    steps, working = worlds * (length + 1), min(config.learners, cores())
    held = step / 4 if spec.picture else step  # as bytes
    needed = 2.0 * (config.eval_tasks or 0) * sum(array.nbytes for array in task.values())
    needed += 30.0 * (config.eval_tasks or 0) * config.learners * length * spec.agents
    for algo in config.algos:
        settings = config.settings_of(algo)
        activations = 16.0 * spec.agents * settings.hidden
        needed += steps * (held + (3 * step + activations) * working / config.learners)
        needed += 200.0 * settings.hidden * (settings.hidden + spec.obs_size)
        if isinstance(settings, ReplaySettings):
            rows = settings.batch * (length if agents.algorithm(algo).section == "q" else 1)
            replay = 1e6 * settings.replay_mb
            if spec.picture:
                replay = max(replay, settings.picture_steps * held)
                rows = min(rows, max(int(1e6 * settings.picture_batch_mb / step), length))
            needed += 2 * replay + rows * (step * (4 if spec.picture else 1) + 4 * activations)
    return needed
