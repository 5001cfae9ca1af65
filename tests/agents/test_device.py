"""Learning on a device, as far as it can be shown without one. The last tests need a GPU."""

import copy
import dataclasses
from unittest import mock

import numpy as np
import pytest
import torch

from selfplay import agents, envs
from selfplay.agents import graphs, noise
from selfplay.agents.data.padded import rounded_up
from selfplay.agents.networks.recurrent import WIDE, Recurrent
from selfplay.agents.networks.sets import SetEncoder
from selfplay.agents.optimiser import Optimiser
from selfplay.agents.perceptron import layer_by_layer
from selfplay.agents.resizing import episodes_for, for_spaces
from selfplay.engine.rollout import rollout
from selfplay.envs.base import Entities
from tests import toys
from tests.agents.tracing import recorded, traced
from tests.helpers import assert_same_state, leaves

CASES = [(algo, {}) for algo in agents.LEARNERS] + [
    ("mappo", {"recurrent": True, "joint_ratio": True, "dual_clip": 3.0}),
    ("ippo", {"recurrent": True, "augment": True, "encoder": SetEncoder}),
    ("mappo", {"bounds": (0, 2), "minibatches": 3}),
    ("ippo", {"decompose": True}),
    ("qmix", {"dueling": True, "priority": 0.6, "recurrent": False}),
    ("maddpg", {"ensemble": 2, "noise": "parameter", "priority": 0.6}),
    ("maddpg", {"bounds": (0, 2), "noise": "ou", "joint_critic": True}),
]
# ACKTR is not captured, and the steps of these others are parts of those that remain.
PARTS = [
    (algo, {}) for algo in ("acktr", "a2c", "mappo", "ippo", "iql", "vdn", "ow-qmix", "maddpg")
]
CAPTURED = [case for case in CASES if case not in PARTS]
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def cases(these):
    return pytest.mark.parametrize(("algo", "changes"), these, ids=lambda x: str(x)[:30])


def game(changes):
    def see(cue, past):
        return np.sin(cue[..., None] * np.arange(1, 9) + len(past) + np.arange(2)[:, None])

    def pay(cue, past):
        return past[-1].reshape(len(cue), -1).mean(1) * (cue[:, 0] - len(past))

    entities = Entities(0, 2, 2, ordered=True), Entities(4, 2, 2)
    more = {"scaled": False, "entities": entities, "bounds": changes.get("bounds")}
    return toys.Toy(see, pay, 3, 5, mask=toys.cue_game().mask, state=lambda cue: cue, **more)


def learner_on(device, algo, changes, seed=0):
    small = {"hidden": 8, "lr": 1e-3}
    if hasattr(toys.Config().settings_of(algo), "batch"):
        small |= {"batch": 9, "updates_per_step": 0.08, "replay_mb": 0.025}  # the ring wraps
    elif algo in ("mappo", "ippo"):
        # SOAP's axes turn freely where gradients never point, so rounding would part two runs.
        small |= {"epochs": 1, "lr_halving": 30, "optimiser": "adam"}
    small |= {name: value for name, value in changes.items() if name != "bounds"}
    with torch.device(device):
        return toys.learner_for(algo, game(changes), seed, **small)


def played(algo, changes, count, seed, longest=5):
    """Ragged episodes, some cut off and some with a dead agent, and with junk for padding."""
    toy, rng = game(changes), np.random.default_rng(seed)
    tasks = dataclasses.replace(toy.sample(count, rng), limit=1 + np.arange(count) % longest)
    episodes = rollout(toy, learner_on("cpu", algo, changes).policy, tasks, rng).episodes
    episodes.terminated[::2], episodes.alive[2:, ::3, 0] = False, False
    episodes.reward[episodes.padding], episodes.obs[1:][episodes.padding] = np.nan, np.nan
    return episodes


def batches(algo, changes):
    """The second has the first's shapes. Then episodes grow, and demonstrations come."""
    yield played(algo, changes, 17, 0, longest=3), None
    yield played(algo, changes, 17, 1, longest=3), None
    yield played(algo, changes, 11, 2), None
    yield played(algo, changes, 11, 3), played(algo, changes, 3, 4)


def learned(learner, given, device=None):
    return [
        learner.update(own.to(device) if device else own, demos, np.random.default_rng(k))
        for k, (own, demos) in enumerate(given)
    ]


