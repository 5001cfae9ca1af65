"""The parts of the default teacher, on cases worked by hand, and the whole on a hard map."""

import functools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import selfplay
from selfplay.config.curricula import TeachingSettings
from selfplay.curricula.selfplay import archive as archives
from selfplay.curricula.selfplay import frontier
from selfplay.curricula.selfplay.archive import Archive
from selfplay.curricula.selfplay.candidates import Candidates, choose, learnability
from selfplay.curricula.selfplay.forecast import Forecast, views
from selfplay.curricula.selfplay.payment import Payment
from selfplay.curricula.selfplay.shares import quotas
from selfplay.curricula.selfplay.teaching import CONTINUE, SET, STOP, Chance, Instructions, Teaching
from selfplay.curricula.selfplay.turn import Turn
from selfplay.engine.rollout import RolloutJob, play_shard
from selfplay.envs.tasks import Tasks
from tests.helpers import train

NONE, LEFT, RIGHT, DOWN, UP = range(5)


class Script:
    def __init__(self, steps):
        self.steps = iter(steps)

    def first_memory(self, worlds):
        return np.zeros((worlds, 0))

    def act(self, obs, available, memory, rng):
        return np.array([next(self.steps)]), memory


def scripted(world, starts, before, after):
    """One turn: the team's actions until *set*, and then until *stop*."""
    choices = [CONTINUE] * (len(before) - 1) + [SET] + [CONTINUE] * (len(after) - 1) + [STOP]
    script = Script([*moves, choice] for moves, choice in zip(before + after, choices, strict=True))
    start = world.task({"starts": starts, "landmarks": [], "zone": [*starts[0], 1]})
    wrap = functools.partial(Teaching, told=Instructions())
    return Turn(world, play_shard(world, RolloutJob(script, start, wrap, "path"), None))


@pytest.fixture
def corridor(tmp_path):
    """Five cells of the archive in a row, with the goals in the last."""
    (tmp_path / "m.toml").write_text('agents = 1\nlimit = 99\nlayout = "SSSS............GGGG"')
    return selfplay.envs.make(f"map:{tmp_path / 'm.toml'}")


def test_the_archive_leads_along_known_moves_to_the_targets(corridor):
    archive = Archive(corridor, np.random.default_rng(0))
    turn = scripted(corridor, [[-1.9, 0]], [[RIGHT]] * 10, [[NONE]])
    archive.visit(turn.rollout.path, turn.real)
    assert not archive.arrived
    turn = scripted(corridor, [[-1.9, 0]], [[RIGHT]] * 23, [[NONE]])
    archive.visit(turn.rollout.path, turn.real)
    assert archive.arrived
    assert archive.counts.sum() == pytest.approx(archives.KEPT * 12 + 25)
    cells = list(dict.fromkeys(archive.cells(turn.rollout.path, turn.real).ravel()))
    assert archive.potentials()[cells].tolist() == [-5, -4, -3, -2, -1]
    reached = turn.rollout.path[:, 0]
    assert all((reached == each).all((1, 2)).any() for each in archive.snapshots)


def test_a_rare_state_is_restored_more_often_and_so_is_one_like_a_target(corridor):
    archive, rng = Archive(corridor, np.random.default_rng(0)), np.random.default_rng(0)
    archive.snapshots, archive.keys = np.arange(3), np.arange(3)
    archive.counts, archive.likeness = np.array([0, 3, 3]), np.log([0.5, 0.5, 1])
    for rare, odds in ((True, [4, 1, 2]), (False, [1, 1, 2])):
        shares = np.bincount(archive.draw(9000, rng, rare)) / 9000
        np.testing.assert_allclose(shares, np.divide(odds, sum(odds)), atol=0.02)


