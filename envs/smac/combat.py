"""One step of one battle: eight ticks of moving, choosing targets, shooting and healing.

`u` is one world's snapshot, `units` the unit table and `n` the number of allies.
"""

import math

import numpy as np
from numba import njit

from selfplay.envs.smac.layout import (
    ATTACK,
    CALM,
    COOLDOWN,
    EAST,
    ENERGY,
    HEALTH,
    KEY,
    MOVING,
    NORTH,
    ORDER,
    SHIELD,
    SOUTH,
    SWING,
    TARGET,
    TICK,
    TICKS,
    TICKS_PER_SECOND,
    WEST,
    X,
    Y,
)
from selfplay.envs.smac.terrain import CLIFF, GROUND, SIDE, STRAIGHT

SHIELD_DELAY, SHIELD_GAIN = 10 * TICKS_PER_SECOND, 2 / TICKS_PER_SECOND
HEALING, ENERGY_PER_HEALTH = 9 / TICKS_PER_SECOND, 0.33
FIRST_ENERGY, MOST_ENERGY, ENERGY_GAIN = 50.0, 200.0, 0.5625 / TICKS_PER_SECOND
BURST_RADIUS, BEAM_REACH, BEAM_RADIUS = 2.2, 1.25, 0.15
LEAST_DAMAGE = 0.5
SCAN = 5.0  # the least distance at which an enemy notices a target by itself
CHASE = 10.0  # beyond this it gives a target up
SLOP = 1.0  # a wind-up still lands on a target that has moved this far out of range
NUDGE = 0.3  # of the push that a moving unit gets, passed on to a standing friend
ARRIVED = 1.0  # distance from the goal at which an enemy stands still

part = njit(
    error_model="numpy", fastmath={"nnan", "nsz", "arcp", "contract"}, _nrt=False, forceinline=True
)


@part
def _dice(u: np.ndarray, salt: int) -> int:
    """From 0 to 65535, by SplitMix64's finaliser."""
    z = np.uint64(np.int64(u[-1, KEY])) + np.uint64(
        np.int64(u[-1, TICK]) * 1024 + salt
    ) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return int(np.int64(z >> np.uint64(48)))


@part
def squared(u: np.ndarray, i: int, j: int) -> float:
    return (u[i, X] - u[j, X]) ** 2 + (u[i, Y] - u[j, Y]) ** 2


@part
def _within(u: np.ndarray, units: np.ndarray, i: int, j: int, gap: float) -> bool:
    return squared(u, i, j) <= (gap + units[i].radius + units[j].radius) ** 2


@part
def _can_hit(units: np.ndarray, i: int, j: int) -> bool:
    return units[i].hits_air or not units[j].flies


@part
def _passable(cells: np.ndarray, units: np.ndarray, i: int, x: float, y: float) -> bool:
    if not (0 <= x < SIDE and 0 <= y < SIDE):
        return False
    cell = cells[np.uint64(np.int64(x)), np.uint64(np.int64(y))]
    return cell == GROUND or units[i].flies or (cell == CLIFF and units[i].tall)


@part
def _shift(
    u: np.ndarray, units: np.ndarray, cells: np.ndarray, i: int, dx: float, dy: float
) -> None:
    """Axis by axis, so that a unit slides along a wall."""
    if _passable(cells, units, i, u[i, X] + dx, u[i, Y]):
        u[i, X] += dx
    if _passable(cells, units, i, u[i, X], u[i, Y] + dy):
        u[i, Y] += dy


@part
def _walk(
    u: np.ndarray,
    units: np.ndarray,
    cells: np.ndarray,
    paths: np.ndarray,
    i: int,
    x: float,
    y: float,
) -> None:
    if not (units[i].flies or units[i].tall):
        to, here = np.uint64(int(x) * SIDE + int(y)), np.uint64(int(u[i, X]) * SIDE + int(u[i, Y]))
        if paths[to, here] != STRAIGHT:
            x, y = paths[to, here] // SIDE + 0.5, paths[to, here] % SIDE + 0.5
    dx, dy = x - u[i, X], y - u[i, Y]
    scale = units[i].speed / math.sqrt(dx * dx + dy * dy + 1e-12)
    _shift(u, units, cells, i, scale * dx, scale * dy)
    u[i, MOVING] = units[i].speed > 0


