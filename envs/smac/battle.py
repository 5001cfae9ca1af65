"""The simulator as an arena: `smac:MAP` plays it to win, and `smac-landmarks:MAP` for landmarks."""

from typing import Any

import numpy as np

from selfplay.envs import fields
from selfplay.envs.arena import Game, Sizes
from selfplay.envs.arrays import HOST, refuse_actions, shaped
from selfplay.envs.base import Entities, Scenery, Spec, Step
from selfplay.envs.smac import layout, scenario, terrain
from selfplay.envs.smac.combat import FIRST_ENERGY
from selfplay.envs.smac.kernels import step_battles
from selfplay.envs.smac.pay import Pay
from selfplay.envs.smac.sparse import SparseBattles
from selfplay.envs.tasks.landmarks import LandmarkWorld

JITTER = 0.06  # how far a start may lie from its spot along each axis
LEAST_LANDMARK_LIMIT = 100


def battle(worlds: int, seed: int | None, name: str, sparse: bool = False, rules: int = 2) -> Game:
    return (SparseBattles if sparse else Game)(Battle(name, False, sparse, rules), worlds, seed)


def landmarks(
    worlds: int,
    seed: int | None,
    name: str,
    latch: bool = False,
    clock: bool = False,
    rules: int = 2,
) -> LandmarkWorld:
    return LandmarkWorld(Battle(name, endless=True, rules=rules), worlds, seed, latch, clock)


