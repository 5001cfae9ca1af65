"""Rollouts of fixed shape. On the CPU a recorded trace stands in for the graph."""

import dataclasses
import functools
import importlib.util

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import _disable_current_modes, _get_current_dispatch_mode

import selfplay
from selfplay.agents import graphs
from selfplay.agents.episodes import DONE, SEEN
from selfplay.agents.perceptron import layer_by_layer
from selfplay.curricula.demonstrations import relabelled
from selfplay.curricula.plain import TimePenalty
from selfplay.curricula.selfplay import teacher
from selfplay.curricula.selfplay.teaching import (
    Chance,
    Instructions,
    Teacher,
    Teaching,
    alice_spec,
    stop_spec,
)
from selfplay.curricula.selfplay.turn import Turn
from selfplay.engine import assembly, fixed
from selfplay.engine.executor import Executor
from selfplay.engine.fixed import FixedExecutor
from selfplay.engine.rollout import Rollout, RolloutJob, play_shard
from selfplay.envs.device import DeviceArrays, runs_on_device
from selfplay.envs.mpe.field import Field
from selfplay.envs.tasks.landmarks import LandmarkWorld
from tests.agents.tracing import traced
from tests.helpers import assert_same_run, tiny, train

WORLDS = [
    ("landmarks", {"clock": True}),
    ("rooms", {"continuous": True, "latch": True}),
    ("heavy", {}),
    ("mazes", {}),
    ("vacl:push-ball", {}),
    ("smac:3m", {"sparse": True}),
    ("smac-landmarks:3m", {}),
    ("smacv2:terran_5_vs_5", {}),
]
SPREADS = [("spread", {}), ("spread", {"continuous": True})]
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
LAUNCH = DeviceArrays.launch


class Launch(functools.partial):
    """A kernel's launch, as one more operation of a trace."""

    is_view, tags = False, ()


def launch_in_trace(*given):
    if trace := _get_current_dispatch_mode():
        trace.operations.append((Launch(LAUNCH, *given), (), {}, None))
    with _disable_current_modes(), torch._C.DisableTorchFunction():
        return LAUNCH(*given)


def recorded(function, device):
    """As a graph does, it warms up, and then runs no more Python. A trace refuses host reads."""

    def calls():
        yield function()
        result, trace = traced(function)
        while True:
            yield result
            trace.replay()

    return functools.partial(next, calls())


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_gpu)], ids=["traced", "on_a_gpu"])
def device(request, monkeypatch):
    monkeypatch.setattr(fixed, "CHUNK", 3)
    monkeypatch.setattr(fixed, "LEAST", 8)
    if request.param == "cpu":
        monkeypatch.setattr(graphs, "captured", recorded)
        monkeypatch.setattr(DeviceArrays, "launch", launch_in_trace)
    with layer_by_layer():
        yield request.param


def policy_for(spec, device="cpu", recurrent=True):
    settings = dataclasses.replace(selfplay.Config().ppo, hidden=8, recurrent=recurrent)
    with torch.device(device):
        return selfplay.agents.make("ippo", spec, settings, np.random.default_rng(0)).policy


