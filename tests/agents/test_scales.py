"""Learning does not depend on units, on who is paid, or on whether a view is a picture."""

import dataclasses

import numpy as np
import pytest
import torch

from selfplay import Config, UserError, agents, envs
from selfplay.agents.networks.normalisers import RunningScale
from selfplay.agents.networks.pictures import ConvEncoder
from selfplay.engine import assembly
from selfplay.storage import bundles, migrations
from tests import toys
from tests.agents.practice import learns
from tests.helpers import assert_same_state

OWN = [algo for algo, each in agents.LEARNERS.items() if each.own_rewards]


def in_units(feature, offset, reward):
    return toys.Toy(
        see=lambda cue, past: np.eye(3)[cue] * [feature, 1, 1 / feature] + [offset, 0, 0],
        pay=lambda cue, past: reward * (past[-1] == cue).mean(1),
        state=lambda cue: feature * cue + offset,
        actions=3,
        scaled=False,
    )


@pytest.mark.parametrize("algo", agents.LEARNERS)
def test_an_update_is_the_same_in_any_units(algo):
    """So whatever it learns at one scale, it learns at all."""
    played, reports = toys.learner_for(algo, in_units(1, 0, 1)), []
    episodes = toys.play(played, in_units(1, 0, 1), 64, np.random.default_rng(0)).episodes
    for feature, offset, reward in ((1, 0, 1), (1000, 5000, 1e-4), (1e-3, 0, 1000)):
        toy = in_units(feature, offset, reward)
        given = dataclasses.replace(
            episodes,
            obs=np.stack([toy.see(obs.argmax(-1), []) for obs in episodes.obs]).astype("f4"),
            state=toy.state(episodes.state),
            reward=reward * episodes.reward,
        )
        reports.append(toys.learner_for(algo, toy).update(given, None, np.random.default_rng(1)))
    assert reports[0] and reports[1:] == [pytest.approx(reports[0], rel=1e-2, abs=1e-4)] * 2


@pytest.mark.parametrize("algo", ["mappo", "qmix", "maddpg"])
def test_it_learns_in_odd_units_and_its_statistics_are_saved(algo, tmp_path):
    toy = in_units(1000, 5000, 1e-4)
    first, second = (toys.learner_for(algo, toy, seed) for seed in (0, 1))
    assert learns(first, toy, 0.95e-4)
    bundles.write(tmp_path / "state", first.state_dict())
    second.load_state_dict(bundles.read(tmp_path / "state"))
    assert toys.greedy_return(second, toy) > 0.95e-4
    assert toys.practise(first, toy, 1) == toys.practise(second, toy, 1)
    assert_same_state(first.state_dict(), second.state_dict())


def test_a_running_scale_standardises_and_keeps_rare_values_apart():
    scale = RunningScale(np.arange(4), np.array([True, True, True, False]), 4, on=True)
    values = torch.tensor([[10.0, 7, 0, 0], [30, 7, 0, 4]]).repeat(500, 1)
    values[0, 2], values[-2:] = 100, torch.nan
    for part, real in zip(values.split(300), (torch.arange(1000) < 998).split(300), strict=True):
        scale.observe(part, real)
    found = scale(torch.tensor([[30.0, 7, 100, 0], [10, 7, 60, 4]]))
    torch.testing.assert_close(
        found, torch.tensor([[1.0, 0, 5, 0], [-1, 0, 3, 1]]), atol=0.01, rtol=0
    )


def test_a_policy_is_scaled_as_it_was_when_saved():
    toy = in_units(1000, 5000, 1)
    on, off = (toys.learner_for("mappo", toy, normalise=each) for each in (True, False))
    toys.practise(on, toy, 1)
    states, obs = [each.policy.state_dict() for each in (on, off)], torch.full((1, 2, 3), 5500.0)
    expected = on.policy.seen(obs)
    off.policy.load_state_dict(states[0])
    on.policy.load_state_dict(states[1])
    assert torch.equal(off.policy.seen(obs), expected) and torch.equal(on.policy.seen(obs), obs)


