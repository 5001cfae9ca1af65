"""Layers as one Numba call each way, for the CPU. They know no algorithm.

PyTorch spends more on calling operations this small than on doing them, and its MKL multiplies
matrices at half the speed of Numba's OpenBLAS on AMD processors.
"""

import numpy as np
from numba import njit

kernel = njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract", "nsz"})


def as_rows(array: np.ndarray) -> np.ndarray:
    """With all but the last axis made one, in the layout that kernels are compiled for."""
    return np.ascontiguousarray(array).reshape(-1, array.shape[-1])
