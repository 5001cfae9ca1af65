import dataclasses
import os
import subprocess
import sys
from pathlib import Path

import numpy as np

import selfplay
from selfplay.config import usage
from selfplay.config.schema import flattened, overridden
from selfplay.storage.folder import RunFolder

ROOT = Path(__file__).parent.parent
TINY = {"steps": 4000, "worlds": 16, "eval_every": 1000, "eval_tasks": 16, "teaching.warmup": 500}
for section in ("q", "maddpg", "bicnet", "maac"):
    TINY |= {f"{section}.learning_starts": 100, f"{section}.replay_mb": 1, f"{section}.batch": 16}
FEW_UPDATES = {f"{each}.minibatches": 2 for each in ("ppo", "alice", "stop", "a2c", "liir")}
FEW_UPDATES |= {f"{each}.epochs": 1 for each in ("ppo", "alice", "stop")}
TINY |= FEW_UPDATES | {"threads": 1}
# For a tiny run that has to learn something.
USUAL_UPDATES = {name: flattened(selfplay.Config())[name] for name in FEW_UPDATES}


def tiny(out=None, **changes):
    """A config that trains in a moment. In a name, __ stands for a dot."""
    dotted = {name.replace("__", "."): value for name, value in changes.items()}
    config = overridden(selfplay.Config(out=out), TINY | dotted)
    # A run refuses settings that it does not read.
    own_reward = ("spread", "smac:", "smacv2:", "sc2:", "pettingzoo:", "gymnasium:")
    untaught = config.env.startswith(own_reward) and not config.env_args.get("sparse")
    curriculum = config.curriculum or ("none" if untaught else None)
    read = usage.read_settings(dataclasses.replace(config, curriculum=curriculum), importing=True)
    idle = (TINY.keys() - read.keys() - dotted.keys()) | (
        dotted.keys() - usage.read_settings(config).keys()
    )
    return usage.reset(config, idle & flattened(config).keys())


def train(out, **changes):
    return selfplay.train(tiny(out, **changes), quiet=True)


def launch(verb, *flags, **options):
    line = [sys.executable, "-m", f"selfplay.{verb}", *map(str, flags)]
    env = os.environ | {"PYTHONPATH": str(ROOT)}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(line, env=env, text=True, **pipes, **options)


def leaves(state, key=""):
    if isinstance(state, dict):
        return {
            k: v for name, inner in state.items() for k, v in leaves(inner, f"{key}/{name}").items()
        }
    return {key: np.array(state.numpy(force=True) if hasattr(state, "numpy") else state)}


def assert_same_state(first, second):
    np.testing.assert_equal(leaves(first), leaves(second))


def assert_same_run(first, second):
    """The same weights, curriculum and logs, apart from timings."""
    runs = [selfplay.analysis.load_run(path) for path in (first, second)]
    states = [RunFolder(run.path).checkpoint() for run in runs]
    for part in ("learners", "curriculum", "counts"):
        assert_same_state(*(state[part] for state in states))
    one, other = (run.evaluations.drop(columns="seconds") for run in runs)
    assert one.equals(other)
    one, other = (r.metrics[~r.metrics["name"].str.startswith("speed/")].to_numpy() for r in runs)
    np.testing.assert_equal(one, other)
    assert_same_state(*(dict(enumerate(run.stages)) for run in runs))


def random_actions(world, step, rng):
    if world.spec.bounds is not None:
        return rng.uniform(*world.spec.bounds, step.available.shape)
    return (rng.random(step.available.shape) * step.available).argmax(-1)


def duel(enemy):
    """The text of a small SMAC map."""
    return f"""limit = 20
ground = [[[2, 7], [30, 25]]]
goal = [9, 16]
allies = [{{ unit = "marine", count = 2, at = [9, 16] }}]
enemies = [{{ unit = "{enemy}", count = 1, at = [13, 16] }}]
"""
