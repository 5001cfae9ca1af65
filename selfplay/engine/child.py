"""Another Python process, which holds objects for this one and ends when this one does.

The pools of `multiprocessing` and loky will not do: their workers outlive a killed parent, die of
the Ctrl-C on which a run must still save, or are replaced when they grow.
"""

import contextlib
import functools
import gc
import itertools
import os
import pickle
import signal
import subprocess
import sys
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from selfplay.errors import UserError


class Child:
    def __init__(self) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,  # errors come back as replies
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            start_new_session=True,  # out of the terminal's reach
        )
        self._courier, self._keys = ThreadPoolExecutor(1), itertools.count()

    def hold(self, make: Callable[[], object]) -> Callable[..., Callable[[], Any]]:
        """Make an object there. What this returns begins a call of a method, by its name."""
        key = next(self._keys)
        self._begin(key, None, make)()
        return functools.partial(self._begin, key)

    def close(self) -> None:
        self._process.kill()
        self._courier.shutdown(cancel_futures=True)
        with contextlib.suppress(OSError), self._process:  # closes the pipes, and waits
            pass

    def _begin(self, *request: Any) -> Callable[[], Any]:
        return self._courier.submit(self._ask, request).result

    def _ask(self, request: tuple[Any, ...]) -> Any:
        assert self._process.stdin and self._process.stdout
        try:
            pickle.dump(request, self._process.stdin)
            self._process.stdin.flush()
            result, error = pickle.load(self._process.stdout)
        except OSError, EOFError, pickle.UnpicklingError:
            raise UserError(
                "a process of this run was killed, perhaps for lack of memory; --resume goes on "
                "from the last checkpoint, and with --threads 1 it starts no others"
            ) from None
        if error:
            raise error
        return result


def _serve() -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a scheduler sends it to all, and the run saves
    gc.set_threshold(20_000)
    held: dict[int, object] = {}
    with contextlib.suppress(EOFError, OSError, pickle.UnpicklingError):  # the parent has gone
        replies = os.fdopen(os.dup(1), "wb")
        os.dup2(2, 1)  # so that nothing printed is taken for a reply
        while True:
            key, method, *arguments = pickle.load(sys.stdin.buffer)
            result = fault = None
            try:
                if method:
                    result = getattr(held[key], method)(*arguments)
                else:
                    held[key] = arguments[0]()
            except Exception as error:
                error.add_note(traceback.format_exc())
                fault = error
            pickle.dump((result, fault), replies)
            replies.flush()
    os._exit(0)


if __name__ == "__main__":
    _serve()
