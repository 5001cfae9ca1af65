"""Reading the fields of a task that a user typed. Each error starts with the field's name."""

import math
import reprlib
from collections.abc import Sequence
from typing import Any

import numpy as np


def reject_unknown(description: Any, known: Sequence[str]) -> None:
    if not isinstance(description, dict):
        raise ValueError(f"a task has the fields {', '.join(known)}, got {reprlib.repr(description)}")
    for name in description:
        if name not in known:
            raise ValueError(f"{name}: unknown field; a task has {', '.join(known)}")


def numbers(
    description: dict[str, Any],
    name: str,
    wanted: str,
    shapes: Sequence[tuple[int, ...]],
    edge: float = math.inf,
) -> np.ndarray:
    """The field as finite numbers in one of the allowed shapes, none beyond ±`edge`."""
    if name not in description:
        raise ValueError(f"{name}: missing; expected {wanted}")
    error = ValueError(f"{name}: expected {wanted}, got {reprlib.repr(description[name])}")
    try:
        values = np.array(description[name], np.float64)
    except (TypeError, ValueError, OverflowError):
        raise error from None
    if values.shape == (0,):
        values = values.reshape(0, 2)
    if values.shape not in shapes or not np.isfinite(values).all():
        raise error
    if (beyond := values[np.abs(values) > edge]).size:
        raise ValueError(f"{name}: {beyond[0]:g} is outside the arena, which ends at ±{edge:g}")
    return values
