"""Sampling for learnability (Rutherford et al. 2024): train where p(1 − p) is highest."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from selfplay.agents.base import Learner
from selfplay.config import Config
from selfplay.curricula.base import Classroom, Feedback, Proposal
from selfplay.curricula.pool import Pool
from selfplay.curricula.rewards import learnability
from selfplay.envs.base import World
from selfplay.envs.tasks import Tasks
from selfplay.rollout import Match, Outcomes


class SFL:
    def __init__(self, config: Config, world: World, rng: np.random.Generator) -> None:
        self.teachers: dict[str, Learner] = {}
        self._settings, self._world, self.pool = config.sfl, world, Pool(config.sfl.size)
        self._iteration = 0

    def propose(self, count: int, room: Classroom) -> Proposal:
        if self._iteration % self._settings.every == 0:
            self._search(room)
        self._iteration += 1
        replayed, parts = min(round(self._settings.replay_share * count), 16 * len(self.pool)), []
        if replayed:
            parts = [("replay", self.pool.tasks[room.rng.integers(len(self.pool), size=replayed)])]
        return Proposal.of([*parts, ("target", self._world.sample(count - replayed, room.rng))])

    def record(self, proposal: Proposal, outcomes: Outcomes, room: Classroom) -> Feedback:
        return Feedback({"tasks/buffer": len(self.pool)})

    def _search(self, room: Classroom) -> None:
        """Score fresh tasks, and the buffer's again, since learnable ones can be very rare."""
        fresh = self._world.sample(self._settings.candidates, room.rng)
        tasks = Tasks.join([fresh, self.pool.tasks]) if self.pool else fresh
        players = itertools.islice(itertools.cycle(room.policies), self._settings.attempts)
        attempts = room.play([Match(policy, tasks, record="outcomes") for policy in players])
        score = learnability(np.stack([attempt.outcomes.solved for attempt in attempts]))
        self.pool = Pool(self._settings.size)
        self.pool.add(tasks[score > 0], score=score[score > 0])

    def state_dict(self) -> dict[str, Any]:
        return {"iteration": self._iteration, "pool": self.pool.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._iteration = state["iteration"]
        self.pool.load_state_dict(state["pool"])
