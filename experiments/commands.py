"""Time what a user waits for, on a quiet machine: python -m experiments.commands"""

import tempfile
from pathlib import Path
from statistics import median

import numpy as np
from mpe2 import simple_spread_v4

import selfplay
from experiments.timing import command, timed


def return_in_mpe2(run, episodes=300):
    env, policy, returns = simple_spread_v4.parallel_env(), selfplay.load_policy(run), []
    for seed in range(episodes):
        (obs, infos), total = env.reset(seed=seed), 0
        policy.reset()
        while env.agents:
            obs, rewards, _, _, infos = env.step(policy.act(obs, infos))
            total += sum(rewards.values())
        returns.append(total)
    return np.mean(returns), 1.96 * np.std(returns) / episodes**0.5


def main(folder):
    def run(verb, *flags):
        return timed(command(verb, *flags))

    run("run", "--steps", 1, "--out", folder / "warm")
    print(f"--help: {median(run('run', '--help').seconds for _ in range(3)):.2f} s")
    job = run("run", "--learners", 3, "--eval-set", "test", "--out", folder / "main")
    print(f"main job: starts after {job.progress[0]['at']:.1f} s, ", end="")
    print(f"ends after {job.seconds:.0f} s, {job.megabytes:.0f} MB")
    for verb in ("evaluate", "report", "render", "export"):
        print(f"{verb}: {run(verb, folder / 'main').seconds:.1f} s")
    job = run("run", "--env", "spread", "--steps", 4_000_000, "--out", folder / "spread")
    print(f"spread: ends after {job.seconds:.0f} s, ", end="")
    print("return in mpe2 {:.1f} ± {:.1f}".format(*return_in_mpe2(folder / "spread")))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
