"""Small problems on which each algorithm's answer can be worked out by hand."""

import dataclasses
import math

import numpy as np
import pytest
import torch

from selfplay.agents.algorithms.a2c import a2c_loss
from selfplay.agents.algorithms.acktr import KFAC
from selfplay.agents.algorithms.liir import meta_objective
from selfplay.agents.algorithms.qmix import margin_loss
from selfplay.agents.data import on_policy
from selfplay.agents.layers import with_ids
from selfplay.agents.perceptron import linear
from selfplay.agents.rows import Rows
from tests import toys
from tests.helpers import assert_same_state, leaves

UNIFORM = {"epsilon": 1.0, "recurrent": False, "td_lambda": 0.0, "gamma": 0.99, "batch": 128}


def two_step_game():
    """Agent 0 picks game A, in which anything pays 7, or B, which pays [[0, 1], [1, 8]]."""

    def see(cue, past):
        stage = 1 + past[0][:, 0] if past else np.zeros(len(cue), int)
        return np.eye(3)[stage][:, None].repeat(2, 1)

    def pay(cue, past):
        in_b = np.array([[0, 1], [1, 8]])[past[-1][:, 0], past[-1][:, 1]]
        return (len(past) == 2) * np.where(past[0][:, 0], in_b, 7)

    return toys.Toy(see, pay, actions=2, steps=2)


@pytest.mark.parametrize(
    ("algo", "best", "first_values"), [("qmix", 8, (6.93, 7.92)), ("vdn", 7, (6.93, 6.435))]
)
def test_qmix_gets_8_where_vdn_gets_7(algo, best, first_values):
    toy = two_step_game()
    learner = toys.learner_for(algo, toy, **UNIFORM)
    toys.practise(learner, toy, 70)
    assert toys.greedy_return(learner, toy) == best
    rows = Rows.of(toys.play(learner, toy, 1, None).episodes.unpadded(), np.array([3]))
    q = learner.policy.q_values(learner.policy.inputs(rows), rows.lengths)
    q_tot = [learner.team.online.q_tot(q, torch.tensor([[game, 0]] * 3), rows) for game in (0, 1)]
    assert [each[0, 0].item() for each in q_tot] == pytest.approx(first_values, abs=0.4)


@pytest.mark.parametrize(("algo", "best"), [("qmix", 0), ("ow-qmix", 8), ("cw-qmix", 8)])
def test_weighted_qmix_solves_the_matrix_game_that_qmix_fails(algo, best):
    toy, found = toys.matrix_game([[8, -12, -12], [-12, 0, 0], [-12, 0, 0]]), []
    for seed in range(3):
        toys.practise(learner := toys.learner_for(algo, toy, seed, **UNIFORM), toy, 80, seed=seed)
        found.append(toys.greedy_return(learner, toy))
        if found == [best, best]:  # the third could not move the median
            break
    assert np.median(found) == best


def test_the_margin_loss_is_the_shortfall_from_beating_every_available_action():
    q = torch.tensor([[1.0, 0.0, 9.0], [1.0, 0.9, 9.0], [1.0, 2.0, 9.0], [1.0, 2.0, 9.0]])[:, None]
    columns = {"actions": np.zeros((4, 1), int), "demonstrated": np.arange(4)[:, None] < 3}
    batch = Rows.of(columns | {"available": np.tile([True, True, False], (4, 1, 1))}, None)
    assert margin_loss(q, batch, 0.3).ravel().tolist() == pytest.approx([0, 0.2, 1.3, 0], abs=1e-6)


@pytest.mark.parametrize("algo", ["ow-qmix", "cw-qmix"])
def test_weighted_qmix_weights_the_margin_as_it_does_the_td_error(algo):
    """Every step is overestimated and not greedy, so both terms shrink by α."""
    toy, found = toys.Toy(toys.blind, lambda cue, past: -50, actions=2), []
    for alpha in (1.0, 0.1):
        learner = toys.learner_for(algo, toy, alpha=alpha, cloning=100.0, margin=1.0)
        greedy = toys.play(learner, toy, 4, None).episodes
        other = dataclasses.replace(greedy, actions=1 - greedy.actions)
        learner.replay.add(other, other)
        loss, report = learner.loss(learner.replay.draw(np.random.default_rng(0)))
        margin = loss - report["value_loss"] - report["critic_loss"]
        found.append(np.array([report["value_loss"].item(), margin.item()]))
    assert found[0].min() > 10
    assert found[1] == pytest.approx(0.1 * found[0], rel=1e-3)


