"""Checking settings against the annotations of their dataclasses, and reading them from TOML."""

from __future__ import annotations

import dataclasses
import difflib
import functools
import math
import numbers
import os
import tomllib
import types
import typing
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from selfplay.envs.fields import read_text
from selfplay.errors import UserError, blamed_on_user

Section = TypeVar("Section")
KINDS = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "text",
    Path: "a path",
}


def unknown(what: str, name: str, known: Iterable[str]) -> UserError:
    known = list(known)
    close = difflib.get_close_matches(name.lower(), known, 1)
    hint = f"did you mean {close[0]!r}?" if close else f"choose from {', '.join(known)}"
    return UserError(f"unknown {what} {name!r}; {hint}")


@functools.cache
def hints(section: type) -> dict[str, Any]:
    return typing.get_type_hints(section, include_extras=True)


def checked(name: str, value: Any, hint: Any) -> Any:
    """The value as the plain type that `hint` asks for, or an error that names the setting."""
    origin, parts = typing.get_origin(hint), typing.get_args(hint)
    if origin in (typing.Union, types.UnionType):
        return None if value is None else checked(name, value, parts[0])
    if origin is Annotated:
        value, (low, high) = checked(name, value, parts[0]), parts[1]
        if not low <= value <= high:
            wanted = f"at least {low:g}" if high == math.inf else f"from {low:g} to {high:g}"
            raise UserError(f"{name} must be {wanted}, got {value}")
        return value
    if origin is Literal:
        if value not in parts:
            raise unknown(name, str(value), parts)
        return value
    if dataclasses.is_dataclass(hint) and isinstance(hint, type):
        if not isinstance(value, hint):
            raise UserError(f"{name} must be a group of settings ({hint.__name__}), got {value!r}")
        fields = {k: checked(f"{name}.{k}", v, hints(hint)[k]) for k, v in vars(value).items()}
        return dataclasses.replace(value, **fields)
    if hint in (int, float):
        number = isinstance(value, numbers.Real) and not isinstance(value, bool)
        if number and 2**63 <= abs(value) < math.inf:
            raise UserError(f"{name} is too large; the limit is 9e18")
        fits = number and abs(value) < 2**63 and (hint is float or value % 1 == 0)
    else:
        fits = isinstance(value, (str, os.PathLike) if hint is Path else hint)
    if not fits:
        raise UserError(f"{name} must be {KINDS[hint]}, got {value!r}")
    return hint(value)


def overridden(base: Section, changes: dict[str, Any], prefix: str = "") -> Section:
    """`base` with these changes. A key may be dotted, and may use - for _ as flags do."""
    fields: dict[str, Any] = {}
    for key, value in changes.items():
        name, dot, rest = key.replace("-", "_").partition(".")
        if name not in vars(base):
            raise unknown("setting", prefix + key, (prefix + each for each in _keys(base)))
        present = fields.get(name, vars(base)[name])
        value = {rest: value} if dot else value
        if dataclasses.is_dataclass(present) and isinstance(value, dict):
            value = overridden(present, value, f"{prefix}{name}.")
        elif name in fields:
            raise UserError(f"{prefix}{name} is set twice")
        fields[name] = value
    return dataclasses.replace(base, **fields)  # type: ignore[type-var]


def flattened(section: Any) -> dict[str, Any]:
    """Every setting under its dotted name."""
    flat: dict[str, Any] = {}
    for name, value in vars(section).items():
        if dataclasses.is_dataclass(value):
            flat |= {f"{name}.{key}": inner for key, inner in flattened(value).items()}
        else:
            flat[name] = value
    return flat


def as_tables(section: Any) -> dict[str, Any]:
    """For TOML, which has no None: an unset setting is left out."""
    return {
        name: as_tables(value)
        if dataclasses.is_dataclass(value)
        else (str(value) if isinstance(value, Path) else value)
        for name, value in vars(section).items()
        if value is not None
    }


def read_toml(path: Path) -> dict[str, Any]:
    with blamed_on_user(f"{path}: "):
        return tomllib.loads(read_text(path))


def _keys(section: Any) -> list[str]:
    return list(dict.fromkeys([*vars(section), *flattened(section)]))
