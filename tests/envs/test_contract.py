"""What every world promises."""

import copy

import numpy as np
import pytest
from pettingzoo.test import parallel_api_test, parallel_seed_test

import selfplay
from tests.helpers import random_actions

# Landmarks come late, so that the other worker has compiled their kernels by then.
WORLDS = [
    ("spread", {}),
    ("spread", {"continuous": True}),
    ("smac:2s3z", {}),
    ("smac:mineral_shards", {}),
    ("landmarks", {}),
    ("landmarks", {"agents": 1, "continuous": True}),
    ("rooms", {"agents": 5, "latch": True}),
    ("tunnels", {"agents": 1, "latch": True}),
    ("vault", {"agents": 3, "continuous": True}),
    ("heavy", {}),
    ("mazes", {}),
    ("smac-landmarks:3m", {}),
    ("pettingzoo:mpe2.simple_speaker_listener_v4", {}),
    ("pettingzoo:gridworld", {}),
]
every_world = pytest.mark.parametrize(("env", "options"), WORLDS, ids=str)
pytestmark = pytest.mark.usefixtures("examples")


def fields(step):
    return {name: getattr(step, name) for name in step.__slots__}


def played(world, tasks, steps):
    rng, seen, actions = np.random.default_rng(0), [world.reset(tasks)], []
    for _ in range(steps):
        actions.append(random_actions(world, seen[-1], rng))
        seen.append(world.step(actions[-1]))
    return seen, actions


@every_world
def test_steps_have_the_shapes_of_the_spec(env, options):
    world = selfplay.envs.make(env, 4, 0, **options)
    spec, team = world.spec, (4, world.spec.agents)
    for step in played(world, None, 3)[0]:
        assert (step.obs.shape, step.obs.dtype) == ((*team, spec.obs_size), np.float32)
        assert step.reward.shape == step.alive.shape == team
        assert step.terminated.shape == step.truncated.shape == (4,)
        assert step.available.shape == (*team, spec.actions)
        assert step.state.shape == (4, spec.state_size)
        assert step.available.any(-1).all()


@every_world
def test_a_seed_fixes_the_tasks(env, options):
    first, again, other = (selfplay.envs.make(env, 4, s, **options).reset().obs for s in (1, 1, 2))
    assert (first == again).all()
    assert (first != other).any()


@every_world
def test_a_world_plays_the_same_whatever_else_is_in_its_batch(env, options):
    world = selfplay.envs.make(env, **options)
    count = world.spec.shard + 44 * (world.spec.shard > 16)  # enough to run in parallel
    tasks, kept = world.sample(count, np.random.default_rng(0)), np.array([count - 1, 2])
    seen, actions = played(world, tasks, 8)
    before = copy.deepcopy(seen)
    world.reset(tasks)
    world.keep(kept)
    for step, joint in zip(seen[1:], actions, strict=True):
        np.testing.assert_equal(
            fields(world.step(joint[kept])), {k: v[kept] for k, v in fields(step).items()}
        )
    np.testing.assert_equal([*map(fields, seen)], [*map(fields, before)])


@every_world
def test_a_time_limit_truncates_and_the_world_then_holds_still(env, options):
    world = selfplay.envs.make(env, **options)
    tasks = world.sample(2, np.random.default_rng(0))
    tasks.limit[:] = 2, 5
    seen, _ = played(world, tasks, 4)
    assert [step.truncated.tolist() for step in seen[1:]] == [[False, False]] + [[True, False]] * 3
    assert not any(step.terminated.any() for step in seen)
    assert (seen[4].obs[0] == seen[2].obs[0]).all()
    assert not seen[3].reward[0].any()


@every_world
def test_wrong_actions_are_refused(env, options):
    world = selfplay.envs.make(env, 2, 0, **options)
    good = random_actions(world, world.reset(), np.random.default_rng(0))
    for bad in (
        good[:1],
        good * np.nan,
        good.astype(str),
        *[good - 100] * (world.spec.bounds is None),
    ):
        with pytest.raises(ValueError, match=r"action|failed in step"):
            world.step(bad)


@pytest.mark.parametrize(("env", "options"), WORLDS[:-2], ids=str)
def test_pettingzoo_accepts_it(env, options):
    parallel_api_test(selfplay.parallel_env(env, **options), num_cycles=150)
    parallel_seed_test(lambda: selfplay.parallel_env(env, **options))
    drawn = selfplay.parallel_env(env, render_mode="rgb_array", **options)
    drawn.reset(seed=0)
    picture = drawn.render()
    wide = {"tunnels": (144, 670, 3), "vault": (206, 454, 3)}
    assert (picture.shape, picture.dtype) == (wide.get(env, (300, 300, 3)), np.uint8)
    assert (picture == (0x00, 0x72, 0xB2)).all(-1).any()  # an agent
    assert drawn.state() in drawn.state_space


@pytest.mark.parametrize(
    ("env", "options", "message"),
    [
        ("landmark", {}, "unknown env"),
        ("smac", {}, "unknown env"),
        ("smac:4m", {}, "unknown map"),
        ("smac:3m", {"agents": 4}, "always has 3 agents"),
        ("smac:3m", {"continuous": True}, "no option 'continuous'"),
        ("vault", {"agents": 1}, "line 5, column 23: this goal cell is unreachable"),
        ("heavy", {"agents": 1}, "a box needs 2, and the team has 1"),
        ("map:nowhere.toml", {}, "nowhere.toml: No such file"),
        ("map:nowhere", {}, "unknown map"),
        ("spread", {"latch": True}, "no option 'latch'"),
        ("spread", {"agents": 0}, "agents must be"),
        ("spread", {"worlds": 0}, "worlds must be"),
    ],
)
def test_what_cannot_be_made_is_named(env, options, message):
    with pytest.raises(ValueError, match=message):
        selfplay.envs.make(env, **options)
