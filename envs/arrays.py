"""The arrays that worlds work in. Kernels trust their shapes, so no others may reach them."""

import functools
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from selfplay.envs.base import Spec

if TYPE_CHECKING:
    from selfplay.envs.launcher import Kernel


@functools.lru_cache(maxsize=2048, typed=True)
def constant(value: float, shape: tuple[int, ...], kind: type | None = None) -> np.ndarray:
    """A read-only array that takes no memory, which many steps can share."""
    return np.broadcast_to(np.array(value, kind), shape)


def own_copy(array: np.ndarray, shape: tuple[int, ...], kind: type = np.float64) -> np.ndarray:
    """A field of some tasks, which must have this shape."""
    return np.array(shaped(array, shape), kind, order="C")


def shaped(array: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    if array.shape != shape:
        raise ValueError(f"these tasks are for another world: got {array.shape}, expected {shape}")
    return array


def as_actions(spec: Spec, worlds: int, actions: Any) -> np.ndarray:
    """Actions in the one type that the kernels are compiled for, clipped if continuous."""
    actions = np.asarray(actions)
    if spec.bounds is None:
        if actions.shape != (worlds, spec.agents) or actions.dtype.kind not in "iu":
            refuse_actions(spec, worlds, actions)
        return np.ascontiguousarray(actions, np.int64)
    if actions.shape != (worlds, spec.agents, spec.actions) or actions.dtype.kind not in "iuf":
        refuse_actions(spec, worlds, actions)
    return np.ascontiguousarray(actions.clip(*spec.bounds), np.float64)


def refuse_actions(spec: Spec, worlds: int, actions: np.ndarray) -> NoReturn:
    if worlds == 0:
        raise ValueError("reset the world before stepping it")
    if spec.bounds is None:
        wanted = f"whole numbers from 0 to {spec.actions - 1} of shape {(worlds, spec.agents)}"
    else:
        wanted = f"finite numbers of shape {(worlds, spec.agents, spec.actions)}"
    got = f"{actions.dtype} of shape {actions.shape}"
    if actions.size and actions.dtype.kind in "iuf":
        got += f", from {actions.min()} to {actions.max()}"
    raise ValueError(f"actions must be {wanted}, got {got}")


class Arrays:
    """Where a world's arrays live: in NumPy here, or in PyTorch with `device.DeviceArrays`.

    A world that is to run on a device `put`s all its state there as it resets. A step changes that
    state in place, and keeps no count in Python, since it may be recorded once and then replayed.
    """

    empty: Any = staticmethod(np.empty)
    zeros: Any = staticmethod(np.zeros)
    copy: Any = staticmethod(np.ndarray.copy)
    constant: Any = staticmethod(constant)
    actions: Any = staticmethod(as_actions)

    def put(self, array: np.ndarray) -> np.ndarray:
        """An array that lasts until the next reset. On the host it is the same one."""
        return array

    def own(self, array: np.ndarray, shape: tuple[int, ...], kind: type = np.float64) -> Any:
        """`put` a copy of a field of some tasks, which must have this shape."""
        return own_copy(array, shape, kind)

    def host(self, array: np.ndarray) -> np.ndarray:
        return array

    def clear(self, array: np.ndarray, worlds: np.ndarray) -> None:
        """Zero the rows of `array`, [B, N], where `worlds`, [B], is true."""
        array[worlds] = 0

    def idle(self, spec: Spec, worlds: int) -> Any:
        """Actions for a reset, of a step's type so that its kernel is compiled only once."""
        if spec.bounds is None:
            return self.zeros((worlds, spec.agents), np.int64)
        return self.zeros((worlds, spec.agents, spec.actions), np.float64)

    def filled(self, shape: tuple[int, ...], kind: type, values: np.ndarray) -> np.ndarray:
        """Values in any layout, as a new array that a kernel can take."""
        array: np.ndarray = self.empty(shape, kind)
        array[...] = values
        return array

    def launch(self, kernel: Kernel, rules: tuple[Any, ...], *arrays: np.ndarray) -> int:
        """Run it for every world. Returns the fault that its check found, or else −1."""
        return kernel.on_cpu(rules, arrays)


HOST = Arrays()


def arrays_of(arena: object) -> Arrays:
    """An arena that does not say is on the host."""
    return getattr(arena, "arrays", HOST)
