"""From episodes to the minibatches of an on-policy learner."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import mse_loss

from selfplay.agents.base import weighted_mean
from selfplay.agents.data.padded import PaddedMinibatches
from selfplay.agents.distributions import Choice, count_available
from selfplay.agents.episodes import Episodes, step_indices
from selfplay.agents.networks.actor import Actor
from selfplay.agents.networks.critic import Critic
from selfplay.agents.networks.decomposition import Decomposition
from selfplay.agents.returns import lambda_returns
from selfplay.agents.rows import Rows
from selfplay.agents.settings import OnPolicySettings
from selfplay.agents.steps import Named, Steps


def rows_of(actor: Actor, episodes: Episodes, observe: bool = False) -> Rows:
    """Unpadded episodes as the actor sees them. `acting`, [M, N], is 1 at each real choice.

    To `observe` them moves the actor's scales first, after which it judges its actions anew.
    """
    episodes = episodes.near(actor.device)
    rows = Rows.of(episodes.unpadded(keep_bytes=True), episodes.length + 1)
    acting = rows["alive"] & (rows["left"] > 0)[:, None]
    if isinstance(actor.distribution, Choice):
        acting &= count_available(rows["available"]) > 1
    rows = rows.but(obs=actor.prepare(rows["obs"]), acting=acting.float())
    rows.view, rows.fixed = actor.scales.view, episodes.in_tensors
    if observe:
        actor.scales.observe(rows)
    return with_log_prob(actor, rows) if episodes.log_prob is None or actor.scales.on else rows


@torch.no_grad()
def with_log_prob(actor: Actor, rows: Rows) -> Rows:
    return rows.but(log_prob=actor.evaluate(rows)[0])


def demonstration_rows(
    actor: Actor, demonstrations: Episodes | None, episodes: Episodes, cloning: float
) -> Rows | None:
    """With the weight of cloning for an `advantage`. It fades as the learner fails less.

    A teacher's path is a detour for a learner that succeeds.
    """
    if not demonstrations or not cloning:
        return None
    # Ratios are to this actor, whoever played them.
    rows = rows_of(actor, dataclasses.replace(demonstrations, log_prob=None))
    weight = cloning * (len(demonstrations) / len(episodes)) ** 2
    return rows.but(advantage=weight * rows["acting"])


class Estimates(NamedTuple):
    advantage: Tensor  # [M, N] by GAE, normalised, and differentiable in the reward
    target: Tensor  # for the critic, on its own scale
    explained_variance: Tensor  # 1 − Var(return − value) / Var(return), or 0 if returns are equal


def estimate(critic: Critic, rows: Rows, reward: Tensor, settings: OnPolicySettings) -> Estimates:
    """This also moves the critic's scale. A central critic values the team's mean reward."""
    mean, std = critic.scale.mean_and_std()
    with torch.no_grad():
        value = mean + std * critic(rows)
    reward = reward.mean(1, keepdim=True) if critic.central else reward
    returns = lambda_returns(rows, reward, value, settings.gamma, settings.gae_lambda)
    advantage, real = returns - value, rows.real_steps()
    seen, missed = (each.detach().index_select(0, real) for each in (returns, advantage))
    total, unexplained = (each.var(correction=0) for each in (seen, missed))
    critic.scale.observe(seen)
    mean, std = critic.scale.mean_and_std()

    acting = rows["acting"]
    advantage = advantage.expand_as(acting) - weighted_mean(advantage.expand_as(acting), acting)
    advantage = advantage / (weighted_mean(advantage.detach().square(), acting).sqrt() + 1e-6)
    target = (returns.detach() - mean) / std
    return Estimates(advantage, target, torch.where(total == 0, 0, 1 - unexplained / total))


def with_targets(
    actor: Actor,
    critic: Critic,
    episodes: Episodes,
    settings: OnPolicySettings,
    decomposition: Decomposition | None = None,
) -> tuple[Rows, Tensor]:
    """Rows with their `advantage` and `target`, and the variance that the critic explains."""
    rows = rows_of(actor, episodes, observe=True)
    reward = decomposition.rewards(rows) if decomposition else rows["reward"]
    advantage, target, explained = estimate(critic, rows, reward, settings)
    return rows.but(advantage=advantage, target=target), explained


def squared_error(found: Tensor, wanted: Tensor, own: Rows) -> Tensor:
    """The mean over a minibatch's own steps, [M, n], but for any padding."""
    if not own.fixed:
        return mse_loss(found, wanted)
    return weighted_mean(mse_loss(found, wanted, reduction="none"), own["real"][:, None])


def minibatches(
    own: Rows, demos: Rows | None, whole: bool = False, views: Rows | None = None
) -> Minibatches | PaddedMinibatches:
    return (PaddedMinibatches if own.fixed else Minibatches)(own, demos, whole, views)


class Minibatches:
    """Passes over a learner's own steps, each part beside a part of the demonstrations.

    A minibatch is a pair. The first, for the actor, has own steps and then demonstrated ones. Its
    `weight`, [M, N], sums to 1 over the own choices, and `demo_weight` over the demonstrated ones.
    The second, for critics, has the own steps alone.
    """

    def __init__(
        self, own: Rows, demos: Rows | None, whole: bool = False, views: Rows | None = None
    ) -> None:
        """Episodes stay `whole` for a GRU. The actor sees the own steps as `views`, if given."""
        self._own, self._whole, self._both = own, whole, (first := views or own)
        if demos:
            self._both = Rows(
                {}, None, lambda name: torch.cat([first.stored(name), demos.stored(name)]), own.view
            )
        self._units = _units(own, 0, whole), _units(demos, len(own), whole)

    def descend(
        self, step: Callable[[Rows, Rows], Named], count: int, rng: np.random.Generator, on: Steps
    ) -> Iterator[Named]:
        """The reports of one pass."""
        return (step(batch, own) for batch, own in self.shuffled(count, rng))

    def shuffled(self, count: int, rng: np.random.Generator) -> Iterator[tuple[Rows, Rows]]:
        """One pass, in `count` minibatches, or fewer if there are too few episodes."""
        splits = [np.array_split(u.take(rng.permutation(len(u)), 0), count) for u in self._units]
        for own, demonstrated in zip(*splits, strict=True):
            if len(own):
                yield self._minibatch(np.concatenate([own, demonstrated]), len(own))

    def _minibatch(self, units: np.ndarray, own_units: int) -> tuple[Rows, Rows]:
        index, size, lengths, own_lengths = units[:, 0].copy(), own_units, None, None
        if self._whole:
            lengths, own_lengths = units[:, 1].copy(), units[:own_units, 1].copy()
            time, episode = step_indices(lengths)
            index, size = index[episode] + time, own_lengths.sum()
        batch = self._both.take(index, lengths)
        acting = batch["acting"].numpy(force=True)
        for name, these in (("weight", slice(size)), ("demo_weight", slice(size, None))):
            weight = np.zeros(acting.shape, np.float32)
            weight[these] = acting[these] / max(acting[these].sum(), 1)
            batch.columns[name] = torch.as_tensor(weight)
        if self._both is self._own:  # so no column is gathered twice
            return batch, batch
        return batch, self._own.take(index[:size], own_lengths)


def _units(rows: Rows | None, offset: int, whole: bool) -> np.ndarray:
    """The first row and the length of each episode if `whole`, else of each step: [units, 2]."""
    if rows is None:
        return np.empty((0, 2), int)
    left, time = (rows[name].numpy(force=True) for name in ("left", "time"))
    first = np.flatnonzero(time == 0 if whole else left > 0)
    return np.stack([offset + first, left[first] if whole else np.ones_like(first)], 1)
