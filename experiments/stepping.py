"""Step our worlds beside their peers, interleaved, and print medians.

python -m venv /tmp/peers && /tmp/peers/bin/pip install jaxmarl vmas
python -m experiments.stepping --peers /tmp/peers/bin/python
"""

import subprocess
from pathlib import Path
from statistics import median

import numpy as np
import tyro
from mpe2 import simple_spread_v4

import selfplay
from experiments import stepping_peers
from experiments.stepping_peers import EPISODE, steps_per_second

CASES = [("spread", worlds, ("jaxmarl", "vmas")) for worlds in (64, 1024, 16384)]
CASES += [(f"smac:{name}", 1024, ("smax",)) for name in ("3m", "2s3z")]
CASES += [("smac:27m_vs_30m", 256, ("smax",))]


def our_speed(env, worlds, seconds):
    """Actions are drawn beforehand. A battle accepts only available ones, so it is replayed."""
    world, rng, drawn = selfplay.envs.make(env, worlds, seed=0), np.random.default_rng(0), []
    tasks = world.sample(worlds, rng) if env != "spread" else None
    step = world.reset(tasks)
    for _ in range(EPISODE):
        drawn.append((rng.random(step.available.shape) * step.available).argmax(-1))
        step = world.step(drawn[-1])
        if step.terminated.any():
            break  # a finished world costs less, so none may be timed

    def play():
        world.reset(tasks)
        for joint in drawn:
            world.step(joint)

    return steps_per_second(play, worlds * len(drawn), seconds)


def peer_speed(python, peer, env, worlds, seconds):
    command = [python, stepping_peers.__file__, peer, env, str(worlds), str(seconds)]
    return float(subprocess.check_output(command, text=True).split()[-1])


def one_env_speed(env, seconds):
    drawn = np.random.default_rng(0).integers(5, size=(EPISODE, 3)).tolist()
    actions = [dict(zip(env.possible_agents, joint, strict=True)) for joint in drawn]

    def play():
        env.reset()
        for joint in actions:
            env.step(joint)

    return steps_per_second(play, EPISODE, seconds)


def show(name, peers, rows):
    ours, *theirs = (median(side) for side in zip(*rows, strict=True))
    others = ", ".join(f"{peer} {speed:,.0f}" for peer, speed in zip(peers, theirs, strict=True))
    ratio = median(row[0] / max(row[1:]) for row in rows)
    print(f"| {name} | {ours:,.0f} | {others} | {ratio:.0f}× |", flush=True)


def main(peers: Path, rounds: int = 3, seconds: float = 0.7):
    print("| World | Ours, steps/s | Peers | Ratio to the fastest |\n" + "|---" * 4 + "|")
    for env, worlds, names in CASES:
        rows = [
            [our_speed(env, worlds, seconds)]
            + [peer_speed(peers, peer, env, worlds, seconds) for peer in names]
            for _ in range(rounds)
        ]
        show(f"`{env}`, {worlds:,} worlds", names, rows)
    pair = selfplay.parallel_env("spread"), simple_spread_v4.parallel_env()
    rows = [[one_env_speed(env, seconds) for env in pair] for _ in range(rounds)]
    show("`spread` through `parallel_env`", ["mpe2"], rows)


if __name__ == "__main__":
    tyro.cli(main)
