"""Starting, resuming and stopping runs."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import signal
import threading
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from selfplay import assembly
from selfplay.agents.threads import one_thread_each
from selfplay.config import CHANGEABLE, Config
from selfplay.errors import Stopped, UserError
from selfplay.journal import Journal, Record
from selfplay.loop import Loop
from selfplay.progress import Display
from selfplay.schema import overridden
from selfplay.storage.folder import RunFolder
from selfplay.warm_start import warm_start

if TYPE_CHECKING:
    from selfplay.analysis.run import Run


def train(config: Config | None = None, quiet: bool = False) -> Run:
    """Train in `config.out`, or in a new folder under runs/, and return the finished run."""
    config, started = config or Config(), time.monotonic()
    if config.out is not None:
        RunFolder(config.out).refuse_if_used()
    with _assembled(config) as loop:
        if config.init_from is not None:
            warm_start(loop.learners, config.init_from)
        folder = RunFolder.unused(config) if config.out is None else RunFolder(config.out)
        with folder.locked():
            folder.refuse_if_used()
            return _run(folder, loop, Record(), started, quiet)


def resume(path: str | os.PathLike[str], quiet: bool = False, **changes: Any) -> Run:
    """Go on from a run's last checkpoint. `steps=N` extends it; see `CHANGEABLE` for the rest."""
    folder, started = RunFolder(path), time.monotonic()
    for name in changes.keys() - set(CHANGEABLE):
        raise UserError(
            f"{name} cannot change when a run resumes; only {', '.join(CHANGEABLE)} can"
        )
    config = overridden(folder.config(), changes)
    with folder.locked():
        # A run that was killed before its first checkpoint has nothing to take up.
        begun = folder.checkpoints() or folder.has_results()
        state = folder.checkpoint() if begun else None
        if state:
            config.refuse_other_than(state["config"])
            if "steps" in changes and config.steps < min(
                state["counts"]["steps"], state["config"]["steps"]
            ):
                raise UserError(
                    f"steps counts the whole run, which is at {state['counts']['steps']:,}"
                )
        with _assembled(config) as loop:
            if state:
                loop.load_state_dict(state)
            elif config.init_from is not None:
                warm_start(loop.learners, config.init_from)
            record = Record(**state["record"]) if state else Record()
            del state  # a replay would otherwise be held twice
            return _run(folder, loop, record, started, quiet)


@contextlib.contextmanager
def _assembled(config: Config) -> Iterator[Loop]:
    with one_thread_each(), contextlib.closing(assembly.make_world(config)) as world:
        config = dataclasses.replace(assembly.resolved(config, world), out=None)
        with contextlib.closing(assembly.make_crew(config, world)) as crew:
            yield Loop(config, crew)


def _run(folder: RunFolder, loop: Loop, record: Record, started: float, quiet: bool) -> Run:
    config, counts, every = loop.config, loop.counts, loop.config.eval_every
    assert every is not None
    with contextlib.ExitStack() as stack:
        signals = stack.enter_context(_deferred_signals())
        folder.write_config(config)
        journal = stack.enter_context(contextlib.closing(Journal(folder, loop, record, started)))
        journal.save()
        if not quiet:
            print(f"Training in {folder.path}", flush=True)
        display = stack.enter_context(Display(config.steps, counts.steps, quiet))
        while True:
            over, last = counts.steps >= config.steps, journal.evaluated_at
            if counts.steps // every > last // every or (over and last < counts.steps):
                display.evaluated(counts.steps, journal.evaluate())
            if config.until_success is not None:
                over |= min(journal.summary["success"]) >= config.until_success
            if over or signals or time.monotonic() - journal.saved_at >= config.checkpoint_seconds:
                journal.save()
            if over:
                break
            if signals:
                raise Stopped(folder.path, signals[0])
            journal.add(loop.iterate())
            display.advance(counts.steps)
        journal.write_summary(finished=True)
    from selfplay.analysis.run import load_run

    return load_run(folder.path)


@contextlib.contextmanager
def _deferred_signals() -> Iterator[list[int]]:
    """Collect Ctrl-C and SIGTERM, so that the iteration can end. A second Ctrl-C acts at once."""
    caught: list[int] = []

    def catch(number: int, _: object) -> None:
        if number == signal.SIGINT and number in caught:
            raise KeyboardInterrupt
        caught.append(number)

    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                stack.callback(signal.signal, number, signal.signal(number, catch))
        yield caught
