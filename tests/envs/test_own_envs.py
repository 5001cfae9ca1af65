import sys
import types

import gymnasium
import numpy as np
import pandas as pd
import pytest
from gymnasium import spaces
from mpe2 import simple_reference_v3
from pettingzoo.utils import BaseParallelWrapper
from PIL import Image

import selfplay
from selfplay.engine.assembly import held_out
from tests.envs import corridor
from tests.envs.signal_game import NAME, Signals, play, use
from tests.helpers import USUAL_UPDATES, train

LEARNS = {"env": NAME, "steps": 4000, "eval_every": 4000, "worlds": 32, "ppo__lr": 5e-3}
LEARNS |= USUAL_UPDATES


def test_agents_with_one_view_learn_two_roles_in_an_integer_box(monkeypatch, tmp_path):
    def reward(self, agent, action):
        return float(action[0] == (self.signal + (agent == "b")) % 3)

    use(monkeypatch, acted=spaces.Box(0, 2, (1,), np.int64), reward=reward)
    assert train(tmp_path, **LEARNS).summary["return"] == [8]


def test_a_large_product_is_learned_by_component(monkeypatch, tmp_path):
    def reward(self, agent, action):
        return int((action == (1, 2, 3)).sum())

    env = use(monkeypatch, acted=spaces.MultiDiscrete([5, 5, 5]), reward=reward)()
    run = train(tmp_path, **LEARNS, ppo__gamma=0)
    assert run.summary["return"] == [24]
    assert selfplay.load_policy(run).act(*env.reset(seed=1))["b"].tolist() == [1, 2, 3]


def test_an_episode_ends_when_all_are_done_whatever_agents_holds(monkeypatch):
    def step(self, actions):
        self.time += 1
        obs = dict.fromkeys("ab", 0)
        ended = {"a": True} if self.time == 1 else {"b": self.time == 3}
        return obs, {"b": np.ones(1)}, ended, {}, {}

    use(monkeypatch, step=step)
    played = play()[1]
    assert played.outcomes.reward.tolist() == played.outcomes.time.tolist() == [3] * 4
    assert played.episodes.alive[:3, 0].tolist() == [[True, True], [False, True], [False, True]]


def test_the_shapes_of_pettingzoos_tutorials_load(monkeypatch):
    def reset(self, seed=None, options=None):
        self.possible_agents, self.acted, self.state = ["a", "b"], spaces.Discrete(3), {}
        obs, infos = Signals.reset(self, seed)
        return obs | {"common": "text"}, infos | {"common": 1}

    def view(self, agent):
        return {"observation": (self.signal,), "action_mask": np.eye(3, dtype=np.int8)[self.signal]}

    unset = {"possible_agents": None, "acted": None}
    use(monkeypatch, reset=reset, view=view, seen=spaces.MultiDiscrete([3]), **unset)
    world, played = play()
    assert played.outcomes.reward.tolist() == [8] * 4
    assert world.spec.state_size == 0


def test_an_agent_may_join_late(monkeypatch):
    def reset(self, seed=None, options=None):
        Signals.reset(self, seed)
        self.agents = ["a"]
        return {"a": 0}, {"a": {}}

    def step(self, actions):
        obs, *rest = Signals.step(self, actions)
        self.agents += ["b"] * (self.time == 2)
        return obs | dict.fromkeys(self.agents, 0), *rest

    use(monkeypatch, reset=reset, step=step, reward=lambda *_: 1)
    played = play()[1]
    assert played.episodes.alive[:4, 0, 1].tolist() == [False, False, True, True]
    assert played.outcomes.reward.tolist() == [6] * 4


def test_an_env_is_found_as_a_class_or_behind_the_turn_based_api(monkeypatch):
    module = types.ModuleType("only_aec")
    module.env, module.raw_env = simple_reference_v3.env, simple_reference_v3.raw_env
    monkeypatch.setitem(sys.modules, "only_aec", module)
    assert play("pettingzoo:only_aec", max_cycles=3)[1].outcomes.time.tolist() == [3] * 4
    for name in (NAME, f"{NAME}:Signals"):
        assert play(name, rounds=2)[1].outcomes.time.tolist() == [2] * 4
    with pytest.raises(ValueError, match="no parallel_env"):
        selfplay.envs.make("pettingzoo:builtins:dict")


def test_the_state_is_read_unless_it_is_huge_or_the_env_is_plain(monkeypatch):
    use(monkeypatch, state=lambda self: {"time": self.time, "first": [len(self.agents[0])]})
    assert play()[1].episodes.state[:, 0].tolist() == [
        [0, 1],
        [1, 1],
        [2, 1],
        [3, 1],
        [3, 1],
    ]
    assert play(plain_env=True)[0].spec.state_size == 0
    use(monkeypatch, state=lambda self: np.zeros((100, 100, 3), np.uint8))
    assert play()[0].spec.state_size == 0


def test_only_a_state_that_the_env_has_written_is_warned_of(examples, monkeypatch, caplog):
    assert selfplay.envs.make("pettingzoo:gridworld").spec.state_size == 0
    assert not caplog.text
    use(monkeypatch, state=lambda self: 1 / 0)
    assert play()[0].spec.state_size == 0
    assert "state() failed with ZeroDivisionError" in caplog.text


