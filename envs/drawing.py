"""Pictures of worlds, for GIFs, TensorBoard and PettingZoo's `rgb_array`. They need no display."""

from __future__ import annotations

import numpy as np
from PIL import Image, ImageDraw

from selfplay.envs.base import World
from selfplay.envs.landmarks import LandmarkWorld
from selfplay.envs.tasks import Tasks

# From the palette of Okabe and Ito, which colour-blind readers can tell apart.
AGENT, ENEMY, ZONE, LIT = "#0072B2", "#D55E00", "#009E73", "#E69F00"
INK, TRAIL, ZONE_FILL, WALL = "#333333", "#9CCBEA", "#DDF3EC", "#8A8A8A"
SMOOTH = 2  # pictures are drawn this much larger and then shrunk, to soften their edges
LINE = 3  # pixels before shrinking; any thinner, and TensorBoard's thumbnails lose lines


def draw(
    world: World,
    snapshot: np.ndarray,
    task: Tasks,
    *,
    lit: bool = False,
    trail: np.ndarray | None = None,
    size: int = 300,
) -> Image.Image:
    """One world in one state, with the first of `task` and the `trail` of snapshots behind it."""
    x0, y0, x1, y1 = world.scenery.box
    span, side, agents = max(x1 - x0, y1 - y0), size * SMOOTH, world.spec.agents
    scale = 0.96 * side / span
    picture = Image.new("RGB", (side, side), "white")
    pen = ImageDraw.Draw(picture)

    def pixel(x: float, y: float) -> tuple[float, float]:
        return side / 2 + scale * (x - (x0 + x1) / 2), side / 2 - scale * (y - (y0 + y1) / 2)

    if task.zone[0, 2] > 0:
        pen.circle(pixel(*task.zone[0, :2]), scale * task.zone[0, 2], ZONE_FILL, ZONE, LINE)
    for left, bottom, right, top in world.scenery.walls:
        (u0, v0), (u1, v1) = pixel(left, top), pixel(right, bottom)
        pen.rectangle((u0 - LINE / 2, v0 - LINE / 2, u1 + LINE / 2, v1 + LINE / 2), WALL)
    pen.rectangle((*pixel(x0, y1), *pixel(x1, y0)), outline=WALL, width=LINE)
    reach = world.rule.reach if isinstance(world, LandmarkWorld) else 0.1
    for x, y in task.landmarks[0, task.landmark_mask[0]]:
        pen.circle(pixel(x, y), scale * reach, LIT if lit else None, INK, LINE)
    if trail is not None:
        for path in world.pieces(trail)[:, :agents].swapaxes(0, 1):
            pen.line([pixel(x, y) for x, y, *_ in path], TRAIL, LINE)
    for index, (x, y, radius, health) in enumerate(world.pieces(snapshot)):
        if health > 0:
            colour, centre = AGENT if index < agents else ENEMY, pixel(x, y)
            pen.circle(centre, scale * radius, "white", colour, SMOOTH)
            pen.circle(centre, scale * radius * health**0.5, colour)
    return picture.reduce(SMOOTH)


def contact_sheet(world: World, tasks: Tasks, count: int = 6, size: int = 160) -> Image.Image:
    """The starts of some tasks from all over a batch, three to a row."""
    picks = np.linspace(0, len(tasks) - 1, min(count, len(tasks))).round().astype(int)
    sheet = Image.new("RGB", (3 * size, -(-len(picks) // 3) * size), "white")
    for place, k in enumerate(picks):
        picture = draw(world, tasks.snapshot[k], tasks[k : k + 1], size=size)
        sheet.paste(picture, (place % 3 * size, place // 3 * size))
    return sheet
