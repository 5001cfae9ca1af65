"""Layers as one Numba call each way, for the CPU. They know no algorithm.

PyTorch spends more on calling operations this small than on doing them, and its MKL multiplies
matrices at half the speed of Numba's OpenBLAS on AMD processors.
"""

from numba import njit

kernel = njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract", "nsz"})
