"""SMAC's side of a battle: available actions, observations, the state, rewards and endings."""

import math

import numpy as np
from numba import njit, prange

from selfplay.envs.shards import entry_kernel
from selfplay.envs.smac import combat, layout, terrain
from selfplay.envs.smac.combat import fight, part, squared
from selfplay.envs.smac.layout import ATTACK, HEALTH, NO_OP, NORTH, RESULT, SHIELD, STOP, X, Y
from selfplay.envs.smac.terrain import GROUND, SIDE

SHOOT_RANGE = 6.0
PLAYABLE = 28.0  # the width by which SMAC divides positions in the state
SHARD = 32  # battles per parallel job
PROBES = np.array([[0.0, 1.0], [0.0, -1.0], [1.0, 0.0], [-1.0, 0.0]])  # north, south, east, west

Widths = tuple[int, int, int]  # whether allies have shields, whether enemies do, and type bits
Pay = tuple[float, float, float, float, float, float, bool]  # see `Battle.smac_pay`


@part
def _allowed(
    u: np.ndarray, units: np.ndarray, cells: np.ndarray, n: int, i: int, action: int
) -> bool:
    if u[i, HEALTH] <= 0 or action <= STOP:
        return action == (STOP if u[i, HEALTH] > 0 else NO_OP)
    if action < ATTACK:
        x, y = int(u[i, X] + PROBES[action - NORTH, 0]), int(u[i, Y] + PROBES[action - NORTH, 1])
        return 0 <= x < SIDE and 0 <= y < SIDE and cells[x, y] == GROUND
    j, heals = action - ATTACK, units[i].heals
    if j >= len(units) - n or (heals and (j >= n or units[j].heals)):
        return False
    j += n * (not heals)
    return u[j, HEALTH] > 0 and squared(u, i, j) <= SHOOT_RANGE**2


@part
def _condition(
    u: np.ndarray, units: np.ndarray, j: int, shields: int, out: np.ndarray, at: int
) -> None:
    """The shield, if its side has any, and the type."""
    if units[j].shield > 0:
        out[at] = u[j, SHIELD] / units[j].shield
    if units[j].type >= 0:
        out[at + shields + units[j].type] = 1


@part
def _observe(
    u: np.ndarray,
    units: np.ndarray,
    widths: Widths,
    sight: float,
    n: int,
    i: int,
    available: np.ndarray,
    out: np.ndarray,
) -> None:
    for k in range(4):
        out[k] = available[NORTH + k]
    at, count = 4, len(units)
    for slot in range(count):
        j = slot + n if slot + n < count else slot + n - count  # enemies first, then allies
        if j == i:
            continue
        shields, distance = widths[1] if j >= n else widths[0], squared(u, i, j)
        if u[j, HEALTH] > 0 and distance < sight**2:
            out[at] = available[ATTACK + slot] if j >= n else 1
            out[at + 1] = math.sqrt(distance) / sight
            out[at + 2], out[at + 3] = (u[j, X] - u[i, X]) / sight, (u[j, Y] - u[i, Y]) / sight
            out[at + 4] = u[j, HEALTH] / units[j].health
            _condition(u, units, j, shields, out, at + 5)
        at += 5 + shields + widths[2]
    out[at] = u[i, HEALTH] / units[i].health
    _condition(u, units, i, widths[0], out, at + 1)


@part
def _state(u: np.ndarray, units: np.ndarray, widths: Widths, n: int, out: np.ndarray) -> None:
    at = 0
    for j in range(len(units)):
        ally, shields = int(j < n), widths[0] if j < n else widths[1]
        if u[j, HEALTH] > 0:
            out[at] = u[j, HEALTH] / units[j].health
            out[at + 1] = (
                u[j, layout.ENERGY if units[j].heals else layout.COOLDOWN] / units[j].cooldown_scale
            )
            out[at + ally + 1] = (u[j, X] - SIDE / 2) / PLAYABLE
            out[at + ally + 2] = (u[j, Y] - SIDE / 2) / PLAYABLE
            _condition(u, units, j, shields, out, at + ally + 3)
        at += 3 + ally + shields + widths[2]
    for i in range(n):
        if u[i, layout.ORDER] >= 0:
            out[at + i * (ATTACK + len(units) - n) + int(u[i, layout.ORDER])] = 1


