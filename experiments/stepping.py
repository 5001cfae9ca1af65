"""How fast our worlds step, beside their peers. `speed.py` runs this."""

import os
import subprocess

import numpy as np

import selfplay
from experiments.peers.step import EPISODE, one_battle_speed, steps_per_second
from selfplay.envs.smac import StarCraft2Env

SECONDS = 0.7
CASES = [("spread", worlds, ("jaxmarl", "vmas")) for worlds in (64, 1024, 16384)]
CASES += [(f"smac:{name}", 1024, ("smax",)) for name in ("3m", "2s3z")]
CASES += [("smac:27m_vs_30m", 256, ("smax",))]
CASES += [("smacv2:protoss_5_vs_5", 1024, ("smax",)), ("smacv2:protoss_20_vs_20", 256, ("smax",))]


def our_speed(env, worlds, seconds):
    """Actions are drawn beforehand. A battle accepts only available ones, so it is replayed."""
    world, rng, drawn = selfplay.envs.make(env, worlds, seed=0), np.random.default_rng(0), []

    def reset():
        return world.reset(
            None if env == "spread" else world.sample(worlds, np.random.default_rng(0))
        )

    step = reset()
    for _ in range(EPISODE):
        drawn.append((rng.random(step.available.shape) * step.available).argmax(-1))
        step = world.step(drawn[-1])
        if step.terminated.any():
            break  # a finished world costs less, so none may be timed

    def play():
        reset()
        for joint in drawn:
            world.step(joint)

    return steps_per_second(play, worlds * len(drawn), seconds)


def peer_speed(peers, peer, env, worlds, seconds):
    command = peers.command("step", peer, env, worlds, seconds)
    variables = os.environ | {"PYTHONPATH": str(peers.smaclite)}
    return float(subprocess.check_output(command, text=True, env=variables).split()[-1])


def one_env_speed(env, seconds):
    drawn = np.random.default_rng(0).integers(5, size=(EPISODE, 3)).tolist()
    actions = [dict(zip(env.possible_agents, joint, strict=True)) for joint in drawn]

    def play():
        env.reset()
        for joint in actions:
            env.step(joint)

    return steps_per_second(play, EPISODE, seconds)


def drop_in_speed(name, seconds):
    env = StarCraft2Env(name, seed=0)

    def step(actions):
        over = env.step(actions)[1]
        env.get_obs()
        return over

    return one_battle_speed(env, step, seconds)


def races(peers):
    """Each race's name, with the steps per second of each side."""
    from mpe2 import simple_spread_v4  # which needs pygame, and `gpu.py` does not

    for env, worlds, names in CASES:
        ours = {"ours": our_speed(env, worlds, SECONDS)}
        theirs = {name: peer_speed(peers, name, env, worlds, SECONDS) for name in names}
        yield f"`{env}`, {worlds:,} worlds", ours | theirs
    pair = {"ours": selfplay.parallel_env("spread"), "mpe2": simple_spread_v4.parallel_env()}
    yield "`parallel_env`", {name: one_env_speed(env, SECONDS) for name, env in pair.items()}
    for name in ("2s3z", "27m_vs_30m"):
        theirs = peer_speed(peers, "smaclite", f"smac:{name}", 1, 2)
        yield f"`StarCraft2Env`, {name}", {"ours": drop_in_speed(name, 2), "smaclite": theirs}
