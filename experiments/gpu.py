"""Run the tests that need a GPU, and then the races on it. See docs/gpu.md."""

import dataclasses
import functools
import itertools
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Literal

import numpy as np
import torch
import tyro

import selfplay
from experiments import stepping, training
from experiments.peers.step import steps_per_second
from experiments.speed import Peers
from experiments.timing import holds
from selfplay.agents import LEARNERS, graphs
from selfplay.engine.machine import cores
from selfplay.envs.device import DeviceArrays, placed

Part = Literal["tests", "stepping", "training", "launches", "learners"]
TESTS = "tests/agents/test_device.py", "tests/selfplay/test_fixed.py"
LONGEST = 40  # seconds after which a race of ours is given up
HAS_GPU = "import jax, jaxmarl; assert jax.default_backend() == 'gpu'"

# Our settings, JaxMARL's, the updates that it is timed for, and the times that batches are larger.
BATCHES = {
    "IPPO on `spread`": (training.WORK["IPPO"], training.JAX_IPPO, 200, 16),
    "Recurrent MAPPO on 3m": (
        training.BATTLE,
        training.JAX_BATTLE | {"NUM_ENVS": 128, "NUM_STEPS": 128},
        10,
        8,
    ),
}
GOALS = {
    "`vault` to 0.9": ({"env": "vault"}, "success", 0.9),
    "100 agents to 0.98": ({"env": "vacl:spread", "agents": 100}, "coverage", 0.98),
}


