"""Kernels cut a batch into shards of fixed size, so results do not depend on the threads."""

from numba import njit

SHARD = 256  # worlds per parallel job; a batch of one shard wakes no thread

# A shard's kernel allocates nothing, so it can do without Numba's reference counting, whose
# atomic operations would otherwise take two thirds of its time.
shard_kernel = njit(cache=True, error_model="numpy", fastmath={"nnan", "nsz"}, _nrt=False)
