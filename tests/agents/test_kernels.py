import contextlib
import itertools
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st

from selfplay.agents import threads
from selfplay.agents.distributions import Choice, masked
from selfplay.agents.networks.encoders import NearestFirst
from selfplay.agents.networks.recurrent import Memory, Recurrent
from selfplay.agents.optimiser import Optimiser
from selfplay.agents.perceptron import MeanOverAgents, layer_by_layer, linear, through
from selfplay.agents.threads import helped_by, meanwhile, one_thread_each, parts, together

either_way = pytest.mark.parametrize("way", [contextlib.nullcontext, layer_by_layer])


def noise(rng, *shape):
    return torch.tensor(rng.normal(size=shape), dtype=torch.float32, requires_grad=True)


def with_gradients(outputs, wanted):
    weight = noise(np.random.default_rng(1), *outputs.shape)
    return outputs, *torch.autograd.grad((outputs * weight).mean(0).sum(), wanted)


@given(
    st.lists(st.tuples(st.integers(1, 40), st.booleans()), min_size=2, max_size=4),
    st.integers(1, 150),
    st.none() | st.integers(1, 6),
)
@example([(20, True), (96, True), (96, True), (5, False)], 2401, None)  # in several parts
@example([(20, True), (96, True), (96, True), (1, False)], 2401, 2)
def test_fused_layers_have_the_outputs_and_gradients_of_pytorchs(sizes, rows, mean_at):
    rng, theirs = np.random.default_rng(0), torch.nn.Sequential()
    for (inputs, _), (outputs, relu) in itertools.pairwise(sizes):
        theirs.append(linear(inputs, outputs, 1, rng))
        theirs[-1].bias.data = noise(rng, outputs).data
        theirs.extend([torch.nn.ReLU()] * relu)
    if mean_at:
        theirs.insert(min(mean_at, len(theirs)), MeanOverAgents())
    inputs = noise(rng, rows, 3, sizes[0][0])
    ours, expected = through(inputs, *theirs), theirs(inputs)
    assert mean_at or "Perceptron" in ours.grad_fn.name()
    wanted = [inputs, *theirs.parameters()]
    torch.testing.assert_close(with_gradients(ours, wanted), with_gradients(expected, wanted))
    with torch.no_grad():
        torch.testing.assert_close(through(inputs[-1:], *theirs), ours[-1:])


@pytest.mark.parametrize("count", [1, 2, 3])
def test_fused_layers_may_begin_with_a_relu(count):
    rng = np.random.default_rng(0)
    layers = torch.nn.Sequential(torch.nn.ReLU(), MeanOverAgents(), linear(4, 2, 1, rng))[:count]
    inputs = noise(rng, 500, 3, 4)
    found, wanted = through(inputs, *layers), [inputs, *layers.parameters()]
    assert "Perceptron" in found.grad_fn.name()
    torch.testing.assert_close(*(with_gradients(x, wanted) for x in (found, layers(inputs))))


@pytest.mark.parametrize("learned", [[0], [1], [2, 3], [0, 4]])
def test_fused_layers_give_gradients_to_whatever_wants_them(learned):
    rng = np.random.default_rng(0)
    layers = torch.nn.Sequential(linear(3, 4, 1, rng), torch.nn.ReLU(), linear(4, 2, 1, rng))
    inputs = noise(rng, 9, 3)
    tensors = [each.requires_grad_(False) for each in (inputs, *layers.parameters())]
    wanted = [tensors[k].requires_grad_() for k in learned]
    found, expected = through(inputs, *layers), layers(inputs)
    torch.testing.assert_close(with_gradients(found, wanted), with_gradients(expected, wanted))


@either_way
@given(st.lists(st.integers(1, 6), min_size=1, max_size=5), st.just(4), st.sampled_from([1, 30]))
@example([30, 12] * 80, 64, 1)  # in several parts
def test_our_gru_has_the_outputs_and_gradients_of_pytorchs(way, lengths, size, scale):
    rng, theirs = np.random.default_rng(0), torch.nn.GRU(size, size)
    ours, names = Recurrent(size, rng), ("weight_ih", "bias_ih", "weight_hh", "bias_hh")
    weights = [getattr(theirs, f"{name}_l0") for name in names]
    for own, other in zip(ours.parameters(), weights, strict=True):
        own.data = other.data = noise(rng, *own.shape).data / size**0.5
    steps = (scale * noise(rng, sum(lengths), 2, size)).detach().requires_grad_()
    with way():
        got = with_gradients(ours(steps, np.array(lengths)), [steps, *ours.parameters()])
    expected = torch.cat([theirs(episode)[0] for episode in steps.split(lengths)])
    near = {"atol": 1e-5 * scale, "rtol": 1e-4}
    torch.testing.assert_close(got, with_gradients(expected, [steps, *weights]), **near)
    memory = Memory(torch.zeros(2, size))
    with way(), torch.no_grad():
        stepped = torch.stack([ours(step, memory) for step in steps[: lengths[0]]])
    torch.testing.assert_close(stepped, expected[: lengths[0]], **near)


@given(st.integers(1, 9), st.sampled_from([0.1, 1, 50]), st.floats(0, 1))
def test_our_softmax_has_the_outputs_and_gradients_of_pytorchs(count, scale, share):
    rng = np.random.default_rng(0)
    logits, mask = scale * noise(rng, 40, count), torch.tensor(rng.random((40, count)) < share)
    actions = (torch.tensor(rng.random((40, count))) + mask).argmax(1)
    logs = masked(logits, mask).log_softmax(1)
    expected = torch.stack([logs[range(40), actions], -(logs.exp() * logs).sum(1)])
    expected = with_gradients(expected, logits)
    for way in (contextlib.nullcontext, layer_by_layer):
        with way():
            found = torch.stack(Choice(count).judge(logits, mask, actions))
        torch.testing.assert_close(with_gradients(found, logits), expected)


