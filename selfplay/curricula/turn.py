"""Alice's turn: the tasks that it leaves, and her path as a demonstration of each."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from selfplay.agents.episodes import SEEN, Episodes, side_by_side
from selfplay.curricula.base import Demonstrations
from selfplay.curricula.teaching import SET, Teachable, stop_choices
from selfplay.envs.base import Step
from selfplay.envs.circle import smallest_circles
from selfplay.envs.landmarks import Goals, LandmarkWorld
from selfplay.envs.tasks import Tasks
from selfplay.rollout import Played


@dataclass(frozen=True)
class Turn:
    """What Alice and the stop controller did in B worlds."""

    world: Teachable
    played: Played

    @property
    def time(self) -> np.ndarray:
        """The step that ends each task: her last, or the one before if the arena ended her turn."""
        outcomes = self.played.outcomes
        return np.maximum(outcomes.time - ~outcomes.solved, isinstance(self.world, LandmarkWorld))

    @property
    def set_time(self) -> np.ndarray:
        """The step after which landmarks were dropped, or 0 if there are none."""
        joint = self.played.episodes
        sets = (stop_choices(joint.actions, self.world.spec) == SET) & ~joint.padding
        forced = ~self.played.outcomes.solved & isinstance(self.world, LandmarkWorld)
        return np.where(sets.any(0), np.minimum(sets.argmax(0) + 1, self.time), forced * self.time)

    def seat(self, name: str, reward: np.ndarray) -> Episodes:
        """The episodes of "alice" or "stop", with these rewards added."""
        joint, spec = self.played.episodes, self.world.spec
        seats, actions = (slice(-1), spec.actions) if name == "alice" else (slice(-1, None), 3)
        own = {key: vars(joint)[key][:, :, seats] for key in ("obs", "alive", "actions")}
        if name == "stop":
            own["actions"] = stop_choices(joint.actions, spec)[..., None]
        own["reward"] = (joint.reward[:, :, seats] + reward).astype(np.float32)
        available = joint.available[:, :, seats, :actions]
        return dataclasses.replace(joint, available=available, memory=joint.memory[name], **own)

    def tasks(self, reverse: bool = False) -> Tasks:
        """With the world's whole step limit. In `reverse`, they run from her end to her start."""
        world, path, time, set_time = self.world, self.played.path, self.time, self.set_time
        every = np.arange(len(time))
        if not isinstance(world, LandmarkWorld):
            return Tasks.bare(path[time, every], world.spec.limit - time)
        positions, sizes = world.arena.positions(path), world.arena.sizes
        # Only survivors count, since a learner must keep an agent alive for each landmark.
        alive = self.played.episodes.alive[time, every, :-1]
        team = positions[0] if reverse else positions[time, every]
        zone = smallest_circles(
            np.where(alive[..., None], team, team[every, alive.argmax(1), None])
        )
        zone[:, 2] = np.maximum(sizes.zone_radius, zone[:, 2] + sizes.zone_margin)
        return Tasks(
            snapshot=path[time, every] if reverse else path[0],
            landmarks=positions[set_time, every],
            landmark_mask=alive & (set_time > 0)[:, None],
            zone=zone,
            limit=np.full(len(time), world.spec.limit),
        )


def demonstrate(world: LandmarkWorld, turns: Sequence[Turn], tasks: Tasks) -> Demonstrations:
    """Her recorded paths as a learner would have seen them, each cut where it first solves.

    The turns made the first of the `tasks`.
    """
    # Teachers differ in their memory, which would keep their episodes from joining.
    parts = [turn.played.episodes for turn in turns]
    joint = Episodes.join([dataclasses.replace(part, memory=part.length) for part in parts])
    path, tasks = side_by_side([turn.played.path for turn in turns]), tasks[: len(joint)]
    goals, bare, steps = Goals(world, tasks), world.arena.spec, []
    never, positions = np.zeros(len(tasks), bool), world.arena.positions(path)
    for t, at in enumerate(positions):
        obs = joint.obs[t, :, :-1, : bare.obs_size]
        available = joint.available[t, :, :-1, : bare.actions]
        seen = Step(obs, never, never, t > joint.length, available, joint.alive[t, :, :-1], never)
        steps.append(goals.see(seen, at))
    reward = np.stack([step.reward for step in steps[1:]])
    length = reward[..., 0].argmax(0) + 1
    episodes = Episodes(
        **{name: np.stack([getattr(step, name) for step in steps]) for name in SEEN},
        actions=joint.actions[:, :, :-1],
        reward=reward,
        length=length,
        terminated=np.ones(len(tasks), bool),
        memory=np.zeros((len(tasks), 0), np.float32),
    )
    # Under a shared budget, she may leave too few steps to repeat her own path.
    solved = np.flatnonzero(goals.solved & (length <= joint.length))
    return Demonstrations(
        episodes if len(solved) == len(tasks) else episodes.select(solved), solved
    )
