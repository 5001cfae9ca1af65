"""Asymmetric self-play: Alice and the stop controller make tasks, and learn from the results."""

from __future__ import annotations

import dataclasses
import functools
from typing import Any

import numpy as np

from selfplay import agents
from selfplay.agents.base import Learner
from selfplay.config import Config
from selfplay.curricula import SOURCES, rewards
from selfplay.curricula.base import Classroom, Demonstrations, Feedback, Proposal
from selfplay.curricula.budgets import Budget
from selfplay.curricula.pool import Pool
from selfplay.curricula.teaching import Brief, Chance, Teacher, Teaching, alice_spec, stop_spec
from selfplay.curricula.turn import Turn, demonstrate
from selfplay.envs.arena import Game
from selfplay.envs.base import World
from selfplay.envs.landmarks import LandmarkWorld
from selfplay.envs.tasks import Tasks
from selfplay.rollout import Match, Outcomes, Played

FRONTIER = 1000  # target tasks kept for replay
SLOW = 0.4  # a task solved after this share of its limit is at the frontier
WEANED = 0.1  # the success on target tasks at which demonstrations have fallen to their least
RECENT = 0.2  # the newest batch's weight in that success


class SelfPlay:
    """Unless `learning`, Alice and the stop controller stay as they were drawn."""

    def __init__(self, config: Config, world: World, rng: np.random.Generator, learning: bool):
        self._world, self._settings = _teachable(config, world), config.teaching
        self._reward, self._learning = config.teacher_reward, learning
        self._targets = config.learners * (config.teacher_reward == "target")
        hers = alice_spec(self._world, self._targets)
        its = stop_spec(self._world, self._targets, config.teaching.patience)
        own = dataclasses.replace(config.settings_of(config.teacher_algo), gamma=1.0)
        own = config.alice if agents.algorithm(config.teacher_algo).section == "ppo" else own
        alice = agents.make(config.teacher_algo, hers, own, rng)
        stop = agents.make("ippo", its, config.stop, rng)
        self.teachers: dict[str, Learner] = {"alice": alice, "stop": stop}
        self._chance = Teacher(Chance(hers), Chance(its), hers.actions)
        self._frontier, self._budget = Pool(FRONTIER), Budget(config.teaching, world.spec.limit)
        self._iteration, self._target_success = 0, 0.0

    def take_turn(self, count: int, room: Classroom, random: bool = False) -> Turn:
        starts = Tasks.bare(self._world.arena.starts(count, room.rng), self._budget.for_alice())
        alice, stop = (self.teachers[name].policy.for_playing() for name in ("alice", "stop"))
        teacher = self._chance if random else Teacher(alice, stop, self._chance.actions)
        favourites, matches = self._favourites(count), []
        for target in np.unique(favourites):
            brief = Brief(self._settings.zone_only, self._targets, target)
            wrap = functools.partial(Teaching, brief=brief)
            matches.append(Match(teacher, starts[favourites == target], wrap, "path"))
        return Turn(self._world, Played.join(room.play(matches)))

    def propose(self, count: int, room: Classroom) -> Proposal:
        """Alice's tasks come first, then a random Alice's, target tasks and replayed ones."""
        world, settings = self._world, self._settings
        target, random = int(settings.target_share * count), int(settings.random_share * count)
        replay = min(int(settings.replay_share * count), len(self._frontier))
        if room.step < settings.warmup:
            random, target, replay = count, 0, 0
        learned = count - target - random - replay
        self._turn = self.take_turn(learned, room) if learned else None
        turns = [self._turn] if self._turn else []
        turns += [self.take_turn(random, room, random=True)] if random else []
        parts = [
            ("alice" if turn is self._turn and self._learning else "random", self._tasks(turn))
            for turn in turns
        ]
        parts.append(("target", world.sample(target, room.rng)))
        if replay and isinstance(world, LandmarkWorld):
            parents = self._frontier.tasks[room.rng.integers(len(self._frontier), size=replay)]
            parts.append(("replay", world.mutate(parents, settings.mutation, room.rng)))
        untaught = np.zeros(target + replay, int)
        notes = {
            "alice_time": np.concatenate([*(turn.time for turn in turns), untaught]),
            "set_time": np.concatenate([*(turn.set_time for turn in turns), untaught]),
        }
        proposal = Proposal.of(parts, notes=notes)
        return dataclasses.replace(proposal, demonstrations=self._shown(turns, proposal, room))

    def record(self, proposal: Proposal, outcomes: Outcomes, room: Classroom) -> Feedback:
        turn, hers = self._turn, proposal.source <= SOURCES.index("random")
        scalars, lessons = {}, {}
        if turn and self._learning:
            reward = self._pay(turn, proposal.tasks[: len(turn.time)], outcomes, room)
            lessons["alice"] = turn.seat("alice", reward)
            lessons["stop"] = turn.seat("stop", reward.mean(2, keepdims=True))
            scalars["alice/reward"] = float(lessons["stop"].reward.sum(0).mean())
        if hers.any():
            own, notes = slice(len(turn.time)) if turn else hers, proposal.notes
            scalars["alice/time"] = float(notes["alice_time"][own].mean())
            scalars["alice/set_time"] = float(notes["set_time"][own].mean())
            scalars["alice/zone_radius"] = float(proposal.tasks.zone[own, 2].mean())
            self._budget.observe(float((notes["alice_time"] + outcomes.time)[:, hers].mean()))
        if isinstance(self._world, LandmarkWorld):
            slow = (outcomes.solved & (outcomes.time > SLOW * proposal.tasks.limit)).any(0)
            self._frontier.add(proposal.tasks[slow & ~hers])
        if (targets := outcomes.solved[:, proposal.source == SOURCES.index("target")]).size:
            self._target_success += RECENT * (float(targets.mean()) - self._target_success)
        block = self._settings.alternate
        her_block = bool(lessons and block and self._iteration // block % 2)
        self._iteration += 1
        return Feedback(scalars, lessons if her_block or not block else {}, learners_rest=her_block)

    def _favourites(self, count: int) -> np.ndarray:
        """The learner that each task is meant for: equal runs of each, in order."""
        return np.arange(count) * self._targets // count

    def _tasks(self, turn: Turn) -> Tasks:
        tasks = turn.tasks(self._settings.mode == "reverse")
        if isinstance(self._world, Game):
            return tasks
        return dataclasses.replace(tasks, limit=self._budget.for_learners(turn.time))

    def _shown(
        self, turns: list[Turn], proposal: Proposal, room: Classroom
    ) -> Demonstrations | None:
        """Fewer once learners solve target tasks, since by then her paths are mostly detours."""
        if not turns or isinstance(self._world, Game) or self._settings.mode == "reverse":
            return None
        episodes, tasks = demonstrate(self._world, turns, proposal.tasks)
        share = max(self._settings.demonstrated, 1 - self._target_success / WEANED)
        kept = room.rng.random(len(tasks)) < share
        return Demonstrations(episodes.select(kept), tasks[kept])

    def _pay(self, turn: Turn, tasks: Tasks, outcomes: Outcomes, room: Classroom) -> np.ndarray:
        """Each of Alice's agents' reward at each step, [T, B, N]."""
        world, joint, every = self._world, turn.played.episodes, np.arange(len(tasks))
        solved, time = outcomes.solved[:, every], outcomes.time[:, every]
        reward = np.zeros((len(joint.reward), len(tasks), world.spec.agents))
        if self._reward == "grounded":
            assert isinstance(world, LandmarkWorld)
            reward[np.maximum(turn.set_time, 1) - 1, every] = rewards.likeness(
                world, tasks, room.rng
            )
            reward -= rewards.STEP_COST * ~joint.padding[..., None]
            last = rewards.solvability(solved)
        elif self._reward == "time":
            whole = self._budget.of_a_failure(turn.time)
            last = rewards.time_gap(solved, time, turn.time, whole, world.spec.limit)
        elif self._reward == "target":
            last = rewards.favourite(solved, self._favourites(len(tasks)))
        elif self._reward == "failure":
            last = rewards.failure(solved)
        else:
            if len(solved) == 1:
                [again] = room.play([Match(room.policies[0], tasks, record="outcomes")])
                solved = np.stack([solved[0], again.outcomes.solved])
            last = rewards.learnability(solved)
        reward[joint.length - 1, every] += last[:, None]
        return reward

    def state_dict(self) -> dict[str, Any]:
        counts = [self._iteration, self._budget.mean_length, self._target_success]
        return {"counts": counts, "frontier": self._frontier.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._iteration, self._budget.mean_length, self._target_success = state["counts"]
        self._frontier.load_state_dict(state["frontier"])


def _teachable(config: Config, world: World) -> LandmarkWorld | Game:
    settings, name = config.teaching, f"the {config.curriculum} curriculum"
    if settings.target_share + settings.random_share + settings.replay_share > 1 + 1e-9:
        raise ValueError("teaching's target_share, random_share and replay_share add up to over 1")
    if not isinstance(world, LandmarkWorld | Game):
        raise ValueError(f"{name} needs landmark tasks or a battle, and {config.env} is neither")
    battle, reverse = isinstance(world, Game), settings.mode == "reverse"
    if (battle or reverse) and (reason := world.arena.cannot_restore):
        raise ValueError(f"{name} would start learners where Alice stopped, but {reason}")
    if battle and (reverse or settings.zone_only or config.teacher_reward == "grounded"):
        raise ValueError(
            "reverse mode, zone_only and the teacher reward 'grounded' need landmark tasks, "
            f"and {config.env} has none"
        )
    return world
