"""Train EPyMARL on mpe2's spread, with no tests: train_epymarl.py CHECKOUT ALGO CHANGES THREADS"""

import json
import logging
import sys
from pathlib import Path
from types import SimpleNamespace

import gymnasium
import torch
import yaml
from mpe2 import simple_spread_v4

checkout, algo, changes, threads = sys.argv[1:]
source = Path(checkout, "src")
sys.path.insert(0, str(source))
sys.modules["smaclite"] = SimpleNamespace()  # it is imported, and not used
sys.modules["pettingzoo.mpe.spread"] = simple_spread_v4  # MPE has left PettingZoo
torch.set_num_threads(int(threads))

from run import args_sanity_check, run_sequential  # noqa: E402

# Its wrapper fails once PettingZoo's own limit is reached, so that limit is set one step later.
spread = {"lib_name": "mpe", "env_name": "spread", "max_cycles": 26}
gymnasium.register("spread", "envs.pz_wrapper:PettingZooWrapper", kwargs=spread)


class Progress:
    console_logger = logging.getLogger()

    def log_stat(self, name, value, step):
        if name == "grad_norm" or name.endswith("agent_grad_norm"):
            print(f"step={step}", flush=True)

    def print_recent_stats(self):
        pass


config = {}
for name in ("default", "envs/gymma", f"algs/{algo}"):
    config |= yaml.safe_load((source / "config" / f"{name}.yaml").read_text())
config["env_args"] |= {"key": "spread", "time_limit": 25, "seed": 0}
config |= {"device": "cpu", "use_cuda": False, "test_nepisode": 1, "test_interval": 10**9}
config |= {"learner_log_interval": 250} | json.loads(changes)
run_sequential(SimpleNamespace(**args_sanity_check(config, logging)), Progress())
