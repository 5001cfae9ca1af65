"""Using what a team learned with a team of another size."""

import copy
import dataclasses
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from selfplay.agents import layout
from selfplay.agents.base import Learner, Saved, Spaces, TorchPolicy
from selfplay.agents.episodes import Episodes
from selfplay.agents.networks.encoders import FirstLayer, NearestFirst
from selfplay.agents.networks.normalisers import RunningScale
from selfplay.agents.networks.policy import SharedPolicy
from selfplay.agents.networks.sets import SetEncoder
from selfplay.agents.optimiser import WithTarget


class Refitted(nn.Module):
    """Cuts each list of entities to the rows that a network was trained with, or pads it."""

    index: Tensor

    def __init__(self, trained: Spaces, spaces: Spaces) -> None:
        super().__init__()
        self.sort = NearestFirst(spaces)
        self.register_buffer("index", torch.as_tensor(layout.columns(spaces, trained)), False)

    def forward(self, obs: Tensor) -> Tensor:
        return pad(self.sort(obs), (0, 1)).index_select(-1, self.index)


def for_spaces(policy: TorchPolicy, trained: Spaces, spaces: Spaces) -> TorchPolicy:
    """A policy with the same weights, not copies, that acts in `spaces`, or else a ValueError."""
    shared = {id(each): each for each in (*policy.parameters(), *policy.buffers())}
    resized = copy.deepcopy(policy, shared)
    resized.agents = spaces.agents
    if layout.same_view(trained, spaces):
        return resized
    if not isinstance(resized, SharedPolicy):
        raise ValueError(f"{type(policy).__name__} acts only on the observations that it learned")
    sets = any(isinstance(module, SetEncoder) for module in policy.modules())
    layout.refuse_unlike(trained, spaces, any_order=sets)
    resized.actions = spaces.actions
    with resized.device:
        resized.prepare = NearestFirst(spaces) if sets else Refitted(trained, spaces)
        for module in resized.modules() if sets else ():
            if callable(lay_out := getattr(module, "lay_out", None)):
                lay_out(spaces)
    return resized


def episodes_for(episodes: Episodes, spaces: Spaces, trained: Spaces) -> Episodes:
    """Episodes played in `spaces`, as a learner that was made for `trained` can learn from them."""
    if layout.same_view(trained, spaces):
        return episodes
    layout.refuse_unlike(trained, spaces, any_order=False)
    if not all(ordered for *_, ordered in spaces.entities):
        raise ValueError("a learner's lists can change length only if they come nearest first")
    obs, columns = episodes.obs, layout.columns(spaces, trained)
    if isinstance(obs, Tensor):
        obs = pad(obs, (0, 1))[..., columns]
    else:
        obs = np.pad(obs, [(0, 0)] * 3 + [(0, 1)]).take(columns, -1)
    return dataclasses.replace(episodes, obs=obs)


@torch.no_grad()
def carry_over(source: Learner, trained: Spaces, learner: Learner, spaces: Spaces) -> None:
    """Give a new learner the weights of one of the same design that was made for other spaces.

    Its policy then acts as `for_spaces` would. A critic's or mixer's layer whose shape depends on
    the state or the team stays as it is.
    """
    for_spaces(source.policy, trained, spaces)  # to refuse what cannot act there
    acting = set(learner.policy.modules())
    for old, new in zip(_networks(source), _networks(learner), strict=True):
        theirs = dict(old.named_modules())
        for name, module in new.named_modules():
            known = theirs.get(name)
            if isinstance(module, RunningScale) and isinstance(known, RunningScale):
                if known.size == module.size:
                    module.load_state_dict(known.state_dict())
            elif isinstance(module, FirstLayer) and isinstance(known, FirstLayer):
                _carry_first_layer(known, trained, module, spaces)
            elif known is not None:
                given, own = _tensors(known), _tensors(module)
                if [each.shape for each in given] == [each.shape for each in own]:
                    for weight, learned in zip(own, given, strict=True):
                        weight.copy_(learned)
                elif module in acting:
                    raise ValueError(f"the shape of its layer {name} depends on the team's size")


def _carry_first_layer(old: nn.Linear, trained: Spaces, new: nn.Linear, spaces: Spaces) -> None:
    """New rows of a list have no weight at first, and agents take the old numbers in turn."""
    seen, rest = old.weight[:, : trained.obs_size], old.weight[:, trained.obs_size :]
    new.weight[:, : spaces.obs_size] = pad(seen, (0, 1))[:, layout.columns(trained, spaces)]
    new.bias.copy_(old.bias)
    wanted, before_ids = new.in_features - spaces.obs_size, rest.shape[1] - trained.agents
    if wanted == rest.shape[1]:
        new.weight[:, spaces.obs_size :] = rest
    elif wanted == before_ids + spaces.agents:
        ids = rest[:, before_ids + np.arange(spaces.agents) % trained.agents]
        new.weight[:, spaces.obs_size :] = torch.cat([rest[:, :before_ids], ids], 1)


def _tensors(module: nn.Module) -> list[Tensor]:
    return [*module.parameters(recurse=False), *module.buffers(recurse=False)]


def _networks(holder: object) -> Iterator[nn.Module]:
    for part in vars(holder).values():
        if isinstance(part, nn.Module):
            yield part
        elif isinstance(part, WithTarget):
            yield from (part.online, part.target)
        else:  # such as MADDPG's list of sub-policies
            for each in part if isinstance(part, list) else [part]:
                yield from _networks(each) if isinstance(each, Saved) else ()
