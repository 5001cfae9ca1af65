"""A module computes what it says, whatever the kernels can do, and encoders can be swapped."""

import importlib

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.modules.module import register_module_forward_hook

import selfplay
from selfplay import agents
from selfplay.agents.layers import mlp
from selfplay.agents.networks.trunk import Trunk
from selfplay.agents.perceptron import BesideOthers, beside, layer_by_layer
from selfplay.storage import bundles
from tests import toys
from tests.agents.practice import learns
from tests.helpers import assert_same_state, leaves


class Doubled(nn.Linear):
    def forward(self, inputs):
        return 2 * super().forward(inputs)


EDITS = {
    "tanh": lambda net: net.__setitem__(1, nn.Tanh()),
    "layer norm": lambda net: net.insert(1, nn.LayerNorm(8)),
    "in place": lambda net: net.__setitem__(1, nn.SiLU(inplace=True)),
    "first relu": lambda net: net.insert(0, nn.ReLU()),
    "last relu": lambda net: net.append(nn.ReLU()),
    "no relu": lambda net: net.pop(1),
    "nested": lambda net: net.insert(2, nn.Sequential(nn.Linear(8, 8), nn.Tanh())),
    "no bias": lambda net: net.__setitem__(2, nn.Linear(8, 8, bias=False)),
    "subclass": lambda net: net.__setitem__(2, Doubled(8, 8)),
    "own forward": lambda net: setattr(net[1], "forward", torch.sin),
    "transposed": lambda net: setattr(net[2], "weight", nn.Parameter(net[2].weight.T)),
    "parametrised": lambda net: nn.utils.parametrizations.weight_norm(net[2]),
    "hook": lambda net: net[1].register_forward_hook(lambda layer, inputs, out: out + 1),
    "pre-hook": lambda net: net[2].register_forward_pre_hook(lambda layer, inputs: -inputs[0]),
    "backward hook": lambda net: net[2].register_full_backward_hook(lambda _, g, __: (3 * g[0],)),
    "float64": lambda net: net.double(),
}


@pytest.mark.parametrize("edit", EDITS)
def test_an_edited_mlp_is_the_sequential_of_its_layers(edit):
    EDITS[edit](net := mlp([3, 8, 8, 2], 1, np.random.default_rng(0)))
    inputs = torch.randn(20, 2, 3, dtype=next(net.parameters()).dtype)
    results = [each(inputs) for each in (net, nn.Sequential(*net))]
    grads = [torch.autograd.grad(out.square().sum(), [*net.parameters()]) for out in results]
    torch.testing.assert_close(*zip(results, grads, strict=True), atol=1e-4, rtol=1e-4)
    with torch.inference_mode():
        torch.testing.assert_close(net(inputs), results[1])


@pytest.mark.parametrize("edit", [None, *(name for name in EDITS if name != "float64")])
@pytest.mark.parametrize("apart", [False, True])
def test_an_edited_head_beside_teammates_is_the_sequential_of_its_layers(edit, apart):
    net, pool = mlp([6, 8, 8, 2], 1, np.random.default_rng(0)), BesideOthers()
    EDITS.get(edit, id)(net)
    own = torch.randn(20, 4, 3, requires_grad=True)
    theirs, wanted = own.sin() if apart else own, [own, *net.parameters()]
    results = beside(pool, own, theirs, net), nn.Sequential(*net)(pool(own, theirs))
    grads = [torch.autograd.grad(x.square().sum(), wanted, retain_graph=True) for x in results]
    torch.testing.assert_close(*zip(results, grads, strict=True), atol=1e-3, rtol=1e-4)


def test_a_global_hook_sees_every_layer():
    net, seen = mlp([3, 8, 2], 1, np.random.default_rng(0)), []
    with register_module_forward_hook(lambda layer, inputs, out: seen.append(layer)):
        net(torch.zeros(1, 3))
    assert seen == [*net, net]


def shifted(layer, inputs, outputs):
    return outputs.roll(1, -1) + 0.1


def acted_and_learned(learner, toy):
    """Its greedy actions, and the report of an update."""
    return toys.play(learner, toy, 40, None).episodes.actions, toys.practise(learner, toy, 1, 40)


NETWORKS = [("mappo", {}), ("mappo", {"recurrent": True}), ("qmix", {}), ("maddpg", {})]


@pytest.mark.parametrize(("algo", "changes"), NETWORKS, ids=str)
def test_an_overridden_trunk_both_acts_and_learns(algo, changes, monkeypatch):
    """It always prefers the last action, and cuts its weights off from any loss."""
    forward, toy = Trunk.forward, toys.cue_game(hidden=True, steps=2)
    learner = toys.learner_for(algo, toy, **changes)
    prefer_last = torch.tensor([0.0, 0.0, 1.0])
    monkeypatch.setattr(Trunk, "forward", lambda *given: 0 * forward(*given) + prefer_last)
    before = leaves(dict(learner.policy.named_parameters()))
    actions, report = acted_and_learned(learner, toy)
    assert (actions == 2).all()
    assert report["value_loss"] > 0
    assert_same_state(before, leaves(dict(learner.policy.named_parameters())))


