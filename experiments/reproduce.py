"""Run the sweeps in experiments/sweeps, and write their tables and figures.

    python -m experiments.reproduce teaching
    python -m experiments.reproduce rooms smac-hard

Running it again finishes what is missing.
"""

from pathlib import Path

import numpy as np
import pandas as pd
import tyro

from selfplay import analysis
from selfplay.analysis import figures
from selfplay.analysis.comparison import reached

HERE = Path(__file__).parent
# The scores to which each sweep counts steps. Those below 0 are returns.
THRESHOLDS = {
    "main-job": (0.95, 0.99),
    "landmarks": (0.8, 0.95),
    "rooms": (0.8, 0.9),
    "rooms-long": (0.9,),
    "six-agents": (0.8, 0.9),
    "teacher-rewards": (0.8, 0.95),
    "ablations": (0.5, 0.7),
    "learners-spread": (-45,),
    "learners-landmarks": (0.8,),
    "learners-3m": (0.8, 0.9),
    "smac-easy": (0.9,),
    "smac-hard": (0.5,),
    "smac-landmarks": (0.8,),
}
SETS = {
    "teaching": list(THRESHOLDS)[:7],
    "learners": [name for name in THRESHOLDS if name.startswith("learners")],
    "smac": [name for name in THRESHOLDS if name.startswith("smac")],
}
DRAWN = ("main-job", "landmarks", "rooms", "six-agents")


def millions(steps):
    return f"{steps / 1e6:.2f}M" if np.isfinite(steps) else "never"


def tabulate(name, folder):
    comparison, thresholds = analysis.compare(analysis.find_runs(folder)), THRESHOLDS[name]
    metric = "return" if thresholds[0] < 0 else "success"
    rows = [
        {"group": group, "seed": run.config.seed, "steps": run.summary["steps"]}
        | {"steps_per_learner": round(np.mean(run.summary["learner_steps"]))}
        | {f"least_{metric}": min(run.summary[metric]), metric: np.mean(run.summary[metric])}
        | {f"steps_to_{level}": reached(run, level, metric=metric) for level in thresholds}
        | {f"own_steps_to_{thresholds[-1]}": reached(run, thresholds[-1], "learner_steps", metric)}
        for group, runs in comparison.groups.items()
        for run in runs
    ]
    pd.DataFrame(rows).round(4).to_csv(HERE / "results" / f"{name}.csv", index=False)
    if name in DRAWN:
        figure = figures.compared(comparison, along=("step",))
        figure.savefig(HERE.parent / "docs" / "pictures" / f"{name}.png", dpi=100)
    print(f"\n{name}\n| | Last {metric} |", *(f"Steps to {level} |" for level in thresholds))
    tables = [comparison.table(level, metric).itertuples() for level in thresholds]
    for row, *others in zip(*tables, strict=True):
        spans = [
            millions(each.steps_to)
            + f" [{millions(each.fewest)}, {millions(each.most)}]"
            * bool(each.reached and row.runs > 1)
            for each in (row, *others)
        ]
        interval = f" [{row.low:.3f}, {row.high:.3f}]" * (row.runs > 1)
        print(f"| {row.group} | {row.iqm:.3f}{interval} |", *(f"{span} |" for span in spans))


def main(names: list[str], /, out: Path = Path("runs/experiments"), train: bool = True):
    """Names are those of sweeps, or teaching, learners or smac for a set of them."""
    for name in (each for given in names for each in SETS.get(given, [given])):
        if train:
            for folder, fault in analysis.Sweep.load(HERE / "sweeps" / f"{name}.toml").run(
                out / name
            ):
                if fault:
                    raise SystemExit(f"{folder}: {fault}")
        tabulate(name, out / name)


if __name__ == "__main__":
    tyro.cli(main)
