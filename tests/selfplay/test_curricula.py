"""What every curriculum promises, and what each option changes."""

import contextlib
import dataclasses
from unittest import mock

import numpy as np
import pytest

import selfplay
from selfplay import curricula
from selfplay.curricula.base import Context
from selfplay.curricula.plain import TimePenalty
from selfplay.curricula.selfplay.teaching import Chance
from selfplay.curricula.shaped import Shaped
from selfplay.engine.rollout import Outcomes, rollout
from selfplay.training import _assembled
from tests.helpers import USUAL_UPDATES, assert_same_run, assert_same_state, leaves, tiny, train

EASY = {"agents": 1, "sfl__candidates": 60, "sfl__every": 3}  # one agent solves some tasks by luck
VARIANTS = [{"curriculum": name, **EASY} for name in curricula.CURRICULA] + [
    {"teacher_reward": "time", "teaching__budget": "shared", "time_penalty": True},
    {"teacher_reward": "target", "learners": 3, "teaching__mode": "reverse"},
    {"teacher_reward": "learnability", "teaching__budget": "moving", "teaching__zone_only": True},
    {"teacher_reward": "failure", "teaching__alternate": 2, "stop__recurrent": False},
    {"algo": "mappo,qmix,maddpg", "teacher_algo": "qmix", "env": "rooms"},
    {"algo": "maddpg", "teacher_algo": "maddpg", "continuous": True, "maddpg__ensemble": 2},
    {"env": "vault", "learners": 2, "teaching__replay_share": 0.2},
    {"env": "heavy", "teacher_reward": "grounded", "teaching__forecast": False},
    {"env": "mazes", "teaching__windows": False, "teaching__archive": 0, "agents": 1},
    {"env": "smac:3m", "curriculum": "selfplay", "ppo__augment": True},
    {"env": "smac-landmarks:3m", "ppo__recurrent": True},
]
every_variant = pytest.mark.parametrize("changes", VARIANTS, ids=str)


@contextlib.contextmanager
def looping(**changes):
    with _assembled(tiny(**{"teaching__warmup": 0, "worlds": 40} | changes)) as loop:
        yield loop


def weights(loop):
    return {name: leaves(each.policy.state_dict()) for name, each in loop.everyone.items()}


def changed(loop):
    """Who learns in the next iteration."""
    before, _, after = weights(loop), loop.iterate(), weights(loop)
    return {
        name for name in before if any((v != after[name][k]).any() for k, v in before[name].items())
    }


@every_variant
def test_every_simulated_step_is_counted(changes, monkeypatch):
    with looping(**changes) as loop:
        arena, simulated = loop.executor.world.arena, []
        advance = arena.advance
        monkeypatch.setattr(
            arena, "advance", lambda a, held: (simulated.append((~held).sum()), advance(a, held))[1]
        )
        for _ in range(5):
            scalars = loop.iterate()
            assert sum(
                value for name, value in scalars.items() if name.startswith("share/")
            ) == pytest.approx(1)
            assert len(loop.sample["limit"]) in (40, 14)  # a third, while she scouts
        assert loop.counts.steps == sum(simulated)
        loop.evaluate()
        assert loop.counts.steps < sum(simulated)


@every_variant
def test_an_extended_run_equals_an_unbroken_one(changes, tmp_path):
    changes = changes | {"eval_every": 3000}
    train(tmp_path / "parts", steps=3000, threads=2, **changes)
    selfplay.resume(tmp_path / "parts", quiet=True, steps=6000)
    assert_same_run(
        tmp_path / "parts", train(tmp_path / "whole", steps=6000, threads=1, **changes).path
    )


def test_by_default_a_learning_alice_makes_half_of_the_tasks_with_real_finish_zones(run):
    mean = run.metrics.pivot(index="step", columns="name", values="value").loc[300_000:]
    assert (mean["share/alice"] >= 0.5).all()
    assert (mean["alice/time"] - mean["alice/set_time"]).mean() >= 4
    assert mean["alice/zone_radius"].mean() <= 0.55


def test_self_play_teaches_what_the_sparse_reward_does_not(run, tmp_path):
    share = run.config.steps // run.config.learners
    control = dataclasses.replace(
        run.config, curriculum="none", teacher_reward=None, learners=1, steps=share, out=tmp_path
    )
    assert selfplay.train(control, quiet=True).summary["success"] == [0]
    assert min(run.summary["success"]) > 0.6


@pytest.mark.parametrize(
    ("curriculum", "learning"),
    [("selfplay", {"learner0", "alice", "stop"}), ("random-alice", {"learner0"})],
)
def test_a_random_alice_is_never_trained(curriculum, learning):
    with looping(curriculum=curriculum) as loop:
        assert changed(loop) == learning


def test_under_the_grounded_reward_alice_learns_to_go_further():
    plain = {f"teaching__{part}": False for part in ("windows", "forecast")}
    plain |= {name: usual for name, usual in USUAL_UPDATES.items() if not name.startswith("ppo")}
    with looping(worlds=128, teacher_reward="grounded", ppo__lr=0, **plain) as loop:
        reach = []
        for _ in range(30):
            loop.iterate()
            hers = loop.sample["source"] == 0
            legs = loop.sample["landmarks"][hers] - loop.sample["snapshot"][hers, :, :2]
            reach.append(np.linalg.norm(legs, axis=-1).mean())
        assert np.mean(reach[-10:]) > 1.5 * np.mean(reach[:3])


