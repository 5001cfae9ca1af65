import numpy as np
import pytest
from mpe2 import simple_spread_v4

import selfplay


@pytest.mark.parametrize(("agents", "continuous"), [(3, False), (3, True), (5, False)])
def test_whole_episodes_match_mpe2_step_by_step(agents, continuous):
    theirs = simple_spread_v4.parallel_env(N=agents, continuous_actions=continuous)
    ours = selfplay.parallel_env("spread", agents=agents, continuous=continuous)
    rng, collisions = np.random.default_rng(0), 0
    for seed in range(12):
        expected = [theirs.reset(seed=seed)[0]]
        world = theirs.unwrapped.world
        task = {
            "starts": [agent.state.p_pos.tolist() for agent in world.agents],
            "landmarks": [mark.state.p_pos.tolist() for mark in world.landmarks],
        }
        got = [ours.reset(options={"task": task})[0]]
        while theirs.agents:
            actions = {}
            for name, agent in zip(theirs.agents, world.agents, strict=True):
                x, y = agent.state.p_pos  # heading for the middle makes them collide
                inward = 1 + (x < 0) if abs(x) > abs(y) else 3 + (y < 0)
                choice = int(inward if rng.random() < 0.6 else rng.integers(5))
                mixed = (0.7 * np.eye(5)[choice] + 0.3 * rng.random(5)).astype(np.float32)
                actions[name] = mixed if continuous else choice
            expected += theirs.step(actions)[:4]
            got += ours.step(actions)[:4]
            collisions += len(set(expected[-3].values())) > 1
        assert not ours.agents
        for one, other in zip(got, expected, strict=True):
            assert one.keys() == other.keys()
            np.testing.assert_allclose(
                [*one.values()], [*other.values()], atol=2e-4 if continuous else 2e-5
            )
    assert collisions > 20
    assert ours.action_space("agent_0") == theirs.action_space("agent_0")
    assert ours.observation_space("agent_0") == theirs.observation_space("agent_0")
