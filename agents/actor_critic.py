"""What on-policy learners share: a stochastic actor, a critic, and advantages."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn

from selfplay.agents.base import Spaces, TorchPolicy, weighted_mean
from selfplay.agents.distributions import Choice, distribution_for
from selfplay.agents.episodes import Episodes
from selfplay.agents.layers import NearestFirst, Trunk
from selfplay.agents.perceptron import RELU, linear, through
from selfplay.agents.returns import ReturnScale, lambda_returns
from selfplay.agents.rows import Rows
from selfplay.agents.settings import OnPolicySettings

CLONING_CAP = 1.2


class Actor(TorchPolicy):
    """One network for all agents, each acting on its own observation."""

    def __init__(self, spaces: Spaces, hidden: int, recurrent: bool, rng: np.random.Generator):
        super().__init__(spaces.agents, hidden * recurrent)
        self.prepare, self.distribution = NearestFirst(spaces), distribution_for(spaces)
        self.trunk = Trunk(
            (spaces.obs_size, hidden, self.distribution.outputs), recurrent, 0.01, rng
        )
        if spaces.action_prior is not None:
            self.trunk.head.bias.data = torch.tensor(spaces.action_prior).log()

    def forward(self, obs: Tensor, available: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        outputs, memory = self.trunk.step(self.prepare(obs), memory)
        return self.distribution.greedy(outputs, available), memory

    def explore(
        self, obs: Tensor, available: Tensor, memory: Tensor, rng: np.random.Generator
    ) -> tuple[Tensor, Tensor]:
        outputs, memory = self.trunk.step(self.prepare(obs), memory)
        return self.distribution.sample(outputs, available, rng), memory

    def judge(self, rows: Rows) -> tuple[Tensor, Tensor]:
        """The log-probability of each action in the rows, and the entropy."""
        outputs = self.trunk(rows["obs"], rows.lengths)
        return self.distribution.judge(outputs, rows["available"], rows["actions"])

    def rows(self, episodes: Episodes) -> Rows:
        """Unpadded episodes with prepared observations. `acting` marks the real choices."""
        arrays = episodes.unpadded()
        acting = arrays["alive"]
        if isinstance(self.distribution, Choice):
            acting = acting & (np.einsum("mna->mn", arrays["available"], dtype=np.int16) > 1)
        rows = Rows.of(arrays | {"acting": acting.astype(np.float32)}, episodes.length + 1)
        return rows.but(obs=self.prepare(rows["obs"]))

    @torch.no_grad()
    def choices(self, rows: Rows, *extras: str) -> Rows:
        """The steps alone, without closing rows, and how likely this policy now finds each."""
        assert rows.lengths is not None
        names = ("obs", "available", "actions", "acting", *extras)
        real = np.delete(np.arange(len(rows)), rows.lengths.cumsum() - 1)
        lengths = rows.lengths - 1 if self.memory_size else None
        steps = Rows({name: rows[name] for name in names}, None).take(real, lengths)
        return steps.but(log_prob=self.judge(steps)[0])

    def judge_beside(self, batch: Rows, lesson: Rows | None) -> tuple[Tensor, Tensor, Tensor]:
        """`judge` of the batch, and the gain from cloning the lesson, in one pass.

        That gain is min(ρ, 1.2): make a demonstrated action likelier, but only so much at a time.
        """
        if not lesson:
            return *self.judge(batch), torch.zeros(())
        log_probs, entropies = self.judge(batch.joined(lesson, "obs", "available", "actions"))
        own, shown = log_probs.split_with_sizes([len(batch), len(lesson)])
        gain = (shown - lesson["log_prob"]).clamp(max=math.log(CLONING_CAP)).exp()
        return (
            own,
            entropies[: len(batch)],
            weighted_mean(gain * lesson["weight"], lesson["acting"]),
        )


class Critic(nn.Module):
    """A value for each agent from its own view or, if central, one from all views and the state."""

    def __init__(
        self,
        spaces: Spaces,
        settings: OnPolicySettings,
        rng: np.random.Generator,
        *,
        central: bool,
        recurrent: bool = False,
    ) -> None:
        super().__init__()
        self.central, self.settings, hidden = central, settings, settings.hidden
        self.trunk = Trunk((spaces.obs_size, hidden, 1), recurrent, 0.1, rng)
        size = spaces.state_size * central
        self.embed_state = linear(size, hidden, RELU, rng) if size else None
        self.scale = ReturnScale(settings.value_norm)

    def forward(self, rows: Rows) -> Tensor:
        """Values on the critic's own scale: [M, N], or [M, 1] if central."""
        obs, trunk = rows["obs"], self.trunk
        if not self.central:
            return trunk.forward(obs, rows.lengths)[..., 0]
        views = through(obs, trunk.embed, rectified=True).sum(1) / obs.shape[1]
        if self.embed_state is not None:
            views = views + through(rows["state"], self.embed_state, rectified=True)
        return trunk.onward(views, rows.lengths)

    def loss(self, rows: Rows, target: str = "target") -> Tensor:
        return nn.functional.mse_loss(self.forward(rows), rows[target])

    def appraise(self, rows: Rows, reward: Tensor) -> tuple[Tensor, Tensor]:
        """Normalised advantages, differentiable in `reward`, and targets for this critic."""
        mean, spread = self.scale.mean_and_spread()
        with torch.no_grad():
            value = mean + spread * self.forward(rows)
        reward = reward.mean(1, keepdim=True) if self.central else reward
        returns = lambda_returns(rows, reward, value, self.settings.gamma, self.settings.gae_lambda)
        real = rows["left"] > 0
        self.scale.observe(returns.detach()[real])
        mean, spread = self.scale.mean_and_spread()
        counted = rows["acting"] * real[:, None]
        advantage = (returns - value).expand_as(counted)
        advantage = advantage - weighted_mean(advantage, counted)
        advantage = advantage / (weighted_mean(advantage.detach().square(), counted).sqrt() + 1e-6)
        return advantage, (returns.detach() - mean) / spread


