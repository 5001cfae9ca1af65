"""A run's folder: its config, summary, checkpoints and stages."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import json
import logging
import os
import re
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock
import tomli_w

from selfplay.config import Config
from selfplay.errors import UserError
from selfplay.schema import as_tables
from selfplay.storage import bundles

CONTENTS = (
    "config.toml",
    "summary.json",
    "evaluations.csv",
    "metrics.csv",
    "checkpoints",
    "stages",
)
CHECKPOINTS = 2  # are kept, so that there is one to fall back on
STAGES = 32  # at most, besides the latest


class RunFolder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser()

    @staticmethod
    def unused(config: Config) -> RunFolder:
        """A new folder under runs/. Making it is what keeps two runs from taking one name."""
        name = re.sub(r"\W+", "-", config.env) + time.strftime("-%Y%m%d-%H%M%S")
        for number in itertools.count(1):
            path = Path("runs", name + f"-{number}" * (number > 1))
            path.parent.mkdir(exist_ok=True)
            with contextlib.suppress(FileExistsError):
                path.mkdir()
                break
        return RunFolder(path)

    def refuse_if_used(self) -> None:
        if any((self.path / name).exists() for name in CONTENTS):
            raise UserError(
                f"{self.path} already holds a run; go on with --resume, or choose another --out"
            )

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            held = filelock.FileLock(self.path / ".lock").acquire(blocking=False)
        except filelock.Timeout:
            raise UserError(f"{self.path} is in use by a run that is still going") from None
        with held:
            yield

    def config(self) -> Config:
        if not (self.path / "config.toml").is_file():
            raise UserError(f"{self.path} is not a run folder: it has no config.toml")
        config = Config.load(self.path / "config.toml")
        config.refuse_code_in(self.path)
        return dataclasses.replace(config, out=self.path)

    def write_config(self, config: Config) -> None:
        text = tomli_w.dumps(as_tables(dataclasses.replace(config, out=None)))
        bundles.write_atomically(self.path / "config.toml", text.encode())

    def has_results(self) -> bool:
        log = self.path / "evaluations.csv"
        return log.exists() and len(log.read_bytes().splitlines()) > 1

    def summary(self) -> dict[str, Any]:
        """Empty until the first evaluation."""
        path = self.path / "summary.json"
        try:
            return dict(json.loads(path.read_bytes())) if path.exists() else {}
        except ValueError as error:
            raise UserError(f"{path} is damaged ({error}); --resume writes it again") from None

    def write_summary(self, summary: dict[str, Any]) -> None:
        bundles.write_atomically(self.path / "summary.json", json.dumps(summary, indent=1).encode())

    def checkpoints(self) -> list[Path]:
        return self._numbered("checkpoints")

    def write_checkpoint(self, step: int, state: dict[str, Any]) -> None:
        self._write("checkpoints", step, state)
        for old in self.checkpoints()[:-CHECKPOINTS]:
            old.unlink()

    def checkpoint(self) -> dict[str, Any]:
        """The newest that is whole."""
        faults: list[str] = []
        for path in reversed(self.checkpoints()):
            try:
                state = bundles.read(path)
            except (bundles.Damaged, FileNotFoundError) as error:
                faults.append(str(error))
                continue
            if faults:
                logging.getLogger("selfplay").warning("%s; falling back to %s", faults[0], path)
            return state
        raise UserError(faults[0] if faults else f"{self.path} has no checkpoint")

    def stages(self) -> list[Path]:
        """Policies and tasks as they were at some evaluations, oldest first."""
        return self._numbered("stages")

    def write_stage(self, number: int, state: dict[str, Any]) -> None:
        """Stages thin out evenly as evaluations add up, so that their room is bounded."""
        self._write("stages", number, state)
        for path in self.stages()[:-1]:
            if int(path.stem) % stage_stride(number):
                path.unlink()

    def rewind(self, step: int, stage: int) -> None:
        """Set aside whatever came after the checkpoint from which the run goes on."""
        for path in self.checkpoints():
            if int(path.stem) > step:
                path.replace(path.with_suffix(".damaged"))
        for path in self.stages():
            if int(path.stem) > stage:
                path.unlink()
        for path in self.path.glob("*/.*.safetensors.partial"):
            path.unlink()

    def _numbered(self, kind: str) -> list[Path]:
        return sorted((self.path / kind).glob("[0-9]" * 12 + ".safetensors"))

    def _write(self, kind: str, number: int, state: dict[str, Any]) -> None:
        (self.path / kind).mkdir(exist_ok=True)
        bundles.write(self.path / kind / f"{number:012d}.safetensors", state)


def stage_stride(number: int) -> int:
    return 1 << (number // STAGES).bit_length()