def landmark_sizes(agents: int) -> Sizes:
    return Sizes(landmarks=-(-agents // 2), reach=1.0, zone_radius=3.0, zone_margin=0.5)


class Battle:
    """An `endless` battle goes on once a side is beaten. A `sparse` one pays only 1 for a win.

    Under `rules` 1 it is the simulator of version 0.4.0, which runs of that time go on with.
    """

    cannot_restore = ""
    arrays = HOST
    start_fields: tuple[str, ...] = ("starts",)  # of a typed task
    own_place, playable = 0, 28.0  # see `layout.Rules`

    def __init__(
        self, name: str, endless: bool = False, sparse: bool = False, rules: int = 2
    ) -> None:
        if rules not in (1, 2):
            raise ValueError(f"rules: expected 1 or 2, got {rules!r}")
        self.sparse, self._endless, self.strict = scenario.switch("sparse", sparse), endless, True
        self.scenario, self.units = plan, units = self._planned(name, rules)
        n, m, bits = plan.allies, len(units) - plan.allies, len(plan.types[0])
        ours, theirs = (int(side["shield"].any()) for side in (units[:n], units[n:]))
        self.widths, ally, enemy = (ours, theirs, bits), 5 + ours + bits, 5 + theirs + bits
        self.spec = Spec(
            agents=n,
            obs_size=m * enemy + n * ally + self.own_place,
            state_size=n * (ally - 1) + m * (enemy - 2) + n * (layout.ATTACK + m),
            actions=layout.ATTACK + m,
            limit=max(plan.limit, LEAST_LANDMARK_LIMIT) if endless else plan.limit,
            entities=self._entities(
                Entities(4, m, enemy, first_action=layout.ATTACK),
                Entities(4 + m * enemy, n - 1, ally),
            ),
        )
        side = terrain.SIDE
        self.scenery = Scenery(
            (0, 0, side, side), terrain.as_rectangles(plan.cells == terrain.GROUND)
        )
        self.sizes, self._state = landmark_sizes(n), np.empty((0, n + m + 1, layout.COLUMNS))
        old, (x, y) = rules == 1, np.nan_to_num(plan.goal, nan=-1).tolist()
        self._rules = x, y, plan.hunt and not old, old, *self.widths, self.own_place, self.playable
        self._columns = layout.SHOT if old else layout.COLUMNS  # of a snapshot
        self.units = layout.under_rules_1(units) if old else units
        self._tables, self._pays = self.units[None], np.empty((1, 0))
        self._ground = plan.cells, plan.paths
        self.pay = Pay.of_smac()
        if self.sparse:
            self.pay = Pay(win=1)
        elif plan.points_per_kill:
            self.pay = Pay(kill=plan.points_per_kill)

    def _planned(self, name: str, rules: int) -> tuple[scenario.Scenario, np.ndarray]:
        plan = scenario.load(name, rules)
        orders = [plan.types[index >= plan.allies] for index in range(len(plan.kinds))]
        types = [o.index(kind) if o else -1 for o, kind in zip(orders, plan.kinds, strict=True)]
        return plan, layout.unit_table(plan.kinds, types, sight=plan.sight)

    def _entities(self, enemies: Entities, allies: Entities) -> tuple[Entities, ...]:
        # A healer's actions aim at allies by number, so with one no order is arbitrary.
        return () if self.units["heals"][: self.scenario.allies].any() else (enemies, allies)

    def tables(self, snapshot: np.ndarray) -> np.ndarray:
        """The units of these snapshots, [B, units], or [1, units] if all have the same."""
        return self.units[None]

    def stat(self, snapshot: np.ndarray, name: str) -> np.ndarray:
        """A field of the unit table, which broadcasts to the units of snapshots, [..., units]."""
        return self.units[name]

    def names(self, snapshot: np.ndarray) -> list[str]:
        """The kind of each unit in one world's snapshot."""
        return self.scenario.kinds

    def places(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return terrain.scattered(self.scenario.reachable, count, rng)

    def reachable(self, points: np.ndarray) -> np.ndarray:
        return terrain.on(self.scenario.reachable, points)

    def starts(self, count: int, rng: np.random.Generator) -> np.ndarray:
        start, spots = np.zeros((count, len(self.units) + 1, self._columns)), self.scenario.starts
        units, loose = start[:, :-1], np.isnan(spots[:, 0])
        jitter = rng.uniform(-JITTER, JITTER, (count, len(spots), 2))
        moved = spots + jitter * ~self.units["flies"][:, None]
        grounded = terrain.on(self.scenario.cells == terrain.GROUND, moved)
        units[..., :2] = np.where(grounded[..., None], moved, spots)
        if loose.any():
            units[:, loose, :2] = self.places(count * loose.sum(), rng).reshape(
                count, loose.sum(), 2
            )
        return self._fresh(start, rng)

    def _fresh(self, start: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Fill in all but the places and kinds of the units."""
        units = start[:, :-1]
        units[..., layout.HEALTH] = self.stat(start, "health")
        units[..., layout.SHIELD] = self.stat(start, "shield")
        units[..., layout.ENERGY] = FIRST_ENERGY * self.stat(start, "heals")
        units[..., layout.TARGET] = units[..., layout.ORDER] = -1
        start[:, -1, layout.KEY] = rng.integers(2**52, size=len(start))
        return start

    def described_start(self, description: dict[str, Any]) -> np.ndarray:
        start, n = self.starts(1, np.random.default_rng(0)), self.spec.agents
        if "starts" in description:
            start[0, :n, :2] = fields.points(description, "starts", [n], self.reachable)
        return start

    def load(self, snapshot: np.ndarray) -> Step:
        count, rows = len(snapshot), len(self.units) + 1
        if snapshot.shape[1:] == (rows, layout.SHOT) and self._columns != layout.SHOT:
            raise ValueError("these tasks are from the older simulator; add --env-arg rules=1")
        if missing := layout.COLUMNS - self._columns:
            snapshot = shaped(snapshot, (count, rows, self._columns))
            snapshot = np.pad(snapshot, ((0, 0), (0, 0), (0, missing)))
        state, put = self.arrays.own(snapshot, (count, rows, layout.COLUMNS)), self.arrays.put
        # The kernels index by these, and a snapshot may have come from a file.
        highest = [terrain.SIDE, terrain.SIDE, rows - 1, self.spec.actions, rows - 1]
        low, high = put(np.array([[0, 0, -1, -1, 0], highest], float))
        indices = state[:, :-1, [layout.X, layout.Y, layout.TARGET, layout.ORDER, layout.SHOT]]
        if not ((indices >= low) & (indices < high)).all():
            raise ValueError("these tasks hold a unit that is off the map or has no such target")
        tables, plan = self.tables(snapshot), self.scenario
        self._state, self._tables = state, put(tables)
        self._pays = put(self.pay.weights(tables[:, self.spec.agents :]))
        self._ground = put(plan.cells), put(plan.paths)
        return self.advance(self.arrays.idle(self.spec, count), put(np.ones(count, bool)))

    def advance(self, actions: np.ndarray, held: np.ndarray) -> Step:
        spec, arrays, count = self.spec, self.arrays, len(self._state)
        actions, team = arrays.actions(spec, count, actions), (count, spec.agents)
        out = obs, reward, available, alive, state = (
            arrays.empty((*team, spec.obs_size), np.float32),
            arrays.empty(team, np.float32),
            arrays.empty((*team, spec.actions), bool),
            arrays.empty(team, bool),
            arrays.empty((count, spec.state_size), np.float32),
        )
        rules, world = (*self._rules, self.strict), (self._tables, self._pays, *self._ground)
        fault = arrays.launch(step_battles, rules, self._state, actions, held, *world, *out)
        if fault >= 0:
            if not 0 <= actions.flat[fault] < spec.actions:
                refuse_actions(spec, count, actions)
            b, i = divmod(fault, spec.agents)
            raise ValueError(f"action {actions[b, i]} is not available to agent {i} of world {b}")
        decided = self._state[:, -1, layout.RESULT] != layout.ONGOING
        over = ~alive.any(1) if self._endless else decided
        return Step(obs, reward, over, arrays.constant(False, (count,)), available, alive, state)

    def won(self) -> np.ndarray:
        return self.arrays.host(self._state[:, -1, layout.RESULT] == layout.WON)

    def keep(self, worlds: np.ndarray) -> None:
        self._state = self._state.take(worlds, 0)
        if len(self._tables) > 1:
            self._tables, self._pays = self._tables.take(worlds, 0), self._pays.take(worlds, 0)

    def snapshot(self) -> np.ndarray:
        return self.arrays.copy(self._state[..., : self._columns])

    def positions(self, snapshot: np.ndarray) -> np.ndarray:
        return snapshot[..., : self.spec.agents, :2]

    def strength(self, snapshot: np.ndarray) -> np.ndarray:
        """The share of their health and shields that the allies and the enemies have, [..., 2]."""
        sides = [0, self.spec.agents]
        left, full = (np.add.reduceat(each, sides, -1) for each in self._left_of(snapshot))
        return np.asarray(left / full)

    def pieces(self, snapshot: np.ndarray) -> np.ndarray:
        pieces = snapshot[..., :-1, :4].copy()
        pieces[..., 2] = self.stat(snapshot, "radius")
        pieces[..., 3] = np.divide(*self._left_of(snapshot))
        return pieces

    def _left_of(self, snapshot: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each unit's health and shield together, and the most that they can be."""
        health, shield = snapshot[..., :-1, layout.HEALTH], snapshot[..., :-1, layout.SHIELD]
        full = self.stat(snapshot, "health") + self.stat(snapshot, "shield")
        return (health + shield) * (health > 0), full

    def close(self) -> None:
        pass

    def attack_nearest(self) -> np.ndarray:
        """SMAC's heuristic: stay on the nearest enemy, however far, until it dies. Unset `strict`.

        Units skip targets that they cannot hit, and healers go to the nearest hurt ally.
        """
        units, n, state = self._tables, self.spec.agents, self._state[:, :-1]
        number, heals = np.arange(len(self.units)), units["heals"][:, :n, None]
        living, hurt = state[..., layout.HEALTH] > 0, state[..., layout.HEALTH] < units["health"]
        patient = (number < min(n, len(number) - n)) & ~units["heals"] & hurt
        prey = (number >= n) & (units["hits_air"][:, :n, None] | ~units["flies"][:, None])
        eligible = living[:, None] & np.where(heals, patient[:, None], prey)
        gaps = np.square(state[:, :n, None, :2] - state[:, None, :, :2]).sum(-1)
        gaps[state[:, :n, layout.TARGET, None] == number] = -1
        nearest = np.where(eligible, gaps, np.inf).argmin(-1)
        actions = np.where(
            eligible.any(-1), layout.ATTACK + nearest - n * ~heals[..., 0], layout.STOP
        )
        return np.where(living[:, :n], actions, layout.NO_OP)
