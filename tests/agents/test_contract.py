"""What every learner promises."""

import dataclasses
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from selfplay import agents
from selfplay.agents import threads
from selfplay.agents.data.on_policy import rows_of
from selfplay.agents.episodes import DONE, SEEN
from selfplay.engine.rollout import rollout
from selfplay.envs.base import Entities
from selfplay.storage import bundles
from tests import toys
from tests.agents.practice import learns
from tests.helpers import assert_same_state, leaves

VARIANTS = [(algo, {}) for algo in agents.LEARNERS] + [
    ("mappo", {"recurrent": True, "joint_ratio": True, "dual_clip": 3.0}),
    ("ippo", {"recurrent": True, "value_norm": False, "augment": True}),
    ("qmix", {"dueling": True, "priority": 0.6, "recurrent": False}),
    ("maddpg", {"joint_critic": True}),
    ("maddpg", {"ensemble": 2, "noise": "parameter", "priority": 0.6, "updates_per_step": 0.12}),
]
every_learner = pytest.mark.parametrize(("algo", "changes"), VARIANTS, ids=str)


def ragged(learner, toy, seed):
    """Episodes of one to four steps."""
    rng = np.random.default_rng(seed)
    tasks = dataclasses.replace(toy.sample(24, rng), limit=rng.integers(1, 5, 24))
    return rollout(toy, learner.policy, tasks, rng).episodes


@every_learner
def test_it_learns_to_follow_a_cue_and_never_picks_a_masked_action(algo, changes):
    toy, rng = toys.cue_game(), np.random.default_rng(0)
    learner = toys.learner_for(algo, toy, **changes)
    assert learns(learner, toy, 0.95)
    for each in (learner, toys.learner_for(algo, toy, **changes)):
        episodes = toys.play(each, toy, 500, rng).episodes
        assert np.take_along_axis(episodes.available[:-1], episodes.actions[..., None], -1).all()


def test_with_the_cue_hidden_there_is_nothing_to_learn():
    toy = toys.cue_game(hidden=True)
    toys.practise(learner := toys.learner_for("mappo", toy), toy, 30)
    assert toys.greedy_return(learner, toy) < 0.45


@pytest.mark.parametrize("algo", agents.LEARNERS)
def test_it_learns_continuous_actions_or_is_refused_by_name(algo):
    toy = toys.Toy(
        see=lambda cue, past: np.eye(3)[cue],
        pay=lambda cue, past: -np.square(past[-1][..., 0] - (2 + cue / 2)).mean(1),
        actions=1,
        bounds=(1.5, 3.5),
    )
    if not agents.LEARNERS[algo].continuous:
        with pytest.raises(ValueError, match=f"{algo} needs discrete actions"):
            toys.learner_for(algo, toy)
        return
    assert learns(toys.learner_for(algo, toy), toy, -0.03, 60)  # ignoring the cue gives −0.167


@every_learner
def test_junk_in_the_padding_changes_nothing(algo, changes):
    toy = toys.cue_game(steps=4, ends=False)
    clean, dirty = (toys.learner_for(algo, toy, **changes) for _ in range(2))
    episodes, junk = ragged(clean, toy, 0), {}
    for name in SEEN + DONE + ("log_prob",) * (episodes.log_prob is not None):
        array = vars(episodes)[name]
        array = np.concatenate([array, array[:3]])
        padding = np.arange(len(array))[:, None] >= episodes.length + (name in SEEN)
        array[padding] = {"f": np.nan, "i": 99, "b": True}[array.dtype.kind]
        junk[name] = array
    before = leaves(clean.policy.state_dict())
    for learner, given in ((clean, episodes), (dirty, dataclasses.replace(episodes, **junk))):
        learner.update(given, given, np.random.default_rng(1))
    assert_same_state(clean.state_dict(), dirty.state_dict())
    assert any(
        (before[k] != v).any() for k, v in leaves(clean.policy.state_dict()).items() if v.ndim
    )


