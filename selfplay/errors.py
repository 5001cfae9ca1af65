"""Errors that users can act on. Commands print them as one line, with no traceback."""

import contextlib
import signal
from collections.abc import Iterator
from pathlib import Path


class UserError(ValueError):
    """Something is wrong with a setting, a file or an env. The message names the cause."""


class Stopped(KeyboardInterrupt):
    """A signal ended the run, which was saved first."""

    def __init__(self, path: Path, number: int) -> None:
        super().__init__(f"{signal.Signals(number).name} stopped the run, which is saved in {path}")
        self.path, self.number = path, number


@contextlib.contextmanager
def blamed_on_user(prefix: str = "") -> Iterator[None]:
    """Worlds and learners know nothing of this package, so they refuse with a plain ValueError."""
    try:
        yield
    except ValueError as error:
        raise UserError(f"{prefix}{error}") from error
