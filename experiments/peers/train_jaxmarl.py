"""Train with one of JaxMARL's own baselines: train_jaxmarl.py CHECKOUT SCRIPT CONFIG CHANGES

Its logging callback is taken out, which lets JAX cache the compiled program in the current folder.
So progress is printed at the end, with how long `ago` each update finished at an even pace.
"""

import json
import runpy
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import jax.experimental
import numpy as np
from omegaconf import OmegaConf

checkout, script, defaults, changes = sys.argv[1:]
script = Path(checkout, "baselines", script)
config = OmegaConf.to_container(OmegaConf.load(script.parent / "config" / defaults))
config |= json.loads(changes)
sys.modules["wandb"], jax.experimental.io_callback = SimpleNamespace(), lambda *_: None
jax.config.update("jax_compilation_cache_dir", "jax-cache")

key = jax.random.PRNGKey(config["SEED"])
train = jax.jit(runpy.run_path(str(script))["make_train"](config)).lower(key).compile()
start = time.perf_counter()
metrics = jax.block_until_ready(train(key)).get("metrics", {})
seconds, updates = time.perf_counter() - start, int(config["NUM_UPDATES"])
# An episode's return shows in the log during the next one.
returns = np.array(metrics.get("returned_episode_returns", np.zeros(updates)))
for done, score in enumerate([-np.inf, *returns[1:], returns[-1]]):
    step, ago = done * config["NUM_ENVS"] * config["NUM_STEPS"], seconds * (1 - done / updates)
    print(f"step={step} ago={ago} learner0/training_return={score}")
sys.stdout.flush()
