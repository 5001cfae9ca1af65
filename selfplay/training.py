"""Starting, resuming and stopping runs."""

import contextlib
import dataclasses
import functools
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from selfplay.agents.threads import one_thread_each
from selfplay.config import CHANGEABLE, Config, plugins, usage
from selfplay.config.schedule import evaluations_due
from selfplay.config.schema import overridden
from selfplay.engine import assembly, spaces
from selfplay.engine.kernel_cache import announcing_compilation
from selfplay.engine.logger import Logger, LoggerState
from selfplay.engine.loop import Loop
from selfplay.engine.progress import Display
from selfplay.engine.warm_start import fitted, inherited, warm_start
from selfplay.errors import Stopped, UserError
from selfplay.storage import maps
from selfplay.storage.folder import RunFolder, meets_goal
from selfplay.storage.provenance import Provenance, refuse_code_in

if TYPE_CHECKING:
    from selfplay.analysis.run import Run

Callback = Callable[[int, dict[str, float]], object]


def train(
    config: Config | None = None,
    quiet: bool = False,
    *,
    callbacks: Iterable[Callback] = (),
    processes: bool = False,
) -> Run:
    """Train in `config.out`, or in a new folder under runs/, and return the run.

    Each callback is called as f(step, scalars) after each evaluation. True ends the run.
    With `processes`, as on the command line, learners and rollouts spread over other processes.
    Those import this package afresh, so they do not see what you have patched in this one.
    """
    config, started, callbacks = config or Config(), time.monotonic(), _checked(callbacks)
    if config.out is not None:
        RunFolder(config.out).refuse_if_used()
    config = fitted(config)
    made, record = inherited(config, Provenance(map_text=maps.text_of(config.env))), LoggerState()
    with _announced(quiet), _assembled(config, made, processes, refuse_unread=True) as loop:
        if config.init_from is not None:
            warm_start(loop.learners, config.init_from)
        _refuse_unmeasured(loop, record)
        folder = RunFolder.unused(config) if config.out is None else RunFolder(config.out)
        with folder.locked():
            folder.refuse_if_used()
            return _run(folder, loop, made, record, started, quiet, callbacks)


def resume(
    path: str | os.PathLike[str],
    quiet: bool = False,
    *,
    callbacks: Iterable[Callback] = (),
    processes: bool = False,
    **changes: Any,
) -> Run:
    """Go on from a run's last checkpoint. `steps=N` extends it; see `CHANGEABLE` for the rest."""
    folder, started, callbacks = RunFolder(path), time.monotonic(), _checked(callbacks)
    for name in changes.keys() - set(CHANGEABLE):
        raise UserError(
            f"{name} cannot change when a run resumes; only {', '.join(CHANGEABLE)} can"
        )
    config = overridden(folder.config(), changes)
    refuse_code_in(folder.path, config)
    if not folder.has_begun() and folder.format() is None:
        raise UserError(f"no run wrote {folder.path / 'config.toml'}; start one with --config")
    with folder.locked():
        state, made = folder.checkpoint() if folder.has_begun() else None, folder.provenance()
        if not state:
            config, made = fitted(config), inherited(config, made)
        else:
            folder.refuse_edits(state)
            if "steps" in changes and config.budget < min(
                state["counts"]["steps"], state["config"]["steps"]
            ):
                raise UserError(
                    f"steps counts the whole run, which is at {state['counts']['steps']:,}"
                )
        with _announced(quiet), _assembled(config, made, processes) as loop:
            if state:
                with assembly.loading_networks(config):
                    loop.load_state_dict(state)
            elif config.init_from is not None:
                warm_start(loop.learners, config.init_from)
            record = LoggerState(**state["record"]) if state else LoggerState()
            if not state or "until_success" in changes:
                _refuse_unmeasured(loop, record)
            del state  # a replay would otherwise be held twice
            return _run(folder, loop, made, record, started, quiet, callbacks)


