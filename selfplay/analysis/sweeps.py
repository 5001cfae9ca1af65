"""Seeds × settings, each run in a process of its own."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import math
import os
import subprocess
import sys
import urllib.parse
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import Any

import tomli_w

from selfplay import schema
from selfplay.config import CHANGEABLE, Config
from selfplay.errors import UserError, blamed_on_user
from selfplay.machine import cores
from selfplay.storage.bundles import write_atomically
from selfplay.storage.folder import RunFolder

MOST_RUNS = 10_000


@dataclasses.dataclass(frozen=True)
class Sweep:
    """Every seed, for every case, for every combination of the values in `vary`."""

    seeds: Sequence[int] = (0, 1, 2)
    set: dict[str, Any] = dataclasses.field(default_factory=dict)  # for all runs
    vary: dict[str, Any] = dataclasses.field(default_factory=dict)
    cases: Sequence[dict[str, Any]] = ({},)  # settings that go together

    @staticmethod
    def load(path: str | os.PathLike[str]) -> Sweep:
        given = schema.read_toml(Path(path))
        with blamed_on_user(f"{path}: "):
            for key, value in given.items():
                if key not in vars(Sweep()):
                    raise schema.unknown("key", key, vars(Sweep()))
                if not isinstance(value, dict if key in ("set", "vary") else list) or value == []:
                    raise UserError(
                        f"{key} must be a {'table' if key in ('set', 'vary') else 'list'}"
                    )
            if not all(isinstance(case, dict) for case in given.get("cases", [])):
                raise UserError("cases must be a list of tables")
        for key in ("set", "vary"):
            given[key] = _dotted(given.get(key, {}))
        return Sweep(**given)

    def configs(self, out: str | os.PathLike[str]) -> list[Config]:
        """Each with its own folder under `out`. A wrong setting is refused before any run."""
        for key, values in self.vary.items():
            if not isinstance(values, list | tuple) or not values:
                raise UserError(f"vary.{key} must be a list of values, got {values!r}")
        if len(self.seeds) * len(self.cases) * math.prod(map(len, self.vary.values())) > MOST_RUNS:
            raise UserError(f"a sweep has at most {MOST_RUNS:,} runs")
        configs: dict[Path, Config] = {}
        for seed, case, values in itertools.product(
            self.seeds, self.cases, itertools.product(*self.vary.values())
        ):
            own = _dotted(case) | dict(zip(self.vary, values, strict=True))
            for key in {"seed", "out"} & (own | self.set).keys():
                raise UserError(f"the sweep chooses each run's {key}; give seeds and --out instead")
            config = schema.overridden(Config(), {"threads": 1} | self.set | own | {"seed": seed})
            flat = schema.flattened(config)
            name = ",".join(
                f"{key}={flat.get(key.replace('-', '_'))}"
                for key in own
                if key not in CHANGEABLE or key in self.vary
            )
            folder = Path(
                out, urllib.parse.quote(name or "default", safe="=,"), f"seed{config.seed}"
            )
            if configs.setdefault(folder, config) != config:
                raise UserError(f"two different runs would share {folder}")
        return [dataclasses.replace(config, out=folder) for folder, config in configs.items()]

    def run(
        self, out: str | os.PathLike[str], jobs: int | None = None, ray_address: str | None = None
    ) -> Iterator[tuple[Path, str | None]]:
        """Finish whatever is missing. Yields each run's folder as it ends, and why if it failed."""
        configs = self.configs(out)
        if jobs is not None and jobs < 1:
            raise UserError(f"jobs must be at least 1, got {jobs}")
        with contextlib.ExitStack() as stack:
            work: Callable[[Config], str | None] = finish
            if ray_address is not None:
                from selfplay.cluster import spread

                work, places = stack.enter_context(spread(finish, ray_address))
                jobs = jobs or places
            pool = ThreadPoolExecutor(jobs or cores())
            stack.callback(pool.shutdown, cancel_futures=True)
            stack.callback(_stop_children)
            stack.callback(pool.shutdown, wait=False, cancel_futures=True)
            folders = {
                pool.submit(work, dataclasses.replace(c, out=Path(str(c.out)).absolute())): c.out
                for c in configs
            }
            for done in as_completed(folders):
                yield Path(str(folders[done])), done.result()


_children: set[subprocess.Popen[bytes]] = set()


def finish(config: Config) -> str | None:
    """Start or resume one run, with its output in log.txt. Returns why it failed, if it did."""
    folder = RunFolder(str(config.out))
    # Unlike config.toml, this leaves unset what the world decides, so it can be compared.
    asked = folder.path / "asked.toml"
    try:
        if not (folder.path / "config.toml").exists():
            folder.path.mkdir(parents=True, exist_ok=True)
            tables = schema.as_tables(dataclasses.replace(config, out=None))
            write_atomically(asked, tomli_w.dumps(tables).encode())
            return _launched(["--config", str(asked), "--out", str(folder.path)], folder.path)
        if change := config.change_from(Config.load(asked)):
            return "it holds a run with {0} = {2}, not {1}".format(*change)
        stored, goal = folder.config(), (config.steps, config.until_success)
        if folder.summary().get("finished") and (stored.steps, stored.until_success) == goal:
            return None
        flags = ["--steps", str(config.steps), "--until-success", str(config.until_success)]
        return _launched(["--resume", str(folder.path), *flags], folder.path)
    except (UserError, OSError) as error:
        return str(error)


def _launched(flags: list[str], folder: Path) -> str | None:
    alone = os.environ | dict.fromkeys(("NUMBA_NUM_THREADS", "OMP_NUM_THREADS"), "1")
    alone["PYTHONPATH"] = os.pathsep.join(sys.path)  # so that it imports what this process would
    with (folder / "log.txt").open("ab") as log:
        child = subprocess.Popen(
            [sys.executable, "-m", "selfplay.run", *flags], stdout=log, stderr=log, env=alone
        )
    _children.add(child)
    status = child.wait()
    _children.discard(child)
    if status < 0:
        return f"killed by signal {-status}"
    return (folder / "log.txt").read_text("utf-8", "replace").splitlines()[-1] if status else None


def _stop_children() -> None:
    """They save on SIGTERM, so the next sweep takes them up."""
    for child in list(_children):
        child.terminate()


def _dotted(table: dict[str, Any]) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in table.items():
        if isinstance(value, dict):
            flat |= {f"{key}.{name}": each for name, each in _dotted(value).items()}
        else:
            flat[key] = value
    return flat
