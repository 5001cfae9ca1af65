"""A policy as ONNX."""

import importlib.util
import logging
import os
import warnings
from pathlib import Path

import torch

from selfplay.agents.base import Spaces, TorchPolicy
from selfplay.agents.perceptron import layer_by_layer
from selfplay.agents.resizing import for_spaces
from selfplay.agents.threads import one_thread_each
from selfplay.analysis.outputs import MARK, destination
from selfplay.engine.spaces import spec_with
from selfplay.errors import UserError, blamed_on_user
from selfplay.policies import load_trained
from selfplay.storage.bundles import write_atomically
from selfplay.storage.folder import RunFolder


@one_thread_each()
def export(
    path: str | os.PathLike[str],
    out: str | os.PathLike[str] | None = None,
    learner: int = 0,
    agents: int | None = None,
) -> Path:
    """Write a learner's greedy policy, by default into the run's folder, and return its path.

    With `agents`, it takes the observations of a team of that size.
    """
    if not importlib.util.find_spec("onnxscript"):
        raise UserError('export needs an extra: in the repository, pip install -e ".[export]"')
    trained = load_trained(path)
    policy, spec, name = trained.policy(learner), trained.spec, f"learner{learner}"
    if agents is not None:
        spec, name = spec_with(RunFolder(path), agents), f"{name}-{agents}-agents"
        with blamed_on_user(f"this run cannot act with {agents} agents: "):
            policy = for_spaces(policy, trained.spec, spec)
    target = destination(out, Path(path), f"{name}.onnx")
    write_atomically(target, as_onnx(policy, spec))
    return target


def as_onnx(policy: TorchPolicy, spaces: Spaces) -> bytes:
    """Inputs obs, available and memory, and outputs actions and next_memory, for any batch size."""
    team = (2, spaces.agents)
    example = (
        torch.zeros(*team, spaces.obs_size),
        torch.ones(*team, spaces.actions, dtype=torch.bool),
    )
    worlds = {0: torch.export.Dim("worlds")}
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # it lists operators that we do not use
    with warnings.catch_warnings(action="ignore"), layer_by_layer():
        program = torch.onnx.export(
            policy.eval(),
            (*example, torch.zeros(*team, policy.memory_size)),
            input_names=["obs", "available", "memory"],
            output_names=["actions", "next_memory"],
            dynamic_shapes=[worlds] * 3,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    model.doc_string = MARK
    for node in model.graph.node:
        del node.metadata_props[:]  # stack traces, which would give away the user's paths
    return model.SerializeToString()