@part
def _tally(u: np.ndarray, units: np.ndarray, first: int, last: int) -> tuple[float, int, int]:
    """A side's health and shields, its living units, and those of them that can fight."""
    strength, living, fighters = 0.0, 0, 0
    for j in range(first, last):
        if u[j, HEALTH] > 0:
            strength += u[j, HEALTH] + u[j, SHIELD]
            living, fighters = living + 1, fighters + (not units[j].heals)
    return strength, living, fighters


@part
def _play(
    u: np.ndarray,
    units: np.ndarray,
    cells: np.ndarray,
    paths: np.ndarray,
    goal: tuple[bool, float, float],
    pay: Pay,
    actions: np.ndarray,
) -> float:
    n, (damage, kill, hurt, death, win, defeat, only_positive) = len(actions), pay
    ours, theirs = _tally(u, units, 0, n), _tally(u, units, n, len(units))
    fight(u, units, cells, paths, goal, actions)
    our_rest, their_rest = _tally(u, units, 0, n), _tally(u, units, n, len(units))
    dealt = theirs[0] - their_rest[0]
    reward = damage * (max(dealt, 0.0) if only_positive else dealt) + kill * (
        theirs[1] - their_rest[1]
    )
    reward -= hurt * (ours[0] - our_rest[0]) + death * (ours[1] - our_rest[1])
    if u[-1, RESULT] == layout.ONGOING:
        has_healer = False
        for i in range(n):
            has_healer |= units[i].heals
        if our_rest[2] == 0 and (their_rest[1] > 0 or has_healer):
            u[-1, RESULT], reward = layout.LOST, reward + defeat
        elif their_rest[2] == 0:
            u[-1, RESULT] = layout.WON if our_rest[1] else layout.DRAWN
            reward += win * (our_rest[1] > 0)
    return reward


@entry_kernel(combat, layout, terrain)
def step_battles(
    snapshot: np.ndarray,
    units: np.ndarray,
    cells: np.ndarray,
    paths: np.ndarray,
    rules: tuple[tuple[bool, float, float], Pay, Widths, float],
    actions: np.ndarray,
    held: np.ndarray,
    strict: bool,
    out: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray],
) -> int:
    """Advance all but the `held` battles, and fill `out`: obs, reward, available, alive, state.

    Returns −1 or, having changed nothing, the flat index of an action that is not available.
    Unless `strict`, a unit may be sent at a target that it cannot yet shoot.
    """
    count, n = actions.shape
    for b in range(count):
        for i in range(n * (not held[b])):
            far = not strict and ATTACK <= actions[b, i] < ATTACK + len(units) - n
            if not (far or _allowed(snapshot[b], units, cells, n, i, actions[b, i])):
                return b * n + i
    if count <= 4 * SHARD:
        _shard(0, count, snapshot, units, cells, paths, rules, actions, held, out)
        return -1
    # A parallel loop can take in neither nested tuples nor tuples of arrays.
    (goal, pay, widths, sight), (obs, reward, available, alive, state) = rules, out
    for shard in prange(-(-count // SHARD)):
        first, into = np.int64(shard * SHARD), (obs, reward, available, alive, state)
        last, same = min(first + SHARD, count), (goal, pay, widths, sight)
        _shard(first, last, snapshot, units, cells, paths, same, actions, held, into)
    return -1


@njit(error_model="numpy", fastmath={"nnan", "nsz", "arcp", "contract"}, _nrt=False)
def _shard(
    first: int,
    last: int,
    snapshot: np.ndarray,
    units: np.ndarray,
    cells: np.ndarray,
    paths: np.ndarray,
    rules: tuple[tuple[bool, float, float], Pay, Widths, float],
    actions: np.ndarray,
    held: np.ndarray,
    out: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray],
) -> None:
    (goal, pay, widths, sight) = rules
    (obs, reward, available, alive, state) = out
    n = actions.shape[1]
    for b in range(first, last):
        u = snapshot[b]
        earned = 0.0 if held[b] else _play(u, units, cells, paths, goal, pay, actions[b])
        for k in range(state.shape[1]):
            state[b, k] = 0
        _state(u, units, widths, n, state[b])
        for i in range(n):
            reward[b, i], alive[b, i] = earned, u[i, HEALTH] > 0
            for action in range(available.shape[2]):
                available[b, i, action] = _allowed(u, units, cells, n, i, action)
            for k in range(obs.shape[2]):
                obs[b, i, k] = 0
            if alive[b, i]:
                _observe(u, units, widths, sight, n, i, available[b, i], obs[b, i])
