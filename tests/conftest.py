import gc
import os
import re
from pathlib import Path

os.environ.setdefault("OMP_NUM_THREADS", "1")  # tests run side by side, one on each core
os.environ.setdefault("RAY_worker_niceness", "0")  # or other tests would starve Ray's workers

import hypothesis
import pytest

import selfplay

gc.set_threshold(20_000)  # as the commands do, or PyTorch is swept again and again
hypothesis.settings.register_profile(
    "quick", max_examples=25, deadline=None, derandomize=True, database=None
)
hypothesis.settings.load_profile("quick")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share a long run go to one worker, so that it is trained once.

    The largest groups start first. So while one worker compiles the kernels that those runs need,
    the other is given the worlds' contract, and compiles the rest.
    """
    for item in items:
        if {"run", "unbroken"} & set(item.fixturenames):
            item.add_marker(pytest.mark.xdist_group("runs"))
        elif item.nodeid.startswith("tests/envs/test_contract.py"):
            item.add_marker(pytest.mark.xdist_group("worlds"))


@pytest.fixture(scope="session")
def run(tmp_path_factory):
    """Two learners that have learned a good part of `landmarks`. Do not change it."""
    out = tmp_path_factory.mktemp("runs") / "trained"
    config = selfplay.Config(
        learners=2, steps=600_000, eval_every=100_000, eval_tasks=200, threads=1, out=out
    )
    return selfplay.train(config, quiet=True)


@pytest.fixture
def examples(tmp_path, monkeypatch):
    """Makes the docs' example modules importable. Each block starts with its file's name."""
    folder = tmp_path / "examples"
    folder.mkdir()
    for page in (Path(__file__).parent.parent / "docs").glob("*.md"):
        for code, name in re.findall(r"```python\n(# (\w+\.py)\n.*?)```", page.read_text(), re.S):
            (folder / name).write_text(code)
    monkeypatch.syspath_prepend(folder)
    return folder
