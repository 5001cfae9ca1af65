"""What kernels share. They cut a batch into shards, so results do not depend on the threads."""

import numpy as np
from numba import njit

SHARD = 256  # worlds per parallel job; a batch of one shard wakes no thread

# A shard's kernel allocates nothing, so it can do without Numba's reference counting, whose
# atomic operations would otherwise take two thirds of its time.
shard_kernel = njit(cache=True, error_model="numpy", fastmath={"nnan", "nsz"}, _nrt=False)


@njit(inline="always")
def sink(obs: np.ndarray, b: int, i: int, start: int, width: int, row: int) -> None:
    """Move the newest row of a list of offsets up to its place, nearest first."""
    at = start + row * width
    key = obs[b, i, at] ** 2 + obs[b, i, at + 1] ** 2
    while at > start and obs[b, i, at - width] ** 2 + obs[b, i, at - width + 1] ** 2 > key:
        for k in range(at, at + width):
            obs[b, i, k], obs[b, i, k - width] = obs[b, i, k - width], obs[b, i, k]
        at -= width
