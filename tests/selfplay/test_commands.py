import json
import os
import pty
import subprocess
import sys

import pytest
import torch

import selfplay
from selfplay.__main__ import VERBS, dispatch
from selfplay.agents.settings import PPOSettings
from selfplay.config import cli
from tests.helpers import ROOT

QUICK = ["--steps", "2e3", "--worlds", "8", "--eval-tasks", "8"]


def command(*words):
    cli.run(dispatch, [str(word) for word in words])


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--lerners 3", "--learners"),
        ("--learners 0", "learners must be from 1 to 1000"),
        ("--steps 1.5", "whole number"),
        ("--seed -1", "seed must be at least 0"),
        ("--env room", "unknown env 'room'"),
        ("--algo mapo", "did you mean 'mappo'"),
        ("--algo mappo,qmix --learners 3", "2 algorithms"),
        ("--algo qmix --continuous", "qmix needs discrete actions"),
        ("--teacher-algo vdn --continuous", "vdn needs discrete actions"),
        ("--algo maddpg --maddpg.joint-critic --maddpg.own-rewards", "values the whole team"),
        ("--algo maddpg --maddpg.noise ou", "needs continuous actions"),
        ("--algo nowhere:Learner", "cannot import"),
        ("--teacher-reward target", "at least 2 learners"),
        ("--env spread --curriculum selfplay", "spread is neither"),
        ("--env smac:3m --curriculum shaped", "needs landmark tasks"),
        ("--teaching.target-share 0.9 --teaching.random-share 0.2", "add up to over 1"),
        ("--ppo.lr nan", "ppo.lr must be a number"),
        ("--ppo.gamma 1.5", "ppo.gamma must be from 0 to 1"),
        ("--algo a2c --ppo.lr 0.5", "nothing in this run reads ppo.lr"),
        ("--env smac:3m --teacher-reward time", "reads teacher_reward"),
        ("--shaping 1 --q.lr 0.5", "reads shaping, q.lr"),
        ("--teacher-algo vdn --alice.lr 0.5 --q.lr 0.5 --q.gamma 0.5", "reads alice.lr, q.gamma,"),
        ("--env smac:nowhere.toml", "nowhere.toml: No such file"),
        ("--worlds 1e9", "GB of memory"),
        ("--agents 500 --worlds 5000", "GB of memory"),
        ("--config missing.toml", "No such file or directory: missing.toml"),
        ("--resume .", "not a run folder"),
        ("--init-from nowhere", "no checkpoint"),
        ("--out /dev/null/run", "Not a directory"),
        *[("--device cuda", "needs a GPU")] * (not torch.cuda.is_available()),
    ],
)
def test_bad_input_gets_one_message_before_any_work(flags, message, capsys, tmp_path):
    with pytest.raises(SystemExit) as ended:
        command("run", *flags.split())
    assert ended.value.code in (1, 2)
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("lerners = 3", "did you mean 'learners'"),
        ("[ppo]\ngama = 0.9", "unknown setting 'ppo.gama'; did you mean 'ppo.gamma'"),
        ('steps = "many"', "steps must be a whole number"),
        ("continuous = 1", "true or false"),
        ("ppo = 3", "group of settings"),
        ("eval-every = 1\neval_every = 2", "set twice"),
        ("steps = \n", "line 1"),
        ("format = 99", "newer release"),
    ],
)
def test_a_bad_config_file_is_named_with_its_key(text, message, tmp_path):
    (tmp_path / "own.toml").write_text(text)
    with pytest.raises(selfplay.UserError, match=f"own.toml: .*{message}"):
        selfplay.load_config(tmp_path / "own.toml")


def test_flags_change_a_config_file_however_it_was_saved(tmp_path, capsys):
    text, read = "learners = 2\r\nsteps = 4e6\r\n[alice]\r\nlr = 0.5\r\n", []
    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        (tmp_path / "own.toml").write_text(text, encoding)
        read.append(selfplay.load_config("own.toml"))
    assert read[0] == read[1] == read[2]
    command("run", "--config", "own.toml", "--alice.hidden", "8", "--out", "my run", *QUICK)
    config, printed = selfplay.analysis.load_run("my run").config, capsys.readouterr().out
    assert (config.learners, config.steps, config.alice.lr, config.alice.hidden) == (
        2,
        2000,
        0.5,
        8,
    )
    assert config.alice.gamma == selfplay.Config().alice.gamma
    assert "success/learner1=" in printed
    assert "tensorboard --logdir 'my run'" in printed
    command("run", "--resume", "my run", "--steps", "5000")
    assert selfplay.analysis.load_run("my run").summary["steps"] >= 5000
    with pytest.raises(SystemExit):
        command("run", "--resume", "my run", "--ppo.lr", "1")
    assert "ppo.lr cannot change" in capsys.readouterr().err


