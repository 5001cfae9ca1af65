"""Time one peer on simple_spread and print its world steps per second.

`stepping.py` runs this in the peers' own environment: `stepping_peers.py PEER WORLDS SECONDS`.
Every side plays whole 25-step episodes with actions drawn beforehand, resets included.
"""

import sys
import time

EPISODE = 25
AGENTS = 3


def steps_per_second(play_episode, worlds, seconds):
    play_episode()
    episodes, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < seconds:
        play_episode()
        episodes += 1
    return episodes * EPISODE * worlds / elapsed


def jaxmarl_episode(worlds):
    """A whole episode as one compiled scan, without the per-step automatic reset."""
    import jax
    import jaxmarl

    env = jaxmarl.make("MPE_simple_spread_v3")
    key = jax.random.key(0)
    keys = jax.random.split(key, worlds)
    drawn = jax.random.randint(key, (AGENTS, EPISODE, worlds), 0, 5)

    @jax.jit
    def play(keys, actions):
        def step(state, joint):
            obs, state, reward, done, _ = jax.vmap(env.step_env)(keys, state, joint)
            return state, (obs, reward, done)

        return jax.lax.scan(step, jax.vmap(env.reset)(keys)[1], actions)[1]

    actions = dict(zip(env.agents, drawn, strict=True))
    return lambda: jax.block_until_ready(play(keys, actions))


def vmas_episode(worlds):
    import torch
    import vmas

    env = vmas.make_env("simple_spread", num_envs=worlds, continuous_actions=False, seed=0)
    drawn = [list(joint) for joint in torch.randint(5, (EPISODE, AGENTS, worlds, 1))]

    @torch.inference_mode()
    def play():
        env.reset()
        for joint in drawn:
            env.step(joint)

    return play


if __name__ == "__main__":
    peer, worlds, seconds = sys.argv[1], int(sys.argv[2]), float(sys.argv[3])
    episode = {"jaxmarl": jaxmarl_episode, "vmas": vmas_episode}[peer](worlds)
    print(steps_per_second(episode, worlds, seconds))