@dataclasses.dataclass
class Races:
    """Each gives a name, and a function that races and says how it went."""

    device: str
    peers: Peers | None
    folder: str
    worlds: int
    steps: int

    def ours(self, settings, enough=lambda progress: False, seconds=LONGEST, **options):
        def done(progress):
            return enough(progress) or progress[-1]["at"] > seconds

        return training.ours({"device": self.device} | settings, self.folder, done, **options)

    def stepping(self):
        def race():
            own = replayed_speed("smac:3m", self.worlds, self.device)
            if not self.peers:
                return f"{own:,.0f} steps/s"
            return beside(own, stepping.peer_speed(self.peers, "smax", "smac:3m", self.worlds, 2))

        yield f"Stepping 3m, {self.worlds:,} worlds", race

    def training(self):
        def race(settings, theirs, updates):
            often = {"eval_every": 250 * settings["worlds"], "eval_tasks": 1, "steps": 10**12}
            own = self.ours(settings | often, training.steady).pace()
            if not self.peers:
                return f"{own:,.0f} steps/s"
            theirs["TOTAL_TIMESTEPS"] = updates * theirs["NUM_ENVS"] * theirs["NUM_STEPS"]
            return beside(own, training.jaxmarl(self.peers, self.folder, theirs).pace(0))

        for name, (settings, theirs, updates, large) in BATCHES.items():
            for times in (1, large):
                own = settings | {"worlds": times * settings["worlds"]}
                peer = theirs | {"NUM_ENVS": times * theirs["NUM_ENVS"]}
                yield (
                    f"{name}, {own['worlds']:,} worlds",
                    functools.partial(race, own, peer, updates),
                )

    def launch(self, goal, seconds=LONGEST, changes=None, **options):
        settings, name, level = GOALS[goal]
        settings = settings | (changes or {})
        run = self.ours(settings, lambda p: holds(p[-1], name, level), seconds, **options)
        taken = run.reached(name, level)
        return f"{taken:.1f} s" if np.isfinite(taken) else f"not reached in {run.seconds:.0f} s"

    def launches(self):
        for goal in GOALS:
            yield goal, functools.partial(self.launch, goal)

    def on_two_cores(self, deadline):
        pinned = functools.partial(os.sched_setaffinity, 0, sorted(os.sched_getaffinity(0))[-2:])
        for goal in GOALS:
            left, changes = deadline - time.monotonic(), {"device": "cpu", "threads": 2}
            print(f"{goal}, on two cores: {self.launch(goal, left, changes, preexec_fn=pinned)}")

    def learners(self):
        def returns(algo, device):
            settings = {"env": "spread", "algo": algo, "device": device, "threads": 1, "worlds": 64}
            run = self.ours(settings | {"steps": self.steps, "eval_every": self.steps // 4})
            first, last = (run.progress[k] for k in (0, -1))
            scores = f"{first['reward/learner0']:.1f} to {last['reward/learner0']:.1f}"
            return f"{scores} in {last['step']:,.0f} steps on {device}"

        def race(algos):
            with ThreadPoolExecutor(max(cores() - 2, 1)) as pool:  # nothing here is timed
                sides = [pool.map(returns, [algo] * 2, [self.device, "cpu"]) for algo in algos]
            return "".join(f"\n  {a}: {'; '.join(s)}" for a, s in zip(algos, sides, strict=True))

        for algos in np.array_split(list(LEARNERS), 2):
            yield "Returns on `spread`", functools.partial(race, algos.tolist())


def beside(own, theirs):
    return f"{own:,.0f} steps/s, JaxMARL {theirs:,.0f}, {own / theirs:.2f}×"


def replayed_speed(env, worlds, device):
    """As `stepping.our_speed`, with the steps in one graph. Resets, from the host, count."""
    world, rng, arrays = selfplay.envs.make(env), np.random.default_rng(0), DeviceArrays(device)
    tasks, drawn = world.sample(worlds, rng), []
    step = world.reset(tasks)
    while len(drawn) < stepping.EPISODE and not step.terminated.any():
        actions = (rng.random(step.available.shape) * step.available).argmax(-1)
        drawn.append(torch.as_tensor(actions, device=device))
        step = world.step(actions)
    steps = graphs.captured(lambda: [world.step(each) for each in drawn][-1].reward.sum(), device)

    def play():
        arrays.rewind()
        world.reset(tasks)
        steps().item()

    with placed(world, arrays):
        play()  # the next call records the graph, and is not timed either
        return steps_per_second(play, worlds * len(drawn), 2)


def found_peers(python, jaxmarl):
    if not (python and python.exists() and jaxmarl and (jaxmarl / "baselines").is_dir()):
        print("JaxMARL is skipped: give its --python, and a checkout as --jaxmarl")
    elif subprocess.run([python, "-c", HAS_GPU], capture_output=True).returncode:
        print(f"JaxMARL is skipped: {python} lacks it, or its JAX finds no GPU")
    else:
        return Peers(python.absolute(), jaxmarl.absolute(), Path(), Path())


def main(
    python: Path | None = None,
    jaxmarl: Path | None = None,
    parts: tuple[Part, ...] = Part.__args__,
    minutes: float = 8,
    device: Literal["cuda", "cpu"] = "cuda",
    worlds: int = 16_384,
    steps: int = 60_000,
):
    """No race begins in the last of the `minutes`.

    Args:
        python: Of an environment that has JaxMARL, with JAX for CUDA.
        jaxmarl: A checkout, for its baselines.
        device: With cpu, this only tries the script.
        worlds: In the race of stepping.
        steps: For which each learner is trained on both devices.
    """
    last_start, failed = time.monotonic() + 60 * (minutes - 1), False
    if device == "cuda" and not torch.cuda.is_available():
        raise SystemExit("this needs a GPU, and PyTorch finds none")
    print(torch.cuda.get_device_name() if device == "cuda" else "No GPU", f"with {cores()} cores")
    if "tests" in parts:  # these also warm the caches
        line = [
            sys.executable,
            "-m",
            "pytest",
            "-q",
            "-k",
            "on_a_gpu",
            "-n",
            min(cores(), 4),
            *TESTS,
        ]
        failed = subprocess.run(list(map(str, line)), cwd=Path(__file__).parents[1]).returncode != 0
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(1) as background:
        races, baseline = Races(device, found_peers(python, jaxmarl), folder, worlds, steps), None
        if "launches" in parts and cores() >= 6:
            baseline = background.submit(races.on_two_cores, last_start)
        elif "launches" in parts:
            print("Launches on two cores are skipped: they need two that are spare")
        chosen = (getattr(races, part)() for part in parts if part != "tests")
        for name, race in itertools.chain.from_iterable(chosen):
            try:
                result = race() if time.monotonic() < last_start else "skipped, since time is up"
            except (Exception, SystemExit) as error:  # the card's time is short, so go on
                result, failed = f"FAILED: {error!r}", True
            print(f"{name}: {result}", flush=True)
        if baseline:
            baseline.result()
    sys.exit(int(failed))


if __name__ == "__main__":
    tyro.cli(main)