def test_a_dict_changes_a_sections_own_defaults():
    stop = selfplay.Config(stop={"lr": 1e-3}).stop
    assert (stop.lr, stop.recurrent, stop.gamma) == (1e-3, True, 1)
    with pytest.raises(selfplay.UserError, match=r"stop is .* give a dict of changes"):
        selfplay.Config(stop=PPOSettings(lr=1e-3))
    with pytest.raises(selfplay.UserError, match=r"did you mean 'stop\.lr'"):
        selfplay.Config(stop={"lrr": 1e-3})


def test_help_loads_neither_pytorch_nor_numba():
    script = f"""
import contextlib, sys
from selfplay.__main__ import dispatch
for verb in {VERBS}:
    with contextlib.suppress(SystemExit):
        dispatch([verb, "--help"])
assert not {{"torch", "numba"}} & sys.modules.keys()
"""
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True)
    assert all(flag in printed for flag in ("--resume", "--teacher-reward", "--tasks", "--vary"))


def test_a_terminal_gets_a_progress_bar(tmp_path):
    ours, theirs = pty.openpty()
    line = [
        sys.executable,
        "-m",
        "selfplay.run",
        "--out",
        tmp_path / "run",
        "--learners",
        "2",
        *QUICK,
    ]
    subprocess.run(
        line,
        cwd=ROOT,
        stdout=theirs,
        check=True,
        env=os.environ | {"TERM": "xterm", "COLUMNS": "100"},
    )
    shown = os.read(ours, 1 << 16).decode()
    assert all(part in shown for part in ("steps/s", "left", "success 0.00 0.00", "100%"))
    assert "step=" not in shown


def test_the_other_verbs(run, tmp_path, capsys):
    command("evaluate", run.path, "--json", "--task-set", "validation")
    assert json.loads(capsys.readouterr().out)["success"] == run.summary["success"]
    command("evaluate", run.path, "--count", "20")
    assert "20 tasks (test)" in capsys.readouterr().out
    for verb, name in (("render", "a.gif"), ("report", "a.html"), ("export", "a.onnx")):
        command(verb, run.path, "--out", name)
        assert (tmp_path / name).stat().st_size > 10_000
        with pytest.raises(SystemExit):
            command(verb, run.path, "--out", run.path / "summary.json")
    assert str(ROOT).encode() not in (tmp_path / "a.onnx").read_bytes()


def test_a_sweep_outlives_a_failure_and_then_finishes_what_is_missing(tmp_path, capsys):
    (tmp_path / "sweep.toml").write_text(
        "seeds = [4]\n[set]\nworlds = 8\neval_tasks = 8\n[vary]\nppo.lr = [0.01]"
    )
    flags = ["sweep", "--out", "all", "--config", "sweep.toml", "--vary", "env=nowhere,rooms"]
    with pytest.raises(SystemExit):
        command(*flags, "--set", "steps=1e3")
    assert "FAILED, error: unknown env 'nowhere'" in capsys.readouterr().out
    [first] = selfplay.analysis.find_runs("all")
    assert (first.path.parts[1:], first.config.ppo.lr) == (("ppo.lr=0.01,env=rooms", "seed4"), 0.01)
    log = (first.path / "log.txt").read_text()
    flags[-1] = "env=rooms"
    command(*flags, "--set", "steps=1e3")
    assert (first.path / "log.txt").read_text() == log
    command(*flags, "--set", "steps=3e3")
    assert selfplay.analysis.load_run(first.path).summary["steps"] >= 3000
    for wrong in ("worlds=9", "wrlds=9"):
        with pytest.raises(SystemExit):
            command(*flags, "--set", wrong)
    printed = capsys.readouterr()
    assert "holds a run with worlds = 8, not 9" in printed.out
    assert "did you mean 'worlds'" in printed.err
