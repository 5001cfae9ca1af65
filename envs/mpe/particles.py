"""What the MPE scenarios share outside their kernels: tasks, spaces and checks of actions."""

from __future__ import annotations

import functools
from typing import Any, NoReturn

import numpy as np

from selfplay.envs.base import Spec
from selfplay.envs.fields import numbers, reject_unknown
from selfplay.envs.tasks import Tasks

REACH = 0.1
ZONE_RADIUS = 0.3


def sample_tasks(spec: Spec, count: int, rng: np.random.Generator) -> Tasks:
    """Starts, landmarks and zone centre uniform in [-1, 1]², with the agents at rest."""
    n = spec.agents
    points = rng.random((count, 2 * n + 1, 2))
    points *= 2
    points -= 1
    return tasks_at(points[:, :n], points[:, n:-1], points[:, -1], ZONE_RADIUS, spec.limit)


def tasks_at(
    starts: np.ndarray, landmarks: np.ndarray, centre: np.ndarray, radius: float, limit: int
) -> Tasks:
    count, n, _ = starts.shape
    snapshot, zone = np.zeros((count, n, 4)), np.empty((count, 3))
    snapshot[..., :2], zone[:, :2], zone[:, 2] = starts, centre, radius
    return Tasks(
        snapshot=snapshot,
        landmarks=np.ascontiguousarray(landmarks),
        landmark_mask=constant(True, (count, n)),
        zone=zone,
        limit=constant(limit, (count,)),
    )


def described_task(spec: Spec, description: dict[str, Any], edge: float, zoned: bool) -> Tasks:
    """A task typed by a user. Where there is a zone, it may have fewer landmarks than agents."""
    reject_unknown(description, ("starts", "landmarks", "zone", "limit"))
    n = spec.agents
    starts = numbers(description, "starts", f"{n} pairs [x, y]", [(n, 2)], edge)
    counts = range(n + 1) if zoned else [n]
    wanted = f"{'at most ' * zoned}{n} pairs [x, y]"
    given = numbers(description, "landmarks", wanted, [(k, 2) for k in counts], edge)
    optional = {"limit": spec.limit} | ({} if zoned else {"zone": [0, 0, ZONE_RADIUS]})
    zone = numbers(optional | description, "zone", "[x, y, radius]", [(3,)])
    limit = numbers(optional | description, "limit", "a number of steps", [()])
    if zone[2] <= 0:
        raise ValueError(f"zone: the radius must be above 0, got {zone[2]:g}")
    if np.abs(zone[:2]).max() > edge:
        raise ValueError(f"zone: the centre must lie within ±{edge:g}, got {zone[:2].tolist()}")
    if not 1 <= limit <= 100_000 or limit % 1:
        raise ValueError(f"limit: expected a whole number from 1 to 100000, got {limit:g}")
    landmarks = np.zeros((n, 2))
    landmarks[: len(given)] = given
    tasks = tasks_at(starts[None], landmarks[None], zone[:2], zone[2], int(limit))
    return Tasks(**vars(tasks) | {"landmark_mask": (np.arange(n) < len(given))[None]})


def check_tasks(spec: Spec, tasks: Tasks) -> None:
    """Kernels trust their shapes, so nothing of another size may reach them."""
    count, n = len(tasks), spec.agents
    shapes = (tasks.snapshot.shape, tasks.landmarks.shape, tasks.landmark_mask.shape)
    if shapes != ((count, n, 4), (count, n, 2), (count, n)) or tasks.zone.shape != (count, 3):
        raise ValueError(f"these are not MPE tasks for {n} agents: their shapes are {shapes}")


def constant(value: float, shape: tuple[int, ...]) -> np.ndarray:
    """A read-only array that many steps can share."""
    return _constant(type(value), value, shape)


@functools.lru_cache(maxsize=64)
def _constant(kind: type, value: float, shape: tuple[int, ...]) -> np.ndarray:
    array = np.full(shape, value, kind)
    array.flags.writeable = False
    return array


def as_actions(spec: Spec, worlds: int, actions: Any) -> np.ndarray:
    """Actions in the one type that the kernels are compiled for, clipped if continuous."""
    actions = np.asarray(actions)
    if spec.bounds is None:
        if actions.shape != (worlds, spec.agents) or actions.dtype.kind not in "iu":
            refuse_actions(spec, worlds, actions)
        return np.ascontiguousarray(actions, np.int64)
    if actions.shape != (worlds, spec.agents, spec.actions):
        refuse_actions(spec, worlds, actions)
    return np.ascontiguousarray(actions.clip(*spec.bounds), np.float64)


def refuse_actions(spec: Spec, worlds: int, actions: np.ndarray) -> NoReturn:
    if worlds == 0:
        raise ValueError("reset the world before stepping it")
    if spec.bounds is None:
        wanted = f"whole numbers from 0 to {spec.actions - 1} of shape {(worlds, spec.agents)}"
    else:
        wanted = f"finite numbers of shape {(worlds, spec.agents, spec.actions)}"
    got = f"{actions.dtype} of shape {actions.shape}"
    if actions.size and actions.dtype.kind in "iuf":
        got += f", from {actions.min()} to {actions.max()}"
    raise ValueError(f"actions must be {wanted}, got {got}")
