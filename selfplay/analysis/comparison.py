"""Comparing runs: grouped by the settings that differ, with intervals over their seeds."""

from __future__ import annotations

import collections
import dataclasses
import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from selfplay.analysis.run import Run
from selfplay.config import CHANGEABLE
from selfplay.errors import UserError
from selfplay.schema import flattened

# Runs that differ only in these are repeats of one experiment.
INCIDENTAL = {"seed", "out", "eval_every", *CHANGEABLE} - {"steps"}
POINTS = 60  # along a curve


def iqm(values: np.ndarray, axis: int = 0) -> np.ndarray:
    """The interquartile mean (Agarwal et al. 2021). Of fewer than four runs, it is their mean."""
    return np.asarray(stats.trim_mean(values, 0.25, axis=axis))


def with_interval(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The IQM over runs, the first axis, and its 95% bootstrap interval, which one run lacks."""
    middle = iqm(values)
    if len(values) < 2:
        return middle, middle * np.nan, middle * np.nan
    found = stats.bootstrap((values,), iqm, n_resamples=2000, method="percentile", rng=0)
    return middle, found.confidence_interval.low, found.confidence_interval.high


def reached(run: Run, threshold: float, along: str = "step", metric: str = "success") -> float:
    """The first evaluation at which every learner has `threshold`, or infinity."""
    each = run.evaluations.groupby("step").agg(at=(along, "max"), least=(metric, "min"))
    return float(np.min(each["at"].to_numpy(float)[each["least"] >= threshold], initial=np.inf))


@dataclasses.dataclass(frozen=True)
class Comparison:
    groups: dict[str, list[Run]]

    def curves(self, along: str = "step", metric: str = "success") -> pd.DataFrame:
        """group, `along`, iqm, low, high. A group's curve ends where its shortest run does."""
        frames = []
        for name, runs in self.groups.items():
            # Learners of one run share a teacher, so together they count as one sample.
            means = [run.evaluations.groupby("step", as_index=False).mean() for run in runs]
            grid = np.linspace(0, min(mean[along].max() for mean in means), POINTS)
            middle, low, high = with_interval(
                np.array([np.interp(grid, m[along], m[metric]) for m in means])
            )
            frames.append(
                pd.DataFrame({"group": name, along: grid, "iqm": middle, "low": low, "high": high})
            )
        return pd.concat(frames, ignore_index=True)

    def table(self, threshold: float = 0.95, metric: str = "success") -> pd.DataFrame:
        """For each group, its score at the last step that all its runs reached, and its speed.

        The median steps and seconds to the threshold count a run that never got there as infinite.
        """
        rows, ends = [], self.curves("step", metric).groupby("group").last()
        for name, runs in self.groups.items():
            steps, seconds = (
                [reached(run, threshold, axis, metric) for run in runs]
                for axis in ("step", "seconds")
            )
            row = {
                "group": name,
                "runs": len(runs),
                **ends.loc[name],
                "reached": np.isfinite(steps).sum(),
            }
            row |= {"steps_to": np.median(steps), "fewest": min(steps), "most": max(steps)}
            rows.append(row | {"seconds_to": np.median(seconds)})
        return pd.DataFrame(rows)


def compare(runs: Sequence[Run]) -> Comparison:
    """Runs with no evaluation yet are left out, and so are second copies of one seed."""
    runs = [run for run in runs if len(run.evaluations)]
    if not runs:
        raise UserError("no run has an evaluation yet")
    settings = [
        {k: v for k, v in flattened(run.config).items() if k not in INCIDENTAL} for run in runs
    ]
    differing = [key for key in settings[0] if len({each[key] for each in settings}) > 1]
    groups: dict[str, dict[int, Run]] = collections.defaultdict(dict)
    for run, own in zip(runs, settings, strict=True):
        name = ", ".join(f"{key}={_shown(own[key])}" for key in differing) or "all runs"
        seen = groups[name].setdefault(run.config.seed, run)
        groups[name][run.config.seed] = max(
            seen, run, key=lambda each: each.evaluations["step"].max()
        )
    return Comparison({name: list(seeds.values()) for name, seeds in groups.items()})


def _shown(value: Any) -> str:
    return json.dumps(value) if isinstance(value, bool) else str(value)
