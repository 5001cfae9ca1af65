"""Several layers in one call, on blocks of rows that stay in cache from the first to the last.

A `plan` has a row for the inputs and one for each layer, with the columns below. Rows of data come
in groups, which a mean pools into one. `weights` is every matrix and bias, end to end.
"""

import numpy as np

from selfplay.agents.kernels import ZERO, kernel, linear

# Kinds of layer: linear, linear with a ReLU, a mean, and a ReLU alone. The first two have weights.
LINEAR, RECTIFIED, MEAN, RECTIFY = range(4)
# Its kind, its rows in a group, their width, and where its weights and its hidden values start.
KIND, MEMBERS, UNITS, WEIGHTS, HIDDEN = range(5)


@kernel
def forward(
    plan: np.ndarray, weights: np.ndarray, rows: np.ndarray, hidden: np.ndarray, out: np.ndarray
) -> None:
    """Fill in `out`, and `hidden` unless it is empty. Each array has a row for each group."""
    size, turned = _block(plan), np.empty_like(weights)
    for k in range(1, len(plan)):
        linear.transpose(_layer(plan, k, weights)[0], _layer(plan, k, turned)[0])
    spare = np.empty((min(size, len(rows)), hidden.shape[1]), np.float32)
    for first in range(0, len(rows), size):
        these = slice(first, first + size)
        block = rows[these], hidden[these] if len(hidden) else spare, out[these]
        for k in range(1, len(plan)):
            below, above = _values(plan, k - 1, *block), _values(plan, k, *block)
            if plan[k, KIND] == MEAN:
                _mean(below, above)
            elif plan[k, KIND] == RECTIFY:
                linear.gated(below, below, above)
            else:
                matrix = _layer(plan, k, turned)[0].reshape(below.shape[1], above.shape[1])
                bias = _layer(plan, k, weights)[1]
                linear.forward(below, matrix, bias, plan[k, KIND] == RECTIFIED, above)


@kernel
def backward(
    plan: np.ndarray,
    weights: np.ndarray,
    learning: bool,
    rows: np.ndarray,
    hidden: np.ndarray,
    out: np.ndarray,
    grad_rows: np.ndarray,
    grad_out: np.ndarray,
) -> np.ndarray:
    """The gradient of `weights` if `learning`. `grad_rows` is filled in unless it is empty."""
    size, found = _block(plan), np.zeros_like(weights)
    spare = np.empty_like(hidden[:size])
    for first in range(0, len(rows), size):
        these = slice(first, first + size)
        block, grads = (rows[these], hidden[these], out[these]), (grad_rows[these], spare)
        for k in range(len(plan) - 1, 0, -1):
            below, above = _values(plan, k - 1, *block), _values(plan, k, *block)
            earlier = _values(plan, k - 1, *grads, grad_out[these])
            later = _values(plan, k, *grads, grad_out[these])
            if plan[k, KIND] == MEAN:
                _spread(later, earlier)
            elif plan[k, KIND] == RECTIFY:
                linear.gated(later, below, earlier)
            else:
                matrix = _layer(plan, k, weights)[0]
                grad_matrix, grad_bias = _layer(plan, k, found)
                gate = above[: len(above) * (plan[k, KIND] == RECTIFIED)]
                wanted = grad_matrix[: len(matrix) * learning]
                linear.backward(later, below, matrix, gate, earlier, wanted, grad_bias)
    return found


@kernel
def _block(plan: np.ndarray) -> int:
    """How many groups to take at once."""
    return max(linear.BLOCK // plan[0, MEMBERS], 1)


@kernel
def _layer(plan: np.ndarray, k: int, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The matrix and the bias of layer k, which are empty if it has none."""
    start, inputs, units = plan[k, WEIGHTS], plan[k - 1, UNITS], plan[k, UNITS]
    units *= plan[k, KIND] < MEAN
    end = start + units * inputs
    return weights[start:end].reshape(units, inputs), weights[end : end + units]


@kernel
def _values(
    plan: np.ndarray, k: int, rows: np.ndarray, hidden: np.ndarray, out: np.ndarray
) -> np.ndarray:
    """What layer k gives for a block. In `hidden`, a block's layers lie one after another."""
    source, start = (rows, 0) if k == 0 else (out, 0)
    count, units = len(source) * plan[k, MEMBERS], plan[k, UNITS]
    if 0 < k < len(plan) - 1:
        source, start = hidden, len(out) * plan[k, HIDDEN]
    return source.reshape(-1)[start : start + count * units].reshape(count, units)


@kernel
def _mean(rows: np.ndarray, out: np.ndarray) -> None:
    group = len(rows) // len(out)
    share = np.float32(1 / group)
    out.fill(ZERO)
    for m in range(len(out)):
        for j in range(np.uint64(m * group), np.uint64((m + 1) * group)):
            for k in range(out.shape[1]):
                out[m, k] += share * rows[j, k]


@kernel
def _spread(grad_out: np.ndarray, grad: np.ndarray) -> None:
    group = len(grad) // len(grad_out)
    share = np.float32(1 / group)
    for m in range(len(grad_out)):
        for j in range(np.uint64(m * group), np.uint64((m + 1) * group)):
            for k in range(grad.shape[1]):
                grad[j, k] = share * grad_out[m, k]
