"""One iteration of learning: propose tasks, play them, record the outcomes, update."""

import dataclasses
import functools
import math
import re
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from selfplay import curricula
from selfplay.agents.base import Learner, Policy
from selfplay.agents.episodes import Episodes
from selfplay.config import Config
from selfplay.curricula import SOURCES
from selfplay.curricula.base import Context, Proposal
from selfplay.curricula.plain import Targets, TimePenalty
from selfplay.engine import checks
from selfplay.engine.assembly import held_out, make_learner
from selfplay.engine.executor import Executor, UpdateJob, on
from selfplay.engine.rollout import Outcomes, Record, Rollout, RolloutJob
from selfplay.engine.streams import Stream, generator
from selfplay.envs.tasks.family import family_of
from selfplay.errors import UserError, blamed_on_user

SAMPLE = 128  # tasks stored with each stage
MEASURE = re.compile(r"[^\W\d][\w %./-]*")
# Columns of evaluations.csv, keys of summary.json, and the groups of our scalars.
TAKEN = re.compile(
    r"(steps?|seconds|learner\d*|learner_steps|success|return|finished"
    r"|reward|time|activated|share|speed|tasks)(/.*)?"
)


@dataclasses.dataclass
class Counts:
    learner_steps: list[int]
    steps: int = 0  # of every world, whoever took them
    iteration: int = 0