def assert_close_state(first, second, tolerance=1e-4):
    ours, theirs = (leaves(each.state_dict()) for each in (first, second))
    assert ours.keys() == theirs.keys()
    for name in ours:
        found, wanted = (np.asarray(each[name], float) for each in (ours, theirs))
        np.testing.assert_allclose(found, wanted, tolerance, tolerance, err_msg=name)


@cases(CASES)
def test_fixed_shapes_give_the_ordinary_losses_and_gradients(algo, changes, monkeypatch):
    given, gradients, step = list(batches(algo, changes))[1:], [], Optimiser.step

    def watched(self):
        gradients.append([each.grad for each in self.parameters])
        step(self)

    monkeypatch.setattr(Optimiser, "step", watched)
    ordinary, fixed = (learner_on("cpu", algo, changes) for _ in range(2))
    expected, wanted = learned(ordinary, given), copy.copy(gradients)
    with layer_by_layer():
        found = learned(fixed, given, "cpu")
    assert all(found) and found == [pytest.approx(each, rel=1e-4, abs=1e-5) for each in expected]
    torch.testing.assert_close(gradients[len(wanted) :], wanted, rtol=1e-3, atol=2e-5)
    assert_close_state(fixed, ordinary)


@pytest.fixture
def own_generator(monkeypatch):
    """Draws as a GPU would, from PyTorch's generator."""

    def source(rng, device, reused=None):
        return (reused or torch.Generator()).manual_seed(int(rng.integers(2**63)))

    monkeypatch.setattr(noise, "source", source)


@cases([*CAPTURED, ("mappo", {"optimiser": "soap"})])
def test_replaying_a_recorded_step_equals_running_it(algo, changes, own_generator, monkeypatch):
    """So no number or tensor that changes is frozen, and the host takes no part."""
    given = list(batches(algo, changes))
    eager, replayed = (learner_on("cpu", algo, changes) for _ in range(2))
    with layer_by_layer():
        expected = learned(eager, given, "cpu")
        monkeypatch.setattr(graphs, "captured", recorded)
        assert learned(replayed, given, "cpu") == expected
    assert_same_state(eager.state_dict(), replayed.state_dict())


@cases([*CAPTURED, ("acktr", {}), ("mappo", {"optimiser": "soap"})])
def test_on_a_device_that_holds_no_data(algo, changes, own_generator, monkeypatch):
    """Meta tensors cannot be read, or mixed with the CPU's. The host asks for one list."""
    reads, (own, demos) = [], list(batches(algo, changes))[-1]
    monkeypatch.setattr(torch, "allclose", lambda *x, **y: True)  # how an encoder is checked
    learner = learner_on("meta", algo, changes)
    monkeypatch.setattr(graphs, "captured", recorded)
    monkeypatch.setattr(torch.Tensor, "tolist", lambda x: reads.append(x) or [0] * len(x))
    adam = torch._fused_adam_  # which for meta tensors takes only a number as its rate
    monkeypatch.setattr(torch, "_fused_adam_", lambda *x, lr, **y: adam(*x, lr=1 / lr.is_meta, **y))
    with torch.device("meta"):
        assert learner.update(own, demos, np.random.default_rng(0))
    assert len(reads) == 1
    policy, moved = learner.policy, own.to("meta")
    for uniforms in (None, torch.empty(policy.noise_shape(len(own)), device="meta")):
        seen = (
            moved.obs[0],
            moved.available[0],
            torch.as_tensor(own.memory, device="meta"),
            uniforms,
        )
        (actions, *_), _ = traced(lambda seen=seen: policy.act_on(*seen))
        assert actions.shape == own.actions.shape[1:]


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda x: x.sum().item(), "reads on the host"),
        (lambda x: x.numpy(), "reads on the host"),
        (lambda x: x[x > 0], "sets a shape"),
        (lambda x: x.nonzero(), "sets a shape"),
        (lambda x: torch.tensor([1.0], device="meta"), "from the host"),
        (lambda x: x[torch.arange(2)], "mixes"),
        (lambda x: torch.ones(2).to(x.device), "mixes"),
    ],
)
def test_the_trace_catches_what_a_graph_cannot_hold(fault, message):
    with pytest.raises(AssertionError, match=message):
        traced(lambda: fault(torch.ones(3, device="meta")))


