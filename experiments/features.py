"""Time worlds, curricula, encoders and commands away from their defaults. See docs/speed.md."""

import sys
import tempfile
import time
from typing import Literal

import tyro

import selfplay
from experiments import speed
from experiments.stages import STAGES
from experiments.timing import command, timed

Part = Literal["runs", "cores", "commands"]
RUNS = (
    "--env tunnels --learners 2 --worlds 200",
    "--env vault --learners 3 --worlds 90",
    "--env heavy --worlds 700",
    "--env mazes --worlds 300",
    "--env vacl:spread --agents 13",
    "--env vacl:hard-spread --learners 2",
    "--env vacl:push-ball --worlds 50",
    "--env smacv2:zerg_10_vs_10 --worlds 50",
    "--env smac:3s5z --env-arg sparse=true --worlds 50",
    "--env vault --curriculum mixed --worlds 70",
    "--env mazes --curriculum reverse-starts --worlds 70",
    "--env heavy --curriculum hindsight --worlds 70",
    "--env smac:8m --encoder sets --worlds 70",
    "--agents 5 --encoder sets --worlds 70",
)
WHOLE = "--learners 3 --steps 500000", "--env vacl:spread --agents 13 --steps 300000"
SKIPPED = 9  # seconds of training, in which the command's other processes join it
# The same run through `selfplay.train`, which prints the same lines.
TRAIN = (
    "import sys, selfplay; from selfplay.config import flags; "
    "selfplay.train(flags.parse(selfplay.Config(), sys.argv[1:], ''), processes={})"
)


def trained(words, seconds):
    """Steps per second and each stage's share, once the first seconds have passed."""

    def late(progress):
        return [line for line in progress[1:] if line["at"] >= progress[0]["at"] + SKIPPED]

    def enough(progress):
        return (lines := late(progress)) and lines[-1]["at"] - lines[0]["at"] > seconds

    run = timed(words, enough)
    run = run._replace(progress=late(run.progress))
    spent = [sum(line[f"speed/{stage}_seconds"] for line in run.progress) for stage in STAGES]
    return run.pace(0), ", ".join(f"{100 * each / sum(spent):.0f}" for each in spent)


def runs(folder, seconds):
    print("| Flags | Command line | Python | % proposing, playing, recording, updating |")
    for flags in RUNS:
        rest = [*flags.split(), "--steps", 10**9, "--eval-every", 5000, "--eval-tasks", 1, "--out"]
        spread, _ = trained(command("run", *rest, tempfile.mkdtemp(dir=folder)), seconds)
        python = [sys.executable, "-c", TRAIN.format(False), *rest, tempfile.mkdtemp(dir=folder)]
        alone, shares = trained(python, seconds)
        print(f"| `{flags}` | {spread / 1e3:.1f}k | {alone / 1e3:.1f}k | {shares} |", flush=True)


def cores(folder, _):
    """Whole runs, which are the same on both sides, with processes and with threads alone."""

    def race(flags):
        sides = {
            side: [sys.executable, "-c", TRAIN.format(side == "ours")]
            for side in ("ours", "threads")
        }
        return flags, {
            side: timed([*words, *flags.split(), "--out", tempfile.mkdtemp(dir=folder)]).seconds
            for side, words in sides.items()
        }

    speed.table("seconds", (map(race, WHOLE) for _ in range(3)))


def commands(folder, _):
    def taught(episodes):
        env = selfplay.parallel_env("vault", curriculum="selfplay")
        for _ in range(episodes):
            env.reset()
            while env.agents:
                env.step({agent: env.action_space(agent).sample() for agent in env.agents})

    run = f"{folder}/run"
    selfplay.train(selfplay.Config(agents=4, steps=150_000, out=run), quiet=True)
    for verb, *flags in (
        ("evaluate", "--agents", "11"),
        ("export", "--agents", "11"),
        ("report", "--formats", "pdf", "csv"),
    ):
        print(f"| `{verb} {' '.join(flags)}` | {timed(command(verb, run, *flags)).seconds:.1f} |")
    for name, call, sizes in (
        ("Tasks from `load_teacher`", lambda n: selfplay.load_teacher(run).sample(n), (300, 9000)),
        ("Random episodes of `vault` with a live teacher", taught, (100, 1000)),
    ):
        for size in sizes:
            start = time.perf_counter()
            call(size)
            print(f"| {name}, {size:,} | {time.perf_counter() - start:.1f} |", flush=True)


def main(parts: tuple[Part, ...] = Part.__args__, seconds: float = 4):
    for part in parts:
        with tempfile.TemporaryDirectory() as folder:
            {"runs": runs, "cores": cores, "commands": commands}[part](folder, seconds)


if __name__ == "__main__":
    tyro.cli(main)
