import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

import selfplay
from selfplay.agents.networks.actor import Actor
from selfplay.agents.networks.sets import SetEncoder
from selfplay.agents.rows import Rows
from selfplay.agents.settings import PPOSettings

SPEC = selfplay.envs.make("smac:3m").spec


class Talking(nn.Linear):
    def __init__(self, spaces, inputs, hidden, rng):
        super().__init__(inputs, hidden)

    def forward(self, inputs):
        return super().forward(inputs + inputs.mean(1, keepdim=True))


def batch_of(lengths, share, rng):
    """Only action 0 is available in this share of the agents' steps, wherever they fall."""
    shape = sum(lengths), SPEC.agents
    available = np.repeat(rng.random((*shape, 1)) >= share, SPEC.actions, -1)
    available[..., 0] = True
    actions = (rng.random(available.shape) * available).argmax(-1)
    obs = rng.normal(size=(*shape, SPEC.obs_size)).astype("f4")
    return Rows.of({"obs": obs, "available": available, "actions": actions}, np.array(lengths))


@pytest.mark.parametrize(
    ("encoder", "edited"), [(None, False), (None, True), (SetEncoder, False), (Talking, False)]
)
@given(st.lists(st.integers(1, 6), min_size=1, max_size=4), st.floats(0, 1))
def test_leaving_out_agents_with_no_choice_changes_nothing(encoder, edited, lengths, share):
    rng = np.random.default_rng(0)
    actor = Actor(SPEC, PPOSettings(hidden=8), rng, encoder, recurrent=True)
    if edited:
        actor.trunk.activation.forward = lambda features: features * features.mean(1, keepdim=True)
    actor.trunk.head.weight.data *= 100
    batch = batch_of(lengths, share, rng)
    outputs = actor.trunk(batch["obs"], batch.lengths)
    expected = actor.distribution.judge(outputs, batch["available"], batch["actions"])
    results = [torch.stack(each) for each in (actor.evaluate(batch), expected)]
    grads = [torch.autograd.grad(each.sum(), [*actor.parameters()]) for each in results]
    torch.testing.assert_close(*zip(results, grads, strict=True), atol=1e-4, rtol=1e-4)


def test_the_dead_are_not_run_unless_a_hook_is_watching():
    actor = Actor(SPEC, PPOSettings(hidden=8), np.random.default_rng(0), recurrent=True)
    batch, seen, forward = batch_of([4], 0, np.random.default_rng(0)), [], actor.trunk.forward
    choosing = torch.tensor([[1, 1, 0], [1, 0, 0], [1, 1, 0], [1, 0, 0]]).bool()
    batch["available"][..., 1:] &= choosing[..., None]
    actor.trunk.forward = lambda obs, time: seen.append(obs.shape[:2]) or forward(obs, time)
    actor.evaluate(batch)
    actor.trunk.head.register_forward_hook(lambda *given: None)
    actor.evaluate(batch)
    assert seen[-2:] == [(7, 1), (4, 3)]
