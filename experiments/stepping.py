"""Step `spread` beside JaxMARL and VMAS, interleaved, and print medians.

python -m venv /tmp/peers && /tmp/peers/bin/pip install jaxmarl vmas
python -m experiments.stepping --peers /tmp/peers/bin/python
"""

import subprocess
from pathlib import Path
from statistics import median

import numpy as np
import tyro

import selfplay
from experiments import stepping_peers
from experiments.stepping_peers import AGENTS, EPISODE, steps_per_second


def our_speed(worlds, seconds):
    world = selfplay.envs.make("spread", worlds=worlds, seed=0)
    drawn = list(np.random.default_rng(0).integers(5, size=(EPISODE, worlds, AGENTS)))

    def play():
        world.reset()
        for joint in drawn:
            world.step(joint)

    return steps_per_second(play, worlds, seconds)


def peer_speed(python, peer, worlds, seconds):
    command = [python, stepping_peers.__file__, peer, str(worlds), str(seconds)]
    return float(subprocess.check_output(command, text=True).split()[-1])


def main(peers: Path, rounds: int = 3, seconds: float = 1.0):
    print("| Worlds | selfplay | JaxMARL | VMAS | Ratio to the faster peer |\n" + "|---" * 5 + "|")
    for worlds in (64, 1024, 16384):
        rows = [
            [our_speed(worlds, seconds)]
            + [peer_speed(peers, peer, worlds, seconds) for peer in ("jaxmarl", "vmas")]
            for _ in range(rounds)
        ]
        speeds = " | ".join(f"{median(side) / 1e6:.2f}M" for side in zip(*rows, strict=True))
        print(f"| {worlds:,} | {speeds} | {median(r[0] / max(r[1:]) for r in rows):.0f}× |")


if __name__ == "__main__":
    tyro.cli(main)