@pytest.mark.parametrize("algo", agents.LEARNERS)
@pytest.mark.parametrize("ends", [False, True])
def test_it_bootstraps_at_a_time_limit_and_only_there(algo, ends):
    """One point a step at γ = 0.7 is worth 3.3 if the end is only a cut, and else under 2."""
    toy = toys.Toy(toys.blind, lambda cue, past: 1.0, actions=2, steps=3, ends=ends)
    learner = toys.learner_for(algo, toy, gamma=0.7, **{"entropy": 0} if algo == "maac" else {})
    if hasattr(learner.policy, "settings") and hasattr(learner.policy.settings, "recurrent"):
        learner = toys.learner_for(algo, toy, gamma=0.7, recurrent=False)  # a GRU would count steps
    report = toys.practise(learner, toy, 36, count=16)
    value = report["value"] if "value" in report else value_of(learner, toy)
    assert value == (pytest.approx(1.75, abs=0.3) if ends else pytest.approx(10 / 3, abs=0.35))


def value_of(learner, toy):
    rows = rows_of(learner.policy, toys.play(learner, toy, 1, None).episodes)
    mean, std = learner.critic.scale.mean_and_std()
    return (mean + std * learner.critic(rows).mean()).item()


@every_learner
def test_it_goes_on_exactly_from_a_saved_state(algo, changes, tmp_path):
    toy = toys.cue_game(steps=4)
    first, second = (toys.learner_for(algo, toy, seed, **changes) for seed in (0, 1))
    toys.practise(first, toy, 2, count=16)
    bundles.write(tmp_path / "state", first.state_dict())
    second.load_state_dict(bundles.read(tmp_path / "state"))
    reports = [toys.practise(learner, toy, 2, count=16, seed=5) for learner in (first, second)]
    assert reports[0] == reports[1] != {}
    assert_same_state(first.state_dict(), second.state_dict())


@every_learner
def test_threads_change_no_bit_when_they_share_its_rows(algo, changes, monkeypatch):
    monkeypatch.setattr(threads, "JOB", 20_000)
    toy = toys.cue_game(steps=3)
    alone, helped = (toys.learner_for(algo, toy, **changes) for _ in range(2))
    with threads.one_thread_each(), ThreadPoolExecutor(3) as pool:
        toys.practise(alone, toy, 1, count=100)
        with threads.helped_by(pool):
            toys.practise(helped, toy, 1, count=100)
    assert_same_state(alone.state_dict(), helped.state_dict())


@pytest.mark.parametrize("algo", agents.LEARNERS)
def test_demonstrations_teach_it_where_no_reward_does(algo):
    toy = toys.Toy(lambda cue, past: np.eye(3)[cue], lambda cue, past: 0, 3)
    rng = np.random.default_rng(0)
    learner = toys.learner_for(algo, toy, cloning=2.0)
    for _ in range(10):
        own, other = (toys.play(learner, toy, 64, rng).episodes for _ in range(2))
        learner.update(own, dataclasses.replace(other, actions=other.obs[:1].argmax(-1)), rng)
    assert toys.greedy_return(learner, toys.cue_game()) == 1


def one_for_each_policy(variants):
    """Many learners have policies of the same make, and an export takes a second or two."""
    found = {}
    for algo, changes in variants:
        found.setdefault(
            repr(toys.learner_for(algo, toys.cue_game(), **changes).policy), (algo, changes)
        )
    return found.values()


@pytest.mark.parametrize(
    ("algo", "changes"),
    [
        *one_for_each_policy(VARIANTS[:-1]),
        ("mappo", {"bounds": (0, 1)}),
        ("maddpg", {"bounds": (0, 1)}),
    ],
    ids=str,
)
def test_its_export_acts_the_same_under_onnxruntime(algo, changes):
    changes, toy = dict(changes), toys.cue_game(team=3)
    shape = {
        "obs_size": 8,
        "entities": (Entities(1, 3, 2, True),),
        "bounds": changes.pop("bounds", None),
    }
    toy.spec = dataclasses.replace(toy.spec, **shape)
    policy = toys.learner_for(algo, toy, **changes).policy
    toys.assert_export_acts_the_same(policy, toy.spec)


def test_the_docs_learner_plugs_in_by_import_path(examples):
    toy = toys.cue_game()
    toys.practise(learner := toys.learner_for("reinforce:Reinforce", toy), toy, 30)
    assert toys.greedy_return(learner, toy) == 1
    with pytest.raises(ValueError, match="not a learner"):
        toys.learner_for("os:getcwd", toy)
