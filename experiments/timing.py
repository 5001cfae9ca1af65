"""Running a command as a user would, with its time and memory."""

import os
import signal
import subprocess
import sys
import time
from typing import NamedTuple


class Timed(NamedTuple):
    seconds: float
    megabytes: float  # at the peak; Linux reports no less than this process held at the launch
    progress: list  # the numbers in each of a run's plain lines, and `at` how many seconds

    def pace(self, skipped=1):
        """Steps per second, leaving out start-up and the first few lines."""
        first, last = self.progress[skipped], self.progress[-1]
        return (last["step"] - first["step"]) / (last["at"] - first["at"])

    def reached(self, name, level):
        """Seconds from launch until all numbers whose names begin so are at this level."""
        return next(
            (line["at"] for line in self.progress if holds(line, name, level)), float("inf")
        )


def holds(line, name, level):
    values = [value for key, value in line.items() if key.startswith(name)]
    return bool(values) and min(values) >= level


def command(verb, *flags):
    return [sys.executable, "-m", f"selfplay.{verb}", *map(str, flags)]


def timed(words, enough=lambda progress: False, **options):
    """Run a command to its end, or kill it once its progress is `enough`."""
    start, progress, killed = time.perf_counter(), [], False
    process = subprocess.Popen(
        list(map(str, words)), stdout=subprocess.PIPE, text=True, process_group=0, **options
    )
    for line in (line for line in process.stdout if line.startswith("step=")):
        numbers = {name: float(value) for name, value in (word.split("=") for word in line.split())}
        progress.append(numbers | {"at": time.perf_counter() - start - numbers.get("ago", 0)})
        if killed := enough(progress):
            os.killpg(process.pid, signal.SIGKILL)
            break
    _, status, usage = os.wait4(process.pid, 0)
    if status and not killed:
        raise SystemExit(f"failed: {words}")
    return Timed(time.perf_counter() - start, usage.ru_maxrss / 1000, progress)
