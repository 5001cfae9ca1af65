"""A PettingZoo env with masks, agents of different sizes, and one that leaves early."""

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

FAULT = {"after": None, "kind": None, "steps": 0}


class Uneven(ParallelEnv):
    possible_agents = ("scout", "porter")

    def observation_space(self, agent):
        view = spaces.Box(0, 9, (2 if agent == "scout" else 3,))
        return (
            view
            if agent == "scout"
            else spaces.Dict(observation=view, action_mask=spaces.MultiBinary(4))
        )

    def action_space(self, agent):
        return spaces.Discrete(2, start=1) if agent == "scout" else spaces.Discrete(4)

    def reset(self, seed=None, options=None):
        self.agents, self.time = list(self.possible_agents), 0
        return self.seen(), {"scout": {"action_mask": np.array([0, 1], np.int8)}, "porter": {}}

    def seen(self):
        porter = {
            "observation": np.full(3, self.time),
            "action_mask": np.array([0, 1, 1, 0], np.int8),
        }
        views = {"scout": np.full(2, self.time), "porter": porter}
        return {name: views[name] for name in self.agents}

    def step(self, actions):
        assert list(actions) == self.agents
        assert actions["porter"] in (1, 2)
        assert self.time or actions["scout"] == 2
        self.time, FAULT["steps"] = self.time + 1, FAULT["steps"] + 1
        broken = FAULT["after"] is not None and FAULT["steps"] > FAULT["after"]
        if broken and FAULT["kind"] == "raises":
            raise KeyError("lost the map")
        obs, names = self.seen(), list(self.agents)
        leaving = {"scout": self.time == 2, "porter": self.time == 4}
        self.agents = [name for name in names if not leaving[name]]
        rewards = {name: np.nan if broken else 10.0 * self.time * leaving[name] for name in names}
        infos = {name: {"is_success": self.time == 4} for name in names}
        return obs, rewards, {n: leaving[n] for n in names}, dict.fromkeys(names, False), infos


parallel_env = Uneven
