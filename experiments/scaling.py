"""How time and memory grow, on a quiet machine: python -m experiments.scaling PART...

sizes    learners, agents and worlds
workers  collection from a slow Python env with one Ray worker and two, and each stage's bytes
learners the speed and memory of each algorithm
qmix     QMIX at EPyMARL's pace of one update of 32 episodes for each episode, and its profile
long     memory and the folder's size over ten times the default steps
"""

import pickle
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import mean, median

import numpy as np
import psutil
import torch
import tyro

import selfplay
from experiments.timing import command, evaluations, timed
from selfplay import agents
from selfplay.rollout import Match
from selfplay.schema import overridden
from selfplay.training import _assembled

SLOW = "pettingzoo:mpe2.simple_reference_v3"


def steady(folder, steps, *flags):
    """Steps per second after start-up and the first third of a run, and the peak memory."""
    every = ["--eval-every", steps // 3, "--eval-tasks", 16, "--teaching.warmup", 0]
    run = timed("run", "--steps", steps, "--out", tempfile.mkdtemp(dir=folder), *every, *flags)
    _, (start, first), *_, (end, last) = evaluations(run)
    return f"{(last['step'] - first['step']) / (end - start):,.0f} | {run.megabytes:,.0f} MB"


def sizes(folder):
    for flag, size, steps in [
        *[("--learners", k, 50_000 * k + 100_000) for k in (1, 3, 30)],
        *[("--agents", n, steps) for n, steps in ((2, 150_000), (10, 90_000), (30, 30_000))],
        *[("--worlds", b, steps) for b, steps in ((16, 45_000), (4096, 600_000))],
    ]:
        print(f"| `{flag} {size}` | {steady(folder, steps, flag, size)} |", flush=True)


def learners(folder):
    for algo in agents.LEARNERS:
        print(
            f"| `{algo}` | {steady(folder, 45_000, '--env', 'spread', '--algo', algo)} |",
            flush=True,
        )


def qmix(folder):
    changes = {"q.updates_per_step": 1 / 25, "q.td_lambda": 0, "q.learning_starts": 0}
    with _assembled(
        overridden(selfplay.Config(env="spread", algo="qmix", threads=1), changes)
    ) as loop:
        loop.iterate()
        start, before = time.perf_counter(), loop.counts.steps
        for _ in range(3):
            loop.iterate()
        seconds = (time.perf_counter() - start) / 3
        print(f"{(loop.counts.steps - before) / 3 / seconds:,.0f} steps/s")
        with torch.profiler.profile() as profile:
            loop.iterate()
    spent = {event.key: event.self_cpu_time_total / 1e6 for event in profile.key_averages()}
    for name in sorted(spent, key=spent.get, reverse=True)[:6]:
        print(f"  {name}: {spent[name] / seconds:.0%}")


def workers(folder):
    rng, speeds = np.random.default_rng(0), {}
    for count in (1, 2):
        with _assembled(selfplay.Config(env=SLOW, workers=count, eval_tasks=1)) as loop:
            match, rates = Match(loop.learners[0].policy, loop.crew.world.sample(256, rng)), []
            for _ in range(4):
                start, [played] = time.perf_counter(), loop.crew.play([match], rng)
                rates.append(played.episodes.steps / (time.perf_counter() - start))
            speeds[count] = median(rates[1:])
            print(f"{count} workers collect {speeds[count]:,.0f} steps/s")
            stages = [loop.iterate() for _ in range(4)][1:]
            for name in (name for name in stages[0] if name.startswith("speed/")):
                print(f"  {name}: {mean(each[name] for each in stages):.4f}")
    print(f"ratio {speeds[2] / speeds[1]:.2f}")
    weights = sum(each.numel() * 4 for each in match.policy.parameters())
    sent, back = len(pickle.dumps(match.tasks)) // 2, len(pickle.dumps(played)) // 2
    print(f"bytes for 128 tasks: policy {weights:,}, tasks {sent:,}, episodes {back:,}")


def long(folder):
    out, steps = folder / "long", 10 * selfplay.Config().steps
    process = psutil.Popen(
        command("run", "--learners", 3, "--steps", steps, "--out", out), stdout=subprocess.PIPE
    )
    for number, _ in enumerate(process.stdout):
        if number % 26 == 0 and number:
            kept = sum(path.stat().st_size for path in out.glob("*/*.safetensors"))
            used = process.memory_info().rss
            print(f"evaluation {number}: {used / 1e6:.0f} MB, {kept / 1e6:.1f} MB stored")
    for verb in ("evaluate", "report"):
        print(f"{verb}: {timed(verb, out).seconds:.1f} s")


PARTS = {part.__name__: part for part in (sizes, workers, learners, qmix, long)}


def main(parts: list[str], /):
    for part in parts:
        with tempfile.TemporaryDirectory() as scratch:
            PARTS[part](Path(scratch))


if __name__ == "__main__":
    tyro.cli(main)