@part
def _strike(u: np.ndarray, units: np.ndarray, n: int, i: int, j: int) -> None:
    """Shields take a hit whole. Armour lessens what gets through."""
    own, theirs = units[i], units[j]
    damage = own.damage + theirs.light * own.against_light + theirs.armoured * own.against_armoured
    damage += theirs.structure * own.against_structure
    for _ in range(own.hits):
        through, u[j, SHIELD] = damage - u[j, SHIELD], max(u[j, SHIELD] - damage, 0.0)
        if through > 0:
            u[j, HEALTH] = max(u[j, HEALTH] - max(through - theirs.armour, LEAST_DAMAGE), 0.0)
    u[j, CALM] = 0
    if j >= n:  # the enemy's idle fighters all answer a hit on one of them
        for k in range(n, len(units)):
            if u[k, TARGET] < 0 and not units[k].heals and _can_hit(units, k, i):
                u[k, TARGET] = i


@part
def _fire(u: np.ndarray, units: np.ndarray, n: int, i: int, j: int) -> None:
    own = units[i]
    if not (own.bursts or own.sweeps):
        _strike(u, units, n, i, j)
        return
    scale = 1 / math.sqrt(squared(u, i, j) + 1e-12)
    ahead_x, ahead_y = scale * (u[j, X] - u[i, X]), scale * (u[j, Y] - u[i, Y])
    for k in range(n if i < n else 0, len(units) if i < n else n):
        if u[k, HEALTH] > 0 and not units[k].flies:
            dx, dy = u[k, X] - u[j, X], u[k, Y] - u[j, Y]
            aside = max(abs(dx * ahead_y - dy * ahead_x) - BEAM_REACH, 0.0)
            swept = (
                aside**2 + (dx * ahead_x + dy * ahead_y) ** 2
                <= (BEAM_RADIUS + units[k].radius) ** 2
            )
            if swept if own.sweeps else squared(u, i, k) <= (BURST_RADIUS + units[k].radius) ** 2:
                _strike(u, units, n, i, k)
    if own.bursts:
        u[i, HEALTH] = 0


@part
def _engage(u: np.ndarray, units: np.ndarray, n: int, i: int, j: int) -> bool:
    """Shoot at or heal a target. Returns False if it is out of range."""
    own = units[i]
    if units[j].collected or not _within(u, units, i, j, own.range + SLOP * (u[i, SWING] > 0)):
        u[i, SWING] = 0
        return False
    if own.heals:
        healed = min(HEALING, units[j].health - u[j, HEALTH], u[i, ENERGY] / ENERGY_PER_HEALTH)
        u[j, HEALTH] = min(u[j, HEALTH] + healed * units[j].biological, units[j].health)
        u[i, ENERGY] = max(u[i, ENERGY] - healed * units[j].biological * ENERGY_PER_HEALTH, 0.0)
    elif u[i, COOLDOWN] < 0.5 and _can_hit(units, i, j):
        if u[i, SWING] + 0.5 < own.wind_up:
            u[i, SWING] += 1
        else:
            _fire(u, units, n, i, j)
            jitter = _dice(u, i) % 4 - 1
            u[i, COOLDOWN], u[i, SWING] = max(own.period - u[i, SWING] + jitter, 0.0), 0
    return True


@part
def _choose(u: np.ndarray, units: np.ndarray, n: int, i: int, target: int) -> int:
    """An enemy keeps a target in range. Else it takes a healer, or the nearest that it notices."""
    own, best, least = units[i], -1, 1e30
    if own.heals:
        for j in range(n, len(units)):
            if u[j, HEALTH] > 0 and units[j].biological:
                rank = 1e3 * u[j, HEALTH] / units[j].health + squared(u, i, j)
                if rank < least:
                    best, least = j, rank
        return best
    if target >= 0 and (u[i, SWING] > 0 or _within(u, units, i, target, own.range)):
        return target
    for j in range(n):
        if (
            u[j, HEALTH] > 0
            and _can_hit(units, i, j)
            and _within(u, units, i, j, max(own.range, SCAN))
        ):
            rank = squared(u, i, j) - 1e3 * (units[j].heals and u[j, TARGET] >= 0)
            if rank < least:
                best, least = j, rank
    return target if best < 0 and target >= 0 and squared(u, i, target) < CHASE**2 else best