def test_epsilon_falls_in_a_line_with_the_learners_own_steps_and_then_stays():
    toy, rng, found = toys.matrix_game([[0, 0], [0, 0]]), np.random.default_rng(0), []
    learner = toys.learner_for("qmix", toy, epsilon=0.2, epsilon_steps=400, updates_per_step=0)
    greedy = toys.play(learner, toy, 1, None).episodes.actions
    for _ in range(6):
        strayed = (toys.play(learner, toy, 4000, rng).episodes.actions != greedy).mean()
        found.append(learner.policy.epsilon.item())
        assert strayed == pytest.approx(found[-1] / 2, abs=0.02)
        episodes = toys.play(learner, toy, 100, rng).episodes
        learner.update(episodes, episodes, rng)
    assert found == pytest.approx([1, 0.8, 0.6, 0.4, 0.2, 0.2])


def test_the_meta_gradient_of_liir_equals_finite_differences():
    """One state and two actions, the first paying 1. Two samples, one of each, give exact means."""

    def gain(eta):
        theta = {"logit": torch.zeros((), dtype=torch.float64, requires_grad=True)}
        paid, signs = torch.tensor([[1.0], [0.0]]).double(), torch.tensor([[1.0], [-1.0]]).double()

        def log_probs(weights):
            return torch.nn.functional.logsigmoid(signs * weights["logit"])

        return meta_objective(
            log_probs, theta, paid + eta[:, None], paid, torch.ones(2, 1), step=1.0
        )

    eta = torch.zeros(2, dtype=torch.float64, requires_grad=True)
    assert gain(eta).item() == pytest.approx(1 / (1 + math.exp(-0.25)))
    assert torch.autograd.grad(gain(eta), eta)[0].tolist() == pytest.approx(
        [0.0615, -0.0615], abs=1e-4
    )
    assert torch.autograd.gradcheck(gain, eta)


def test_liir_learns_to_reward_what_helps_the_team():
    toy = toys.Toy(toys.blind, lambda cue, past: (past[-1] == 0).sum(1), actions=2)
    toys.practise(learner := toys.learner_for("liir", toy), toy, 15)
    helpful, idle = learner.intrinsic(torch.ones(2, 2, 1), torch.tensor([[0, 0], [1, 1]]))
    assert (helpful > idle + 0.1).all()


@pytest.mark.parametrize(
    ("entropy", "size", "alpha"), [(None, 1, 0.1), (None, 0, 0.003), (0.0, 1, 0.0)]
)
def test_maacs_temperature_follows_the_size_of_rewards_unless_it_is_set(entropy, size, alpha):
    learner = toys.learner_for("maac", toys.cue_game(), entropy=entropy)
    batch = {"reward": size * torch.tensor([[1.0], [-7.0]])}
    assert float(learner.temperature(batch)) == pytest.approx(alpha)


def test_maac_finds_the_soft_optimum_from_lopsided_replay():
    toy = toys.Toy(toys.blind, lambda cue, past: (past[-1] == 0).sum(1), actions=2)
    rng = np.random.default_rng(0)
    learner = toys.learner_for("maac", toy, entropy=1.0, batch=256, output_penalty=0)
    for _ in range(80):
        actions = (rng.random((1, 64, 2)) < 0.9).astype(int)
        reward = (actions == 0).sum(2, keepdims=True).repeat(2, 2).astype(np.float32)
        episodes = toys.play(learner, toy, 64, rng).episodes
        learner.update(dataclasses.replace(episodes, actions=actions, reward=reward), None, rng)
    obs = torch.ones(2, 2, 1)
    assert learner.policy.trunk(obs).softmax(-1)[0, 0, 0].item() == pytest.approx(0.731, abs=0.03)
    values = learner.critic.online(obs, torch.tensor([[0, 1], [1, 1]]))
    assert torch.equal(values[0, 0], values[1, 0])
    assert (values[0, 1] - values[1, 1]).tolist() == pytest.approx([1, 1], abs=0.2)


