"""The task rule that every landmark world shares, and how agents see a task."""

import math

import numpy as np
from numba import njit, prange

from selfplay.envs.shards import SHARD, shard_kernel

MATE = 4  # numbers per teammate: offset and velocity
GOAL = 5  # numbers per goal: offset, distance, the nearest teammate's distance, and 1 if present
OWN = 4  # position and velocity
PHASE = 2  # whether the landmarks are on, and the radius of the present goals
FAR = 3.0  # stands for the distance of a teammate that does not exist


def body_size(agents: int) -> int:
    return OWN + MATE * (agents - 1)


def obs_size(agents: int, landmarks: int) -> int:
    return body_size(agents) + PHASE + GOAL * landmarks


@njit(inline="always")
def _distance(body: np.ndarray, b: int, i: int, x: float, y: float) -> float:
    return math.sqrt((body[b, i, 0] - x) ** 2 + (body[b, i, 1] - y) ** 2)


@njit(inline="always")
def _nearest_two(body: np.ndarray, b: int, x: float, y: float) -> tuple[float, float]:
    first = second = FAR
    for i in range(body.shape[1]):
        distance = _distance(body, b, i, x, y)
        first, second = min(first, distance), min(second, max(first, distance))
    return first, second


@njit(inline="always")
def _sink(obs: np.ndarray, b: int, i: int, start: int, width: int, row: int) -> None:
    """Move the newest row of a list up to its place, nearest first."""
    at = start + row * width
    key = obs[b, i, at] ** 2 + obs[b, i, at + 1] ** 2
    while at > start and obs[b, i, at - width] ** 2 + obs[b, i, at - width + 1] ** 2 > key:
        for k in range(at, at + width):
            obs[b, i, k], obs[b, i, k - width] = obs[b, i, k - width], obs[b, i, k]
        at -= width


@njit(inline="always")
def _show_team(body: np.ndarray, b: int, obs: np.ndarray) -> None:
    for i in range(body.shape[1]):
        for k in range(OWN):
            obs[b, i, k] = body[b, i, k]
        for row in range(body.shape[1] - 1):
            mate, at = row + (row >= i), OWN + row * MATE
            obs[b, i, at] = body[b, mate, 0] - body[b, i, 0]
            obs[b, i, at + 1] = body[b, mate, 1] - body[b, i, 1]
            obs[b, i, at + 2], obs[b, i, at + 3] = body[b, mate, 2], body[b, mate, 3]
            _sink(obs, b, i, OWN, MATE, row)


@njit(inline="always")
def _show_goal(
    body: np.ndarray, b: int, x: float, y: float, start: int, row: int, rivals: bool, obs: np.ndarray
) -> None:
    first, second = _nearest_two(body, b, x, y)
    at = start + row * GOAL
    for i in range(body.shape[1]):
        distance = _distance(body, b, i, x, y)
        obs[b, i, at], obs[b, i, at + 1] = x - body[b, i, 0], y - body[b, i, 1]
        obs[b, i, at + 2] = distance
        obs[b, i, at + 3] = (second if distance == first else first) if rivals else 1.0
        obs[b, i, at + 4] = 1.0
        _sink(obs, b, i, start, GOAL, row)


@shard_kernel
def _judge_shard(
    first: int,
    body: np.ndarray,
    landmarks: np.ndarray,
    zone: np.ndarray,
    judged: np.ndarray,
    reach: float,
    latch: bool,
    dark: np.ndarray,
    solved: np.ndarray,
    obs: np.ndarray,
) -> None:
    agents, count = body.shape[1], landmarks.shape[1]
    phase = OWN + MATE * (agents - 1)
    for b in range(first, min(first + SHARD, len(body))):
        if judged[b]:
            all_covered = True
            for k in range(count):
                if dark[b, k]:
                    nearest, _ = _nearest_two(body, b, landmarks[b, k, 0], landmarks[b, k, 1])
                    all_covered &= nearest < reach
                    dark[b, k] = not (latch and nearest < reach)
            solved[b] = all_covered
            if all_covered:
                for k in range(count):
                    dark[b, k] = False
                for i in range(agents):
                    solved[b] &= _distance(body, b, i, zone[b, 0], zone[b, 1]) <= zone[b, 2]
        _show_team(body, b, obs)
        rows = 0
        for k in range(count):
            if dark[b, k]:
                x, y = landmarks[b, k, 0], landmarks[b, k, 1]
                _show_goal(body, b, x, y, phase + PHASE, rows, True, obs)
                rows += 1
        # The zone takes the landmarks' place, so that one skill of going to a goal serves both.
        if rows == 0:
            _show_goal(body, b, zone[b, 0], zone[b, 1], phase + PHASE, 0, False, obs)
        for i in range(agents):
            obs[b, i, phase] = rows == 0
            obs[b, i, phase + 1] = reach if rows else zone[b, 2]


@njit(cache=True, parallel=True)
def judge(
    body: np.ndarray,
    landmarks: np.ndarray,
    zone: np.ndarray,
    judged: np.ndarray,
    reach: float,
    latch: bool,
    dark: np.ndarray,
    solved: np.ndarray,
    obs: np.ndarray,
) -> None:
    """Apply the rule to the `judged` worlds, and write every world's view into zeroed `obs`.

    `body` is [B, N, 4] positions and velocities. `dark` marks the landmarks still to be switched
    on; it and `solved` are updated in place.
    """
    if len(body) <= SHARD:
        _judge_shard(0, body, landmarks, zone, judged, reach, latch, dark, solved, obs)
    else:
        for shard in prange(-(-len(body) // SHARD)):
            first = np.int64(shard * SHARD)
            _judge_shard(first, body, landmarks, zone, judged, reach, latch, dark, solved, obs)
