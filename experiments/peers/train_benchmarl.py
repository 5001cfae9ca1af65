"""Train BenchMARL on VMAS's spread, with no logging: train_benchmarl.py ALGO WORLDS HIDDEN THREADS

MAPPO makes 4 passes over each batch. The others replay 32 episodes' worth for each episode played.
"""

import sys

import torch
from benchmarl import algorithms
from benchmarl.environments import VmasTask
from benchmarl.experiment import Callback, Experiment, ExperimentConfig
from benchmarl.models import GruConfig, MlpConfig

EPISODE = 25
algo, (worlds, hidden, threads) = sys.argv[1], map(int, sys.argv[2:])
torch.set_num_threads(threads)


class Progress(Callback):
    def on_train_end(self, training_td, group):
        print(f"step={self.experiment.total_frames}", flush=True)


config, task = ExperimentConfig.get_from_yaml(), VmasTask.SIMPLE_SPREAD.get_from_yaml()
task.config["max_steps"] = EPISODE
config.evaluation = config.create_json = config.prefer_continuous_actions = False
config.loggers, config.save_folder = [], "."
config.on_policy_n_envs_per_worker = config.off_policy_n_envs_per_worker = worlds
config.on_policy_collected_frames_per_batch = config.on_policy_minibatch_size = worlds * EPISODE
config.off_policy_collected_frames_per_batch = worlds * EPISODE
config.on_policy_n_minibatch_iters, config.off_policy_n_optimizer_steps = 4, worlds
config.off_policy_train_batch_size, config.off_policy_memory_size = 32 * EPISODE, 100_000
model = MlpConfig([hidden, hidden], torch.nn.Linear, torch.nn.ReLU)
if algo == "qmix":
    model = GruConfig.get_from_yaml()
    model.hidden_size, model.mlp_num_cells = hidden, []
algorithm = getattr(algorithms, f"{algo.capitalize()}Config").get_from_yaml()
Experiment(task, algorithm, model, 0, config, callbacks=[Progress()]).run()