def test_teacher_and_learners_can_take_turns():
    with looping(teaching__alternate=2) as loop:
        turns = [changed(loop) for _ in range(5)]
    assert turns == [{"learner0"}] * 2 + [{"alice", "stop"}] * 2 + [{"learner0"}]


def test_a_closing_phase_uses_target_tasks_alone():
    with looping(target_after=1, teaching__target_share=0.25) as loop:
        assert [loop.iterate()["share/target"] for _ in range(2)] == [0.25, 1]


@pytest.mark.parametrize("budget", ["paced", "separate", "shared", "moving"])
def test_budgets(budget):
    with looping(
        teaching__budget=budget, teaching__patience=2, agents=1, teaching__limit=99
    ) as loop:
        for _ in range(25 if budget == "moving" else 3):
            loop.iterate()
        time, limit = (
            loop.sample[name][loop.sample["alice_time"] > 0] for name in ("alice_time", "limit")
        )
    if budget == "moving":
        assert len(set(limit + time)) == 1
        assert (limit + time).max() < 50
    else:
        assert (
            limit
            == {"paced": np.minimum(3 * time // 2 + 6, 50), "separate": 50, "shared": 50 - time}[
                budget
            ]
        ).all()


def updates_of_an_iteration(loop):
    with mock.patch.object(loop.executor, "update", wraps=loop.executor.update) as update:
        loop.iterate()
    return update.call_args.args[0]


@pytest.mark.parametrize("peers", [False, True])
def test_a_learner_is_shown_the_quickest_solution_of_each_task_that_it_failed(peers):
    with looping(learners=2, agents=1, worlds=100, teaching__peers=peers) as loop:
        given = updates_of_an_iteration(loop)
    solved, time, hers = (loop.sample[name] for name in ("solved", "time", "alice_time"))
    assert (solved[0] != solved[1]).sum() > 5
    for k, job in enumerate(given[:2]):
        shown, by_peer = job.demonstrations, solved[1 - k] & peers
        wanted = np.flatnonzero(~solved[k] & ((hers > 0) | by_peer))
        assert len(shown) == len(wanted)
        for task in wanted:
            same = (shown.obs[0] == job.episodes.obs[0, task]).all((1, 2))
            known = hers[task] or 99, time[1 - k, task] if by_peer[task] else 99
            assert shown.length[same].min() <= min(known)
    assert (given[0].episodes.obs[0] == given[1].episodes.obs[0]).all()


@pytest.mark.parametrize(("success", "expected"), [(0, 1), (0.04, 0.6), (0.5, 0.25)])
def test_demonstrations_can_fade_as_target_tasks_are_solved(success, expected):
    with looping(worlds=128, teaching__demonstrated=0.25) as loop:
        shown = failed = 0
        for _ in range(4):
            loop.curriculum._target_success = success
            shown += len(updates_of_an_iteration(loop)[0].demonstrations)
            failed += (~loop.sample["solved"][0] & (loop.sample["alice_time"] > 0)).sum()
    assert shown / failed == pytest.approx(expected, abs=0.1)


def test_hindsight_shows_a_learner_its_own_failed_paths_as_solutions():
    with looping(curriculum="hindsight", hindsight__share=1, hindsight__horizon=9) as loop:
        [job] = updates_of_an_iteration(loop)
    shown, own = job.demonstrations, job.episodes
    assert len(shown) == len(own) == (~loop.sample["solved"]).sum()
    assert shown.length.max() <= 9
    assert (shown.reward[shown.length - 1, range(len(shown))] == 1).all()
    for b in range(len(shown)):  # its velocities and teammates are those of one of its own steps
        assert (own.obs[:, b, :, :10] == shown.obs[0, b, :, :10]).all((1, 2)).any()


@pytest.mark.parametrize(
    ("name", "moved"), [("mixed", "landmarks"), ("reverse-starts", "snapshot")]
)
def test_eased_tasks_leave_a_uniform_share_of_the_way(name, moved):
    world = selfplay.envs.make("landmarks")
    curriculum = curricula.make(tiny(curriculum=name, easing={"share": 1, "power": 1}), world, None)
    tasks = curriculum.propose(2000, Context(0, [], None, np.random.default_rng(0))).tasks
    targets = world.sample(2000, np.random.default_rng(0))
    kept = "snapshot" if moved == "landmarks" else "landmarks"
    assert (getattr(tasks, kept) == getattr(targets, kept)).all()
    way, whole = ((t.landmarks - t.snapshot[..., :2])[:, 0, 0] for t in (tasks, targets))
    np.testing.assert_allclose(np.quantile(way / whole, [0, 0.3, 1]), [0, 0.3, 1], atol=0.03)
    np.testing.assert_allclose(tasks.zone[:, 2], 1 - 0.7 * way / whole)


def test_mutation_moves_goals_by_its_scale_and_keeps_them_on_the_ground():
    world, rng = selfplay.envs.make("landmarks"), np.random.default_rng(0)
    tasks = world.sample(2000, rng)
    near, far = (world.mutate(tasks, scale, rng) for scale in (0.01, 1))
    assert (near.landmarks - tasks.landmarks).std() == pytest.approx(0.0105, rel=0.05)
    assert (near.zone - tasks.zone).std(0) == pytest.approx([0.0105, 0.0105, 0], rel=0.05)
    assert (near.snapshot == tasks.snapshot).all()
    assert 1 < abs(far.landmarks).max() <= 1.05


def test_plr_draws_by_rank_and_by_staleness():
    config = tiny(curriculum="plr", plr={"staleness": 0.25, "temperature": 1})
    world = selfplay.envs.make("landmarks")
    plr = curricula.make(config, world, None)
    numbers = {"score": np.array([2.0, 1.0]), "played_at": np.array([9, 1])}
    plr.pool.add(world.sample(2, np.random.default_rng(0)), **numbers)
    assert plr._chances(9) == pytest.approx([0.75 * 2 / 3 + 0.25 * 0.1, 0.75 / 3 + 0.25 * 0.9])


def test_under_the_target_reward_alice_sees_whom_she_favours_and_is_paid_for_it():
    with looping(learners=2, teacher_reward="target") as loop:
        given = updates_of_an_iteration(loop)
    alice, stop = given[2].episodes, given[3].episodes
    favoured = alice.obs[0, :, 0, -2:].argmax(-1)
    solved = loop.sample["solved"][:, : len(alice)].astype(int)
    expected = solved[favoured, range(len(alice))] - solved[1 - favoured, range(len(alice))]
    assert set(favoured) == {0, 1}
    assert (alice.reward[alice.length - 1, range(len(alice))] == expected[:, None]).all()
    assert (stop.reward.sum(0)[:, 0] == expected).all()


def test_the_time_penalty_and_the_shaped_reward_add_up_as_they_should():
    world, rng = selfplay.envs.make("landmarks", agents=1, clock=True), np.random.default_rng(0)
    tasks = world.sample(400, rng)
    timed = rollout(TimePenalty(world), Chance(world.spec), tasks, rng).outcomes
    assert timed.solved.any()
    np.testing.assert_allclose(timed.reward, -timed.time / 50, atol=1e-5)
    shaped = Shaped(world, weight=2)
    shaped.reset(world.task({"starts": [[0, 0]], "landmarks": [[1, 0]], "zone": [0, 0, 0.3]}))
    assert [shaped.step([[2]]).reward[0, 0] for _ in range(2)] == pytest.approx(
        [0, 2 * 0.05 / 1.05]
    )


def test_sfl_keeps_the_tasks_that_are_solved_only_sometimes():
    config, world = tiny(curriculum="sfl", sfl__candidates=4), selfplay.envs.make("landmarks")
    sfl, scored = curricula.make(config, world, None), []

    def play(matches):
        scored.append(matches[0].tasks)
        rows = np.array([[1, 1, 0, 0], [1, 0, 0, 1], [1, 0, 0, 1]], bool)
        return [
            type("Rollout", (), {"outcomes": type("Outcomes", (), {"solved": row})}) for row in rows
        ]

    proposal = sfl.propose(20, Context(0, [None], play, np.random.default_rng(0)))
    assert {*proposal.tasks.zone[proposal.source == 3, 0]} == {*scored[0].zone[[1, 3], 0]}


def test_plr_replays_by_regret_and_lets_go_of_what_is_mastered():
    config = tiny(curriculum="plr", plr__mutation=0, plr__staleness=0, plr__temperature=0.1)
    plr = curricula.make(config, selfplay.envs.make("landmarks"), None)
    context = Context(0, [], None, np.random.default_rng(0))

    def tell(proposal, solved):
        solved = np.array([solved])
        fields = {
            "solved": solved,
            "judged": solved | True,
            "activated": solved,
            "reward": solved * 1.0,
            "truncated": ~solved,
        }
        plr.record(proposal, Outcomes(time=np.arange(8)[None], **fields), context)

    first = plr.propose(8, context)
    tell(first, np.isin(range(8), (2, 5)))
    second = plr.propose(8, context)
    assert_same_state(vars(second.tasks[:1]), vars(first.tasks[2:3]))  # the quicker success
    tell(second, second.source == 3)
    assert_same_state(vars(plr.propose(8, context).tasks[:1]), vars(first.tasks[5:6]))


@pytest.mark.parametrize(
    ("algo", "continuous"), [("iql,acktr,liir,maac", False), ("a2c,bicnet", True)]
)
@pytest.mark.parametrize("env", ["heavy", "vault"])
def test_other_learners_train_on_maps_from_each_others_and_alices_solutions(algo, continuous, env):
    with looping(env=env, algo=algo, continuous=continuous, agents=3, worlds=24) as loop:
        loop.iterate()
        assert changed(loop) == set(loop.everyone)
