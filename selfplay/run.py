"""`python -m selfplay.run`: train, or resume."""

import argparse
import dataclasses
import shlex
from typing import Any

import selfplay
from selfplay.config import CHANGEABLE, Config, cli, flags, plugins, schema
from selfplay.engine import lifeline
from selfplay.errors import UserError

ABOUT = """Train learner teams on the tasks of a curriculum. --config FILE.toml starts from the
settings in a file, and flags change them. --resume DIR continues a run, and --steps extends it.
--env-arg KEY=VALUE ... passes keywords to the world. Name a plug-in to see its settings here."""


def _has_spare_cores() -> bool:
    """On two, other processes were measured to gain nothing."""
    from selfplay.engine.machine import cores

    return cores() > 2


def main(argv: list[str]) -> None:
    lifeline.watch()
    first = argparse.ArgumentParser("python -m selfplay.run", add_help=False, allow_abbrev=False)
    start = first.add_mutually_exclusive_group()
    start.add_argument("--config")
    start.add_argument("--resume")
    given, rest = first.parse_known_args(argv)
    if given.resume is None:
        base = Config() if given.config is None else selfplay.load_config(given.config)
        config = flags.parse(base, rest, ABOUT)  # before PyTorch loads, for --help
        run = selfplay.train(config, processes=_has_spare_cores())
    else:
        from selfplay.storage.folder import RunFolder
        from selfplay.storage.provenance import refuse_code_in

        folder = RunFolder(given.resume)
        base = dataclasses.replace(folder.config(), out=None)
        refuse_code_in(folder.path, base)
        before = schema.flattened(plugins.completed(base))
        after = schema.flattened(flags.parse(base, rest, ABOUT))
        changes: dict[str, Any] = {
            k: after.get(k) for k in before | after if after.get(k) != before.get(k)
        }
        for name in changes.keys() - set(CHANGEABLE):
            raise UserError(
                f"{name} cannot change when a run resumes; start a new one with --init-from"
            )
        run = selfplay.resume(given.resume, processes=_has_spare_cores(), **changes)
    path, summary = shlex.quote(str(run.path)), run.summary
    print(f"Finished after {summary['steps']:,} steps and {summary['seconds']:.0f} s.")
    for name in run.scores:
        if None not in summary.get(name, [None]):
            print(f"{name.capitalize()} on held-out tasks:", *(f"{v:.3f}" for v in summary[name]))
    print(f"The results are in {path}. Next:\n  tensorboard --logdir {path}")
    for verb in ("evaluate", "report", "render"):
        print(f"  python -m selfplay.{verb} {path}")


if __name__ == "__main__":
    cli.run(main)