@pytest.mark.parametrize("algo", ["mappo", "vdn", "maddpg"])
def test_checkpoints_move_between_the_two_paths_and_teams_may_change(algo):
    worlds, rng = [envs.make("landmarks", agents=n) for n in (3, 3, 3, 2)], np.random.default_rng(0)
    spec = worlds[0].spec
    changes = {"batch": 4, "updates_per_step": 0.02}
    if algo == "mappo":
        changes = {"epochs": 1, "optimiser": "adam"}
    steady, moved = (toys.learner_for(algo, worlds[0], hidden=8, **changes) for _ in range(2))
    for k, world in enumerate(worlds):
        policy = for_spaces(steady.policy, spec, world.spec)
        episodes = rollout(world, policy, world.sample(3, rng), rng).episodes
        if k in (1, 2):
            state, moved = (
                moved.state_dict(),
                toys.learner_for(algo, worlds[0], k, hidden=8, **changes),
            )
            moved.load_state_dict(state)
        for learner, given in (
            (steady, episodes),
            (moved, episodes if k == 1 else episodes.to("cpu")),
        ):
            learner.update(episodes_for(given, world.spec, spec), None, np.random.default_rng(k))
    assert_close_state(steady, moved, 1e-3)


def test_sizes_are_rounded_up_by_at_most_an_eighth():
    assert [rounded_up(size) for size in (1, 15, 17, 25, 6400)] == [1, 15, 18, 26, 6656]
    assert [rounded_up(size, digits=1) for size in (1, 3, 4, 5)] == [1, 4, 4, 8]


def test_a_graph_is_warmed_up_by_a_real_call_and_its_capture_is_followed_by_a_replay(monkeypatch):
    calls = []
    for name in ("stream", "current_stream"):
        monkeypatch.setattr(torch.cuda, name, mock.MagicMock())
    monkeypatch.setattr(graphs, "_side_stream", mock.MagicMock())
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda: (1, 1))
    monkeypatch.setattr(torch._C, "_cuda_clearCublasWorkspaces", lambda: None, raising=False)
    graph = mock.create_autospec(torch.cuda.CUDAGraph, instance=True)
    graph.replay.side_effect = lambda: calls.append("replay")
    monkeypatch.setattr(torch.cuda, "CUDAGraph", lambda: graph)
    run = graphs.captured(lambda: calls.append(graph.capture_begin.called) or len(calls), "cuda")
    assert [run() for _ in range(4)] == [1, 2, 2, 2]
    assert calls == [False, True, "replay", "replay", "replay"]


@needs_gpu
def test_on_a_gpu_each_call_of_a_graph_works_once():
    count = torch.zeros((), device="cuda")
    run = graphs.captured(lambda: 2 * count.add_(1), "cuda")
    assert [run().item() for _ in range(8)] == list(range(2, 18, 2))


@needs_gpu
def test_on_a_gpu_a_wide_gru_equals_the_cpus():
    rows = torch.randn(4 * WIDE, 2, 8, generator=torch.Generator().manual_seed(0))
    lengths, found = np.full(WIDE, 4), []
    for device in ("cpu", "cuda"):
        gru = Recurrent(8, np.random.default_rng(0)).to(device)
        states = gru(rows.to(device), lengths)
        found.append([states, *torch.autograd.grad(states.square().mean(), list(gru.parameters()))])
    torch.testing.assert_close(*found, rtol=1e-3, atol=1e-5, check_device=False)


@needs_gpu
@cases(CASES)
def test_on_a_gpu_updates_equal_the_cpus_and_graphs_equal_eager_steps(algo, changes, monkeypatch):
    given = [each for each in batches(algo, changes) for _ in range(2)]
    ordinary = learner_on("cpu", algo, changes)
    same, eager, graphed = (learner_on("cuda", algo, changes) for _ in range(3))
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False), torch.device("cuda"):
        learned(graphed, given)
        monkeypatch.setattr(graphs, "captured", lambda function, *_: function)
        learned(eager, given)
        monkeypatch.setattr(noise, "source", lambda rng, *_: rng)
        learned(same, given)
    learned(ordinary, given)
    assert_close_state(graphed, eager, 1e-3)
    assert_close_state(same, ordinary, 3e-3)
    ordinary.load_state_dict(graphed.state_dict())
    same.load_state_dict(ordinary.state_dict())
    assert_close_state(same, graphed, 0)