def experience(actor: Actor, critic: Critic, episodes: Episodes) -> Rows:
    """The actor's choices, each with its advantage and the critic's target."""
    rows = actor.rows(episodes)
    advantage, target = critic.appraise(rows, rows["reward"])
    return actor.choices(
        rows.but(advantage=advantage, target=target), "advantage", "target", "state"
    )


def lessons(actor: Actor, own: Episodes, shown: Episodes | None, weight: float) -> Rows | None:
    """Demonstrated choices with their weight, which fades as the learner fails fewer tasks.

    A teacher's path is what first gets a learner going, but it is a detour for one that succeeds.
    """
    if not shown or not weight:
        return None
    rows = actor.choices(actor.rows(shown))
    return rows.but(weight=rows["acting"] * (weight * (len(shown) / len(own)) ** 2))


def minibatches(
    own: Rows, shown: Rows | None, count: int, rng: np.random.Generator
) -> Iterator[tuple[Rows, Rows | None]]:
    """One pass over the learner's own steps, each part beside a part of the demonstrations."""
    pairs = itertools.zip_longest(
        own.shuffled(rng).split(count), shown.shuffled(rng).split(count) if shown else ()
    )
    return ((batch, lesson) for batch, lesson in pairs if batch)


def policy_gradient(
    actor: Actor, batch: Rows, lesson: Rows | None, settings: OnPolicySettings
) -> tuple[Tensor, Tensor]:
    """The loss −A·π/π_old less the bonuses for entropy and cloning, and the entropy.

    At first its slope is that of −A·log π. That loss would make later minibatches push a policy
    ever further from the old one wherever the critic is too high, until it collapses.
    """
    log_prob, entropies, cloned = actor.judge_beside(batch, lesson)
    gain = weighted_mean((log_prob - batch["log_prob"]).exp() * batch["advantage"], batch["acting"])
    entropy = weighted_mean(entropies, batch["acting"])
    return -gain - settings.entropy * entropy - cloned, entropy.detach()
