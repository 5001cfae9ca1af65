"""Where a command's one output file goes."""

from __future__ import annotations

import os
from pathlib import Path

from selfplay.errors import UserError


def destination(out: str | os.PathLike[str] | None, folder: Path, name: str) -> Path:
    """`out`, or else `name` in `folder`. The suffix must match, so no file of a run is replaced."""
    path = (folder / name if out is None else Path(out)).expanduser()
    if path.is_dir():
        return path / name
    if path.suffix.lower() != Path(name).suffix:
        raise UserError(f"the output {path} must end in {Path(name).suffix}")
    path.parent.mkdir(parents=True, exist_ok=True)
    return path
