"""A user's own tasks, from JSON or from CSV as spreadsheets save it."""

from __future__ import annotations

import collections
import csv
import difflib
import io
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from selfplay.envs.base import World
from selfplay.envs.fields import read_text
from selfplay.envs.tasks import Tasks
from selfplay.errors import UserError, blamed_on_user

MOST_TASKS = 1_000_000
COLUMN = re.compile(r"(start|landmark)(\d+)([xy])|zone(x|y|r|radius)|limit")
COLUMNS = "start0_x, start0_y, ..., landmark0_x, landmark0_y, ..., zone_x, zone_y, zone_r, limit"
STEMS = "start|landmark|zone|limit"
NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)


def read_tasks(path: Path, world: World) -> Tasks:
    """A bad task is named by its row, or its place in the JSON list, and by its field."""
    tasks = []
    with blamed_on_user(f"{path}: "):
        text = read_text(path)
        is_json = path.suffix.lower() == ".json" or text.lstrip()[:1] in ("[", "{")
        for place, description in _from_json(text) if is_json else _from_csv(text):
            with blamed_on_user(f"{place}: "):
                tasks.append(world.task(description))
            if len(tasks) > MOST_TASKS:
                raise UserError(f"more than {MOST_TASKS:,} tasks")
        if not tasks:
            raise UserError("there is no task in it")
    return Tasks.join(tasks)


def _from_json(text: str) -> Iterator[tuple[str, Any]]:
    def without_name(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        _refuse_repeats([key for key, _ in pairs], "field")
        return {key: value for key, value in pairs if key != "name"}

    try:
        given = json.loads(text, object_pairs_hook=without_name)
    except RecursionError:
        raise UserError("its lists are nested too deeply") from None
    if isinstance(given, dict) and list(given) == ["tasks"]:
        given = given["tasks"]
    for number, description in enumerate(given if isinstance(given, list) else [given], 1):
        yield f"task {number}", description


def _from_csv(text: str) -> Iterator[tuple[str, Any]]:
    declared = re.match(r"sep=(.)\n", text)  # Excel's own way of naming the delimiter
    text = text[declared.end() :] if declared else text
    first = next((line for line in text.splitlines() if re.search(STEMS, line, re.I)), "")
    delimiter = declared[1] if declared else max(",;\t", key=first.count)
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=delimiter != "\t")
    header: list[str] = []
    try:
        for number, row in enumerate(reader, 1):
            cells = [cell.strip() for cell in row]
            if not header:  # titles may stand above it
                header = _checked(cells) if any(COLUMN.fullmatch(_key(c)) for c in cells) else []
            elif any(cells):
                with blamed_on_user(f"row {number}: "):
                    description = _described(header, cells)
                yield f"row {number}", description
    except csv.Error as error:
        raise UserError(f"line {reader.line_num}: {error}") from None
    if not header:
        raise UserError(f"no row names the columns {COLUMNS}")


def _key(column: str) -> str:
    return re.sub(r"[\s_-]", "", column.lower()).replace("zoneradius", "zoner")


def _checked(header: list[str]) -> list[str]:
    """Other columns hold a user's own notes, unless they look like one of ours misspelt."""
    for column in header:
        key = _key(column)
        near = difflib.get_close_matches(key, ["limit", "start0x", "landmark0x", "zonex"], 1, 0.7)
        if not COLUMN.fullmatch(key) and (near or re.search(STEMS, key)):
            raise UserError(f"unknown column {column[:40]!r}; the columns are {COLUMNS}")
    _refuse_repeats([key for key in map(_key, header) if COLUMN.fullmatch(key)], "column")
    return header


def _refuse_repeats(names: list[str], what: str) -> None:
    for name, count in collections.Counter(names).items():
        if count > 1:
            raise UserError(f"the {what} {name!r} appears {count} times")


def _described(header: list[str], cells: list[str]) -> dict[str, Any]:
    """Blank cells leave a landmark out, or a field to its default."""
    points: dict[tuple[str, int], dict[str, float]] = collections.defaultdict(dict)
    description: dict[str, Any] = {}
    for position, cell in enumerate(cells):
        column = header[position] if position < len(header) else ""
        match = COLUMN.fullmatch(_key(column))
        if cell and not column:
            raise UserError(f"{cell[:40]!r} stands in column {position + 1}, which has no name")
        if not cell or not match:
            continue
        # No coordinate needs a thousands separator, so a comma can only be a decimal one.
        plain = (
            cell.replace("−", "-")
            if match[0] == "limit"
            else cell.replace("−", "-").replace(",", ".")
        )
        if not NUMBER.fullmatch(plain):
            raise UserError(f"{column}: expected a number, got {cell[:40]!r}")
        if match[0] == "limit":
            description["limit"] = float(plain)
        else:
            points[match[1] or "zone", int(match[2] or 0)][match[3] or match[4]] = float(plain)
    if any(_key(column).startswith("landmark") for column in header):
        description["landmarks"] = []
    for (kind, number), given in sorted(points.items()):
        axes = "xyr" if kind == "zone" else "xy"
        for axis in set(axes) - given.keys():
            raise UserError(f"{kind}{number if kind != 'zone' else ''}_{axis}: missing")
        if kind == "zone":
            description["zone"] = [given[axis] for axis in axes]
        else:
            description.setdefault(f"{kind}s", []).append([given[axis] for axis in axes])
    return description
