"""Asymmetric self-play: Alice and the stop controller make the tasks, and learn from the results."""

from __future__ import annotations

import dataclasses
import functools
from typing import Any

import numpy as np

from selfplay import agents
from selfplay.agents.base import Learner
from selfplay.agents.episodes import Episodes, side_by_side
from selfplay.config import Config
from selfplay.curricula import rewards
from selfplay.curricula import SOURCES
from selfplay.curricula.base import Classroom, Demonstrations, Feedback, Proposal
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
PACE, SLACK = 1.5, 6  # a paced learner gets PACE steps for each of Alice's, and SLACK more
HEADROOM, RECENT = 1.5, 0.05  # a moving budget is HEADROOM times a mean with this newest weight
VOTERS = 3  # target tasks that vote on Alice's legs, for each task of hers
WEANED = 0.1  # the success on target tasks at which demonstrations have fallen to their least
SOLVABLE = 1.0  # the grounded reward for a solved task, while the learners solve none
STEP_COST = 0.02  # of each of Alice's steps, under the grounded reward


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
        self.teachers: dict[str, Learner] = {
            "alice": agents.make(config.teacher_algo, hers, own, rng),
            "stop": agents.make("ippo", its, config.stop, rng),
        }
        self._teacher = Teacher(
            self.teachers["alice"].policy, self.teachers["stop"].policy, hers.actions
        )
        self._target_success = 0.0
        self._chance = Teacher(Chance(hers), Chance(its), hers.actions)
        self._frontier, self._iteration, self._mean_length = (
            Pool(FRONTIER),
            0,
            float(world.spec.limit),
        )

    def take_turn(self, count: int, room: Classroom, random: bool = False) -> Turn:
        settings, teacher = self._settings, self._chance if random else self._teacher
        limit = max(2, min(settings.limit, self._budget() - (settings.budget != "separate")))
        starts = Tasks.bare(self._world.arena.starts(count, room.rng), limit)
        favourites, matches = self._favourites(count), []
        for target in np.unique(favourites):
            wrap = functools.partial(
                Teaching, brief=Brief(settings.zone_only, self._targets, target)
            )
            matches.append(Match(teacher, starts[favourites == target], wrap, "path"))
        return Turn(self._world, Played.join(room.play(matches)))

    def propose(self, count: int, room: Classroom) -> Proposal:
        world, settings = self._world, self._settings
        target, random = int(settings.target_share * count), int(settings.random_share * count)
        replay = min(int(settings.replay_share * count), len(self._frontier))
        learned = count - target - random - replay
        if room.step < settings.warmup:
            random, learned, target, replay = count, 0, 0, 0
        self._turn = self.take_turn(learned, room) if learned else None
        turns = [("alice" if self._learning else "random", self._turn)] if self._turn else []
        turns += [("random", self.take_turn(random, room, random=True))] if random else []
        parts = [(source, self._tasks(turn)) for source, turn in turns]
        parts.append(("target", world.sample(target, room.rng)))
        if replay and isinstance(world, LandmarkWorld):
            parents = self._frontier.tasks[room.rng.integers(len(self._frontier), size=replay)]
            parts.append(("replay", world.mutate(parents, settings.mutation, room.rng)))
        notes = {
            note: np.concatenate(
                [*(getattr(turn, name) for _, turn in turns), np.zeros(target + replay, int)]
            )
            for note, name in (("alice_time", "time"), ("set_time", "set_time"))
        }
        proposal = Proposal.of(parts, notes=notes)
        if not (turns and isinstance(world, LandmarkWorld) and settings.mode == "repeat"):
            return proposal
        played = [turn.played for _, turn in turns]
        joint = Episodes.join(
            [dataclasses.replace(p.episodes, memory=p.episodes.length) for p in played]
        )
        shown = demonstrate(
            world, joint, side_by_side([p.path for p in played]), proposal.tasks[: len(joint)]
        )
        share = max(settings.demonstrated, 1 - self._target_success / WEANED)
        kept = room.rng.random(len(shown.tasks)) < share
        shown = Demonstrations(shown.episodes.select(kept), shown.tasks[kept])
        return dataclasses.replace(proposal, demonstrations=shown)

    def record(self, proposal: Proposal, outcomes: Outcomes, room: Classroom) -> Feedback:
        hers, notes, turn = proposal.source <= SOURCES.index("random"), proposal.notes, self._turn
        if isinstance(self._world, LandmarkWorld):
            slow = (outcomes.solved & (outcomes.time > SLOW * proposal.tasks.limit)).any(0)
            self._frontier.add(proposal.tasks[slow & ~hers])
        if (targets := proposal.source == SOURCES.index("target")).any():
            self._target_success += 0.2 * (
                float(outcomes.solved[:, targets].mean()) - self._target_success
            )
        scalars = {}
        if hers.any():
            length = (notes["alice_time"] + outcomes.time)[:, hers].mean()
            self._mean_length += RECENT * (float(length) - self._mean_length)
            own = slice(len(turn.time)) if turn else hers
            scalars["alice/time"] = notes["alice_time"][own].mean()
            scalars["alice/set_time"] = notes["set_time"][own].mean()
            scalars["alice/zone_radius"] = proposal.tasks.zone[own, 2].mean()
        block, self._iteration = self._settings.alternate, self._iteration + 1
        if turn is None or not self._learning:
            return Feedback({name: float(value) for name, value in scalars.items()})
        reward = self._pay(turn, proposal.tasks[: len(turn.time)], outcomes, room)
        lessons = {
            "alice": turn.seat("alice", reward),
            "stop": turn.seat("stop", reward.mean(2, keepdims=True)),
        }
        scalars["alice/reward"] = lessons["stop"].reward.sum(0).mean()
        her_block = block > 0 and (self._iteration - 1) // block % 2 == 1
        scalars = {name: float(value) for name, value in scalars.items()}
        return Feedback(scalars, lessons if her_block or not block else {}, learners_rest=her_block)

    def _budget(self) -> int:
        limit = self._world.spec.limit
        if self._settings.budget == "moving":
            return int(np.clip(round(HEADROOM * self._mean_length), 3, limit))
        return limit

    def _favourites(self, count: int) -> np.ndarray:
        """The learner that each task is meant for: equal runs of each, in order."""
        return np.arange(count) * self._targets // count

    def _tasks(self, turn: Turn) -> Tasks:
        tasks, budget = turn.tasks(self._settings.mode == "reverse"), self._settings.budget
        if budget == "separate" or isinstance(self._world, Game):
            return tasks
        if budget == "paced":
            limit = np.minimum(tasks.limit, (PACE * turn.time + SLACK).astype(int))
        else:
            limit = np.maximum(self._budget() - turn.time, 1)
        return dataclasses.replace(tasks, limit=limit)

    def _pay(self, turn: Turn, tasks: Tasks, outcomes: Outcomes, room: Classroom) -> np.ndarray:
        """Each of Alice's agents' reward at each step, [T, B, N]."""
        world, joint, every = self._world, turn.played.episodes, np.arange(len(tasks))
        solved, time = outcomes.solved[:, every], outcomes.time[:, every]
        reward = np.zeros((len(joint.reward), len(tasks), world.spec.agents))
        if self._reward == "grounded":
            assert isinstance(world, LandmarkWorld)
            offered, credit = rewards.legs(world, tasks), np.zeros(tasks.landmark_mask.shape)
            if len(offered):
                wanted = rewards.legs(world, world.sample(VOTERS * len(tasks), room.rng))
                credit[tasks.landmark_mask] = rewards.votes(offered, wanted)
            reward[np.maximum(turn.set_time, 1) - 1, every] = credit
            reward -= STEP_COST * ~joint.padding[..., None]
            last = SOLVABLE * (1 - solved.mean()) * solved.mean(0)
        elif self._reward == "time":
            whole = tasks.limit if self._settings.budget != "paced" else np.array(world.spec.limit)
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
        counts = [self._iteration, self._mean_length, self._target_success]
        return {"counts": counts, "frontier": self._frontier.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._iteration, self._mean_length, self._target_success = state["counts"]
        self._frontier.load_state_dict(state["frontier"])


def _teachable(config: Config, world: World) -> LandmarkWorld | Game:
    settings, name = config.teaching, f"the {config.curriculum} curriculum"
    if settings.target_share + settings.random_share + settings.replay_share > 1 + 1e-9:
        raise ValueError("teaching's target_share, random_share and replay_share add up to over 1")
    if not isinstance(world, LandmarkWorld | Game):
        raise ValueError(f"{name} needs landmark tasks or a battle, and {config.env} is neither")
    if (isinstance(world, Game) or settings.mode == "reverse") and world.arena.cannot_restore:
        raise ValueError(
            f"{name} would start learners where Alice stopped, but {world.arena.cannot_restore}"
        )
    if isinstance(world, Game) and config.teacher_reward == "grounded":
        raise ValueError(
            f"the teacher reward 'grounded' needs landmark tasks, and {config.env} has none"
        )
    if isinstance(world, Game) and (settings.mode == "reverse" or settings.zone_only):
        raise ValueError(
            f"reverse mode and zone_only need landmark tasks, and {config.env} has none"
        )
    return world
