import json
import re
import shutil

import nbclient
import nbformat
import numpy as np
import pandas as pd
import pytest
from PIL import Image

import selfplay
from selfplay import analysis
from selfplay.analysis import curriculum, task_files
from selfplay.analysis.comparison import iqm, with_interval
from selfplay.analysis.task_files import read_tasks
from tests.helpers import ROOT, assert_same_state, train

TASK = {"starts": [[0, 0.5], [-1, 0]], "landmarks": [[0.25, 0]], "zone": [0, 0, 0.3]}
HEADER = "start0_x,start0_y,start1_x,start1_y,landmark0_x,landmark0_y,"
HEADER += "landmark1_x,landmark1_y,zone_x,zone_y,zone_r"
ROW = "0,0.5,-1,0,0.25,0,,,0,0,0.3"


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "tasks").write_bytes(text.encode(encoding))
    return read_tasks(tmp_path / "tasks", selfplay.envs.make("landmarks", agents=2))


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (json.dumps([TASK]), "utf-8"),
        (f"My tasks; a title\n\n{HEADER},Remarks\n{ROW},hard", "utf-8"),
        (f"Landmark tasks\nlimit\n{HEADER}\n{ROW}".replace(",", ";").replace(".", ","), "utf-8"),
        (f"{HEADER},limit\n{ROW},50.000", "utf-8"),
        (json.dumps({"tasks": [TASK | {"name": "ünï"}]}), "utf-16"),
        (f"{HEADER}\r\n{ROW}\r\n,,,\r\n", "utf-8-sig"),
        (f"sep=;\n{HEADER}\n{ROW}".replace(",", ";").replace(".", ","), "utf-8"),
        (f"{HEADER.upper().replace('_', ' ')}\r{ROW}".replace(",", "\t"), "utf-16"),
        (f'\nname, {HEADER.replace(",", " , ")},\n"a, b", {ROW.replace("-", "−")},\n\n', "utf-8"),
    ],
)
def test_a_task_file_reads_the_same_however_it_was_saved(text, encoding, tmp_path):
    expected = selfplay.envs.make("landmarks", agents=2).task(TASK)
    assert_same_state(vars(read(tmp_path, text, encoding)), vars(expected))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"{HEADER}\n{ROW}\n{ROW.replace('0.5', 'half')}", "row 3: start0_y: expected a number"),
        (f"{HEADER}\n{ROW.replace('0.25', '')}", "row 2: landmark0_x: missing"),
        (f"{HEADER}\n{ROW.replace('-1', '-7')}", "row 2: starts: .* outside"),
        (f"{HEADER}\n{ROW.replace('0.3', '0')}", "row 2: zone: the radius"),
        (f"{HEADER}\n{ROW},4", "row 2: '4' stands in column 12"),
        (f"{HEADER},limt\n{ROW},9", "unknown column 'limt'"),
        (f"{HEADER},limit\n{ROW},1.000", "row 2: limit: '1.000' is ambiguous.* 1 or 1000"),
        (f'{HEADER},limit\n{ROW},"1,000"', "ambiguous"),
        (f"{HEADER}\n{ROW}".replace(",", ";").replace(".", ",").replace("-1", "-1.000"), "ambig"),
        (ROW, "no row names the columns"),
        (f"{HEADER},zone_radius\n{ROW}", "appears 2 times"),
        (HEADER, "no task"),
        (json.dumps([TASK, TASK | {"starts": [[0, 0]]}]), "task 2: starts: expected 2 pairs"),
        (json.dumps([TASK | {"zones": 1}]), "task 1: zones: unknown field"),
        (json.dumps([TASK | {"zone": [0, float("nan"), 1]}]), "task 1: zone: expected"),
        ("[{", "line 1"),
    ],
)
def test_a_bad_task_is_named_by_row_and_field(text, message, tmp_path):
    with pytest.raises(selfplay.UserError, match=message):
        read(tmp_path, text)


def test_ignored_columns_are_named(tmp_path, caplog):
    assert read(tmp_path, f"name,{HEADER},max_steps,who\na,{ROW},9,me").limit == [50]
    assert "ignored: 'max_steps', 'who'." in caplog.text


@pytest.mark.parametrize(
    "text", [f"{HEADER}\n" + f"{ROW}\n" * 4, json.dumps({"tasks": [TASK] * 4})]
)
def test_too_many_tasks_are_refused_before_any_is_built(text, tmp_path, monkeypatch):
    monkeypatch.setattr(task_files, "MOST_TASKS", 4)
    assert len(read(tmp_path, text)) == 4
    monkeypatch.setattr(task_files, "MOST_TASKS", 3)
    with pytest.raises(selfplay.UserError, match="more than 3 tasks"):
        read_tasks(tmp_path / "tasks", world=None)


def test_each_task_counts_once_and_failures_are_split_by_phase(run, tmp_path):
    here = {"starts": [[0, 0]] * 3, "limit": 1}
    tasks = [here | {"landmarks": [[0, 0]], "zone": [0, 0, 0.3]}] * 6
    tasks += [here | {"landmarks": [[1, 1]], "zone": [0, 0, 0.3]}] * 3
    tasks += [here | {"landmarks": [[0, 0]], "zone": [1, 1, 0.3], "limit": 3}]
    (tmp_path / "tasks.json").write_text(json.dumps(tasks))
    for found in analysis.evaluate(run.path, tmp_path / "tasks.json")["learners"]:
        assert (found["success"], found["time_to_solve"], found["worst_tenth"]) == (0.6, 1, 0)
        assert found["success_interval"] == pytest.approx([0.3127, 0.8318], abs=1e-4)  # Wilson's
        assert found["failures"] == {"landmarks": 0.75, "zone": 0.25}


