"""A linear layer and its ReLU, by the BLAS, on blocks of rows that stay in cache."""

import numpy as np
import torch

from selfplay.agents.kernels import ZERO, kernel

BLOCK = 384  # rows
# With AVX-512, OpenBLAS does this many multiplications without repacking, and so more quickly.
UNPACKED = 1_000_000 if torch.backends.cpu.get_cpu_capability() == "AVX512" else 0


@kernel
def forward(
    rows: np.ndarray, turned: np.ndarray, bias: np.ndarray, rectified: bool, out: np.ndarray
) -> None:
    """Fill in `out`. `turned` is the layer's matrix, transposed."""
    size, floor = _block(turned), ZERO if rectified else np.float32(-np.inf)
    for first in range(0, len(rows), size):
        block = np.dot(rows[first : first + size], turned, out[first : first + size])
        for j in range(len(block)):
            for k in range(len(bias)):
                total = block[j, k] + bias[k]
                block[j, k] = floor if total < floor else total  # max() would hide a NaN


@kernel
def backward(
    grad_out: np.ndarray,
    rows: np.ndarray,
    matrix: np.ndarray,
    rectified: np.ndarray,
    grad_rows: np.ndarray,
    grad_matrix: np.ndarray,
    grad_bias: np.ndarray,
) -> None:
    """Fill in `grad_rows`, and add to the weights' gradients. Whatever is not wanted is empty.

    `rectified` holds the outputs of the layer's ReLU, and is empty without one.
    """
    size, latest = _block(matrix), np.empty_like(grad_matrix)
    spare = np.empty_like(rectified[:size])
    for first in range(0, len(rows), size):
        these = slice(first, first + size)
        grad, gate = grad_out[these], rectified[these]
        if len(gate):
            grad = gated(grad, gate, spare[: len(grad)])
        if len(grad_rows):
            np.dot(grad, matrix, grad_rows[these])
        if len(grad_matrix):
            _add_rows(np.dot(grad.T, rows[these], latest).reshape(1, -1), grad_matrix.reshape(-1))
            _add_rows(grad, grad_bias)


@kernel
def gated(values: np.ndarray, gate: np.ndarray, out: np.ndarray) -> np.ndarray:
    """Fill in `out` with the `values`, but 0 where the `gate` is not positive."""
    for j in range(len(out)):
        for k in range(out.shape[1]):
            passed = values[j, k]
            out[j, k] = ZERO if gate[j, k] <= 0 else passed
    return out


@kernel
def transpose(matrix: np.ndarray, into: np.ndarray) -> np.ndarray:
    """Several times quicker than Numba's `matrix.T.copy()`. `into` is of the same size."""
    result = into.reshape(matrix.shape[::-1])
    for j in range(len(result)):
        for k in range(len(matrix)):
            result[j, k] = matrix[k, j]
    return result


@kernel
def _block(matrix: np.ndarray) -> int:
    """How many rows to multiply at once."""
    rows = UNPACKED // max(matrix.size, 1) // 12 * 12
    return rows if 36 <= rows < BLOCK else BLOCK


@kernel
def _add_rows(rows: np.ndarray, total: np.ndarray) -> None:
    for j in range(len(rows)):
        for k in range(len(total)):
            total[k] += rows[j, k]
