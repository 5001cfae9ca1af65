import numpy as np
import pytest
from mpe2 import simple_reference_v3, simple_speaker_listener_v4

import selfplay
from selfplay.engine.assembly import held_out, make_learner
from selfplay.engine.rollout import rollout
from tests.envs import uneven
from tests.helpers import USUAL_UPDATES, assert_same_run, train

UNEVEN = "pettingzoo:tests.envs.uneven"


def test_masks_sizes_early_leavers_and_last_rewards():
    world, rng = selfplay.envs.make(UNEVEN), np.random.default_rng(0)
    policy = make_learner(selfplay.Config(), world.spec, 0).policy
    played = rollout(world, policy, world.sample(8, rng), rng)
    episodes = played.episodes
    assert episodes.obs[1, 0].tolist() == [[1, 1, 0, 1, 0], [1, 1, 1, 0, 1]]
    assert episodes.alive[:4, 0, 0].tolist() == [True, True, False, False]
    assert episodes.reward[:, 0].tolist() == [[0, 0], [20, 0], [0, 0], [0, 40]]
    assert played.outcomes.reward.tolist() == [60] * 8
    assert episodes.terminated.all()
    assert played.outcomes.solved.all()


@pytest.mark.parametrize("algo", ["mappo", "qmix", "maddpg"])
def test_any_family_trains_on_it(algo, tmp_path):
    assert train(tmp_path, env=UNEVEN, algo=algo, steps=600).summary["return"] == [60]


@pytest.mark.parametrize(
    ("module", "continuous"), [(simple_reference_v3, False), (simple_speaker_listener_v4, True)]
)
def test_a_policy_scores_the_same_in_the_users_own_env(module, continuous, tmp_path):
    name = f"pettingzoo:{module.__name__}"
    run = train(tmp_path, env=name, continuous=continuous, steps=800, eval_tasks=4)
    policy = selfplay.load_policy(run.path)
    env = module.parallel_env(continuous_actions=continuous)
    total = 0
    for [seed] in held_out(selfplay.envs.make(name), "validation", 4).snapshot:
        obs, infos = env.reset(seed=int(seed))
        policy.reset()
        while env.agents:
            obs, rewards, _, _, infos = env.step(policy.act(obs, infos))
            total += sum(rewards.values())
    assert total / 4 == pytest.approx(run.summary["return"][0], rel=1e-4)
    assert run.stages[-1]["sample"]["truncated"].all()


@pytest.mark.parametrize(
    ("kind", "message"),
    [("raises", r"KeyError: 'lost the map' \(.*uneven.py, line \d+"), ("nan", "reward is NaN")],
)
def test_a_faulty_env_is_named_and_the_run_can_go_on(kind, message, tmp_path, monkeypatch):
    settings = {"env": UNEVEN, "steps": 1000, "eval_every": 200, "checkpoint_seconds": 0}
    with monkeypatch.context() as patch:
        patch.setattr(uneven, "FAULT", {"after": 700, "kind": kind, "steps": 0})
        with pytest.raises(selfplay.UserError, match=message):
            train(tmp_path / "broken", **settings)
    selfplay.resume(tmp_path / "broken", quiet=True)
    assert_same_run(tmp_path / "broken", train(tmp_path / "whole", **settings).path)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"env": UNEVEN, "curriculum": "selfplay"}, "lacks positions, get_state, set_state"),
        ({"env": "pettingzoo:nowhere"}, "No module named 'nowhere'"),
        ({"env": "pettingzoo:json"}, "no parallel_env"),
        ({"env": UNEVEN, "continuous": True}, "failed in loading"),
    ],
)
def test_an_env_is_told_what_it_lacks(changes, message, tmp_path):
    with pytest.raises(selfplay.UserError, match=message):
        train(tmp_path / "run", **changes)
    assert not (tmp_path / "run").exists()


def test_an_env_that_is_always_continuous_can_be_opened_again(tmp_path, monkeypatch):
    monkeypatch.setattr(
        uneven, "parallel_env", lambda: simple_reference_v3.parallel_env(continuous_actions=True)
    )
    run = train(tmp_path, env=UNEVEN, steps=1, eval_tasks=1, worlds=1)
    assert selfplay.resume(run.path, quiet=True, steps=50).summary["steps"] == 50


def test_the_docs_grid_world_gets_self_play(examples, tmp_path):
    settings = {"worlds": 64, "eval_tasks": 50, "eval_every": 20_000, "teaching__warmup": 20_000}
    settings |= USUAL_UPDATES
    run = train(
        tmp_path / "run", env="pettingzoo:gridworld", steps=200_000, until_success=0.8, **settings
    )
    assert run.config.curriculum == "selfplay"
    assert run.evaluations["success"].iloc[0] < 0.1
    assert run.summary["success"][0] >= 0.8
    assert selfplay.analysis.render(run.path).exists()