class Loop:
    """All that learning depends on. It reads and writes no file."""

    def __init__(self, config: Config, executor: Executor) -> None:
        self.config, self.executor, world = config, executor, executor.world
        builds = (
            functools.partial(make_learner, config, world.spec, k) for k in range(config.learners)
        )
        self.learners = [executor.host(build) for build in builds]
        with on(config.device), blamed_on_user():
            self.curriculum = curricula.make(config, world, generator(config.seed, Stream.WEIGHTS))
        self.counts = Counts([0] * config.learners)
        self.sources = list(SOURCES)  # and then the curriculum's own, as they first come
        self.sample: dict[str, np.ndarray] = {}  # of the latest tasks, with their outcomes
        self._held_out = held_out(world, config.eval_set, config.eval_tasks or 1)

    @property
    def everyone(self) -> dict[str, Learner]:
        learners = {f"learner{k}": learner for k, learner in enumerate(self.learners)}
        return learners | getattr(self.curriculum, "teachers", {})

    def iterate(self) -> dict[str, float]:
        """Returns this iteration's scalars."""
        config, counts, clock = self.config, self.counts, [time.perf_counter()]
        self.learners = self.executor.placed(self.learners)
        streams = (Stream.CURRICULUM, Stream.PLAY, Stream.UPDATE)
        planning, playing, updating = (generator(config.seed, s, counts.iteration) for s in streams)

        def play(jobs: Sequence[RolloutJob]) -> list[Rollout]:
            results = self.executor.play(jobs, playing)
            counts.steps += sum(result.episodes.steps for result in results)
            return results

        context = Context(counts.steps, self._players(), play, planning)
        closing = config.target_after is not None and counts.steps >= config.target_after
        curriculum = Targets(config, self.executor.world, planning) if closing else self.curriculum
        proposal = checks.proposal(config, curriculum.propose(config.worlds or 1, context))
        clock.append(time.perf_counter())

        wrap = TimePenalty if config.time_penalty else proposal.wrap
        record: Record = "path" if proposal.paths else "episodes"
        attempts = play(
            [RolloutJob(each, proposal.tasks, wrap, record) for each in context.policies]
        )
        outcomes = Outcomes.join([attempt.outcomes for attempt in attempts])
        clock.append(time.perf_counter())

        feedback = curriculum.record(proposal, outcomes, context._replace(attempts=attempts))
        feedback = checks.feedback(config, feedback, self.everyone)
        demonstrations = feedback.demonstrations or [None] * config.learners
        batches: dict[str, tuple[Episodes, Episodes | None]] = {}
        for k, attempt in enumerate(attempts):
            counts.learner_steps[k] += attempt.episodes.steps
            if not feedback.learners_rest:
                batches[f"learner{k}"] = (attempt.episodes, demonstrations[k])
        batches |= {name: (episodes, None) for name, episodes in feedback.episodes.items()}
        clock.append(time.perf_counter())

        scalars = self._described(proposal, outcomes) | feedback.scalars
        scalars |= self._update(batches, updating)
        clock.append(time.perf_counter())
        counts.iteration += 1
        for stage, seconds in zip(
            ("propose", "play", "record", "update"), np.diff(clock), strict=True
        ):
            scalars[f"speed/{stage}_seconds"] = float(seconds)
        return scalars

    def evaluate(self) -> Outcomes:
        """Every learner, greedily, on the held-out tasks."""
        jobs = [RolloutJob(each, self._held_out, record="outcomes") for each in self._players()]
        return Outcomes.join([played.outcomes for played in self.executor.play(jobs, None)])

    def measured(self, outcomes: Outcomes) -> dict[str, list[float | None]]:
        """Each learner's mean of each of the world's own measures."""
        for name in outcomes.measures:
            if not (isinstance(name, str) and MEASURE.fullmatch(name)) or TAKEN.fullmatch(name):
                raise UserError(
                    f"{self.config.env} cannot name a measure {name!r}; begin with a letter, use "
                    "letters, digits and _ . / -, and avoid the names that the run logs itself"
                )
        return outcomes.mean_measures()

    def _players(self) -> list[Policy]:
        return [learner.policy for learner in self.learners]

    def _update(
        self, batches: dict[str, tuple[Episodes, Episodes | None]], rng: np.random.Generator
    ) -> dict[str, float]:
        everyone = self.everyone
        streams = dict(zip(everyone, rng.spawn(len(everyone)), strict=True))
        jobs = [UpdateJob(everyone[name], *given, streams[name]) for name, given in batches.items()]
        scalars: dict[str, float] = {}
        for name, losses in zip(batches, self.executor.update(jobs), strict=True):
            weights = everyone[name].policy.parameters()
            if not math.isfinite(sum(losses.values()) + sum(w.detach().sum() for w in weights)):
                raise UserError(
                    f"{name} became NaN or infinite at step {self.counts.steps:,}, so the run "
                    "stops and keeps its last good checkpoint; a lower learning rate may help"
                )
            for module in everyone[name].policy.modules():  # an encoder may have some to log
                if callable(log := getattr(module, "scalars", None)):
                    losses = checks.scalars("the encoder", log(), "encoder/") | losses
            scalars |= {f"{name}/{loss}": float(value) for loss, value in losses.items()}
        return scalars

    def _described(self, proposal: Proposal, outcomes: Outcomes) -> dict[str, float]:
        """Keep an even sample of the tasks, and sum them up."""
        count = len(proposal.tasks)
        kept = np.linspace(0, count - 1, min(count, SAMPLE)).round().astype(int)
        self.sources += [name for name in proposal.sources if name not in self.sources]
        numbers = np.array([self.sources.index(name) for name in proposal.sources])[proposal.source]
        by_task = vars(proposal.tasks) | {"source": numbers} | proposal.notes
        self.sample = {name: array[kept] for name, array in by_task.items()}
        self.sample |= {name: array[:, kept] for name, array in outcomes.arrays.items()}
        family = family_of(self.executor.world)
        described = family.describe(proposal.tasks) if family else {}
        scalars = checks.scalars(self.config.env, described, "tasks/")
        for number, source in enumerate(self.sources):
            theirs = numbers == number
            scalars[f"share/{source}"] = theirs.mean()
            if theirs.any():
                scalars[f"tasks/solved_{source}"] = outcomes.solved[:, theirs].mean()
        for k, (solved, reward) in enumerate(zip(outcomes.solved, outcomes.reward, strict=True)):
            scalars[f"learner{k}/training_success"] = solved.mean()
            scalars[f"learner{k}/training_return"] = reward.mean()
        for name, means in self.measured(outcomes).items():
            known = ((k, mean) for k, mean in enumerate(means) if mean is not None)
            scalars |= {f"learner{k}/training_{name}": mean for k, mean in known}
        return {name: float(value) for name, value in scalars.items()}

    def state_dict(self) -> dict[str, Any]:
        return {
            "counts": dataclasses.asdict(self.counts),
            "learners": {name: learner.state_dict() for name, learner in self.everyone.items()},
            "curriculum": self.curriculum.state_dict(),
            "sample": self.sample,
            "sources": self.sources,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.counts, self.sample = Counts(**state["counts"]), state["sample"]
        self.sources = list(state.get("sources", SOURCES))
        self.curriculum.load_state_dict(state["curriculum"])
        for name, learner in self.everyone.items():
            learner.load_state_dict(state["learners"][name])