@either_way
def test_draws_follow_the_softmax_and_come_with_their_log_probabilities(way):
    logits = torch.tensor([[9.0, 1, 2, 9, 3, 9]] * 60_000).log()
    with way():
        drawn, logs = Choice(6).sample_with_log_prob(logits, logits < 2, np.random.default_rng(0))
    assert np.bincount(drawn) / 10_000 == pytest.approx([0, 1, 2, 0, 3], abs=0.04)
    torch.testing.assert_close(logs, logits[0, drawn] - np.log(6))


@either_way
@pytest.mark.parametrize(("uniform", "action"), [(0, 1), (1 - 2**-24, 2)])
def test_no_rounding_draws_a_masked_action(way, uniform, action):
    logits = torch.randn(5000, 4, generator=torch.Generator().manual_seed(0))
    available = torch.tensor([[False, True, True, False]] * 5000)
    with way():
        drawn = Choice(4).sample(logits, available, torch.ones(5000) * uniform)
    assert (drawn == action).all()


def test_our_adam_takes_the_steps_of_pytorchs():
    rng = np.random.default_rng(0)
    ours, theirs = (torch.nn.Parameter(torch.ones(50)) for _ in range(2))
    optimiser, other = Optimiser([ours], 0.01, 2), torch.optim.Adam([theirs], 0.01, eps=1e-5)
    for size in (1e-5, 0.1, 10, 0, 1):
        ours.grad = size * noise(rng, 50).detach()
        theirs.grad = ours.grad.clone()
        optimiser.step()
        torch.nn.utils.clip_grad_norm_([theirs], 2)
        other.step()
        torch.testing.assert_close(ours, theirs, atol=1e-6, rtol=0)


@given(st.integers(2, 40), st.integers(2, 4))
def test_entities_are_sorted_as_in_pytorch(count, width):
    lists = [(1, count, width, True, None), (1 + count * width, 2, 2, True, None)]
    prepare = NearestFirst(SimpleNamespace(entities=lists))
    obs = noise(np.random.default_rng(0), 5, 2, count * width + 6).detach()
    with layer_by_layer():
        expected = prepare(obs)
    assert torch.equal(prepare(obs), expected)


def test_helpers_change_no_bit(monkeypatch):
    monkeypatch.setattr(threads, "JOB", 100_000)
    rng = np.random.default_rng(0)
    first, gru, steps = linear(9, 64, 1, rng), Recurrent(64, rng), noise(rng, 3000, 3, 9)
    wanted, results = [*first.parameters(), *gru.parameters()], []
    for helpers in (contextlib.nullcontext(), ThreadPoolExecutor(3)):
        with helpers as pool, helped_by(pool), one_thread_each():
            results.append(with_gradients(gru(through(steps, first), np.full(100, 30)), wanted))
    assert all(map(torch.equal, *results, strict=True))


def test_a_nan_passes_through_relus_and_gates():
    rng = np.random.default_rng(0)
    features = through(torch.full((2, 3), torch.nan), linear(3, 4, 1, rng), torch.nn.ReLU())
    assert Recurrent(4, rng)(features, np.array([2])).isnan().all()


def test_what_a_kernel_cannot_do_is_refused():
    rng, rows = np.random.default_rng(0), torch.zeros(5, 2, requires_grad=True)
    with pytest.raises(ValueError, match="incompatible"):
        through(rows, linear(3, 4, 1, rng))
    with pytest.raises(ValueError, match="do not make up 5 rows"):
        Recurrent(2, rng)(rows, np.array([2, 4]))
    with pytest.raises(IndexError, match="out of range"):
        Choice(2).judge(rows, rows == 0, torch.full((5,), 2))
    with pytest.raises(RuntimeError, match="layer_by_layer"):
        torch.autograd.grad(through(rows, linear(2, 1, 1, rng)).sum(), rows, create_graph=True)


@given(st.integers(0, 10**5), st.integers(1, 10**6))
def test_parts_cover_everything_once(count, cost):
    cuts = parts(count, cost)
    assert [cut.start for cut in cuts] + [count] == [0] + [cut.stop for cut in cuts]


def test_jobs_may_hand_out_jobs_to_the_same_helpers():
    with ThreadPoolExecutor(1) as pool:

        def outer():
            with helped_by(pool):
                return together([lambda: 1, lambda: 2, lambda: 3])

        with helped_by(pool):
            assert together([outer] * 4) == [[1, 2, 3]] * 4


def test_an_idle_helper_does_a_job_meanwhile_and_tracks_no_gradient():
    weight, begun = torch.ones(1, requires_grad=True), threading.Event()
    with ThreadPoolExecutor(1) as pool, helped_by(pool):
        result = meanwhile(lambda: begun.set() or 2 * weight)
        assert begun.wait(60)
        doubled = result()
    assert (doubled.item(), doubled.requires_grad) == (2, False)


def test_a_job_that_no_helper_takes_is_done_by_the_caller_and_then_let_go():
    weight, free = torch.ones(1, requires_grad=True), threading.Event()
    with ThreadPoolExecutor(1) as pool, helped_by(pool):
        pool.submit(free.wait, 60)
        copy, held = meanwhile(weight.double)(), weakref.ref(weight)
        del weight
        gone = held() is None
        free.set()
    assert (copy.item(), copy.requires_grad, gone) == (1, False, True)
