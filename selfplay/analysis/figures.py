"""Matplotlib figures of one run or a comparison. One that has nothing to show is None."""

from __future__ import annotations

import contextlib
import itertools
import textwrap
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import EngFormatter

from selfplay.analysis import curriculum
from selfplay.analysis.comparison import Comparison
from selfplay.analysis.run import Run
from selfplay.assembly import held_out, make_world
from selfplay.curricula import SOURCES

# Okabe and Ito's palette, which colour-blind readers can tell apart. Dashes extend it.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#000000")
STYLES = [{"color": c, "linestyle": dash} for dash in ("-", "--", ":", "-.") for c in COLOURS]
STEPS, PERIODS = EngFormatter(sep=""), 4
ROUNDED = EngFormatter(places=1, sep="")
ALONG = {"step": "World steps, everyone's", "seconds": "Seconds"}


def learning_curves(run: Run) -> Figure:
    figure, axes = _figure(1, 2)
    for ax, metric in zip(axes, ("success", "return"), strict=True):
        for (k, own), style in zip(run.evaluations.groupby("learner"), itertools.cycle(STYLES)):
            ax.plot(own["step"], own[metric], label=f"learner {k} ({run.config.algos[k]})", **style)
        _over_steps(ax, f"{metric.capitalize()} on held-out tasks", share=metric == "success")
    _legend(figure, axes[0])
    return figure


def where_tasks_fall(run: Run) -> Figure | None:
    """Landmarks and zone centres in each period of the run, beside the target distribution's."""
    if run.landmarks.empty or run.config.env.startswith("sc2"):
        return None
    with contextlib.closing(make_world(run.config)) as world:
        targets, (box, walls) = held_out(world, run.config.eval_set, 300), world.scenery
    zones = run.tasks.query("learner == 0 and zone_radius > 0").rename(
        columns={"zone_x": "x", "zone_y": "y"}
    )
    rows = [("Landmarks", run.landmarks, targets.landmarks[targets.landmark_mask])]
    rows += [("Zone centres", zones, targets.zone[:, :2])] * (not zones.empty)
    steps = run.landmarks["step"].unique()
    periods = np.array_split(steps, min(PERIODS, len(steps)))
    figure, axes = _figure(
        len(rows), len(periods) + 1, width=2.1, height=2.3, sharex=True, sharey=True
    )
    for (name, points, wanted), row in zip(rows, axes.reshape(len(rows), -1), strict=True):
        made = (
            points[points["source"] != "target"] if (points["source"] != "target").any() else points
        )
        for ax, period in zip(row, periods, strict=False):
            ax.set_title(f"{ROUNDED(period[0])} to {ROUNDED(period[-1])} steps", fontsize=10)
            for source, own in made[made["step"].isin(period)].groupby("source"):
                ax.scatter(own["x"], own["y"], 5, COLOURS[SOURCES.index(source)], alpha=0.5, lw=0)
        row[-1].scatter(*wanted.T, 5, COLOURS[SOURCES.index("target")], alpha=0.5, lw=0)
        row[-1].set_title("Target distribution", fontsize=10)
        row[0].set_ylabel(f"{name}: y")
    for ax in axes:
        for x0, y0, x1, y1 in walls:
            ax.add_patch(Rectangle((x0, y0), x1 - x0, y1 - y0, color="#8A8A8A"))
        ax.set(xlim=box[::2], ylim=box[1::2], aspect="equal", xlabel="x")
        ax.label_outer()
    for source in _sources(run):
        axes[0].scatter([], [], 20, COLOURS[SOURCES.index(source)], label=source)
    _legend(figure, axes[0])
    return figure


def task_measures(run: Run) -> Figure | None:
    if run.tasks.empty:
        return None
    tasks = run.tasks.assign(failed=1.0 - run.tasks["solved"])
    panels = [
        (tasks, "time", "Length: steps that learners play"),
        (tasks, "failed", "Difficulty: share failed"),
    ]
    panels += [(tasks, "zone_radius", "Zone radius")] * bool(tasks["zone_radius"].any())
    panels += [(curriculum.diversity(run), "diversity", "Diversity: cells in use, of 36")] * len(
        run.landmarks[:1]
    )
    figure, axes = _figure(1, len(panels), width=10.4 / len(panels))
    for ax, (frame, column, label) in zip(axes, panels, strict=True):
        for source in _sources(run):
            mean = frame[frame["source"] == source].groupby("step")[column].mean()
            ax.plot(mean.index, mean, ".-", color=COLOURS[SOURCES.index(source)], label=source)
        _over_steps(ax, label, share=column == "failed")
    _legend(figure, axes[0])
    return figure


