"""`python -m selfplay.report`: an HTML page about one run or several."""

from pathlib import Path
from typing import Literal

from selfplay import analysis, cli


def command(
    runs: list[Path],
    /,
    out: Path | None = None,
    threshold: float = 0.95,
    metric: Literal["success", "return"] = "success",
) -> None:
    """Write one self-contained page: a run's curriculum, or a comparison of several runs.

    Args:
        runs: Run folders, or folders with runs below them.
        out: The page, by default report.html in the one folder given, or else in this one.
        threshold: The score to which a comparison counts steps.
        metric: What a comparison compares.
    """
    print(f"Wrote {analysis.report(*runs, out=out, threshold=threshold, metric=metric)}")


def main(argv: list[str]) -> None:
    cli.parse(command, "report", argv)


if __name__ == "__main__":
    cli.run(main)
