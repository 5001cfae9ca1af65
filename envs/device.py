"""Our worlds in PyTorch's tensors, on a GPU or, so that tests can follow them, on the CPU."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from selfplay.envs.arrays import HOST, Arrays, shaped
from selfplay.envs.base import Spec
from selfplay.envs.launcher import Given, Kernel


class Records(NamedTuple):
    """A structured array, for which PyTorch has no type."""

    data: Tensor  # of bytes
    kind: np.dtype[Any]


class DeviceArrays(Arrays):
    """Each reset is given the tensors of the last, in order, so that a recorded step finds them."""

    def __init__(self, device: str | torch.device) -> None:
        self.device, self._lasting, self._used = torch.device(device), list[Tensor](), 0
        self.constant = functools.cache(self._constant)

    def rewind(self) -> None:
        self._used = 0

    def lasting(self, shape: tuple[int, ...], kind: torch.dtype) -> Tensor:
        """The next of those tensors, with whatever it holds."""
        if self._used == len(self._lasting):
            self._lasting.append(torch.empty(shape, dtype=kind, device=self.device))
        tensor, self._used = self._lasting[self._used], self._used + 1
        if (tensor.shape, tensor.dtype) != (shape, kind):
            raise RuntimeError(
                f"a reset asked for {shape} where the last had {tuple(tensor.shape)}"
            )
        return tensor

    def put(self, array: Any) -> Any:
        if isinstance(array, np.ndarray):
            if array.dtype.names:
                return Records(self.put(np.ascontiguousarray(array).view(np.uint8)), array.dtype)
            array = torch.from_numpy(np.require(array, requirements=["C", "W"]))
        return self.lasting(array.shape, array.dtype).copy_(array)

    def own(self, array: np.ndarray, shape: tuple[int, ...], kind: type = np.float64) -> Any:
        return self.put(shaped(array, shape).astype(kind, copy=False))

    def host(self, array: Any) -> np.ndarray:
        return array.to("cpu", copy=True).numpy()

    def empty(self, shape: Any, kind: Any) -> Tensor:
        return torch.empty(shape, dtype=_torch_kind(kind), device=self.device)

    def zeros(self, shape: Any, kind: Any) -> Tensor:
        return torch.zeros(shape, dtype=_torch_kind(kind), device=self.device)

    def copy(self, array: Tensor) -> Tensor:
        return array.clone(memory_format=torch.contiguous_format)

    def clear(self, array: Any, worlds: Any) -> None:
        array.masked_fill_(worlds[:, None], 0)

    def actions(self, spec: Spec, worlds: int, actions: Tensor) -> Tensor:
        """Their values are trusted, since looking would wait for the device."""
        if spec.bounds is None:
            return self.filled((worlds, spec.agents), np.int64, actions)  # type: ignore[arg-type, return-value]
        return self.filled((worlds, spec.agents, spec.actions), float, actions.clamp(*spec.bounds))  # type: ignore[arg-type, return-value]

    def launch(self, kernel: Kernel, rules: Given, *arrays: Any) -> int:
        rules, arrays = tuple(map(_for_numba, rules)), tuple(map(_for_numba, arrays))
        if self.device.type == "cpu":
            return kernel.on_cpu(rules, arrays)
        kernel.launch(torch.cuda.current_stream().cuda_stream, rules, arrays)
        return -1

    def _constant(self, value: float, shape: tuple[int, ...], kind: Any = None) -> Tensor:
        return torch.full(shape, value, dtype=_torch_kind(kind or type(value)), device=self.device)


def _torch_kind(kind: Any) -> torch.dtype:
    return getattr(torch, np.dtype(kind).name)


def _for_numba(value: Any) -> Any:
    """A view of a tensor's memory. Numba would take the tensor itself, but wait for its stream."""
    if isinstance(value, Records):
        return _for_numba(value.data).view(value.kind)
    if not isinstance(value, Tensor):
        return value
    if not value.is_cuda:
        return value.numpy()
    return _on_card(*value.__cuda_array_interface__.items())


@functools.lru_cache(4096)
def _on_card(*described: tuple[str, Any]) -> Any:
    """It holds only an address and a layout. Numba takes longer over a new one than a launch."""
    from numba import cuda

    return cuda.from_cuda_array_interface(dict(described), sync=False)


def arrays_like(array: Any) -> Arrays:
    return DeviceArrays(array.device) if isinstance(array, Tensor) else HOST


def runs_on_device(world: object) -> bool:
    """Only our own worlds do, since a user's subclass may work on NumPy's arrays."""
    arena = getattr(world, "arena", world)
    ours = all(type(each).__module__.startswith("selfplay.envs.") for each in (world, arena))
    return ours and hasattr(arena, "arrays")


@contextlib.contextmanager
def placed(world: Any, arrays: Arrays) -> Iterator[Arrays]:
    """Within this, the world resets into these arrays. After it, it must be reset again."""
    arena = getattr(world, "arena", world)
    if arrays is HOST:
        yield arrays
        return
    arena.arrays = arrays
    try:
        yield arrays
    finally:
        del arena.arrays