@pytest.mark.parametrize(("algo", "changes"), [*NETWORKS, ("bicnet", {}), ("maac", {})], ids=str)
def test_a_hook_on_any_layer_is_honoured_in_acting_and_training(algo, changes):
    toy = toys.cue_game(steps=2, team=3)
    plain = toys.learner_for(algo, toy, **changes, hidden=8)

    def layers(learner):
        parts = [getattr(part, "online", part) for part in vars(learner).values()]
        found = nn.ModuleList(part for part in parts if isinstance(part, nn.Module)).modules()
        return [layer for layer in found if isinstance(layer, nn.Linear)]

    _, unhooked = acted_and_learned(plain, toy)
    for k in range(len(layers(plain))):
        learner, modes = toys.learner_for(algo, toy, **changes, hidden=8), set()
        layer = layers(learner)[k]
        layer.register_forward_hook(shifted)
        layer.register_forward_hook(lambda *given, modes=modes: modes.add(torch.is_grad_enabled()))
        toys.play(learner, toy, 1, None)
        assert bool(modes) == (layer in learner.policy.modules())
        assert acted_and_learned(learner, toy)[1] != unhooked
        assert True in modes


@pytest.mark.parametrize("algo", agents.LEARNERS)
def test_an_update_is_the_same_without_kernels(algo):
    world, rng = selfplay.envs.make("smac:3m"), np.random.default_rng(0)
    replays = hasattr(selfplay.Config().settings_of(algo), "batch")
    changes = {"updates_per_step": 0.02, "batch": 8} if replays else {}
    fused, plain = (toys.learner_for(algo, world, hidden=16, **changes) for _ in range(2))
    given = [toys.play(fused, world, 6, rng).episodes for _ in range(2)]
    found = fused.update(*given, np.random.default_rng(1))
    with layer_by_layer():
        expected = plain.update(*given, np.random.default_rng(1))
    assert found == pytest.approx(expected, rel=1e-3, abs=1e-5) and found
    torch.testing.assert_close(*(e.policy.state_dict() for e in (fused, plain)), atol=1e-4, rtol=0)


def two_layers(spaces, inputs, hidden, rng):
    return nn.Sequential(nn.Linear(inputs, 13), nn.Tanh(), nn.Linear(13, hidden))


@pytest.mark.parametrize("algo", agents.LEARNERS)
def test_with_an_encoder_it_learns_and_resumes_exactly(algo, tmp_path):
    toy, made = toys.cue_game(), []

    def encoder(*given):
        made.append(two_layers(*given))
        return made[-1]

    learner = toys.learner_for(algo, toy, encoder=encoder)
    twin, other = (toys.learner_for(algo, toy, seed, two_layers) for seed in (0, 1))
    assert_same_state(learner.state_dict(), twin.state_dict())
    before = [each[0].weight.clone() for each in made]
    assert learns(learner, toy, 0.95)
    assert any(each in learner.policy.modules() for each in made)
    assert not any(torch.equal(each[0].weight, old) for each, old in zip(made, before, strict=True))
    bundles.write(tmp_path / "state", learner.state_dict())
    other.load_state_dict(bundles.read(tmp_path / "state"))
    for each in (learner, other):
        toys.practise(each, toy, 1)
    assert_same_state(learner.state_dict(), other.state_dict())


@pytest.mark.parametrize("algo", ["mappo", "bicnet"])  # the others share the trunk of the first
def test_the_docs_encoder_is_exported(algo, examples):
    toy = toys.cue_game()
    policy = toys.learner_for(algo, toy, encoder=importlib.import_module("normed").Normed).policy
    assert any(isinstance(each, nn.LayerNorm) for each in policy.modules())
    toys.assert_export_acts_the_same(policy, toy.spec)


@pytest.mark.parametrize(
    ("algo", "last", "message"),
    [
        ("mappo", nn.Linear(32, 5), r"must make \[M, N, 32\]"),
        ("qmix", nn.Dropout(), "dropout"),
        ("maddpg", nn.BatchNorm1d(2), "batch normalisation"),
        ("acktr", nn.LayerNorm(32), "acktr needs all weights"),
        ("reinforce:Reinforce", nn.Identity(), "takes no encoder"),
    ],
)
def test_an_encoder_that_cannot_be_honoured_is_refused(algo, last, message, examples):
    with pytest.raises(ValueError, match=message):
        toys.learner_for(algo, toys.cue_game(), encoder=lambda *x: two_layers(*x).append(last))
