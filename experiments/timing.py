"""Running a command of ours as a user would, with its time and memory."""

import os
import subprocess
import sys
import time
from typing import NamedTuple


class Timed(NamedTuple):
    seconds: float
    megabytes: float  # at the peak
    lines: list  # of (seconds since launch, text)


def command(verb, *flags):
    return [sys.executable, "-m", f"selfplay.{verb}", *map(str, flags)]


def timed(verb, *flags):
    start = time.perf_counter()
    process = subprocess.Popen(command(verb, *flags), stdout=subprocess.PIPE, text=True)
    lines = [(time.perf_counter() - start, line) for line in process.stdout]
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{verb} {flags} failed")
    return Timed(time.perf_counter() - start, usage.ru_maxrss / 1000, lines)


def scalars(line):
    """The numbers in one of a run's plain lines."""
    return {name: float(value) for name, value in (word.split("=") for word in line.split())}


def evaluations(run):
    return [(at, scalars(line)) for at, line in run.lines if line.startswith("step=")]