def bands():
    """A grey picture with a bright band in one of three places."""

    def see(cue, past):
        return 100 + 155 * np.eye(3)[cue].repeat(36, -1)

    return toys.Toy(see, lambda cue, past: (past[-1] == cue).mean(1), 3, picture=(6, 6, 3))


@pytest.mark.parametrize("algo", ["mappo", "acktr", "qmix", "maddpg"])
def test_it_learns_from_pictures_that_stay_bytes(algo):
    toy = bands()
    learner = toys.learner_for(algo, toy, encoder=ConvEncoder)
    assert learns(learner, toy, 0.95, 21, 32)
    if algo == "qmix":
        assert learner.replay.state_dict()["columns"]["obs"].dtype == np.uint8
        toys.assert_export_acts_the_same(learner.policy, toy.spec)


def test_a_learner_of_your_own_is_given_pictures_as_floats(examples):
    assert toys.practise(toys.learner_for("reinforce:Reinforce", bands()), bands(), 1)


def test_large_pictures_shrink_the_batch_and_grow_the_replay():
    toy, rng = bands(), np.random.default_rng(0)
    sizes = {"replay_mb": 0.01, "picture_steps": 100, "picture_batch_mb": 5 * 4 * 2 * 108 / 1e6}
    toys.practise(learner := toys.learner_for("maac", toy, **sizes), toy, 1)
    assert len(learner.replay.draw(rng)) == 5
    assert len(learner.replay.state_dict()["columns"]["obs"]) == 100
    pistons = {"agents": 20, "obs_size": 84 * 84 * 3, "limit": 125, "picture": (84, 84, 3)}
    assert assembly.default_worlds(dataclasses.replace(toy.spec, **pistons)) == 2


@pytest.mark.parametrize(
    ("algo", "own"), [*((algo, False) for algo in OWN), ("ippo", True), ("iql", True)]
)
def test_agents_serve_the_sum_unless_told_to_serve_themselves(algo, own):
    """Action 1 earns an agent 1, and costs its teammate 3."""
    toy = toys.Toy(
        toys.seats, lambda cue, past: past[-1] - 3 * past[-1][:, ::-1], 2, team_reward=False
    )
    toys.practise(learner := toys.learner_for(algo, toy, own_rewards=own), toy, 15)
    assert toys.greedy_return(learner, toy) == (-4 if own else 0)


def test_the_learners_of_a_format_1_run_keep_their_ways():
    found = migrations.upgraded({"algo": "mappo,maddpg", "curriculum": "none"})
    assert not any(
        found[name] for name in ("ppo.normalise", "ppo.part_twins", "maddpg.critic_state")
    )
    assert found["maddpg.own_rewards"] and not {"ppo.own_rewards", "q.normalise"} & found.keys()


def test_own_rewards_are_refused_where_they_would_be_ignored():
    world, own = envs.make("spread"), {"own_rewards": True}
    assert assembly.resolved(Config(algo="mappo,ippo", ppo=own), world).ppo.own_rewards
    with pytest.raises(UserError, match="vdn values the whole team"):
        assembly.resolved(Config(algo="vdn,ippo", q=own), world)


@pytest.mark.parametrize("algo", agents.LEARNERS)
def test_every_central_critic_and_mixer_reads_the_state(algo):
    toy = toys.cue_game(state=lambda cue: cue)
    first, second = (toys.learner_for(algo, toy) for _ in range(2))
    episodes = toys.play(first, toy, 64, np.random.default_rng(0)).episodes
    other = dataclasses.replace(episodes, state=2 - episodes.state)
    found = first.update(episodes, None, np.random.default_rng(1))
    same = found == second.update(other, None, np.random.default_rng(1))
    assert same == (algo in ("ippo", "iql", "vdn"))