def test_the_frontier_reward_pays_for_progress_and_charges_the_stop_controller(corridor):
    archive = Archive(corridor, np.random.default_rng(0))
    turn = scripted(corridor, [[-1.9, 0]], [[RIGHT]] * 23, [[NONE]] * 2)
    archive.visit(turn.rollout.path, turn.real)
    hers, its = frontier.frontier(turn, turn.tasks(), archive, np.array([[0.5]]))
    gone = turn.rollout.path[23, 0, 0, 0] + 1.9
    legs = archive.targets.landmarks[:, 0] - archive.targets.snapshot[:, 0, :2]
    gone = min(gone, np.quantile(np.linalg.norm(legs, axis=-1), 0.9)) / 0.8
    earned = 4 * frontier.PROGRESS + frontier.DISTANCE * gone + frontier.LEARNABLE
    earned += 4 * frontier.TRAIL
    assert hers.sum() == pytest.approx(earned)
    assert its.sum() == pytest.approx(earned - 23 * frontier.STEP_COST - 2 * frontier.WALK_COST)


def test_a_trail_leaves_out_its_loops():
    cells = np.array([[7, 7, 8, 9, 3, 8, 8, 5, 7], [0, 1, 2, 3, 4, 5, 4, 6, 6]]).T
    wanted = [[0, 0, 1, 2, 3, 1, 1, 2, 0], [0, 1, 2, 3, 4, 5, 4, 5, 5]]
    assert frontier.trail(cells).T.tolist() == wanted


@pytest.mark.parametrize(
    ("env", "scouting", "tasks"), [("vault", 3, 10), ("vault", 1, 30), ("landmarks", 3, 30)]
)
def test_learners_get_fewer_tasks_while_she_scouts_for_far_goals(tmp_path, env, scouting, tasks):
    run = train(tmp_path, env=env, worlds=30, steps=1, eval_every=1, teaching__scouting=scouting)
    assert len(run.stages[-1]["sample"]["limit"]) == tasks


def test_after_set_she_is_paid_for_gathering_and_it_for_a_small_zone():
    world, paid = selfplay.envs.make("landmarks", agents=2), []
    for after in ([[RIGHT, LEFT]] * 6, [[NONE, NONE]] * 6):
        archive = Archive(world, np.random.default_rng(0))
        turn = scripted(world, [[-0.7, 0], [0.7, 0]], [[NONE, NONE]], after)
        archive.visit(turn.rollout.path, turn.real)
        paid.append(
            [
                each[1:].sum()
                for each in frontier.frontier(turn, turn.tasks(), archive, np.ones((1, 1)))
            ]
        )
    assert paid[0][0] > paid[1][0] == 0
    assert paid[0][1] - paid[1][1] == pytest.approx(frontier.RADIUS * np.log(0.75 / 0.3))


def test_the_forecast_learns_which_tasks_each_learner_solves():
    world, rng = selfplay.envs.make("landmarks", agents=1), np.random.default_rng(0)
    forecast = Forecast(world.spec, 2, rng)
    for _ in range(40):
        tasks = world.sample(128, rng)
        near = np.linalg.norm(tasks.landmarks - tasks.snapshot[..., :2], axis=-1)[:, 0] < 1
        solved, seen = np.stack([near, tasks.snapshot[:, 0, 0] > 0]), views(world, tasks)
        right = (forecast.chances(seen) > 0.5) == solved
        forecast.fit(seen, solved)
    assert (right.mean(1) > 0.9).all()


def test_the_choice_serves_the_learner_with_most_to_learn_after_each_sources_least():
    odds = learnability(np.array([[1, 1, 0, 0.9, 1], [1, 0, 0, 0.5, 0.5]]))
    assert odds - odds[0] == pytest.approx([0, 0, 0, 0.25, 0.25])
    tasks = Tasks.bare(np.arange(5), 1)
    offers = [Candidates("alice", tasks[:2], least=1), Candidates("target", tasks[2:])]
    rng = np.random.default_rng(0)
    kept = np.bincount(np.ravel([choose(offers, odds, 3, rng)[0] for _ in range(300)])) / 300
    np.testing.assert_allclose(kept, [0.5, 0.5, 0, 1, 1], atol=0.1)
    kept, chosen = choose(offers, odds * [1, 1, 1, 99, 99], 7, rng, most=3)
    assert kept[1:].tolist() == chosen[1].tasks.snapshot.tolist() == [3, 3, 3, 4, 4, 4]


