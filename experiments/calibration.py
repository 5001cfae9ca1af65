"""Win rates of random play and of SMAC's heuristic: python -m experiments.calibration"""

import numpy as np

import selfplay
from selfplay.envs.smac.scenario import MAPS

BATTLES = 200


def win_rate(name, heuristic):
    world, rng = selfplay.envs.make(f"smac:{name}", BATTLES, seed=0), np.random.default_rng(0)
    world.arena.strict, step = not heuristic, world.reset()
    while not (step.terminated | step.truncated).all():
        drawn = (rng.random(step.available.shape) * step.available).argmax(-1)
        step = world.step(world.arena.attack_nearest() if heuristic else drawn)
    return world.score().solved.mean()


if __name__ == "__main__":
    for name in MAPS:
        print(f"| {name} | {100 * win_rate(name, False):.0f} | {100 * win_rate(name, True):.0f} |")
