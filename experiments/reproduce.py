"""Run the sweeps in experiments/sweeps, and write their tables and figures.

    python -m experiments.reproduce teaching
    python -m experiments.reproduce maps rooms

Running it again finishes what is missing.
"""

import collections
from pathlib import Path

import numpy as np
import pandas as pd
import tyro

from selfplay import analysis
from selfplay.analysis import figures
from selfplay.analysis.comparison import Comparison, reached
from selfplay.config.registry import CURRICULA

HERE = Path(__file__).parent
# The scores to which each sweep counts steps. Those below 0 are returns.
THRESHOLDS = {
    "maps": (0.9, 0.97),
    "ablations": (0.9,),
    "main-job": (0.95,),
    "peers": (0.9,),
    "unequal": (0.9,),
    "rooms": (0.8, 0.9),
    "mazes": (0.8,),
    "six-agents": (0.9,),
    "vacl": (0.9,),
    "vacl-100": (0.9,),
    "vacl-100-ippo": (0.9, 0.94),
    "learners-spread": (-45,),
    "learners-landmarks": (0.8,),
    "learners-3m": (0.8, 0.9),
    "smac-easy": (0.9,),
    "smac-hard": (0.5,),
    "smac-landmarks": (0.8, 0.9),
    "smac-sparse": (0.9,),
    "smac-sparse-large": (0.8,),
    "smacv2": (0.5,),
}
SETS = {
    "teaching": list(THRESHOLDS)[:8],
    "teams": [name for name in THRESHOLDS if name.startswith("vacl")],
    "learners": [name for name in THRESHOLDS if name.startswith("learners")],
    "smac": [name for name in THRESHOLDS if name.startswith("smac")],
}


def millions(steps):
    return f"{steps / 1e6:.2f}M" if np.isfinite(steps) else "never"


def against_controls(runs):
    """Each curriculum's steps to 0.9 over the teacher's, and the curves on vault.

    A run that never got there counts as ending at its last step, so its ratio is a lower bound.
    """
    rows = [
        (run.config.curriculum, run.config.env, min(reached(run, 0.9), run.summary["steps"]))
        for run in runs
    ]
    steps = pd.DataFrame(rows, columns=["curriculum", "env", "steps"])
    medians = steps.pivot_table("steps", "curriculum", "env", "median")
    print(np.exp(np.log(medians / medians.loc["selfplay"]).mean(axis=1)).round(2).to_string())
    groups = collections.defaultdict(list)
    for run in sorted(runs, key=lambda run: list(CURRICULA).index(run.config.curriculum)):
        if run.config.env == "vault":
            groups[run.config.curriculum].append(run)
    figure = figures.compared(Comparison(groups), along=("step",))
    figure.savefig(HERE.parent / "docs" / "pictures" / "vault.png", dpi=100)


def tabulate(name, folder):
    comparison, thresholds = analysis.compare(analysis.find_runs(folder)), THRESHOLDS[name]
    metric = "return" if thresholds[0] < 0 else "coverage" if "vacl" in name else "success"
    rows = [
        {"group": group, "seed": run.config.seed, "steps": run.summary["steps"]}
        | {"steps_per_learner": round(np.mean(run.summary["learner_steps"]))}
        | {f"least_{metric}": min(run.summary[metric]), metric: np.mean(run.summary[metric])}
        | {f"steps_to_{level}": reached(run, level, metric=metric) for level in thresholds}
        | {f"own_steps_to_{thresholds[0]}": reached(run, thresholds[0], "learner_steps", metric)}
        for group, runs in comparison.groups.items()
        for run in runs
    ]
    pd.DataFrame(rows).round(4).to_csv(HERE / "results" / f"{name}.csv", index=False)
    if name == "maps":
        against_controls([run for runs in comparison.groups.values() for run in runs])
    print(
        f"\n{name}\n| | {metric} where the shortest run ends |",
        *(f"Steps to {level} |" for level in thresholds),
    )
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
    """Names are those of sweeps, or teaching, teams, learners or smac for a set of them."""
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