@given(
    st.integers(1, 300),
    st.tuples(*[st.sampled_from([None, 0, 0.05, 0.25])] * 2),
    st.tuples(st.booleans(), st.booleans(), st.booleans()),
)
def test_quotas_fill_an_iteration_and_keep_the_shares_that_are_set(count, shares, flags):
    settings = TeachingSettings(random_share=shares[0], target_share=shares[1], forecast=flags[0])
    found = quotas(settings, count, 0, 0, *flags[1:])
    least, offered = np.sum([*found.values()], 0)
    assert least <= count <= offered
    assert found["alice"].least >= count / 2
    for name, share in zip(("random", "target"), shares, strict=True):
        assert share is None or found[name] == (int(share * count),) * 2


def test_a_persistent_random_agent_repeats_its_action_that_often():
    spec, rng = selfplay.envs.make("landmarks").spec, np.random.default_rng(0)
    chance, available = Chance(spec, 0.8), np.ones((5000, 3, 5), bool)
    first, memory = chance.act(None, available, chance.first_memory(5000), rng)
    second, _ = chance.act(None, available, memory, rng)
    np.testing.assert_allclose(np.bincount(first.ravel()) / first.size, 0.2, atol=0.01)
    assert (first == second).mean() == pytest.approx(0.8 + 0.2 / 5, abs=0.01)


def test_a_teacher_reward_gets_what_it_names_and_its_mistakes_are_named(corridor):
    turn = scripted(corridor, [[0, 0]], [[NONE]] * 2, [[NONE]])
    given = {"alice_time": turn.time, "limit": 10}
    hers, its = Payment("own", lambda alice_time, limit: alice_time / limit).pay(turn, given)
    assert hers.ravel().tolist() == its.ravel().tolist() == [0, 0, 0.3]
    with pytest.raises(ValueError, match="names 'sloved'"):
        Payment("own", lambda sloved: 0)
    with pytest.raises(ValueError, match=r"has the shape \(\)"):
        Payment("own", lambda limit: limit).pay(turn, given)


def test_the_default_teacher_teaches_a_team_to_push_a_heavy_box(tmp_path):
    config = selfplay.Config(
        env="heavy", steps=900_000, until_success=0.6, eval_tasks=100, threads=1, out=tmp_path
    )
    assert selfplay.train(config, quiet=True).summary["success"][0] >= 0.6


def test_tasks_begin_only_in_states_that_someone_reached(tmp_path):
    """Behind two doors, no state can have been reached in a few steps."""
    run = train(tmp_path, env="vault", steps=1500, teaching__warmup=0, eval_every=1)
    for stage in run.stages[1:]:
        assert (stage["sample"]["snapshot"][:, :2, 0] < 1.1).all()


@pytest.mark.parametrize(
    ("env", "far"), [("landmarks", 0), ("rooms", 0), ("mazes", 0), ("vault", 1), ("heavy", 1)]
)
def test_only_far_goals_get_a_persistent_random_alice_and_no_warm_up(env, far):
    config = selfplay.Config(env=env, curriculum="selfplay", teacher_reward="frontier")
    teacher = selfplay.curricula.make(config, selfplay.envs.make(env), np.random.default_rng(0))
    assert (teacher._settings.persistence > 0) == far == (teacher._settings.warmup == 0)


@pytest.mark.parametrize(("third", "moves"), [([-2, 0], 2), ([-3, 1.2], 0)])
def test_a_move_is_known_only_if_no_third_agent_held_a_plate(third, moves):
    world = selfplay.envs.make("vault", agents=3)
    archive = Archive(world, np.random.default_rng(0))
    turn = scripted(world, [[-2.5, -1], [-3, -1], third], [[RIGHT, NONE, NONE]] * 4, [[NONE] * 3])
    archive.visit(turn.rollout.path, turn.real)
    first, *_, last = archive.cells(turn.rollout.path, turn.real)[:, 0, 0]
    own = [archives.SIZE * first + first, archives.SIZE * first + last]
    assert np.isin(own, archive.moves).sum() == moves
