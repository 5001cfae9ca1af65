"""Learners with a replay state their slopes by hand. Here PyTorch derives them from the losses."""

import contextlib
import copy

import numpy as np
import pytest
import torch
from torch.nn.functional import one_hot

import selfplay
from selfplay.agents import threads
from selfplay.agents.base import weighted_mean
from selfplay.agents.ddpg import DDPG
from selfplay.agents.distributions import chosen, gumbel, masked
from selfplay.agents.layers import with_ids
from selfplay.agents.off_policy import replayed_step, summed
from selfplay.agents.perceptron import layer_by_layer
from selfplay.agents.pullback import flat_gradient
from selfplay.agents.returns import lambda_returns
from selfplay.rollout import rollout
from tests import toys

NAMES = "obs", "state", "available", "alive", "actions", "reward", "time", "left", "ends", "shown"
either_way = pytest.mark.parametrize("way", [contextlib.nullcontext, layer_by_layer])


def trained(algo, env, options, **changes):
    """A few steps in, so that its targets and priorities differ, and with demonstrations."""
    world, rng = selfplay.envs.make(env, **options), np.random.default_rng(0)
    changes |= {"priority": 0.6, "learning_starts": 0, "updates_per_step": 0.02, "cloning": 0.7}
    learner = toys.learner_for(algo, world, hidden=16, batch=80, **changes)
    played = [rollout(world, learner.policy, world.sample(12, rng), rng) for _ in range(2)]
    learner.update(*(each.episodes for each in played), rng)
    return learner


def assert_gradient(found, loss, network):
    expected = flat_gradient([loss], list(network.parameters())).numpy()
    np.testing.assert_allclose(found, expected, atol=1e-4 * np.abs(expected).max(), rtol=1e-3)


@either_way
@pytest.mark.parametrize(
    ("algo", "env", "changes"),
    [
        ("qmix", "smac:3m", {}),
        ("qmix", "spread", {"recurrent": False, "dueling": True}),
        ("vdn", "spread", {}),
        ("iql", "smac:3m", {}),
        ("ow-qmix", "spread", {}),
        ("cw-qmix", "smac:3m", {}),
    ],
    ids=str,
)
def test_value_learners_descend_their_loss(algo, env, changes, way, monkeypatch):
    learner, weighted = trained(algo, env, {}, margin=0.3, **changes), "-" in algo
    monkeypatch.setattr(threads, "JOB", 1)
    parts, [whole] = (learner.replay.draw(np.random.default_rng(1), cost) for cost in (1, 0))
    assert len(parts) > 1
    with way():
        found = summed(lambda part: learner.gradients((-2, 0.5), part), parts)

    rows, settings = whole.rows(*NAMES, "weight"), learner.settings
    actions, weight, count = rows["actions"], rows["weight"], rows["available"].shape[-1]
    state = rows["state"] if rows["state"].numel() else rows["obs"].flatten(1)
    last = one_hot(actions.roll(1, 0), count) * (rows["time"] > 0)[:, None, None]

    def values(team):
        outputs = team.agents.trunk(with_ids(rows["obs"], last), rows.lengths)
        mean = outputs[..., 1:].mean(-1, keepdim=True)
        return outputs[..., :1] + outputs[..., 1:] - mean if settings.dueling else outputs

    def worth(team, actions):
        return team.mixer(chosen(values(team), actions), state)

    online = learner.team if weighted else learner.team.online
    greedy = masked(values(online), rows["available"]).argmax(-1)
    ahead = worth((learner.critic if weighted else learner.team).target, greedy).clamp(-2, 0.5)
    reward = rows["reward"] if algo == "iql" else rows["reward"].mean(1, keepdim=True)
    returns = lambda_returns(rows, reward, ahead, settings.gamma, settings.td_lambda)
    error = worth(online, actions) - returns
    likely_best = (actions == greedy).all(1, keepdim=True) | (returns > ahead)
    counts = {"ow-qmix": error < 0, "cw-qmix": likely_best}.get(algo, torch.tensor(True))
    td_loss = weighted_mean(torch.where(counts, 1, settings.alpha) * error.square(), weight)
    rivals = masked(values(online) + 0.3 * (1 - one_hot(actions, count)), rows["available"])
    shortfall = (rivals.amax(-1) - chosen(values(online), actions)) * rows["shown"][:, None]
    assert_gradient(found["gradient"], td_loss + 0.7 * weighted_mean(shortfall, weight), online)
    assert found["value_loss"] == pytest.approx(td_loss.item(), rel=1e-4)
    errors, real = np.concatenate([part.error for part in parts]), whole["left"] > 0
    np.testing.assert_allclose(errors[real], error.detach()[real], atol=1e-4)
    if weighted:
        free = learner.critic.online
        loss = weighted_mean((worth(free, actions) - returns).square(), weight)
        assert_gradient(found["critic_gradient"], loss, free)


@either_way
@pytest.mark.parametrize(
    ("algo", "env", "options"),
    [
        ("maddpg", "smac:3m", {}),
        ("maddpg", "landmarks", {"continuous": True, "agents": 4}),
        ("maddpg", "spread", {"agents": 1}),
        ("bicnet", "smac:3m", {}),
    ],
    ids=str,
)
def test_ddpg_descends_its_losses(algo, env, options, way):
    learner = trained(algo, env, options, output_penalty=0.05)
    member = learner.members[0] if algo == "maddpg" else learner
    actor, critic, replay = member.actor, learner.critic, member.replay
    steps, rng = [], np.random.default_rng(1)
    actor.step = critic.step = steps.append
    [batch] = replay.draw(twin := copy.deepcopy(rng))
    with way():
        report = replayed_step(DDPG(actor, critic, replay, learner.policy), rng)

    rows, [stream] = batch.rows(*NAMES, "next_obs", "next_available", "weight"), twin.spawn(1)
    obs, continuous, weight = rows["obs"], "continuous" in options, rows["weight"]

    def relaxed(outputs, available):
        if continuous:
            return outputs.tanh()
        soft = masked(outputs + torch.tensor(gumbel(outputs.shape, stream)), available).softmax(-1)
        return one_hot(soft.argmax(-1), soft.shape[-1]) + soft - soft.detach()

    following = relaxed(actor.target(rows["next_obs"]), rows["next_available"])
    ahead = critic.target(rows["next_obs"], following, None) * ~rows["ends"][:, None]
    taken = torch.tensor(learner.policy.code.encode(batch["actions"]))
    error = critic.online(obs, taken, None) - rows["reward"] - replay.settings.gamma * ahead
    value_loss, outputs = weighted_mean(error.square(), weight), actor.online(obs)
    cloning = (outputs.tanh() - taken).square().sum(-1)
    if not continuous:
        cloning = -chosen(masked(outputs, rows["available"]).log_softmax(-1), rows["actions"])
    losses = 0.05 * outputs.square().mean(-1) + 0.7 * rows["shown"][:, None] * cloning
    losses = losses - critic.online(obs, relaxed(outputs, rows["available"]), taken)
    policy_loss = weighted_mean(losses, weight * rows["alive"])
    assert_gradient(steps[0], value_loss, critic.online)
    assert_gradient(steps[1], policy_loss, actor.online)
    expected = value_loss.item(), policy_loss.item()
    assert (report["value_loss"], report["policy_loss"]) == pytest.approx(expected, rel=1e-4)