def _checked(callbacks: Iterable[Callback]) -> list[Callback]:
    listed = list(callbacks) if isinstance(callbacks, Iterable) else None
    if listed is None or not all(map(callable, listed)):
        raise UserError(
            f"callbacks must be a list of functions f(step, scalars), got {callbacks!r}"
        )
    return listed


def _announced(quiet: bool) -> contextlib.AbstractContextManager[object]:
    return contextlib.nullcontext() if quiet else announcing_compilation(sys.stdout)


@contextlib.contextmanager
def _assembled(
    config: Config,
    made: Provenance | None = None,
    processes: bool = False,
    refuse_unread: bool = False,
) -> Iterator[Loop]:
    made, config = made or Provenance(), plugins.completed(config)
    with one_thread_each(), contextlib.closing(spaces.world_as_made(config, made)) as world:
        config = dataclasses.replace(assembly.resolved(config, world), out=None)
        if refuse_unread:
            usage.refuse_unread(config, assembly.defaults_in(world))
        executor = assembly.make_executor(config, world, made.map_text, processes)
        with contextlib.closing(executor):
            yield Loop(config, executor)


def _refuse_unmeasured(loop: Loop, record: LoggerState) -> None:
    """Only a user's own env can leave success unsaid, and only playing it shows whether it does."""
    config, foreign = loop.config, hasattr(loop.executor.world, "seating")
    needs = ["until_success"] * (config.until_success is not None)
    needs += ["the sfl curriculum"] * (config.curriculum == "sfl")
    if needs and foreign and not record.judged and not loop.evaluate().judged.any():
        raise UserError(
            f"{needs[0]} needs success to be measured, but no episode of {config.env} ended with "
            'info["is_success"]; give it at the last step, whether true or false'
        )


def _run(
    folder: RunFolder,
    loop: Loop,
    made: Provenance,
    record: LoggerState,
    started: float,
    quiet: bool,
    callbacks: list[Callback],
) -> Run:
    config, counts = loop.config, loop.counts
    due = functools.partial(evaluations_due, learners=config.learners, every=config.eval_every)
    with contextlib.ExitStack() as stack:
        signals = stack.enter_context(_deferred_signals())
        if record.summary:
            folder.write_summary(record.summary | {"finished": False})
        made = spaces.noted(made, loop.executor.world).with_versions(config, counts.steps)
        folder.write_provenance(made)
        folder.write_config(config)
        logger = Logger(folder, loop, record, started, made.map_text)
        stack.callback(logger.close)
        logger.save()
        if not quiet:
            print(f"Training in {folder.path}", flush=True)
        display = stack.enter_context(Display(config.budget, counts.steps, quiet))
        while True:
            over, last, dismissed = counts.steps >= config.budget, logger.evaluated_at, False
            if due(counts.steps) > due(last) or (over and last < counts.steps):
                display.evaluated(counts.steps, scalars := logger.evaluate())
                dismissed = _called_back(callbacks, counts.steps, scalars, logger)
            finished = meets_goal(config, logger.summary)
            over = finished or dismissed
            if over or signals or time.monotonic() - logger.saved_at >= config.checkpoint_seconds:
                logger.save()
            if over:
                break
            if signals:
                raise Stopped(folder.path, signals[0])
            logger.add(loop.iterate())
            display.advance(counts.steps)
        logger.write_summary(finished)
    from selfplay.analysis.run import load_run

    return load_run(folder.path)


def _called_back(
    callbacks: list[Callback], step: int, scalars: dict[str, float], logger: Logger
) -> bool:
    """Whether one of them ends the run. A logging call's handle or count is no such wish."""
    try:
        answers = [callback(step, dict(scalars)) for callback in callbacks]
    except Exception:  # such as Optuna's TrialPruned
        logger.save()
        raise
    return any(answer is True or answer is np.True_ for answer in answers)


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
