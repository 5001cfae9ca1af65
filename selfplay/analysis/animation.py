"""A GIF of Alice making a task and the learners trying it, and then of a target task."""

from __future__ import annotations

import contextlib
import io
import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from selfplay import curricula
from selfplay.analysis.outputs import destination
from selfplay.analysis.scores import compatible_world
from selfplay.crew import Crew
from selfplay.curricula.alice import SelfPlay
from selfplay.curricula.base import Classroom
from selfplay.envs import drawing
from selfplay.envs.base import Step, World
from selfplay.envs.landmarks import Goals, LandmarkWorld
from selfplay.envs.tasks import Tasks
from selfplay.errors import UserError
from selfplay.policies import Trained, load_trained
from selfplay.rollout import Match
from selfplay.storage.bundles import write_atomically
from selfplay.streams import Stream, generator

SIDE, CAPTION, COLUMNS = 220, 38, 4  # a panel's pixels, and panels to a row
FRAME_MS, PAUSE_MS = 120, 1200


class Panel(NamedTuple):
    title: str
    frames: list[tuple[Image.Image, str]]  # each with a line about it


def render(
    path: str | os.PathLike[str], out: str | os.PathLike[str] | None = None, seed: int = 0
) -> Path:
    """Write the GIF, by default into the run's folder, and return its path."""
    if seed < 0:
        raise UserError(f"seed must be at least 0, got {seed}")
    trained, rng = load_trained(path), generator(seed, Stream.ANALYSIS)
    target = destination(out, Path(path), "episode.gif")
    with contextlib.closing(compatible_world(trained, None)) as world:
        goal = world.sample(1, rng)
        if not world.pieces(goal.snapshot).size:
            raise UserError(
                f"{trained.config.env} does not say where its agents are, so it cannot be drawn"
            )
        shown = Panel(
            "Target task",
            [(drawing.draw(world, goal.snapshot[0], goal, size=SIDE), "made by no teacher")],
        )
        scenes = [[shown, *_attempts(trained, world, goal)]]
        curriculum = curricula.make(trained.config, world, rng)
        if isinstance(curriculum, SelfPlay):
            panel, task = _alice(trained, curriculum, world, rng)
            scenes.insert(0, [panel, *_attempts(trained, world, task)])
    frames, durations = [], []
    for panels in scenes:
        steps = max(len(panel.frames) for panel in panels)
        frames += [_frame(panels, t) for t in range(steps)]
        durations += [FRAME_MS] * (steps - 1) + [PAUSE_MS]
    gif = io.BytesIO()
    frames[0].save(gif, "gif", save_all=True, append_images=frames[1:], duration=durations, loop=0)
    write_atomically(target, gif.getvalue())
    return target


def _alice(
    trained: Trained, curriculum: SelfPlay, world: World, rng: np.random.Generator
) -> tuple[Panel, Tasks]:
    for name, teacher in curriculum.teachers.items():
        teacher.policy.load_state_dict(trained.states[name]["policy"])
    room = Classroom(
        trained.step, trained.policies, lambda matches: Crew(world).play(matches, rng), rng
    )
    turn = curriculum.take_turn(1, room)
    task, path = turn.tasks(trained.config.teaching.mode == "reverse"), turn.played.path[:, 0]
    stop, drop, frames = int(turn.time[0]), int(turn.set_time[0]), []
    for t in range(stop + 1):
        so_far = {
            "landmark_mask": task.landmark_mask & (t >= drop),
            "zone": task.zone * (t == stop),
        }
        picture = drawing.draw(
            world, path[t], Tasks(**vars(task) | so_far), trail=path[: t + 1], size=SIDE
        )
        marks = [f"set at {drop}"] * (0 < drop <= t) + [f"stop at {stop}"] * (t == stop)
        frames.append((picture, ", ".join(marks) or f"step {t}"))
    return Panel("Alice makes a task", frames), task


def _attempts(trained: Trained, world: World, task: Tasks) -> list[Panel]:
    panels = []
    for k, played in enumerate(
        Crew(world).play([Match(p, task, record="path") for p in trained.policies], None)
    ):
        path, lit = played.path[:, 0], _lit(world, task, played.path, played.episodes.alive)
        frames = [
            (
                drawing.draw(world, path[t], task, lit=lit[t], trail=path[: t + 1], size=SIDE),
                f"step {t}",
            )
            for t in range(len(path))
        ]
        verdict = "solved in" if played.outcomes.solved[0] else "not solved after"
        frames[-1] = frames[-1][0], f"{verdict} {len(path) - 1} steps"
        panels.append(Panel(f"Learner {k}", frames))
    return panels


def _lit(world: World, task: Tasks, path: np.ndarray, alive: np.ndarray) -> list[bool]:
    """Whether the landmarks are on at each step of a path."""
    if not isinstance(world, LandmarkWorld):
        return [False] * len(path)
    goals = Goals(world, task)
    no = np.zeros(1, bool)
    blind = np.zeros((1, world.spec.agents, 0))
    lit = []
    for at, living in zip(world.arena.positions(path), alive, strict=True):
        goals.see(Step(blind, no, no, no, no, living, no), at)
        lit.append(not goals.dark.any())
    return lit


def _frame(panels: list[Panel], t: int) -> Image.Image:
    columns, height = min(len(panels), COLUMNS), SIDE + CAPTION
    frame = Image.new("RGB", (columns * SIDE, -(-len(panels) // columns) * height), "white")
    pen = ImageDraw.Draw(frame)
    large = ImageFont.load_default(15)
    small = ImageFont.load_default(13)
    for place, (title, frames) in enumerate(panels):
        left, top = place % columns * SIDE, place // columns * height
        picture, line = frames[min(t, len(frames) - 1)]
        frame.paste(picture, (left, top + CAPTION))
        pen.text((left + SIDE / 2, top + 3), title, drawing.INK, large, "ma")
        pen.text((left + SIDE / 2, top + 22), line, drawing.INK, small, "ma")
    return frame
