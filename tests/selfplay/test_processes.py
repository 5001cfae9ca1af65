"""A run that spreads over processes is the run that one process makes."""

import functools
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import wait

import psutil
import pytest

import selfplay
from selfplay.engine import processes
from selfplay.engine.child import Child
from selfplay.engine.remote import Hosted
from selfplay.training import _assembled
from tests.helpers import ROOT, assert_same_run, tiny, train


@pytest.fixture
def moves(monkeypatch):
    """Makes a run wait for its processes after one iteration. Lists which learners are away."""
    placed, found = processes.ProcessExecutor.placed, []

    def at_once(self, learners):
        learners = placed(self, learners)
        wait(self._starting)
        found.append([isinstance(each, Hosted) for each in learners])
        return learners

    monkeypatch.setattr(processes, "PATIENCE", 0)
    monkeypatch.setattr(processes.ProcessExecutor, "placed", at_once)
    return found


def test_learners_and_shards_move_to_another_process_and_the_run_is_the_same(tmp_path, moves):
    changes = {"algo": "mappo,ippo,maddpg", "steps": 15_000, "eval_every": 7000}
    alone = train(tmp_path / "alone", threads=1, eval_tasks=300, **changes)
    before = psutil.Process().children()
    config = tiny(tmp_path / "spread", threads=2, eval_tasks=300, **changes)
    spread = selfplay.train(config, quiet=True, processes=True)
    assert moves[0] == [False] * 3 and moves[-3:] == [[True, False, True]] * 3
    assert_same_run(alone.path, spread.path)
    assert psutil.Process().children() == before


def test_a_new_helper_thread_rounds_as_the_main_one_does():
    """In a process of its own, since the tests' libraries begin with one thread."""
    code = """if True:
        import torch
        from selfplay.engine.executor import Executor, one_thread_each

        torch.manual_seed(0)
        with one_thread_each():
            matrix, helpers = torch.randn(128, 128).double(), Executor(None, "cpu", 2)._helpers
            theirs = helpers.submit(torch.linalg.eigh, matrix).result()
            assert torch.equal(theirs[1], torch.linalg.eigh(matrix)[1])
    """
    many = {"OMP_NUM_THREADS": "4", "MKL_NUM_THREADS": "4", "MKL_DYNAMIC": "false"}
    subprocess.run([sys.executable, "-c", code], cwd=ROOT, env=os.environ | many, check=True)


def test_a_run_stays_in_one_process_if_the_code_was_edited_since_it_began(moves, monkeypatch):
    with _assembled(tiny(learners=2, threads=2), processes=True) as loop:
        monkeypatch.setattr(processes, "_source", dict)
        monkeypatch.setattr(Child, "hold", lambda *_: None)  # so as not to wait for its imports
        for _ in range(4):
            loop.iterate()
        assert loop.executor._children and not loop.executor.players
    assert moves == [[False, False]] * 4


@pytest.mark.parametrize(
    "changes",
    [
        {"threads": 1},
        {"env": "pettingzoo:mpe2.simple_reference_v3"},
        {"teacher_reward": "own_reward:reward"},
    ],
)
def test_no_process_starts_for_one_core_or_for_a_users_code(changes, tmp_path, monkeypatch):
    (tmp_path / "own_reward.py").write_text("def reward(solved):\n    return solved[0]\n")
    monkeypatch.syspath_prepend(tmp_path)
    with _assembled(tiny(**{"threads": 2} | changes), processes=True) as loop:
        assert not isinstance(loop.executor, processes.ProcessExecutor)


def test_a_child_returns_results_and_errors_bears_sigterm_and_is_missed_if_killed():
    child = Child()
    try:
        numbers = child.hold(functools.partial(list, [4, 5]))
        assert numbers("pop")() == 5
        with pytest.raises(ValueError, match="not in list"):
            numbers("index", 5)()
        os.kill(child._process.pid, signal.SIGTERM)
        assert numbers("pop")() == 4
        os.kill(child._process.pid, signal.SIGKILL)
        with pytest.raises(selfplay.UserError, match="--resume goes on"):
            numbers("copy")()
    finally:
        child.close()


def test_a_child_ends_with_a_parent_that_is_killed():
    code = (
        "import os; from selfplay.engine.child import Child; child = Child(); child.hold(list); "
        "print(child._process.pid, flush=True); os.kill(os.getpid(), 9)"
    )
    done = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, timeout=60)
    assert done.returncode == -9
    with pytest.raises(psutil.NoSuchProcess):  # or a zombie, where nothing reaps orphans
        child = psutil.Process(int(done.stdout))
        for _ in range(1000):
            if child.status() == psutil.STATUS_ZOMBIE:
                raise psutil.ZombieProcess(child.pid)
            time.sleep(0.01)