def test_a_restored_start_passes_through_the_wrappers(monkeypatch):
    class Shifted(BaseParallelWrapper):
        def reset(self, seed=None, options=None):
            obs, infos = self.env.reset(seed, options)
            return {name: view + 7 for name, view in obs.items()}, infos

    monkeypatch.setattr(corridor, "parallel_env", lambda: Shifted(corridor.Restorable()))
    world = selfplay.envs.make("pettingzoo:tests.envs.corridor")
    tasks = world.sample(1, np.random.default_rng(0))
    tasks.snapshot[0, -2:] = 10, 20
    assert world.reset(tasks).obs[0, :, 0].tolist() == [7.5, 8]


def test_a_policy_leaves_out_the_dead(monkeypatch, tmp_path):
    def step(self, actions):
        obs, rewards, ended, *rest = Signals.step(self, actions)
        if self.time == 2:
            ended["a"], self.agents = True, ["b"]
        return obs, rewards, ended, *rest

    kind = use(monkeypatch, step=step)
    policy, env, sizes = selfplay.load_policy(train(tmp_path, env=NAME, steps=1)), kind(), []
    obs, infos = env.reset(seed=0)
    while env.agents:
        sizes.append(len(actions := policy.act(obs, infos)))
        obs, _, _, _, infos = env.step(actions)
    assert sizes == [2, 2, 1, 1]
    assert list(policy.act({"a": 0, "b": 0}, {}, ["a"])) == ["a"]


def test_numbers_in_infos_are_logged_and_its_own_frames_are_drawn(monkeypatch, tmp_path):
    def info(self, agent):
        early = {"=a,b\n": 5} if self.time == 1 else {}
        return early | {"return": self.time + (agent == "b"), "in": {"x": np.ones(1)}, "text": "3"}

    use(monkeypatch, info=info, render=lambda self: np.full((8, 8, 3), 50 * self.time, np.uint8))
    run = train(tmp_path, env=NAME, steps=1, env_args={"rounds": 2})
    last = pd.read_csv(tmp_path / "evaluations.csv").iloc[-1, 6:].to_dict()
    assert last == {"info/%3Da%2Cb%0A": 5, "info/in.x": 1, "info/return": 2.5}
    assert "learner0/training_info/return" in set(run.metrics["name"])
    with Image.open(selfplay.analysis.render(run)) as gif:
        gif.seek(2)
        assert (gif.n_frames, gif.convert("RGB").getpixel((99, 99))) == (3, (100, 100, 100))
    use(monkeypatch, render=lambda self: None)
    with pytest.raises(selfplay.UserError, match="gives no rgb_array"):
        selfplay.analysis.render(run)


class Pair(gymnasium.Env):
    observation_space = action_space = spaces.Tuple([spaces.Discrete(2)] * 2)

    def reset(self, seed=None, options=None):
        return (0, 0), {}

    def step(self, actions):
        return (0, 0), 1.0, [False, False], False, {}


def test_a_gymnasium_teams_one_reward_counts_once(monkeypatch):
    spec = gymnasium.envs.registration.EnvSpec("Pair-v0", Pair, max_episode_steps=3)
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    outcomes = play("gymnasium:Pair-v0")[1].outcomes
    assert outcomes.reward.tolist() == [3] * 4
    assert outcomes.truncated.all()
    with pytest.raises(ValueError, match="entry for each agent"):
        selfplay.envs.make("gymnasium:CartPole-v1")


def test_a_policy_scores_the_same_in_foraging_itself(tmp_path):
    key, given = "Foraging-5x5-2p-1f-v3", {"max_episode_steps": 60}
    world = selfplay.envs.make(f"gymnasium:{key}", **given)
    assert play(f"gymnasium:{key}", 8, force_coop=True, **given)[1].outcomes.time.max() == 60
    settings = {"env": f"gymnasium:{key}", "curriculum": "none", "eval_tasks": 32, "worlds": 2}
    run = train(tmp_path, steps=1, **settings)
    policy, total = selfplay.load_policy(run), 0
    for [seed] in held_out(world, "validation", 32).snapshot:
        env = gymnasium.make(key).unwrapped
        (obs, info), over = env.reset(seed=int(seed)), False
        policy.reset()
        while not over:
            obs, rewards, over, _, info = env.step(policy.act(obs, info))
            total += sum(rewards)
    assert total / 32 == pytest.approx(run.summary["return"][0])


@pytest.mark.parametrize("key", ["Foraging-5x5-4p-1f-v3", "rware-tiny-2ag-v2"])
def test_a_seed_fixes_a_start_whatever_came_before(key):
    world = selfplay.envs.make(f"gymnasium:{key}")
    tasks = world.sample(4, np.random.default_rng(0))
    np.testing.assert_equal(world.reset(tasks).obs, world.reset(tasks).obs)


def test_the_warehouse_runs_with_messages():
    world, played = play("gymnasium:rware:rware-tiny-2ag-v2", 2, msg_bits=2, max_steps=5)
    assert (world.spec.actions, played.outcomes.time.tolist()) == (20, [5, 5])
