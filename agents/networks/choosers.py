"""Running a recurrent actor only until each agent's last choice, so not for a battle's dead."""

import numpy as np
import torch
from torch import Tensor

from selfplay.agents.distributions import count_available
from selfplay.agents.episodes import step_indices
from selfplay.agents.kernels import usable
from selfplay.agents.networks.encoders import FirstLayer
from selfplay.agents.networks.sets import SetEncoder
from selfplay.agents.networks.trunk import Trunk
from selfplay.agents.perceptron import is_hooked
from selfplay.agents.rows import Rows

WORTH = 0.9  # with a greater share to run, gathering the rows costs about what it saves


def outputs_for_choosers(trunk: Trunk, batch: Rows) -> Tensor:
    """`trunk`'s outputs, or zeros where the only available action is certain anyway."""
    obs, lengths = batch["obs"], batch.episode_lengths
    if usable(obs) and not batch.fixed:
        choosing = (count_available(batch["available"]) != 1).numpy()
        rows, lives = _until_last_choice(choosing, lengths)
        if 0 < len(rows) < WORTH * choosing.size and _keeps_agents_apart(trunk, obs[:2]):
            outputs = trunk(obs.flatten(0, 1).index_select(0, rows)[:, None], lives)[:, 0]
            blank = outputs.new_zeros(choosing.size, outputs.shape[1])
            return blank.index_copy_(0, rows, outputs).unflatten(0, choosing.shape)
    return trunk(obs, lengths)


def _until_last_choice(choosing: np.ndarray, lengths: np.ndarray) -> tuple[Tensor, np.ndarray]:
    """Each agent's part of each episode as one of its own: the rows of M × N, and the lengths."""
    agents, starts, (time, _) = choosing.shape[1], lengths.cumsum() - lengths, step_indices(lengths)
    lives = np.maximum.reduceat(choosing * (time[:, None] + 1), starts).ravel()
    firsts = (agents * starts[:, None] + np.arange(agents)).ravel()
    time, life = step_indices(lives)
    return torch.from_numpy(firsts[life] + agents * time), lives[lives > 0]


@torch.no_grad()
def _keeps_agents_apart(trunk: Trunk, obs: Tensor) -> bool:
    """A user's encoder or edit may let agents talk, and a hook may count them."""
    if type(trunk.embed) not in (FirstLayer, SetEncoder) or any(map(is_hooked, trunk.modules())):
        return False
    steps, agents, size = obs.shape
    obs = obs + torch.arange(agents)[:, None] / agents  # so that no two agents see the same
    together = trunk(obs, np.array([steps])).transpose(0, 1)
    apart = trunk(obs.transpose(0, 1).reshape(-1, 1, size), np.full(agents, steps))
    return bool((together - apart.view_as(together)).abs().max() <= 1e-5 * together.abs().max())