@pytest.mark.parametrize("speaker", [0, 1])
def test_bicnet_passes_a_bit_either_way_and_maddpg_cannot(speaker):
    toy = toys.Toy(
        see=lambda cue, past: ((2.0 * (cue > 0) - 1) * (np.arange(2) == speaker))[..., None],
        pay=lambda cue, past: past[-1][:, 1 - speaker] == cue[:, speaker],
        actions=2,
    )
    toy.sample = lambda count, rng: toys.Tasks.bare(rng.integers(2, size=(count, 2)), 1)
    report = toys.practise(talking := toys.learner_for("bicnet", toy), toy, 70)
    toys.practise(silent := toys.learner_for("maddpg", toy), toy, 30)
    assert toys.greedy_return(talking, toy) == 1
    assert toys.greedy_return(silent, toy) == pytest.approx(0.5, abs=0.08)
    assert report["value"] <= 1


def bowl():
    def pay(cue, past):
        first, second = past[-1][..., 0].T
        return -((first + second - 1) ** 2) - (first - second) ** 2

    return toys.Toy(toys.seats, pay, actions=1, bounds=(-1, 1))


@pytest.mark.parametrize("noise", ["gaussian", "ou", "parameter"])
def test_maddpg_finds_the_bottom_of_a_bowl(noise):
    toys.practise(learner := toys.learner_for("maddpg", bowl(), noise=noise), bowl(), 120)
    assert toys.play(learner, bowl(), 1, None).episodes.actions.ravel() == pytest.approx(
        [0.5, 0.5], abs=0.12
    )


@pytest.mark.parametrize("replaying", [False, True])
def test_the_critic_of_maddpg_sees_own_encoding_beside_the_mean_of_teammates(replaying):
    toy, rng = toys.cue_game(team=3), np.random.default_rng(0)
    critic = toys.learner_for("maddpg", toy).critic.online
    obs, actions, replayed = torch.tensor(rng.normal(size=(3, 5, 3, 3)), dtype=torch.float32)
    own = critic.embed(with_ids(obs, actions))
    mates = critic.embed(with_ids(obs, replayed)) if replaying else own
    expected = critic.head(torch.cat([own, (mates.roll(1, 1) + mates.roll(2, 1)) / 2], -1))
    found = critic(
        Rows({"obs": obs, "state": torch.empty(5, 0)}, None),
        actions,
        replayed if replaying else None,
    )
    torch.testing.assert_close(found, expected[..., 0])


def test_maddpgs_one_value_for_the_team_is_the_bowl_in_both_agents_actions():
    toys.practise(learner := toys.learner_for("maddpg", bowl(), joint_critic=True), bowl(), 120)
    obs = torch.tensor(toys.play(learner, bowl(), 3, None).episodes.obs[0])
    actions = torch.tensor([[0.5, 0.5], [0.1, 0.5], [0.5, 0.1]])[..., None]
    values = learner.critic.online(Rows({"obs": obs}, None), actions)
    assert values.shape == (3, 1) and toys.greedy_return(learner, bowl()) > -0.05
    assert values[:, 0].tolist() == pytest.approx([0, -0.32, -0.32], abs=0.1)


def test_each_sub_policy_plays_a_third_and_learns_from_its_own_episodes_alone():
    toy, rng = toys.cue_game(steps=3), np.random.default_rng(0)
    learner = toys.learner_for("maddpg", toy, ensemble=3, updates_per_step=0.002)
    policy, memory = learner.policy, learner.policy.first_memory(900)
    obs, available = np.zeros((900, 2, 3), np.float32), np.ones((900, 2, 3), bool)
    drawn = [(memory := policy.act(obs, available, memory, rng)[1])[..., 0] for _ in range(3)]
    assert (np.array(drawn) == drawn[0][:, :1]).all()
    assert np.bincount(drawn[0][:, 0].astype(int))[1:] == pytest.approx([300] * 3, abs=45)
    episodes = toys.play(learner, toy, 900, rng).episodes
    before = [leaves(actor.state_dict()) for actor in policy.actors]
    learner.update(episodes.select(episodes.memory[:, 0, 0] == 2), None, rng)
    after = [leaves(actor.state_dict()) for actor in policy.actors]
    assert_same_state({0: before[0], 2: before[2]}, {0: after[0], 2: after[2]})
    assert (before[1]["/head.weight"] != after[1]["/head.weight"]).any()


