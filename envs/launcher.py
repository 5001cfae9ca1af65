"""Running a function `f(b, rules, *arrays)` for every world b, on CPU threads or on a GPU.

`rules` is a flat tuple of what all worlds share, and the first of the `arrays` has a row for each
world. A world touches only its own rows, so results do not depend on the threads.
"""

import functools
import inspect
import zlib
from collections.abc import Callable
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import numpy as np
from numba import njit, prange

from selfplay.envs import threads

threads.configure()

SHARD = 256  # worlds per parallel job
WARP = 32  # worlds in a block of GPU threads, at most
BLOCKS = 1024  # that fill a card
UNSIGNED = 2**31 - 1  # an index masked by this needs no check for counting from the end

Given = tuple[Any, ...]

# A world allocates nothing, so it can do without Numba's reference counting, whose atomic
# operations would otherwise take two thirds of its time.
_OPTIONS = {"error_model": "numpy", "fastmath": {"nnan", "nsz"}, "_nrt": False}
part = njit(**_OPTIONS)


def _no_fault(rules: Given, arrays: Given) -> int:
    return -1


# Each kernel has its own copy of the next three functions, in which these names are its own.
_world: Any = None
_check = _shard = _grid = _size = _alone = _world


def _in_turn(first: int, last: int, rules: Given, arrays: Given) -> None:
    for b in range(first, last):
        _world(b & UNSIGNED, rules, *arrays)


def _on_cpu(rules: Given, arrays: Given) -> int:
    count, fault = len(arrays[0]), _check(rules, arrays)
    if fault < 0 and count <= _alone:
        _shard(np.int64(0), count, rules, arrays)
    elif fault < 0:
        for job in prange(-(-count // _size)):
            first = np.int64(job * _size)
            _shard(first, min(first + _size, count), rules, arrays)
    return fault


def _on_gpu(rules: Given, arrays: Given) -> None:
    b = _grid(1)
    if b < len(arrays[0]):
        _world(b & UNSIGNED, rules, *arrays)


class Kernel:
    """See `per_world`. Both forms are compiled at their first call, and cached on disk."""

    def __init__(
        self, world: Any, uses: tuple[ModuleType, ...], check: Any, shard: int, alone: int | None
    ) -> None:
        # Numba notices changes only to a function's own file, and would go on running old code
        # from the others. So their checksum goes into the name, by which Numba files it.
        files = [__file__, *map(inspect.getfile, (world, *uses))]
        checksum = zlib.crc32(b"".join(Path(file).read_bytes() for file in files))
        self.name = f"{world.__name__}_{checksum:08x}"
        exact = njit(_nrt=False)(check)  # without fastmath, which would assume NaNs away
        self._names = {"_world": njit(**_OPTIONS, forceinline=True)(world), "_check": exact}
        own = {"_shard": part(self._own(_in_turn)), "_size": shard, "_alone": alone or UNSIGNED}
        entry = njit(cache=True, parallel=alone is not None, error_model="numpy")
        self.on_cpu: Callable[[Given, Given], int] = entry(self._own(_on_cpu, **own))

    @functools.cached_property
    def on_gpu(self) -> Any:
        from numba import cuda

        cuda.config.CUDA_LOW_OCCUPANCY_WARNINGS = False  # a small batch is the user's choice
        return cuda.jit(cache=True)(self._own(_on_gpu, _grid=cuda.grid))

    def launch(self, stream: int, rules: Given, arrays: Given) -> None:
        """On a CUDA stream, with Numba's device arrays. It waits for nothing and checks nothing."""
        from numba import cuda

        if count := len(arrays[0]):
            # Worlds in one warp wait for each other's branches, so they share as few as they can.
            block = min(-(-count // BLOCKS), WARP)
            self.on_gpu[-(-count // block), block, cuda.external_stream(stream)](rules, arrays)

    def _own(self, template: Any, **names: Any) -> Any:
        """A closure would do, but Numba's cache never finds one over a compiled function."""
        function = FunctionType(template.__code__, globals() | self._names | names)
        function.__qualname__ = self.name + template.__name__
        return function


def per_world(
    *uses: ModuleType,
    check: Callable[[Given, Given], int] = _no_fault,
    shard: int = SHARD,
    alone: int | None = SHARD,
) -> Callable[[Callable[..., None]], Kernel]:
    """Make a kernel of a function that calls or reads things in the modules that it `uses`.

    On a CPU, `check(rules, arrays)` comes first. Unless it is negative, nothing is changed and the
    kernel returns it. Up to `alone` worlds wake no thread, and with None no batch does.
    """
    return lambda world: Kernel(world, uses, check, shard, alone)
