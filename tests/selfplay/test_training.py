"""Nothing is lost, and the same seed gives the same run."""

import ctypes
import dataclasses
import errno
import json
import os
import resource
import shutil
import signal
import time

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import selfplay
from selfplay.agents.algorithms.ppo import PPO
from selfplay.engine.assembly import held_out
from selfplay.storage import bundles, configs
from selfplay.storage.folder import STAGES, RunFolder
from tests.helpers import ROOT, assert_same_run, assert_same_state, launch, tiny, train

LONG = {"steps": 16_000, "algo": "mappo,vdn", "checkpoint_seconds": 0, "q__updates_per_step": 0.003}
LONG |= {"threads": 2}


def started(out, *flags, **options):
    (out.parent / "long.toml").write_text(configs.as_toml(tiny(**LONG)).decode())
    return launch("run", "--config", out.parent / "long.toml", "--out", out, *flags, **options)


def wait_for_step(process, step):
    for line in process.stdout:
        if line.startswith("step=") and int(line.split()[0][5:]) >= step:
            return
    raise AssertionError(process.stderr.read())


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    return train(tmp_path_factory.mktemp("unbroken"), **LONG).path


def test_the_seed_decides_the_run_and_evaluation_does_not(tmp_path):
    paths = [
        train(tmp_path / str(k), **c).path
        for k, c in enumerate([{}, {"eval_every": 9999}, {"seed": 1}])
    ]
    first, rarely, other = (RunFolder(path).checkpoint()["learners"] for path in paths)
    assert_same_state(first, rarely)
    with pytest.raises(AssertionError):
        assert_same_state(first, other)


def test_after_any_signal_resuming_ends_as_the_unbroken_run_did(tmp_path, unbroken):
    out = tmp_path / "run"
    for step, number in ((2000, signal.SIGINT), (4000, signal.SIGTERM), (6000, signal.SIGKILL)):
        process = launch("run", "--resume", out) if out.exists() else started(out)
        wait_for_step(process, step)
        with pytest.raises(selfplay.UserError, match="still going"):
            selfplay.resume(out)
        assert len(selfplay.analysis.load_run(out).evaluations)
        time.sleep(0.013)
        process.send_signal(number)
        errors = process.communicate()[1]
        if number != signal.SIGKILL:
            assert process.returncode == 128 + number
            assert "--resume" in errors
            assert "Traceback" not in errors
    assert process.returncode == -signal.SIGKILL
    assert selfplay.resume(out, quiet=True).summary["finished"]
    assert_same_run(out, unbroken)
    events = EventAccumulator(str(out)).Reload()
    logged = selfplay.analysis.load_run(out).evaluations.query("learner == 1")
    assert [event.step for event in events.Scalars("success/learner1")] == logged["step"].tolist()


def test_a_disk_that_fills_up_gives_a_message_and_loses_nothing(tmp_path, unbroken):
    room = RunFolder(unbroken).checkpoints()[-1].stat().st_size * 9 // 10  # they grow with replay

    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    process = started(tmp_path / "run", preexec_fn=small_disk)
    lines, errors = process.communicate()
    assert process.returncode == 1
    assert lines.count("step=") > 1
    assert errors.startswith(f"error: {os.strerror(errno.EFBIG)}: {tmp_path}")
    selfplay.resume(tmp_path / "run", quiet=True)
    assert_same_run(tmp_path / "run", unbroken)


