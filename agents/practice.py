"""The minibatch steps of on-policy learners, cut into jobs that threads can share."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from selfplay.agents.actor_critic import Actor, Critic
from selfplay.agents.objective import Objective, loss_slopes
from selfplay.agents.pullback import Pullback, row_cost
from selfplay.agents.rows import Rows
from selfplay.agents.steps import Steps
from selfplay.agents.threads import together

SHARED = ("obs", "available", "actions", "acting", "advantage")  # by own and demonstrated steps
REPORT = ("policy_loss", "entropy", "kl", "value_loss")


class Material(NamedTuple):
    """A learner's own steps and the demonstrated ones, from one table."""

    own: Steps
    shown: Steps

    def minibatches(self, count: int, rng: np.random.Generator) -> Iterator[Material]:
        """One pass over its own steps, each part beside a part of the demonstrations."""
        pairs = zip(*(steps.shuffled(rng).split(count) for steps in self), strict=True)
        return (Material(own, shown) for own, shown in pairs if own)


class Practice:
    """Each critic is fitted to the column that names it."""

    def __init__(self, actor: Actor, critics: dict[str, Critic], objective: Objective) -> None:
        self._actor, self._critics = actor, critics
        self._terms = (*map(float, objective[:3]), objective.joint)
        self._cost = actor.agents * row_cost(actor)

    def material(self, own: Rows, shown: Rows | None) -> Material:
        """These steps without their closing rows."""
        table = {name: column.numpy(force=True) for name, column in own.columns.items()}
        table.setdefault("views", table["obs"])
        if shown:
            table |= {n: np.concatenate([table[n], shown[n].numpy(force=True)]) for n in SHARED}
        lengths = np.concatenate([r.lengths for r in (own, shown) if r and r.lengths is not None])
        real = np.delete(np.arange(lengths.sum()), lengths.cumsum() - 1)
        steps = Steps(table, real, lengths - 1 if self._actor.memory_size else None)
        table["log_prob"] = np.zeros_like(table["acting"])
        table["noted"] = np.zeros(len(table["acting"]), bool)
        return Material(steps.where(real < len(own)), steps.where(real >= len(own)))

    def run(
        self,
        passes: Sequence[Material],
        minibatches: int,
        step: Callable[[list[np.ndarray]], None],
        rng: np.random.Generator,
    ) -> dict[str, float]:
        """`step` along the gradients of each minibatch, and report the mean losses."""
        reports: list[list[float]] = []
        for batch in itertools.chain(*(each.minibatches(minibatches, rng) for each in passes)):
            gradients, report = self.gradients(batch)
            if not reports:
                # Before the actor first moves. This minibatch has found its own odds on the way.
                for own, shown in passes:
                    self._note_odds(own + shown)
            step(gradients)
            reports.append(report)
        return dict(zip(REPORT, np.mean(reports, 0).tolist(), strict=True))

    def gradients(self, batch: Material) -> tuple[list[np.ndarray], list[float]]:
        """The actor's and then each critic's, and the numbers in `REPORT`."""
        own, shown = batch
        counts = [max(float(steps["acting"].sum()), 1) for steps in batch]
        cuts = self._cuts(own, len(shown))
        pairs = list(zip(own.split(cuts), shown.split(cuts), strict=True))
        groups = [[partial(self._improve, *pair, counts) for pair in pairs]]
        groups += [
            [partial(self._fit, name, part, len(own)) for part, _ in pairs]
            for name in self._critics
        ]
        done = iter(together(list(itertools.chain(*groups))))
        sums = [
            list(map(_total, zip(*itertools.islice(done, len(g)), strict=True))) for g in groups
        ]
        gradients, (report, *value_losses) = zip(*sums, strict=True)
        return list(gradients), [*report, sum(value_losses)]

    def _cuts(self, steps: Steps, more: int = 0) -> int:
        return steps.cuts((len(steps) + more) * self._cost, self._actor.agents)

    def _note_odds(self, steps: Steps) -> None:
        if rest := steps.where(~steps["noted"]):
            judge = torch.no_grad()(self._judged)
            together([partial(judge, part) for part in rest.split(self._cuts(rest))])

    def _judged(self, steps: Steps) -> Pullback:
        """The first judgement of a step is noted as its odds under the actor that played it."""
        judged, new = self._actor.pullback(steps), ~steps["noted"]
        if new.any():
            steps.table["log_prob"][steps.index[new]] = judged.results[0][new]
            steps.table["noted"][steps.index] = True
        return judged

    def _improve(
        self, own: Steps, shown: Steps, counts: list[float]
    ) -> tuple[np.ndarray, np.ndarray]:
        steps = own + shown
        (log_prob, entropy), gradient = self._judged(steps)
        share = steps["acting"]
        share[: len(own)] /= counts[0]
        share[len(own) :] /= counts[1]
        *slopes, report = loss_slopes(
            self._terms, log_prob - steps["log_prob"], entropy, steps["advantage"], share, len(own)
        )
        return gradient(*slopes), report

    def _fit(self, name: str, steps: Steps, among: int) -> tuple[np.ndarray, np.ndarray]:
        """The gradient of half the mean squared error, and that error."""
        [values], gradient = self._critics[name].pullback(steps)
        error = values - steps[name]
        slope = error / (among * error.shape[1])
        return gradient(slope), np.vdot(slope, error)


def _total(parts: Sequence[np.ndarray]) -> np.ndarray:
    return sum(parts[1:], parts[0])