def batches(world):
    """Of other sizes, starts and limits, so that nothing of the first may be frozen."""
    for count in (5, 8):
        tasks = world.sample(count, rng := np.random.default_rng(count))
        yield dataclasses.replace(tasks, limit=3 + np.arange(count)[::-1] * 8 // count), rng


class Script:
    """Repeats the actions of some episodes."""

    def __init__(self, episodes):
        self.steps = (row[episodes.length > t] for t, row in enumerate(episodes.numpy().actions))

    def first_memory(self, worlds):
        return np.zeros((worlds, 0))

    def act(self, obs, available, memory, rng):
        return next(self.steps), memory


def assert_close(found, wanted, name=""):
    np.testing.assert_allclose(
        *(np.asarray(x, float) for x in (found, wanted)), 0, 1e-4, err_msg=name
    )


def assert_same_episodes(found, wanted):
    found, wanted = found.numpy(), wanted.numpy()
    assert (found.length == wanted.length).all() and (found.terminated == wanted.terminated).all()
    real = np.arange(len(wanted.alive))[:, None] <= wanted.length
    for name in SEEN + DONE:
        rows = real if name in SEEN else real[1:]
        assert_close(vars(found)[name][rows], vars(wanted)[name][rows], name)


def assert_same_rollout(found, wanted):
    assert_same_episodes(found.episodes, wanted.episodes)
    ours, theirs = (each.outcomes.arrays | each.outcomes.measures for each in (found, wanted))
    assert ours.keys() == theirs.keys() and found.path.shape == wanted.path.shape
    for name in ours:
        assert_close(ours[name], theirs[name], name)
    real = np.arange(len(found.path))[:, None] <= wanted.outcomes.time
    assert_close(found.path[real], wanted.path[real])


@pytest.mark.parametrize(("env", "options"), WORLDS + SPREADS, ids=str)
def test_learners_play_as_in_the_ordinary_executor(env, options, device):
    world = selfplay.envs.make(env, **options)
    executor, policy = FixedExecutor(world, device), policy_for(world.spec, device)
    for tasks, rng in batches(world):
        [found] = executor.play([RolloutJob(policy, tasks)], rng)
        assert found.episodes.in_tensors and len(found.episodes.actions.unique()) > 2
        wanted = play_shard(world, RolloutJob(Script(found.episodes), tasks), None)
        assert_same_rollout(found, wanted)


@pytest.mark.parametrize("record", ["outcomes", "path"])
def test_greedy_actions_and_memories_are_the_ordinary_ones(record, device):
    world = selfplay.envs.make("landmarks", continuous=True)
    executor, policy = FixedExecutor(world, device), policy_for(world.spec, device)
    for tasks, _ in batches(world):
        [found] = executor.play([RolloutJob(policy, tasks, record=record)], None)
        wanted = play_shard(world, RolloutJob(policy_for(world.spec), tasks, record=record), None)
        assert_same_rollout(found, wanted)
        np.testing.assert_allclose(found.episodes.numpy().memory, wanted.episodes.memory, 0, 2e-3)


def test_each_step_draws_anew_and_says_how_likely_its_actions_were(device):
    world = selfplay.envs.make("spread")
    policy = policy_for(world.spec, device, recurrent=False)
    job, executor = (
        RolloutJob(policy, world.sample(40, np.random.default_rng(0))),
        FixedExecutor(world, device),
    )
    first, again, other = (
        executor.play([job], np.random.default_rng(seed))[0].episodes.numpy() for seed in (0, 0, 1)
    )
    assert (first.actions == again.actions).all()
    for same in (first.actions == other.actions, first.actions[3:] == first.actions[:-3]):
        assert same.mean() == pytest.approx(1 / 5, abs=0.03)
    outputs, _ = policy_for(world.spec, recurrent=False).trunk.step(
        policy.cpu().seen(torch.tensor(first.obs[:-1]).flatten(0, 1)), None
    )
    wanted = outputs.log_softmax(-1).gather(
        -1, torch.tensor(first.actions).flatten(0, 1)[..., None]
    )
    assert_close(first.log_prob.ravel(), wanted.detach().ravel())


@pytest.mark.parametrize(("env", "options"), WORLDS, ids=str)
def test_alices_turn_and_its_relabelling_are_the_ordinary_ones(env, options, device):
    world = selfplay.envs.make(env, **options)
    executor, stop = FixedExecutor(world, device), stop_spec(world, 2, 3)
    seats = Chance(world.spec, 0.7), Chance(stop)
    if env in ("landmarks", "rooms"):
        seats = policy_for(alice_spec(world, 2), device), policy_for(stop, device, False)
    for tasks, rng in batches(world):
        wrap = functools.partial(Teaching, told=Instructions(False, 2, 1))
        job = RolloutJob(Teacher(*seats, world.spec), tasks, wrap, "path")
        [found] = executor.play([job], rng)
        wanted = play_shard(world, job._replace(policy=Script(found.episodes)), None)
        assert_same_rollout(found, wanted)
        assert len(Rollout.join([found, found]).episodes.memory["alice"]) == 2 * len(tasks)
        if world.has_cells:
            given = np.arange(len(tasks)), np.zeros(len(tasks), int)
            ours, theirs = (
                relabelled(world, Turn(world, r).tasks(), r, *given) for r in (found, wanted)
            )
            assert ours.episodes.in_tensors and (len(ours.tasks) or not world.has_goals)
            assert_same_episodes(ours.episodes, theirs.episodes)
    assert executor._players.cache_info().misses == 1


def test_finished_battles_keep_their_result(device):
    world, rng = selfplay.envs.make("smac:3m", sparse=True), np.random.default_rng(0)
    tasks = world.sample(8, rng)
    tasks.snapshot[:, 3:6, :2] = tasks.snapshot[:, :3, :2] + (2, 0)
    tasks.snapshot[::2, 3:6, 2], tasks.snapshot[1::2, :3, 2] = 1, 1  # health
    [found] = FixedExecutor(world, device).play(
        [RolloutJob(Chance(world.spec), tasks, None, "path")], rng
    )
    assert 0 < found.outcomes.solved.sum() < 8 and len(set(found.outcomes.time)) > 2
    wanted = play_shard(world, RolloutJob(Script(found.episodes), tasks, None, "path"), None)
    assert_same_rollout(found, wanted)
    given = tasks, np.arange(8), np.zeros(8, int)
    ours, theirs = (relabelled(world, given[0], each, *given[1:]) for each in (found, wanted))
    assert ours.tasks.tolist() == np.flatnonzero(found.outcomes.solved).tolist()
    assert_same_episodes(ours.episodes, theirs.episodes)


def test_what_users_wrote_stays_on_the_host():
    class Mine(Field):
        pass

    assert not runs_on_device(LandmarkWorld(Mine(), 1, 0))
    world = selfplay.envs.make("landmarks")
    tasks, hers = next(batches(world))[0], policy_for(world.spec)
    hers.prepare = type("Own", (torch.nn.Identity,), {"__module__": "mine"})()
    jobs = [
        RolloutJob(hers, tasks),
        RolloutJob(Chance(world.spec), tasks, lambda w: TimePenalty(w)),
    ]
    played = (
        kind(world, "cpu").play(jobs, np.random.default_rng(0))
        for kind in (FixedExecutor, Executor)
    )
    for found, wanted in zip(*played, strict=True):
        assert not found.episodes.in_tensors
        assert_same_rollout(found, wanted)


@pytest.mark.parametrize(
    "changes",
    [
        {"learners": 2, "algo": "mappo,qmix"},
        {"env": "vacl:spread", "agents": 3},
        {"env": "smac:3m", "env_args": {"sparse": True}},
    ],
    ids=str,
)
def test_a_run_resumes_exactly_and_then_goes_on_in_the_ordinary_executor(
    tmp_path, monkeypatch, changes
):
    changes = changes | {"eval_every": 1, "eval_tasks": 1, "worlds": 8, "teaching__warmup": 0}
    monkeypatch.setattr(teacher, "READY", -1)
    monkeypatch.setattr(fixed, "LEAST", 8)
    with monkeypatch.context() as patch:
        patch.setattr(
            assembly, "make_executor", lambda _, world, *rest: FixedExecutor(world, "cpu")
        )
        whole = train(tmp_path / "whole", steps=1000, **changes)
        train(tmp_path / "cut", steps=1, **changes)
        selfplay.resume(tmp_path / "cut", steps=1000, quiet=True)
    assert_same_run(tmp_path / "whole", tmp_path / "cut")
    more = whole.summary["steps"] + 1
    assert selfplay.resume(whole.path, steps=more, quiet=True).summary["steps"] >= more


def test_a_gpu_needs_the_extra_and_has_larger_defaults(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda: (10**10, 10**10))
    config, world = selfplay.Config(device="cuda"), selfplay.envs.make("landmarks")
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(selfplay.UserError, match=r"needs numba-cuda: .*\[cuda\]"):
        assembly.resolved(config, world)
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: True)
    for given, wanted in (
        ({}, (512, 2_400_000)),
        ({"worlds": 64}, (64, 600_000)),
        ({"steps": 9}, (512, 9)),
    ):
        full = assembly.resolved(dataclasses.replace(config, **given), world)
        assert (full.worlds, full.steps) == wanted


@needs_gpu
@pytest.mark.parametrize("env", ["vault", "smac:3m", "pettingzoo:mpe2.simple_spread_v4"])
def test_on_a_gpu_a_run_moves_to_the_cpu_and_back(tmp_path, env):
    run = selfplay.train(tiny(tmp_path, env=env, device="cuda"), quiet=True)
    for device in ("cpu", "cuda"):
        steps = run.summary["steps"] + 2000
        run = selfplay.resume(tmp_path, steps=steps, device=device, quiet=True)
        assert run.summary["steps"] >= steps