@pytest.mark.parametrize(
    "harm",
    [lambda b: b[: len(b) // 2], lambda b: b[:-9] + bytes([b[-9] ^ 1]) + b[-8:], lambda b: b""],
)
def test_a_damaged_checkpoint_falls_back_to_the_one_before(harm, tmp_path, unbroken, caplog):
    folder = RunFolder(shutil.copytree(unbroken, tmp_path / "run"))
    newest = folder.checkpoints()[-1]
    newest.write_bytes(harm(newest.read_bytes()))
    selfplay.resume(folder.path, quiet=True)
    assert f"{newest} is damaged" in caplog.text
    assert "falling back" in caplog.text
    assert_same_run(folder.path, unbroken)
    for path in folder.checkpoints():
        path.write_bytes(harm(path.read_bytes()))
    before = (folder.path / "metrics.csv").read_bytes()
    with pytest.raises(selfplay.UserError, match="is damaged"):
        selfplay.resume(folder.path)
    assert (folder.path / "metrics.csv").read_bytes() == before


def test_a_read_only_run_can_be_read_and_says_why_it_cannot_go_on(tmp_path, unbroken):
    def bound_by_permissions():
        ctypes.CDLL(None).prctl(24, 1, 0, 0, 0)  # root gives up CAP_DAC_OVERRIDE

    folder = shutil.copytree(unbroken, tmp_path / "run")
    for path in (folder, *folder.rglob("*")):
        path.chmod(0o555)
    resumed = launch("run", "--resume", folder, "--steps", 50_000, preexec_fn=bound_by_permissions)
    assert resumed.communicate()[1].startswith(f"error: Permission denied: {folder}")
    assert "learner" in launch("evaluate", folder, preexec_fn=bound_by_permissions).communicate()[0]
    assert_same_run(folder, unbroken)


def test_with_no_checkpoint_a_run_starts_again_only_if_it_has_no_results(
    tmp_path, tmp_path_factory
):
    first = train(tmp_path_factory.mktemp("first"))
    (tmp_path / "config.toml").write_text("steps = 1  # my own notes")
    with pytest.raises(selfplay.UserError, match="no run wrote"):
        selfplay.resume(tmp_path)
    shutil.copy(first.path / "config.toml", tmp_path)
    assert_same_run(selfplay.resume(tmp_path, quiet=True), first)
    shutil.rmtree(tmp_path / "checkpoints")
    with pytest.raises(selfplay.UserError, match="has no checkpoint"):
        selfplay.resume(tmp_path)


def test_a_nan_stops_the_run_and_keeps_the_last_good_checkpoint(tmp_path, unbroken, monkeypatch):
    update, calls = PPO.update, []

    def poisoned(self, episodes, demonstrations, rng):
        calls.append(1)
        return update(
            self,
            dataclasses.replace(episodes, reward=episodes.reward / (len(calls) < 20)),
            demonstrations,
            rng,
        )

    with monkeypatch.context() as patch, np.errstate(all="ignore"):
        patch.setattr(PPO, "update", poisoned)
        with pytest.raises(selfplay.UserError, match="became NaN"):
            train(tmp_path, **LONG | {"threads": 1})
    assert RunFolder(tmp_path).checkpoint()["counts"]["steps"] > 0
    selfplay.resume(tmp_path, quiet=True)
    assert_same_run(tmp_path, unbroken)


def test_a_run_is_never_overwritten_or_silently_changed(tmp_path):
    train(tmp_path)
    with pytest.raises(selfplay.UserError, match="already holds a run"):
        train(tmp_path)
    for changes, message in (
        ({"seed": 3}, "seed cannot change"),
        ({"steps": 10}, "counts the whole run"),
    ):
        with pytest.raises(selfplay.UserError, match=message):
            selfplay.resume(tmp_path, **changes)
    config = tmp_path / "config.toml"
    config.write_text(config.read_text().replace('env = "landmarks"', 'env = "rooms"'))
    for opened in (selfplay.resume, selfplay.load_policy):
        with pytest.raises(selfplay.UserError, match="trained with landmarks"):
            opened(tmp_path)


def test_runs_without_a_folder_each_get_their_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(time, "strftime", lambda pattern: "-now")
    assert [str(train(None, steps=1).path) for _ in range(2)] == [
        "runs/landmarks-now",
        "runs/landmarks-now-2",
    ]


def test_a_runs_config_repeats_it(tmp_path):
    first = train(tmp_path / "first", learners=2)
    config = selfplay.load_config(first.path / "config.toml")
    assert (config.curriculum, config.agents, config.out) == ("selfplay", 3, None)
    assert_same_run(
        first.path,
        selfplay.train(dataclasses.replace(config, out=tmp_path / "again"), quiet=True).path,
    )


def test_the_folder_is_bounded_apart_from_its_logs(tmp_path):
    run = train(
        tmp_path,
        steps=4000,
        worlds=1,
        eval_every=1,
        eval_tasks=1,
        curriculum="none",
        checkpoint_seconds=0,
    )
    numbers = [int(path.stem) for path in RunFolder(tmp_path).stages()]
    assert len(run.evaluations) == 81
    assert numbers == [*range(8), *range(8, 81, 4)]
    assert len(numbers) <= STAGES + 1
    assert len(list((tmp_path / "checkpoints").iterdir())) == 2


def test_the_folder_holds_what_the_docs_promise(run):
    summary = json.loads((run.path / "summary.json").read_text())
    last = run.evaluations.tail(2)
    assert (summary["success"], summary["return"]) == (
        last["success"].tolist(),
        last["return"].tolist(),
    )
    assert summary["steps"] == last["step"].max() > last["learner_steps"].sum()
    assert list(run.evaluations) == [
        "step",
        "seconds",
        "learner",
        "learner_steps",
        "success",
        "return",
    ]
    events = EventAccumulator(str(run.path)).Reload()
    assert set(events.Tags()["scalars"]) == set(run.metrics["name"])
    assert events.Tags()["images"] == ["tasks/sample"]
    wanted = [f"{name}/learner1" for name in ("success", "time", "reward", "activated")]
    wanted += [f"alice/{name}" for name in ("time", "set_time", "reward", "zone_radius")]
    wanted += ["stop/entropy", "learner0/value_loss", "speed/steps_per_second", "share/target"]
    for name in wanted:
        in_csv = run.metrics[run.metrics["name"] == name]["value"]
        np.testing.assert_allclose(
            [event.value for event in events.Scalars(name)], in_csv, rtol=1e-5
        )


def test_a_loaded_policy_acts_as_it_did_in_evaluation(run):
    policy = selfplay.load_policy(run.path, learner=1)
    env = selfplay.parallel_env("landmarks", agents=3)
    solved = 0
    tasks = held_out(selfplay.envs.make("landmarks"), "validation", 200)
    for snapshot, landmarks, zone in zip(tasks.snapshot, tasks.landmarks, tasks.zone, strict=True):
        obs, infos = env.reset(
            options={"task": {"starts": snapshot[:, :2], "landmarks": landmarks, "zone": zone}}
        )
        policy.reset()
        while env.agents:
            obs, rewards, _, _, infos = env.step(policy.act(obs, infos))
            solved += rewards["agent_0"]
    assert solved / 200 == pytest.approx(run.summary["success"][1], abs=0.006)


def test_a_warm_start_begins_where_the_other_run_ended(run, tmp_path):
    tuned = train(
        tmp_path / "tuned",
        init_from=run.path,
        learners=3,
        curriculum="none",
        eval_tasks=200,
        steps=1,
    )
    assert tuned.evaluations["success"].tolist()[:3] == [
        *run.summary["success"],
        run.summary["success"][0],
    ]
    for changes, message in (
        ({"ppo": {"hidden": 8}}, r"embed.weight is \(96, 29\) there and \(8, 29\)"),
        ({"algo": "qmix"}, "another algorithm"),
    ):
        with pytest.raises(selfplay.UserError, match=message):
            train(tmp_path / "misfit", init_from=run.path, **changes)
    assert not (tmp_path / "misfit").exists()


def test_loading_a_run_imports_no_code_from_it(tmp_path, monkeypatch):
    folder = train(tmp_path / "shared").path
    (folder / "__init__.py").write_text("raise SystemExit('the run executed code')")
    (folder / "config.toml").write_text('algo = "shared.own:Learner"')
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(selfplay.UserError, match="may hold no code"):
        selfplay.load_policy(folder)


def test_a_checkpoint_from_a_newer_release_says_so(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(bundles, "FORMAT", bundles.FORMAT + 1)
        train(tmp_path, steps=1)
    with pytest.raises(selfplay.UserError, match="newer release"):
        selfplay.resume(tmp_path)


@pytest.mark.parametrize(
    "stored", sorted((ROOT / "tests/fixtures").iterdir()), ids=lambda path: path.name
)
def test_a_run_of_every_released_format_opens_and_resumes(stored, tmp_path):
    before = selfplay.analysis.load_run(shutil.copytree(stored, tmp_path / "run"))
    evaluations = before.evaluations
    assert {"alice", "random", "target"} <= set(before.tasks["source"])
    found = selfplay.analysis.evaluate(before.path, task_set="validation")
    assert found["success"] == pytest.approx(before.summary["success"], abs=0.05)
    assert found["success"][0] > 0.5
    after = selfplay.resume(before.path, quiet=True, steps=before.summary["steps"] + 5000)
    assert after.evaluations.head(len(evaluations)).equals(evaluations)
    assert after.summary["success"][0] > 0.5


def test_a_warm_start_keeps_the_design_of_older_critics(tmp_path):
    given = {"env": "spread", "algo": "maddpg,maac", "steps": 1}
    source = train(
        tmp_path / "source", maac__critic_state=False, maddpg__critic_state=False, **given
    )
    config = train(tmp_path / "next", init_from=source.path, **given).config
    assert (config.maddpg, config.maac) == (source.config.maddpg, source.config.maac)
