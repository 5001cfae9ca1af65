"""How fast we train, beside peers at equal settings, and how soon. `speed.py` runs this."""

import functools
import json
import subprocess
import tempfile

from experiments.timing import command, holds, timed

WINDOW = 4  # seconds of steady training that are timed
RETURN = "learner0/training_return"  # of the episodes that it trains on, as JaxMARL reports it
EACH_EPISODE = 1 / 25  # one update for each episode, as in EPyMARL

# Our settings in each race. The peers' match them.
ADAM = {"ppo.optimiser": "adam"}
IPPO = {"algo": "ippo", "worlds": 256, "ppo.hidden": 64, "ppo.minibatches": 4, "ppo.gamma": 0.9}
IPPO |= ADAM | {"ppo.epochs": 2, "ppo.lr": 0.003, "ppo.entropy": 0.01}
MAPPO = ADAM | {"ppo.hidden": 128, "ppo.minibatches": 1, "ppo.epochs": 4}
QMIX = {"algo": "qmix", "worlds": 32, "q.updates_per_step": EACH_EPISODE, "q.learning_starts": 0}
MADDPG = {"algo": "maddpg", "worlds": 32, "maddpg.hidden": 128, "maddpg.batch": 800}
MADDPG |= {"maddpg.updates_per_step": EACH_EPISODE, "maddpg.learning_starts": 0}
# 640 battles last about as many steps as JaxMARL's batch of 128 × 128.
BATTLE = {"env": "smac:3m", "worlds": 640, "ppo.recurrent": True, "ppo.hidden": 128}
BATTLE |= ADAM | {"ppo.minibatches": 4, "ppo.epochs": 4}
WORK = {
    "IPPO": IPPO,
    "Recurrent MAPPO on 3m": BATTLE,
    "MAPPO, 10 worlds": MAPPO | {"worlds": 10},
    "MAPPO, 240 worlds": MAPPO | {"worlds": 240},
    "Recurrent QMIX": QMIX | {"q.td_lambda": 0},
    "MADDPG, one value for the team": MADDPG | {"maddpg.joint_critic": True},  # as in BenchMARL
    "MADDPG, a value for each agent": MADDPG,  # as in EPyMARL
}
WORK = {name: {"env": "spread"} | settings for name, settings in WORK.items()}

JAX_IPPO = {"NUM_ENVS": 256, "NUM_STEPS": 25, "UPDATE_EPOCHS": 2, "LR": 3e-3, "GAMMA": 0.9}
JAX_IPPO |= {"ACTIVATION": "relu", "TOTAL_TIMESTEPS": 640_000}
JAX_BATTLE = {"MAP_NAME": "3m", "TOTAL_TIMESTEPS": 2 * 128 * 128}
# The quickest that each side was found to reach a return of −31.
JAX_TUNED = JAX_IPPO | {"LR": 4e-3, "ANNEAL_LR": False, "NUM_MINIBATCHES": 8, "GAMMA": 0.8}
JAX_TUNED |= {"GAE_LAMBDA": 1.0, "TOTAL_TIMESTEPS": 4_500_000}
OURS_TUNED = WORK["IPPO"] | {"worlds": 128, "ppo.gamma": 0.8, "ppo.lr": 0.008}
OURS_TUNED |= {"eval_every": 25_000, "eval_tasks": 1}


def ours(settings, folder, enough, **options):
    flags = [
        word
        for name, value in settings.items()
        for word in [f"--{name}", value][: 1 if value is True else 2]
    ]
    return timed(command("run", *flags, "--out", tempfile.mkdtemp(dir=folder)), enough, **options)


def jaxmarl(peers, folder, settings):
    files = ("IPPO/ippo_ff_mpe.py", "ippo_ff_mpe.yaml")
    if "MAP_NAME" in settings:
        files = ("MAPPO/mappo_rnn_smax.py", "mappo_homogenous_rnn_smax.yaml")
    words = peers.command("train_jaxmarl", peers.jaxmarl, *files, json.dumps(settings))
    return timed(words, cwd=folder)


def steady(progress):
    return len(progress) > 2 and progress[-1]["at"] - progress[1]["at"] > WINDOW


def speeds(peers, folder):
    """Each race's name, with the steps per second of each side."""

    def pace(script, *words):
        """With one thread or two, whichever suits the peer."""
        lines = (peers.command(script, *words, threads) for threads in (1, 2))
        return max(
            timed(line, steady, cwd=folder, stderr=subprocess.DEVNULL).pace() for line in lines
        )

    def both(algo, worlds, hidden):
        changes = json.dumps({"use_rnn": algo == "qmix"})
        epymarl = pace("train_epymarl", peers.epymarl, algo, changes)
        return {"benchmarl": pace("train_benchmarl", algo, worlds, hidden), "epymarl": epymarl}

    theirs = [
        lambda: {"jaxmarl": jaxmarl(peers, folder, JAX_IPPO).pace(0)},
        lambda: {"jaxmarl": jaxmarl(peers, folder, JAX_BATTLE).pace(0)},
        lambda: both("mappo", 10, 128),
        lambda: {"benchmarl": pace("train_benchmarl", "mappo", 240, 128)},
        lambda: both("qmix", 32, 64),
        *[functools.cache(lambda: both("maddpg", 32, 128))] * 2,
    ]
    every = (200_000, 15_000, 25_000, 60_000, 4000, 3200, 3200)  # about a second
    for (name, settings), peer, steps in zip(WORK.items(), theirs, every, strict=True):
        own = ours(settings | {"eval_every": steps, "eval_tasks": 1}, folder, steady)
        yield name, {"ours": own.pace()} | peer()


def launches(peers, folder, seed):
    """Each race's name, with the seconds that each side takes from launch."""

    def until(name, level, settings):
        run = ours(settings | {"seed": seed}, folder, lambda p: holds(p[-1], name, level))
        return run.reached(name, level)

    theirs = jaxmarl(peers, folder, JAX_TUNED | {"SEED": seed}).reached(RETURN, -31)
    yield "A return of −31 on `spread`", {"ours": until(RETURN, -31, OURS_TUNED), "jaxmarl": theirs}