def test_evaluation_on_other_tasks_and_worlds(run):
    test, rooms = (analysis.evaluate(run.path, env=env) for env in (None, "rooms"))
    assert test["success"] != run.summary["success"]
    assert test["success"] == pytest.approx(run.summary["success"], abs=0.12)
    assert max(rooms["success"]) < min(test["success"]) / 2
    with pytest.raises(selfplay.UserError, match="obs_size is 18, and landmarks's is 29"):
        analysis.evaluate(run.path, env="spread")


def test_frames_are_tidy(run):
    last = run.tasks[run.tasks["step"] == run.summary["steps"]]
    assert len(last) == 2 * 128
    assert not last.duplicated(["task", "learner"]).any()
    hers = last["source"].isin(["alice", "random"])
    assert (last["set_time"] < last["alice_time"])[hers].all()
    assert last["alice_time"][~hers].isna().all()
    assert (last["solved"] == (last["return"] == 1)).all()
    assert len(run.landmarks) == run.tasks.query("learner == 0")["landmarks"].sum()
    assert curriculum.diversity(run).query("source == 'target'")["diversity"].between(24, 36).all()
    matrix = curriculum.progress_matrix(run)
    assert matrix["target"].iloc[0] < 0.4 < 0.6 < matrix["target"].iloc[-1]


def test_the_interquartile_mean_and_its_interval():
    assert iqm(np.array([0, 1, 2, 3, 4, 5, 6, 1000])) == 3.5
    middle, low, high = with_interval(np.random.default_rng(0).normal(size=(100, 1)))
    assert low < middle < high
    assert high - low == pytest.approx(2 * 1.96 * 1.09 / 10, rel=0.3)


def test_runs_are_grouped_by_the_settings_that_differ(tmp_path):
    source = train(tmp_path / "source", learners=2, steps=1).path
    for lr, seed, scores in (
        (1, 0, [0.9, 1]),
        (1, 1, [0.5, 0.9]),
        (1, 2, [0.1, 0.2]),
        (2, 0, [0, 0]),
    ):
        folder = shutil.copytree(source, tmp_path / f"<i>all/{lr}-{seed}")
        (folder / "config.toml").write_text(
            f"learners = 2\nseed = {seed}\nppo.lr = {lr}\nenv = '$<b>{lr}^^$'"
            f"\nsteps = {seed + 1}\nq.lr = {seed}"  # neither makes another experiment
        )
        rows = [
            (100 * t, t, k, 0, score - 0.1 * k, 0)
            for t, score in enumerate([0.1, *scores])
            for k in (0, 1)
        ]
        pd.DataFrame(rows, columns=list(analysis.load_run(source).evaluations)).to_csv(
            folder / "evaluations.csv", index=False
        )
    shutil.copytree(folder, tmp_path / "<i>all/a copy, which is no second seed")
    table = analysis.compare(analysis.find_runs(tmp_path / "<i>all")).table(threshold=0.8)
    assert table["group"].tolist() == ["env=$<b>1^^$, ppo.lr=1.0", "env=$<b>2^^$, ppo.lr=2.0"]
    assert table[["runs", "reached", "steps_to", "fewest"]].to_numpy().tolist() == [
        [3, 2, 200, 100],
        [1, 0, np.inf, np.inf],
    ]
    assert table["iqm"][0] == pytest.approx(0.65)
    page = analysis.report(tmp_path / "<i>all", threshold=0.8).read_text()
    assert "2 of 3" in page
    assert not re.search("<[bi]>", page)


@pytest.mark.parametrize(
    ("changes", "figures"),
    [
        ({}, 6),
        ({"env": "spread"}, 5),
        ({"env": "smac:3m", "curriculum": "selfplay"}, 5),
        ({"env": "smac-landmarks:3m", "algo": "qmix"}, 6),
    ],
)
def test_every_world_can_be_evaluated_drawn_and_reported(changes, figures, tmp_path):
    run = train(tmp_path, **changes)
    with (tmp_path / "evaluations.csv").open("a") as log:
        log.write("9999,1.0,0,12")  # as a run that is still going may leave it
    (tmp_path / "summary.json").write_text(json.dumps(run.summary | {"finished": False}))
    page = analysis.report(tmp_path).read_text()
    assert page.count('src="data:image/png') == page.count("src=") == figures
    assert "9,999" not in page
    assert sum(analysis.evaluate(tmp_path)["learners"][0]["failures"].values()) == pytest.approx(1)
    with Image.open(analysis.render(tmp_path)) as gif:
        assert gif.n_frames > 10
        assert gif.width == 2 * 220


@pytest.mark.parametrize(
    "path", sorted(ROOT.glob("experiments/notebooks/*.ipynb")), ids=lambda path: path.stem
)
def test_a_notebook_runs(path, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    notebook = nbformat.read(path, 4)
    [settings] = [cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", [])]
    settings.source += "\nSTEPS, SEEDS = 30_000, [0]"
    nbclient.execute(notebook, cwd=tmp_path, timeout=300)
    assert any(
        "image/png" in output.get("data", {})
        for cell in notebook.cells
        for output in cell.get("outputs", [])
    )
