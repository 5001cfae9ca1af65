import dataclasses

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import selfplay
from selfplay.agents import threads
from selfplay.agents.actor_critic import experience, lessons
from selfplay.agents.augment import permuted
from selfplay.agents.base import weighted_mean
from selfplay.agents.episodes import step_indices
from selfplay.agents.objective import Objective, loss_slopes
from selfplay.agents.perceptron import layer_by_layer
from selfplay.agents.returns import lambda_returns
from selfplay.agents.rows import Rows
from selfplay.agents.steps import Steps
from selfplay.rollout import rollout
from tests import toys
from tests.helpers import assert_same_state, leaves


def objective_of(ratios, advantage, own=1, **terms):
    """The gain of one step of a team, and its slope in each log-probability."""
    logs, ones = np.log(np.float32([ratios])), np.ones((1, len(ratios)), np.float32)
    terms = tuple(Objective(0.0, 0.2, **terms))
    slope, _, report = loss_slopes(terms, logs, ones, advantage * ones, ones / ones.size, own)
    return -report[0], -slope[0]


@pytest.mark.parametrize(
    ("ratio", "advantage", "dual", "gain", "slope"),
    [
        (5, -1, 3.0, -3, 0),
        (5, -1, np.inf, -5, -5),
        (5, 1, 3.0, 1.2, 0),
        (0.5, -1, 3.0, -0.8, 0),
        (0.5, 1, 3.0, 0.5, 0.5),
    ],
)
def test_the_clipped_objective(ratio, advantage, dual, gain, slope):
    found = objective_of([ratio], advantage, dual_clip=dual)
    assert (found[0], *found[1]) == pytest.approx((gain, slope))


@pytest.mark.parametrize("joint", [False, True])
def test_three_ratios_of_1_1_are_clipped_only_jointly(joint):
    gain, slopes = objective_of([1.1] * 3, 1, joint=joint)
    assert gain == pytest.approx(1.2 if joint else 1.1)
    assert slopes == pytest.approx([0 if joint else 1.1 / 3] * 3)


def test_cloning_stops_paying_at_a_ratio_of_1_2():
    slopes = objective_of([0.1, 1, 1.1, 1.3], 4, own=0, joint=True)[1]
    assert slopes == pytest.approx([0.1, 1, 1.1, 0])


@pytest.mark.parametrize("job", [threads.JOB, 100_000])
@pytest.mark.parametrize(
    ("env", "algo", "changes"),
    [
        ("landmarks", "mappo", {}),
        ("spread", "ippo", {"joint_ratio": True}),
        ("smac:3m", "mappo", {"dual_clip": 1.5}),
        ("smac:3m", "ippo", {"recurrent": True}),
        ("smac:3m", "mappo", {"recurrent": True}),
        ("continuous", "mappo", {}),
    ],
    ids=str,
)
def test_the_gradient_is_that_of_the_loss_written_out_in_pytorch(
    env, algo, changes, job, monkeypatch
):
    monkeypatch.setattr(threads, "JOB", job)
    world = selfplay.envs.make(env.replace("continuous", "rooms"), continuous=env == "continuous")
    rng, learner = np.random.default_rng(0), toys.learner_for(algo, world, hidden=16, **changes)
    actor, critic, settings = learner.policy, learner.critic, learner.settings
    played, other = (rollout(world, actor, world.sample(n, rng), rng).episodes for n in (70, 9))
    own, shown = batch = learner.practice.material(
        experience(actor, critic, played), lessons(actor, played, other, 30.0)
    )
    assert (len(own), len(shown)) == (played.steps, other.steps)
    learner.practice.gradients(batch)  # notes the odds
    own.table["log_prob"] += rng.normal(0, 0.3, own.table["log_prob"].shape)
    gradients, report = learner.practice.gradients(batch)

    names = "obs", "available", "actions", "acting", "advantage", "log_prob"
    rows, lesson = own.rows(*names, "state", "target"), shown.rows(*names)
    with layer_by_layer():
        (log_prob, entropy), cloned = actor.judge(rows), actor.judge(lesson)[0]
        value_loss = (critic(rows) - rows["target"]).square().mean()
    ratio, advantage = (log_prob - rows["log_prob"]).exp(), rows["advantage"]
    if settings.joint_ratio:
        ratio, advantage = ratio.prod(1, keepdim=True), advantage.mean(1, keepdim=True)
    gain = torch.minimum(ratio * advantage, ratio.clamp(0.8, 1.2) * advantage)
    if settings.dual_clip:
        gain = torch.where(advantage < 0, gain.maximum(settings.dual_clip * advantage), gain)
    gain, entropy = (weighted_mean(x.expand_as(entropy), rows["acting"]) for x in (gain, entropy))
    cloned = (cloned - lesson["log_prob"]).exp().clamp(max=1.2) * lesson["advantage"]
    loss = value_loss / 2 - gain - settings.entropy * entropy
    expected = learner.optimiser.gradient(loss - weighted_mean(cloned, lesson["acting"]))
    np.testing.assert_allclose(np.concatenate(gradients), expected, atol=2e-5, rtol=1e-3)
    losses = [each.item() for each in (-gain, entropy, value_loss)]
    assert [*report[:2], report[3]] == pytest.approx(losses, rel=1e-3, abs=1e-5)


