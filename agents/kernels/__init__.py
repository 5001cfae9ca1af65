"""Layers, the softmax and Adam as Numba calls, for the CPU. They know no algorithm.

PyTorch spends more on calling operations this small than on doing them, and its MKL multiplies
matrices at half the speed of Numba's OpenBLAS on AMD processors.
"""

import zlib
from pathlib import Path
from typing import Any

import numpy as np
from numba import njit
from numba.extending import register_jitable

Arrays = tuple[np.ndarray, ...]
_CHECKSUM = zlib.crc32(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py")))))


def kernel(function: Any) -> Any:
    """Compiled once, and cached under a name that changes with any kernel that it may call."""
    function.__qualname__ += f"_{_CHECKSUM:08x}"
    options = {"nogil": True, "error_model": "numpy", "fastmath": {"contract", "nsz"}}
    return njit(cache=True, **options)(function)


def as_rows(array: np.ndarray) -> np.ndarray:
    """With all but the last axis made one, in the layout that kernels are compiled for."""
    return np.ascontiguousarray(array).reshape(-1, array.shape[-1])


@register_jitable
def block_rows(matrix: int) -> int:
    """How many rows to multiply at once by a matrix with this many numbers.

    With AVX-512, OpenBLAS is a third quicker up to a million multiplications, which it does without
    repacking. Below 36 rows, that costs other processors too much.
    """
    rows = 1_000_000 // matrix // 12 * 12
    return rows if 36 <= rows <= 240 else 240


@kernel
def product(rows: np.ndarray, matrix: np.ndarray, out: np.ndarray) -> None:
    size = block_rows(matrix.size)
    for first in range(0, len(rows), size):
        np.dot(rows[first : first + size], matrix, out[first : first + size])