@part
def _recover(u: np.ndarray, units: np.ndarray, i: int) -> None:
    own = units[i]
    u[i, COOLDOWN], u[i, MOVING] = max(u[i, COOLDOWN] - 1, 0.0), 0
    if own.shield > 0:
        u[i, CALM] += 1
        u[i, SHIELD] = min(u[i, SHIELD] + SHIELD_GAIN * (u[i, CALM] > SHIELD_DELAY), own.shield)
    elif own.heals:
        u[i, ENERGY] = min(u[i, ENERGY] + ENERGY_GAIN, MOST_ENERGY)
    elif own.regeneration > 0:
        u[i, HEALTH] = min(u[i, HEALTH] + own.regeneration, own.health)


@part
def _act(
    u: np.ndarray,
    units: np.ndarray,
    cells: np.ndarray,
    paths: np.ndarray,
    goal: tuple[bool, float, float],
    n: int,
    i: int,
    looks: bool,
) -> None:
    if units[i].collected:
        for j in range(n):
            if u[j, HEALTH] > 0 and _within(u, units, i, j, 0.0):
                u[i, HEALTH] = 0
        return
    _recover(u, units, i)
    target = int(u[i, TARGET])
    if target >= 0 and u[np.uint64(target), HEALTH] <= 0:
        target, u[i, SWING], looks = -1, 0, True
    if i >= n and looks:
        target = _choose(u, units, n, i, target)
    u[i, TARGET] = target
    if target >= 0:
        if not _engage(u, units, n, i, target):
            _walk(u, units, cells, paths, i, u[target, X], u[target, Y])
    elif i < n:
        order, speed = u[i, ORDER], units[i].speed
        if NORTH <= order <= WEST:
            dx, dy = (order == EAST) - (order == WEST), (order == NORTH) - (order == SOUTH)
            _shift(u, units, cells, i, speed * dx, speed * dy)
            u[i, MOVING] = speed > 0
    elif goal[0] and (goal[1] - u[i, X]) ** 2 + (goal[2] - u[i, Y]) ** 2 > ARRIVED**2:
        _walk(u, units, cells, paths, i, goal[1], goal[2])


@part
def _separate(u: np.ndarray, units: np.ndarray, cells: np.ndarray, n: int) -> None:
    """A moving unit gives way to a standing one, a little to one side, so that it goes round.

    A standing friend is nudged aside too, or two of them could trap it for good.
    """
    for i in range(len(units)):
        if u[i, MOVING] and u[i, HEALTH] > 0 and not units[i].flies:
            for j in range(len(units)):
                dx = u[i, X] - u[j, X]
                dy = u[i, Y] - u[j, Y]
                apart = units[i].radius + units[j].radius
                if dx * dx + dy * dy >= apart**2 or j == i or u[j, HEALTH] <= 0:
                    continue
                if not (units[j].flies or units[j].collected):
                    distance, turn = math.sqrt(dx * dx + dy * dy), 0.3 - 0.6 * (i & 1)
                    push = min(apart - distance, 0.5) * (1 - 0.5 * u[j, MOVING])
                    dx, dy = (dx / distance, dy / distance) if distance > 0 else (1.0, 0.0)
                    _shift(u, units, cells, i, push * (dx - turn * dy), push * (dy + turn * dx))
                    if (i < n) == (j < n) and not u[j, MOVING] and units[j].speed > 0:
                        _shift(u, units, cells, j, -NUDGE * push * dx, -NUDGE * push * dy)


@part
def fight(
    u: np.ndarray,
    units: np.ndarray,
    cells: np.ndarray,
    paths: np.ndarray,
    goal: tuple[bool, float, float],
    actions: np.ndarray,
) -> None:
    n, count = len(actions), len(units)
    for i in range(n):
        target = actions[i] - ATTACK + n * (not units[i].heals) if actions[i] >= ATTACK else -1
        u[i, SWING] *= u[i, TARGET] == target
        u[i, ORDER], u[i, TARGET] = actions[i], target
    for tick in range(TICKS):
        # Who acts first is left to chance, so that neither side always shoots first.
        i = _dice(u, count) * count >> 16
        for _ in range(count):
            if u[np.uint64(i), HEALTH] > 0:
                _act(u, units, cells, paths, goal, n, i, tick % 4 == 0)
            i = i + 1 if i + 1 < count else 0
        if tick % 2:
            _separate(u, units, cells, n)
        u[-1, TICK] += 1
