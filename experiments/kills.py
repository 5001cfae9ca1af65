"""Kill a run 50 times, and check that it ends as an unbroken one: python -m experiments.kills

One run holds an on-policy and a replay learner. It saves after every iteration, and every other
kill waits for a checkpoint to be half written.
"""

import random
import subprocess
import tempfile
import time
from pathlib import Path

from experiments.timing import command, timed
from selfplay.storage.folder import RunFolder
from tests.helpers import assert_same_run

KILLS = 50
FLAGS = ["--algo", "mappo,qmix", "--worlds", 16, "--eval-every", 2000, "--eval-tasks", 16]
FLAGS += ["--teaching.warmup", 5000, "--q.learning-starts", 500, "--checkpoint-seconds", 0]


def main(folder):
    out, rng, torn = folder / "killed", random.Random(0), 0
    for kill in range(KILLS):
        flags = ["--resume", out] if kill else [*FLAGS, "--out", out]
        process = subprocess.Popen(command("run", *flags), stdout=subprocess.PIPE)
        process.stdout.readline()
        begun = RunFolder(out).checkpoints()
        while process.poll() is None and RunFolder(out).checkpoints() == begun:
            time.sleep(0.01)  # so that the kills spread along the run
        time.sleep(rng.uniform(0, 0.25))
        while kill % 2 and process.poll() is None and not any(out.glob("checkpoints/.*.partial")):
            pass
        process.kill()
        assert process.wait() == -9
        torn += any(out.glob("checkpoints/.*.partial"))
    steps = RunFolder(out).checkpoint()["counts"]["steps"] + 5000
    timed(command("run", "--resume", out, "--steps", steps))
    timed(command("run", *FLAGS, "--steps", steps, "--out", folder / "unbroken"))
    assert_same_run(out, folder / "unbroken")
    print(f"{KILLS} kills, {torn} during a checkpoint's writing: the same run at {steps:,} steps")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