def stop_timing(run: Run) -> Figure | None:
    if run.tasks.empty or run.tasks["alice_time"].isna().all():
        return None
    tasks = run.tasks[run.tasks["source"] == _sources(run)[0]]
    figure, [ax] = _figure(1, 1, width=8)
    for column, name, style in (("set_time", "set", STYLES[1]), ("alice_time", "stop", STYLES[0])):
        low, middle, high = (tasks.groupby("step")[column].quantile(q) for q in (0.1, 0.5, 0.9))
        if high.any():
            ax.plot(
                middle.index, middle, marker=".", label=f"{name}: median, and 10% to 90%", **style
            )
            ax.fill_between(low.index, low, high, color=style["color"], alpha=0.2, lw=0)
    _over_steps(ax, "Step of Alice's turn")
    _legend(figure, ax)
    return figure


def who_solves_what(run: Run) -> Figure | None:
    """Over the later half of the stored stages, with the exploring policies that trained."""
    if run.tasks.empty:
        return None
    late = run.tasks[run.tasks["step"] >= run.tasks["step"].median()]
    turn, middle = late["alice_time"], late["alice_time"].median()
    kinds = late["source"] + np.select([turn > middle, turn <= middle], [",\nlong", ",\nshort"], "")
    table = late.assign(kind=kinds).pivot_table("solved", "learner", "kind")
    return _heatmap(table, "Source of the task, and the length of Alice's turn", "Learner")


def forgetting(run: Run) -> Figure | None:
    matrix = curriculum.progress_matrix(run)
    if matrix.empty:
        return None
    named = matrix.rename(
        index=ROUNDED, columns=lambda step: step if step == "target" else ROUNDED(step)
    )
    return _heatmap(named, "Tasks made at this step", "Learners as of this step")


def compared(
    comparison: Comparison, metric: str = "success", along: tuple[str, ...] = tuple(ALONG)
) -> Figure:
    figure, axes = _figure(1, len(along), height=3.3 + 0.12 * len(comparison.groups))
    for ax, axis in zip(axes, along, strict=True):
        curves = comparison.curves(axis, metric).groupby("group", sort=False)
        for (name, own), style in zip(curves, itertools.cycle(STYLES)):
            ax.plot(own[axis], own["iqm"], label=textwrap.fill(str(name), 60), **style)
            ax.fill_between(
                own[axis], own["low"], own["high"], color=style["color"], alpha=0.2, lw=0
            )
        _over_steps(ax, f"{metric.capitalize()}: IQM, 95% interval", share=metric == "success")
        ax.set_xlabel(ALONG[axis])
    _legend(figure, axes[0], columns=len(along))
    return figure


def _sources(run: Run) -> list[str]:
    return [source for source in SOURCES if (run.tasks["source"] == source).any()]


def _figure(
    rows: int, columns: int, width: float = 5.2, height: float = 3.3, **shared: Any
) -> tuple[Figure, Any]:
    figure = Figure((width * columns, height * rows + 0.3), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **shared).ravel()


def _over_steps(ax: Axes, label: str, share: bool = False) -> None:
    ax.set(xlabel=ALONG["step"], ylabel=label, **({"ylim": (-0.03, 1.03)} if share else {}))
    ax.xaxis.set_major_formatter(STEPS)
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(alpha=0.25)


def _legend(figure: Figure, ax: Axes, columns: int = 5) -> None:
    handles, labels = ax.get_legend_handles_labels()
    if labels:
        legend = figure.legend(
            handles, labels, loc="outside upper center", ncols=columns, frameon=False
        )
        for text in legend.get_texts():
            text.set_parse_math(False)  # labels hold users' own text


def _heatmap(table: pd.DataFrame, across: str, down: str) -> Figure:
    figure, [ax] = _figure(1, 1, width=8, height=1.3 + 0.36 * len(table))
    image = ax.imshow(table.to_numpy(float), "cividis", vmin=0, vmax=1, aspect="auto")
    ax.set_xticks(range(table.shape[1]), list(map(str, table.columns)))
    ax.set_yticks(range(len(table)), list(map(str, table.index)))
    ax.set(xlabel=across, ylabel=down)
    for (row, column), value in np.ndenumerate(table.to_numpy(float)):
        ax.text(
            column,
            row,
            f"{value:.2f}",
            ha="center",
            va="center",
            color="black" if value > 0.5 else "white",
        )
    figure.colorbar(image, label="Success")
    return figure
