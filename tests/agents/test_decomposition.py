import numpy as np
import pytest
import torch

from selfplay import Config, UserError, envs
from selfplay.agents.data import on_policy
from selfplay.agents.resizing import carry_over
from selfplay.engine import assembly
from tests import toys
from tests.helpers import assert_same_state


def crowd(team):
    """Each agent should name its cue, and then sees whether it did. The team earns the share."""

    def see(cue, past):
        named = past[-1] == cue if past else np.zeros(cue.shape)
        return np.concatenate([np.eye(3)[cue], named[..., None]], -1)

    return toys.Toy(see, lambda cue, past: (past[-1] == cue).mean(1), 3, steps=2, team=team)


def test_each_agent_is_paid_what_it_added_and_the_mean_is_kept():
    toy, rng = crowd(8), np.random.default_rng(0)
    learner = toys.learner_for("ippo", toy, decompose=True)
    rows = on_policy.rows_of(learner.policy, toys.play(learner, toy, 200, rng).episodes)
    for _ in range(30):
        found = learner.decomposition.rewards(rows)
    real, added = rows["left"] > 0, rows["obs"][..., :3].argmax(-1) == rows["actions"]
    torch.testing.assert_close(found[real], added[real].float(), rtol=0, atol=0.05)
    torch.testing.assert_close(found.mean(1), rows["reward"].mean(1))


def test_a_large_team_learns_sooner():
    toy, returns = crowd(100), []
    for decompose in (False, True):
        learner = toys.learner_for("ippo", toy, decompose=decompose, optimiser="adam")
        toys.practise(learner, toy, 6, 8)
        returns.append(toys.play(learner, toy, 20, np.random.default_rng(1)).outcomes.reward.mean())
    assert returns[0] < 1 and returns[1] > 1.8


def test_it_is_saved_and_carried_over_to_another_team():
    small, large = crowd(4), crowd(6)
    learner, loaded, grown = (
        toys.learner_for("ippo", toy, seed, decompose=True)
        for seed, toy in enumerate((small, small, large))
    )
    toys.practise(learner, small, 1)
    loaded.load_state_dict(learner.state_dict())
    carry_over(learner, small.spec, grown, large.spec)
    assert_same_state(*(each.decomposition.trunk.state_dict() for each in (learner, grown)))
    assert toys.practise(learner, small, 2) == toys.practise(loaded, small, 2)


def test_it_is_refused_where_it_would_be_undone():
    for section in ("ppo", "alice"):
        config = Config(teacher_algo="mappo", **{section: {"decompose": True}})
        with pytest.raises(UserError, match=rf"mappo values the whole team.*{section}\.decompose"):
            assembly.resolved(config, envs.make("landmarks"))
    for other in ("own_rewards", "joint_ratio"):
        with pytest.raises(ValueError, match=other):
            toys.learner_for("ippo", crowd(2), decompose=True, **{other: True})
