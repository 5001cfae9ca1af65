"""`python -m selfplay.run`: train, or resume."""

import argparse
import dataclasses
import shlex

import selfplay
from selfplay import cli, schema
from selfplay.config import CHANGEABLE, Config
from selfplay.errors import UserError

ABOUT = """Train learner teams on the tasks of a curriculum. --config FILE.toml starts from the
settings in a file, and flags change them. --resume DIR continues a run, and --steps extends it."""


def main(argv: list[str]) -> None:
    first = argparse.ArgumentParser("python -m selfplay.run", add_help=False, allow_abbrev=False)
    start = first.add_mutually_exclusive_group()
    start.add_argument("--config")
    start.add_argument("--resume")
    given, flags = first.parse_known_args(argv)
    if given.resume is None:
        base = Config() if given.config is None else Config.load(given.config)
        config = cli.parse(Config, "run", flags, default=base, description=ABOUT)
        run = selfplay.train(config)
    else:
        from selfplay.storage.folder import RunFolder

        base = dataclasses.replace(RunFolder(given.resume).config(), out=None)
        before = schema.flattened(base)
        after = schema.flattened(cli.parse(Config, "run", flags, default=base, description=ABOUT))
        changes = {name: value for name, value in after.items() if value != before[name]}
        for name in changes.keys() - set(CHANGEABLE):
            raise UserError(
                f"{name} cannot change when a run resumes; start a new one with --init-from"
            )
        run = selfplay.resume(given.resume, **changes)
    path, summary = shlex.quote(str(run.path)), run.summary
    print(f"Finished after {summary['steps']:,} steps and {summary['seconds']:.0f} s.")
    for name in ("success", "return"):
        print(
            f"{name.capitalize()} on held-out tasks:", *(f"{value:.3f}" for value in summary[name])
        )
    print(f"The results are in {path}. Next:\n  tensorboard --logdir {path}")
    for verb in ("evaluate", "report", "render"):
        print(f"  python -m selfplay.{verb} {path}")


if __name__ == "__main__":
    cli.run(main)