@pytest.mark.parametrize(("noise", "correlation"), [("gaussian", 0), ("ou", 0.85)])
def test_action_noise_has_its_size_and_memory(noise, correlation):
    toy = toys.Toy(toys.blind, lambda cue, past: 0, actions=1, steps=30, bounds=(-1, 1))
    learner = toys.learner_for("maddpg", toy, noise=noise, noise_scale=0.2)
    *_, before, last = toys.play(learner, toy, 2000, np.random.default_rng(0)).episodes.actions
    assert last.std() == pytest.approx(0.2, abs=0.01)
    assert np.corrcoef(before.ravel(), last.ravel())[0, 1] == pytest.approx(correlation, abs=0.04)


def test_parameter_noise_adapts_until_it_moves_actions_by_the_noise_scale():
    rng, moved = np.random.default_rng(0), []
    learner = toys.learner_for(
        "maddpg", bowl(), noise="parameter", noise_scale=0.4, updates_per_step=0
    )
    clean = toys.play(learner, bowl(), 1, None).episodes.actions
    for _ in range(300):
        episodes = toys.play(learner, bowl(), 2, rng).episodes
        learner.update(episodes, None, rng)
        moved.append(np.sqrt(np.square(episodes.actions - clean).mean()))
    assert np.median(moved[100:]) == pytest.approx(0.4, abs=0.08)


def test_the_gradient_of_a2c_on_a_bandit_is_the_expected_one():
    """Normalised advantages are ±1 at even odds, so the gradient on the paying logit is 0.5."""
    toy = toys.Toy(toys.blind, lambda cue, past: past[-1][:, 0] == 0, actions=2, team=1)
    learner = toys.learner_for("a2c", toy)
    rng, actor = np.random.default_rng(0), learner.policy
    rows = on_policy.rows_of(actor, toys.play(learner, toy, 4000, rng).episodes)
    advantage = on_policy.estimate(learner.critic, rows, rows["reward"], learner.settings).advantage
    [(batch, _)] = on_policy.Minibatches(rows.but(advantage=advantage), None).shuffled(1, rng)
    loss, report = a2c_loss(actor, batch, torch.zeros(()), 0.0)
    loss.backward()
    assert actor.trunk.head.bias.grad.tolist() == pytest.approx([-0.5, 0.5], abs=0.01)
    assert report["entropy"].item() == pytest.approx(math.log(2), abs=1e-3)


@pytest.mark.parametrize("trust_region", [1e9, 0.02])
def test_kfac_solves_least_squares_in_one_step_or_stops_at_the_trust_region(trust_region):
    """For a linear model with unit Gaussian noise, the natural gradient is Newton's step."""
    rng = np.random.default_rng(0)
    inputs = torch.tensor(rng.normal(size=(500, 3)) * [10, 1, 0.1], dtype=torch.float32)
    wanted, layer = inputs @ torch.tensor([[1.0], [-2.0], [3.0]]) + 4, linear(3, 1, 0.0, rng)
    steps = KFAC(layer, 1.0, trust_region, damping=1e-12)
    signs = torch.tensor(rng.choice([-1, 1], (500, 1)))
    steps.measure(lambda: -0.5 * ((out := layer(inputs)) - out.detach() - signs).square())
    (0.5 * (layer(inputs) - wanted).square().mean()).backward()
    steps.step()
    if trust_region > 1:
        assert [*layer.weight[0].tolist(), layer.bias.item()] == pytest.approx(
            [1, -2, 3, 4], abs=0.01
        )
    else:
        assert 0.5 * layer(inputs).square().mean().item() == pytest.approx(trust_region, rel=0.01)
