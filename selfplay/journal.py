"""What a run writes down as it goes: evaluations, scalars, stages and checkpoints."""

from __future__ import annotations

import dataclasses
import time
from typing import Any

from selfplay.envs.drawing import contact_sheet
from selfplay.envs.tasks import Tasks
from selfplay.loop import Loop
from selfplay.schema import as_tables
from selfplay.storage.folder import RunFolder, stage_stride
from selfplay.storage.logs import Logs


@dataclasses.dataclass
class Record:
    """The journal's own part of a checkpoint."""

    seconds: float = 0.0
    evaluations: int = 0
    summary: dict[str, Any] = dataclasses.field(default_factory=dict)  # of the last evaluation
    sums: dict[str, list[float]] = dataclasses.field(default_factory=dict)  # of scalars since then
    event_sizes: dict[str, int] = dataclasses.field(default_factory=dict)


class Journal:
    def __init__(self, folder: RunFolder, loop: Loop, record: Record, started: float) -> None:
        self._folder, self._loop, self._record = folder, loop, record
        self._origin = started - record.seconds
        folder.rewind(loop.counts.steps, record.evaluations - 1)
        self._logs = Logs(folder.path, self.evaluated_at, record.event_sizes)
        self.saved_at, self.close = time.monotonic(), self._logs.close

    @property
    def summary(self) -> dict[str, Any]:
        return self._record.summary

    @property
    def evaluated_at(self) -> int:
        return int(self.summary.get("steps", -1))

    def add(self, scalars: dict[str, float]) -> None:
        for name, value in scalars.items():
            total, count = self._record.sums.get(name, (0.0, 0))
            self._record.sums[name] = [total + value, count + 1]

    def evaluate(self) -> dict[str, float]:
        """Log an evaluation, and the mean of each scalar since the last one."""
        record, counts, outcomes = self._record, self._loop.counts, self._loop.evaluate()
        step = counts.steps
        seconds = round(time.monotonic() - self._origin, 3)
        before = self.summary
        success, returns = outcomes.solved.mean(1).tolist(), outcomes.reward.mean(1).tolist()
        means = {"success": success, "reward": returns, "time": outcomes.time.mean(1).tolist()}
        means["activated"] = outcomes.activated.mean(1).tolist()
        scalars = {
            f"{name}/learner{k}": v for name, each in means.items() for k, v in enumerate(each)
        }
        scalars |= {name: total / count for name, (total, count) in record.sums.items()}
        if before:
            elapsed = max(seconds - before["seconds"], 1e-3)
            scalars["speed/steps_per_second"] = (step - before["steps"]) / elapsed
        each = enumerate(zip(counts.learner_steps, success, returns, strict=True))
        self._logs.rows("evaluations.csv", [(step, seconds, k, *row) for k, row in each])
        self._logs.scalars(step, scalars)
        self._write_stage()
        record.summary = {"steps": step, "seconds": seconds, "success": success, "return": returns}
        record.summary["learner_steps"] = list(counts.learner_steps)
        record.sums, record.evaluations = {}, record.evaluations + 1
        self.write_summary(finished=False)
        return scalars

    def write_summary(self, finished: bool) -> None:
        self._folder.write_summary(self.summary | {"finished": finished})

    def save(self) -> None:
        self._record.seconds = time.monotonic() - self._origin
        self._record.event_sizes = self._logs.sizes()
        config = dataclasses.replace(self._loop.config, out=None)
        own = {"record": dataclasses.asdict(self._record), "config": as_tables(config)}
        self._folder.write_checkpoint(self._loop.counts.steps, self._loop.state_dict() | own)
        self.saved_at = time.monotonic()

    def _write_stage(self) -> None:
        loop, number = self._loop, self._record.evaluations
        policies = {name: each.policy.state_dict() for name, each in loop.everyone.items()}
        stage = {"step": loop.counts.steps, "policies": policies, "sample": loop.sample}
        self._folder.write_stage(number, stage)
        if loop.sample and number % stage_stride(number) == 0:
            sheet = contact_sheet(loop.crew.world, Tasks.picked_from(loop.sample))
            self._logs.picture(loop.counts.steps, "tasks/sample", sheet)