@pytest.mark.parametrize("recurrent", [False, True])
@pytest.mark.parametrize("minibatches", [1, 3, 500])
def test_ratios_are_to_the_actor_that_played(recurrent, minibatches):
    world, rng = selfplay.envs.make("landmarks"), np.random.default_rng(0)
    learner = toys.learner_for("mappo", world, recurrent=recurrent)
    actor, practice = learner.policy, learner.practice
    played, other = (rollout(world, actor, world.sample(n, rng), rng).episodes for n in (4, 9))
    own = experience(actor, learner.critic, played)
    both = [practice.material(own, lessons(actor, played, other, 1.0)) for _ in range(2)]
    with torch.no_grad():
        before = [actor.judge(steps.rows("obs", "available", "actions"))[0] for steps in both[0]]
    assert practice.run(both * 2, minibatches, learner.optimiser.step_along, rng)["kl"] > 0
    for material in both:
        torch.testing.assert_close([torch.tensor(each["log_prob"]) for each in material], before)


@given(st.lists(st.integers(1, 5), min_size=1, max_size=9), st.integers(1, 12), st.booleans())
def test_minibatches_hold_every_step_once_and_episodes_whole(lengths, count, whole):
    time, episode = step_indices(np.array(lengths))
    steps = Steps({"time": time}, np.arange(len(time)), np.array(lengths) if whole else None)
    batches = steps.shuffled(np.random.default_rng(0)).split(count)
    assert sorted(np.concatenate([batch.index for batch in batches])) == list(range(len(episode)))
    for batch in batches * whole:
        assert list(batch["time"]) == list(step_indices(batch.lengths)[0])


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
    given = [torch.tensor(each, requires_grad=True) for each in (reward, value)]
    assert torch.autograd.gradcheck(
        lambda *x: lambda_returns(rows, *x, gamma, lam), given, fast_mode=True
    )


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
    rows = episodes.unpadded()
    inputs = policy.inputs(rows) if algo == "qmix" else rows["obs"]
    [replayed] = policy.trunk.pullback(inputs, episodes.length + 1).results
    for t, outputs in enumerate(acted):
        found = replayed[(rows["time"] == t) & (rows["left"] > 0)]
        np.testing.assert_allclose(found, outputs, atol=1e-5, rtol=0)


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
    rows = policy.rows(rollout(world, policy, world.sample(4, rng), rng).episodes)
    before, mixed = leaves(rows.columns), permuted(rows, world.spec, recurrent, rng)
    assert_same_state(before, leaves(rows.columns))
    attacks, targets = rows["actions"] >= 6, []
    for each in (rows, mixed):
        enemies = each["obs"][..., 4:44].unflatten(-1, (5, 8))
        assert torch.equal(enemies[..., 0] > 0, each["available"][..., 6:])
        targets.append(enemies[attacks][range(attacks.sum()), each["actions"][attacks] - 6])
    assert torch.equal(*targets)
    assert (mixed["actions"] != rows["actions"])[attacks].any()
    assert torch.equal(mixed["actions"][~attacks], rows["actions"][~attacks])
