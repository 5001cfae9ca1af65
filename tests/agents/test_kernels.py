import contextlib
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st

from selfplay.agents.distributions import Choice, best, masked
from selfplay.agents.kernels import choice
from selfplay.agents.layers import NearestFirst
from selfplay.agents.optimiser import Optimiser
from selfplay.agents.perceptron import layer_by_layer, linear, through
from selfplay.agents.recurrent import Recurrent
from selfplay.agents.threads import helped_by, one_thread_each, parts, together


def noise(rng, *shape):
    return torch.tensor(rng.normal(size=shape), dtype=torch.float32, requires_grad=True)


def with_slopes(outputs, wanted):
    weight = noise(np.random.default_rng(1), *outputs.shape)
    return outputs, *torch.autograd.grad((outputs * weight).mean(0).sum(), wanted)


@given(st.lists(st.integers(1, 9), min_size=2, max_size=4), st.integers(1, 150), st.booleans())
@example([20, 96, 96, 5], 2401, False)  # in several parts, each of several blocks
def test_fused_layers_have_the_outputs_and_gradients_of_pytorchs(sizes, rows, rectified):
    rng = np.random.default_rng(0)
    layers = [linear(*sizes[k : k + 2], 1, rng) for k in range(len(sizes) - 1)]
    for layer in layers:
        layer.bias.data = noise(rng, layer.out_features).data
    inputs, modules = (
        noise(rng, rows, 3, sizes[0]),
        [m for x in layers for m in (x, torch.nn.ReLU())],
    )
    theirs = torch.nn.Sequential(*modules[: None if rectified else -1])
    wanted, ours = [inputs, *theirs.parameters()], through(inputs, *layers, rectified=rectified)
    torch.testing.assert_close(with_slopes(ours, wanted), with_slopes(theirs(inputs), wanted))
    with torch.no_grad():
        assert torch.equal(through(inputs, *layers, rectified=rectified), ours)


@pytest.mark.parametrize("way", [contextlib.nullcontext, layer_by_layer])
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
        got = with_slopes(ours(steps, np.array(lengths)), [steps, *ours.parameters()])
    expected = torch.cat([theirs(episode)[0] for episode in steps.split(lengths)])
    near = {"atol": 1e-5 * scale, "rtol": 1e-4}
    torch.testing.assert_close(got, with_slopes(expected, [steps, *weights]), **near)


@given(st.integers(1, 9), st.sampled_from([0.1, 1, 50]), st.floats(0, 1))
def test_our_softmax_has_the_outputs_and_slopes_of_pytorchs(count, scale, share):
    rng = np.random.default_rng(0)
    logits, available = scale * noise(rng, 40, count), rng.random((40, count)) < share
    actions = (rng.random((40, count)) + available).argmax(1)
    expected = Choice(count).judge(logits, torch.tensor(available), torch.tensor(actions))
    mask = torch.tensor(available)
    assert torch.equal(best(logits.round(), mask), masked(logits.round(), mask).argmax(1))
    *found, of_log_prob, of_entropy = choice.judge(logits.numpy(force=True), available, actions)
    weights = rng.random((2, 40), np.float32) * available.any(1)
    found.append(choice.chain(*weights, of_log_prob, of_entropy))
    slopes = torch.autograd.grad(expected, logits, [*torch.tensor(weights)])
    torch.testing.assert_close([*map(torch.tensor, found)], [*expected, *slopes])


def test_draws_follow_the_softmax_and_never_fall_on_a_masked_action():
    dice = np.append(np.linspace(0, 1, 6000, endpoint=False), 1).astype(np.float32)
    logits = np.log(np.float32([[9, 1, 2, 9, 3, 9]] * len(dice)))
    drawn = choice.draw(logits, logits < 2, dice)
    assert np.bincount(drawn, minlength=6) == pytest.approx([0, 1000, 2000, 0, 3000, 0], abs=2)
    assert set(drawn) == {1, 2, 4}


@pytest.mark.parametrize("way", [contextlib.nullcontext, layer_by_layer])
def test_our_adam_takes_the_steps_of_pytorchs(way):
    rng = np.random.default_rng(0)
    ours, theirs = (torch.nn.Parameter(torch.ones(50)) for _ in range(2))
    optimiser, other = Optimiser([ours], 0.01, 2), torch.optim.Adam([theirs], 0.01, eps=1e-5)
    for size in (1e-5, 0.1, 10, 0, 1):
        theirs.grad = size * noise(rng, 50).detach()
        with way():
            optimiser.step(theirs.grad.clone())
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


def test_helpers_change_no_bit():
    rng = np.random.default_rng(0)
    first, gru, steps = linear(9, 64, 1, rng), Recurrent(64, rng), noise(rng, 3000, 3, 9)
    wanted, results = [*first.parameters(), *gru.parameters()], []
    for helpers in (contextlib.nullcontext(), ThreadPoolExecutor(3)):
        with helpers as pool, helped_by(pool), one_thread_each():
            results.append(with_slopes(gru(steps, np.full(100, 30), first), wanted))
    assert all(map(torch.equal, *results))


def test_a_nan_passes_through_rectifiers_and_gates():
    rng = np.random.default_rng(0)
    outputs = Recurrent(4, rng)(torch.full((2, 3), torch.nan), np.array([2]), linear(3, 4, 1, rng))
    assert outputs.isnan().all()


def test_inputs_of_the_wrong_size_are_refused():
    with pytest.raises(ValueError, match="incompatible"):
        through(torch.zeros(5, 2), linear(3, 4, 1, np.random.default_rng(0)))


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
