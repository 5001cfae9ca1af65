"""What every curriculum promises, and what each option changes."""

import contextlib
from unittest import mock

import numpy as np
import pytest

import selfplay
from selfplay import curricula
from selfplay.curricula.base import Classroom
from selfplay.curricula.plain import Shaped, TimePenalty
from selfplay.curricula.teaching import Chance
from selfplay.rollout import Outcomes, rollout
from selfplay.training import _assembled
from tests.helpers import assert_same_run, assert_same_state, leaves, tiny, train

EASY = {"agents": 1, "sfl__candidates": 60, "sfl__every": 3}  # one agent solves some tasks by luck
VARIANTS = [{"curriculum": name, **EASY} for name in curricula.CURRICULA] + [
    {"teacher_reward": "time", "teaching__budget": "shared", "time_penalty": True},
    {"teacher_reward": "target", "learners": 3, "teaching__mode": "reverse"},
    {"teacher_reward": "learnability", "teaching__budget": "moving", "teaching__zone_only": True},
    {"teacher_reward": "failure", "teaching__alternate": 2, "stop__recurrent": False},
    {"algo": "mappo,qmix,maddpg", "teacher_algo": "qmix", "env": "rooms"},
    {"algo": "maddpg", "teacher_algo": "maddpg", "continuous": True, "maddpg__ensemble": 2},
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
        arena, simulated = loop.crew.world.arena, []
        advance = arena.advance
        monkeypatch.setattr(
            arena, "advance", lambda a, held: (simulated.append((~held).sum()), advance(a, held))[1]
        )
        for _ in range(5):
            scalars = loop.iterate()
            assert sum(
                value for name, value in scalars.items() if name.startswith("share/")
            ) == pytest.approx(1)
            assert len(loop.sample["limit"]) == 40
        assert loop.counts.steps == sum(simulated)
        loop.evaluate()
        assert loop.counts.steps < sum(simulated)


@every_variant
def test_an_extended_run_equals_an_unbroken_one(changes, tmp_path):
    train(tmp_path / "parts", steps=3000, **changes)
    selfplay.resume(tmp_path / "parts", quiet=True, steps=6000)
    assert_same_run(
        tmp_path / "parts", train(tmp_path / "whole", steps=6000, threads=1, **changes).path
    )


def test_by_default_a_learning_alice_supplies_half_of_the_tasks(run):
    shares = run.metrics[run.metrics["name"] == "share/alice"]["value"].to_numpy()
    assert shares[0] == 0
    assert (shares[3:] >= 0.5).all()


def test_self_play_teaches_what_the_sparse_reward_does_not(run, tmp_path):
    control = selfplay.Config(curriculum="none", steps=400_000, eval_tasks=200, out=tmp_path)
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
    with looping(worlds=128, alice__lr=0.005, ppo__lr=0) as loop:
        reach = []
        for _ in range(45):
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
    with looping(target_after=1) as loop:
        assert [loop.iterate()["share/target"] for _ in range(2)] == [0.25, 1]


@pytest.mark.parametrize("budget", ["paced", "separate", "shared", "moving"])
def test_budgets(budget):
    with looping(
        teaching__budget=budget, teaching__patience=2, agents=1, teaching__limit=99
    ) as loop:
        for _ in range(25):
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


def lessons_of_an_iteration(loop):
    with mock.patch.object(loop.crew, "update", wraps=loop.crew.update) as update:
        loop.iterate()
    return update.call_args.args[0]


def test_learners_are_shown_only_the_tasks_that_they_failed():
    with looping(learners=2) as loop:
        given = lessons_of_an_iteration(loop)
    for lesson, solved in zip(given[:2], loop.sample["solved"], strict=True):
        failed = ~solved & (loop.sample["alice_time"] > 0)
        assert 0 < failed.sum() < 30
        assert (lesson.demonstrations.obs[0] == lesson.episodes.obs[0, failed]).all()
    assert (given[0].episodes.obs[0] == given[1].episodes.obs[0]).all()


def test_under_the_target_reward_alice_sees_whom_she_favours_and_is_paid_for_it():
    with looping(learners=2, teacher_reward="target") as loop:
        given = lessons_of_an_iteration(loop)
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
            type("Played", (), {"outcomes": type("Outcomes", (), {"solved": row})}) for row in rows
        ]

    proposal = sfl.propose(20, Classroom(0, [None], play, np.random.default_rng(0)))
    assert {*proposal.tasks.zone[proposal.source == 3, 0]} == {*scored[0].zone[[1, 3], 0]}


def test_plr_replays_by_regret_and_lets_go_of_what_is_mastered():
    config = tiny(curriculum="plr", plr__mutation=0, plr__staleness=0, plr__temperature=0.1)
    plr = curricula.make(config, selfplay.envs.make("landmarks"), None)
    room = Classroom(0, [], None, np.random.default_rng(0))

    def tell(proposal, solved):
        solved = np.array([solved])
        fields = {
            "solved": solved,
            "activated": solved,
            "reward": solved * 1.0,
            "truncated": ~solved,
        }
        plr.record(proposal, Outcomes(time=np.arange(8)[None], **fields), room)

    first = plr.propose(8, room)
    tell(first, np.isin(range(8), (2, 5)))
    second = plr.propose(8, room)
    assert_same_state(vars(second.tasks[:1]), vars(first.tasks[2:3]))  # the quicker success
    tell(second, second.source == 3)
    assert_same_state(vars(plr.propose(8, room).tasks[:1]), vars(first.tasks[5:6]))
