import dataclasses

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import selfplay
from selfplay.agents.actor_critic import experience, lessons
from selfplay.agents.augment import permuted
from selfplay.agents.perceptron import layer_by_layer
from selfplay.agents.ppo import clipped_objective
from selfplay.agents.returns import lambda_returns
from selfplay.agents.rows import Rows
from selfplay.rollout import rollout
from tests import toys
from tests.helpers import assert_same_state, leaves


@pytest.mark.parametrize(
    ("ratio", "advantage", "dual", "expected"),
    [(5, -1, 3, -3), (5, -1, None, -5), (5, 1, 3, 1.2), (0.5, -1, 3, -0.8), (1.331, 1, None, 1.2)],
)
def test_the_clipped_objective(ratio, advantage, dual, expected):
    found = clipped_objective(torch.tensor(float(ratio)), torch.tensor(advantage), 0.2, dual)
    assert found.item() == pytest.approx(expected)


@pytest.mark.parametrize("joint", [False, True])
def test_three_ratios_of_1_1_are_clipped_only_jointly(joint):
    toy = toys.cue_game(team=3)
    learner = toys.learner_for("mappo", toy, joint_ratio=joint, entropy=0)
    rows = experience(
        learner.policy,
        learner.critic,
        toys.play(learner, toy, 8, np.random.default_rng(0)).episodes,
    )
    before = leaves(learner.policy.state_dict())
    report = learner._descend(
        rows.but(log_prob=rows["log_prob"] - np.log(1.1), advantage=torch.ones(8, 3)), None
    )
    assert -report["policy_loss"].item() == pytest.approx(1.2 if joint else 1.1)
    if joint:
        assert_same_state(before, leaves(learner.policy.state_dict()))


def test_cloning_stops_paying_at_a_ratio_of_1_2():
    toy = toys.cue_game()
    learner = toys.learner_for("mappo", toy)
    episodes = toys.play(learner, toy, 8, np.random.default_rng(0)).episodes
    lesson = lessons(learner.policy, episodes, episodes, 1.0)
    gains = [
        learner.policy.judge_beside(lesson, lesson.but(log_prob=lesson["log_prob"] - np.log(r)))[2]
        for r in (1, 1.1, 2)
    ]
    assert [gain.item() for gain in gains] == pytest.approx([1, 1.1, 1.2])


@given(
    st.lists(st.tuples(st.integers(1, 9), st.booleans()), min_size=1, max_size=5),
    st.floats(0, 1),
    st.floats(0, 1),
)
def test_lambda_returns_match_the_recursion(episodes, gamma, lam):
    left = np.concatenate([np.arange(length, -1, -1) for length, _ in episodes])
    ends = (left == 1) & np.repeat(
        [end for _, end in episodes], [length + 1 for length, _ in episodes]
    )
    reward, value = np.random.default_rng(0).normal(size=(2, len(left), 2))
    expected = value.copy()
    for m in np.flatnonzero(left)[::-1]:
        expected[m] = reward[m] + gamma * (not ends[m]) * (
            (1 - lam) * value[m + 1] + lam * expected[m + 1]
        )
    rows = Rows.of({"left": left, "ends": ends}, np.array([length + 1 for length, _ in episodes]))
    found = lambda_returns(rows, torch.tensor(reward), torch.tensor(value), gamma, lam)
    np.testing.assert_allclose(found[left > 0], expected[left > 0], atol=1e-5)


@pytest.mark.parametrize("algo", ["mappo", "qmix"])
def test_recurrent_replay_equals_the_rollout(algo):
    world, rng = selfplay.envs.make("smac:3m"), np.random.default_rng(0)
    policy, acted = toys.learner_for(algo, world, recurrent=True).policy, []
    hook = policy.trunk.head.register_forward_hook(
        lambda layer, inputs, out: acted.append(out.view(-1, 3, 9))
    )
    with layer_by_layer():
        episodes = rollout(world, policy, world.sample(6, rng), rng).episodes
    hook.remove()
    assert len(acted) == episodes.length.max()
    assert len(set(episodes.length)) > 1
    rows = Rows.of(episodes.unpadded(), episodes.length + 1)
    replayed = policy.values(rows) if algo == "qmix" else policy.trunk(rows["obs"], rows.lengths)
    for t, outputs in enumerate(acted):
        torch.testing.assert_close(
            replayed[(rows["time"] == t) & (rows["left"] > 0)], outputs, atol=1e-5, rtol=0
        )


@pytest.mark.parametrize("recurrent", [False, True])
def test_only_a_recurrent_learner_remembers_a_cue(recurrent):
    toy = toys.Toy(
        see=lambda cue, past: np.eye(3)[cue] * (not past),
        pay=lambda cue, past: (len(past) == 3) * (past[-1] == cue).mean(1),
        actions=3,
        steps=3,
    )
    toys.practise(learner := toys.learner_for("ippo", toy, recurrent=recurrent), toy, 40)
    assert toys.greedy_return(learner, toy) == (1 if recurrent else pytest.approx(1 / 3, abs=0.08))


def test_the_policy_ignores_the_order_of_landmarks_in_spread():
    world, rng = selfplay.envs.make("spread"), np.random.default_rng(0)
    policy, tasks = toys.learner_for("mappo", world).policy, world.sample(20, rng)
    mixed = dataclasses.replace(tasks, landmarks=tasks.landmarks[:, [2, 0, 1]])
    first, second = (rollout(world, policy, each, None).episodes for each in (tasks, mixed))
    assert (first.obs != second.obs).any()
    assert (first.actions == second.actions).all()


@pytest.mark.parametrize("recurrent", [False, True])
def test_after_a_permutation_an_attack_still_aims_at_the_same_unit(recurrent):
    world, rng = selfplay.envs.make("smac:2s3z"), np.random.default_rng(0)
    policy = toys.learner_for("mappo", world, recurrent=recurrent).policy
    rows = policy.choices(policy.rows(rollout(world, policy, world.sample(4, rng), rng).episodes))
    before, mixed = leaves(rows.columns), permuted(rows, world.spec, rng)
    assert_same_state(before, leaves(rows.columns))
    attacks, targets = rows["actions"] >= 6, []
    for each in (rows, mixed):
        enemies = each["obs"][..., 4:44].unflatten(-1, (5, 8))
        assert torch.equal(enemies[..., 0] > 0, each["available"][..., 6:])
        targets.append(enemies[attacks][range(attacks.sum()), each["actions"][attacks] - 6])
    assert torch.equal(*targets)
    assert (mixed["actions"] != rows["actions"])[attacks].any()
    assert torch.equal(mixed["actions"][~attacks], rows["actions"][~attacks])
