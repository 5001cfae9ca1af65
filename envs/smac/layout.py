"""The arrays that the battle kernels work on: a snapshot's columns, and a table of the units."""

from __future__ import annotations

from typing import Any

import numpy as np

from selfplay.envs.smac.scenario import UNITS, Scenario

TICKS, TICKS_PER_SECOND = 8, 16  # in a step, and in a second of the game

# A snapshot is [B, units + 1, COLUMNS]. CALM counts ticks since the unit was last hit, SWING those
# of its present wind-up, and ORDER is an ally's last action. TARGET and ORDER are −1 for none.
X, Y, HEALTH, SHIELD, COOLDOWN, ENERGY, CALM, TARGET, SWING, ORDER, MOVING, COLUMNS = range(12)
KEY, TICK, RESULT = range(3)  # of the last row; random numbers are a hash of the first two
ONGOING, WON, LOST, DRAWN = range(4)

NO_OP, STOP, NORTH, SOUTH, EAST, WEST, ATTACK = range(7)

TRAITS = ("light", "armoured", "structure", "biological", "flies", "tall", "hits_air")
WAYS = ("heals", "bursts", "sweeps", "collected")
NUMBERS = ("health", "shield", "armour", "damage", "range", "radius")
BONUSES = ("against_light", "against_armoured", "against_structure")
PER_TICK, IN_TICKS = ("speed", "regeneration"), ("period", "wind_up")
UNIT = np.dtype(
    [(name, float) for name in (*NUMBERS, *BONUSES, *PER_TICK, *IN_TICKS, "cooldown_scale")]
    + [("hits", int), ("type", int)]
    + [(trait, bool) for trait in TRAITS + WAYS],
    align=True,
)


def unit_table(scenario: Scenario) -> np.ndarray:
    table = np.zeros(len(scenario.kinds), UNIT)
    for index, (row, kind) in enumerate(zip(table, scenario.kinds, strict=True)):
        given: dict[str, Any] = {"hits": 1, "cooldown_scale": 1} | UNITS[kind]
        types = scenario.types[index >= scenario.allies]
        for trait in given.pop("traits"):
            row[trait] = True
        for name, value in given.items():
            row[name] = value * TICKS_PER_SECOND ** ((name in IN_TICKS) - (name in PER_TICK))
        row["type"] = types.index(kind) if types else -1
    return table
