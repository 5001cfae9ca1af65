"""The task rule that every landmark world shares, and how agents see a task."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numba import njit, prange

from selfplay.envs.shards import SHARD, entry_kernel, shard_kernel, sink

HEAD = 4  # own position, whether the landmarks are on, and the radius of the present goals
GOAL = 5  # numbers per goal: offset, distance, the nearest teammate's distance, and 1 if present
FAR = 3.0  # stands for the distance of a teammate that does not exist


class Rule(NamedTuple):
    reach: float
    latch: bool  # a covered landmark stays on without waiting for the others
    x: float  # the middle of the arena, from which agents see positions
    y: float
    unit: float  # the length that agents see as 1


def view_size(landmarks: int) -> int:
    return HEAD + GOAL * landmarks


@njit(inline="always")
def _distance(at: np.ndarray, b: int, i: int, x: float, y: float) -> float:
    return math.sqrt((at[b, i, 0] - x) ** 2 + (at[b, i, 1] - y) ** 2)


@njit(inline="always")
def _nearest_two(
    at: np.ndarray, alive: np.ndarray, b: int, x: float, y: float
) -> tuple[float, float]:
    first = second = 1e30
    for i in range(at.shape[1]):
        if alive[b, i]:
            distance = _distance(at, b, i, x, y)
            first, second = min(first, distance), min(second, max(first, distance))
    return first, second


@njit(inline="always")
def _show_goal(
    at: np.ndarray,
    alive: np.ndarray,
    b: int,
    x: float,
    y: float,
    start: int,
    row: int,
    rivals: bool,
    unit: float,
    obs: np.ndarray,
) -> None:
    first, second = _nearest_two(at, alive, b, x, y)
    k, scale = start + row * GOAL, 1 / unit
    for i in range(at.shape[1]):
        if alive[b, i]:
            distance = _distance(at, b, i, x, y)
            rival = min(scale * (second if distance == first else first), FAR)
            obs[b, i, k], obs[b, i, k + 1] = scale * (x - at[b, i, 0]), scale * (y - at[b, i, 1])
            obs[b, i, k + 2] = scale * distance
            obs[b, i, k + 3] = rival if rivals else 1.0
            obs[b, i, k + 4] = 1.0
            sink(obs, b, i, start, GOAL, row)


@shard_kernel
def _judge_shard(
    first: int,
    rule: Rule,
    at: np.ndarray,
    alive: np.ndarray,
    landmarks: np.ndarray,
    zone: np.ndarray,
    judged: np.ndarray,
    dark: np.ndarray,
    solved: np.ndarray,
    obs: np.ndarray,
    head: int,
) -> None:
    agents, count = at.shape[1], landmarks.shape[1]
    for b in range(first, min(first + SHARD, len(at))):
        if judged[b]:
            all_covered = True
            for k in range(count):
                if dark[b, k]:
                    nearest, _ = _nearest_two(at, alive, b, landmarks[b, k, 0], landmarks[b, k, 1])
                    all_covered &= nearest < rule.reach
                    dark[b, k] = not (rule.latch and nearest < rule.reach)
            solved[b] = all_covered
            if all_covered:
                for k in range(count):
                    dark[b, k] = False
                for i in range(agents):
                    if alive[b, i] and _distance(at, b, i, zone[b, 0], zone[b, 1]) > zone[b, 2]:
                        solved[b] = False
        rows = 0
        for k in range(count):
            if dark[b, k]:
                x, y = landmarks[b, k, 0], landmarks[b, k, 1]
                _show_goal(at, alive, b, x, y, head + HEAD, rows, True, rule.unit, obs)
                rows += 1
        # The zone takes the landmarks' place, so that one skill of going to a goal serves both.
        if rows == 0:
            _show_goal(at, alive, b, zone[b, 0], zone[b, 1], head + HEAD, 0, False, rule.unit, obs)
        for i in range(agents):
            if alive[b, i]:
                obs[b, i, head] = (at[b, i, 0] - rule.x) / rule.unit
                obs[b, i, head + 1] = (at[b, i, 1] - rule.y) / rule.unit
                obs[b, i, head + 2] = rows == 0
                obs[b, i, head + 3] = (rule.reach if rows else zone[b, 2]) / rule.unit


@entry_kernel()
def judge(
    fields: tuple[float, bool, float, float, float],
    at: np.ndarray,
    alive: np.ndarray,
    landmarks: np.ndarray,
    zone: np.ndarray,
    judged: np.ndarray,
    dark: np.ndarray,
    solved: np.ndarray,
    obs: np.ndarray,
    head: int,
) -> None:
    """Apply a `Rule` to the `judged` worlds, and write each view into zeroed `obs` from `head`.

    `dark` marks the landmarks still to be switched on; it and `solved` are updated in place. The
    rule comes as a plain tuple, which Numba takes in far quicker than a named one.
    """
    reach, latch, x, y, unit = fields
    if len(at) <= SHARD:
        rule = Rule(reach, latch, x, y, unit)
        _judge_shard(0, rule, at, alive, landmarks, zone, judged, dark, solved, obs, head)
    else:
        for shard in prange(-(-len(at) // SHARD)):
            first, own = np.int64(shard * SHARD), Rule(reach, latch, x, y, unit)
            _judge_shard(first, own, at, alive, landmarks, zone, judged, dark, solved, obs, head)
