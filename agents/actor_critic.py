"""What on-policy learners share: a stochastic actor, a critic, and advantages."""

from __future__ import annotations

import functools
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from selfplay.agents.base import Policy, Spaces, TorchPolicy, weighted_mean
from selfplay.agents.distributions import Choice, distribution_for
from selfplay.agents.episodes import Episodes
from selfplay.agents.kernels import as_rows, choice
from selfplay.agents.kernels.pooling import Pool
from selfplay.agents.kernels.stages import Stage
from selfplay.agents.layers import Dense, NearestFirst, Trunk
from selfplay.agents.perceptron import RELU, arrays_of, as_net, fused, linear, through
from selfplay.agents.pullback import Pullback, by_autograd, learning, row_cost
from selfplay.agents.returns import ReturnScale, lambda_returns
from selfplay.agents.rows import Rows
from selfplay.agents.settings import OnPolicySettings
from selfplay.agents.steps import Steps
from selfplay.agents.threads import together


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

    def for_playing(self) -> Policy:
        trunk, distribution = self.trunk, self.distribution
        if self.memory_size or not isinstance(distribution, Choice) or not fused(trunk.head.bias):
            return self
        return ArrayActor(self.agents, self.prepare, trunk.stage(None, trunk.embed), distribution)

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

    def pullback(self, steps: Steps) -> Pullback:
        """Of what `judge` returns."""
        if not isinstance(self.distribution, Choice):
            rows = steps.rows("obs", "available", "actions")
            return by_autograd(self.judge(rows), self.parameters())
        [logits], gradient = self.trunk.pullback(steps["obs"], steps.lengths)
        actions = steps["actions"]
        *judged, of_log_prob, of_entropy = choice.judge(
            as_rows(logits), as_rows(steps["available"]), actions.ravel()
        )

        def through_logits(by_log_prob: np.ndarray, by_entropy: np.ndarray) -> np.ndarray:
            slope = choice.chain(by_log_prob.ravel(), by_entropy.ravel(), of_log_prob, of_entropy)
            return gradient(slope.reshape(logits.shape))

        return Pullback([each.reshape(actions.shape) for each in judged], through_logits)


class ArrayActor(NamedTuple):
    """An actor's copy that makes no tensors, which would take longer than its network does."""

    agents: int
    prepare: NearestFirst
    network: Stage
    distribution: Choice

    def first_memory(self, worlds: int) -> np.ndarray:
        return np.zeros((worlds, self.agents, 0), np.float32)

    def act(
        self,
        obs: np.ndarray,
        available: np.ndarray,
        memory: np.ndarray,
        rng: np.random.Generator | None,
    ) -> tuple[np.ndarray, np.ndarray]:
        logits = self.network.run(self.prepare.of_array(obs), noted=False).outputs
        # Kernels would be compiled anew for a read-only mask.
        return self.distribution.pick(logits, available.copy(), rng), memory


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
        self._cost = row_cost(self)

    def forward(self, rows: Rows) -> Tensor:
        """Values on the critic's own scale: [M, N], or [M, 1] if central."""
        obs, trunk = rows["obs"], self.trunk
        if not self.central:
            return trunk.forward(obs, rows.lengths)[..., 0]
        views = through(obs, trunk.embed, rectified=True).sum(1) / obs.shape[1]
        if self.embed_state is not None:
            views = views + through(rows["state"], self.embed_state, rectified=True)
        return trunk.onward(views, rows.lengths)

    def pullback(self, steps: Steps) -> Pullback:
        """Of the values. The agents' observations are in the column `views`."""
        trunk, weight = self.trunk, self.trunk.head.bias
        if not self.central:
            [values], gradient = trunk.pullback(steps["views"], steps.lengths)
            return Pullback([values[..., 0]], lambda slope: gradient(slope[..., None]))
        if not fused(weight):
            rows = steps.rows("views", "state")
            return by_autograd([self.forward(rows.but(obs=rows["views"]))], self.parameters())
        noted, state = learning(weight), None
        views = Pool(*arrays_of(trunk.embed)).run(steps["views"], noted)
        if self.embed_state is not None:
            state = as_net(self.embed_state, rectified=True).run(steps["state"], noted)
        known = views.outputs if state is None else views.outputs + state.outputs
        team = trunk.stage(steps.lengths).run(known, noted)

        def through_all(slope: np.ndarray) -> np.ndarray:
            later, by_known = team.back(slope, of_inputs=True)
            of_state = [] if state is None else [state.back(by_known)[0]]
            return np.concatenate([views.gradient(by_known), later, *of_state])

        return Pullback([team.outputs], through_all)

    def appraise(self, rows: Rows, reward: Tensor) -> tuple[Tensor, Tensor]:
        """Normalised advantages, differentiable in `reward`, and targets for this critic."""
        mean, spread = self.scale.mean_and_spread()
        value = mean + spread * torch.as_tensor(self._values(rows))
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

    def _values(self, rows: Rows) -> np.ndarray:
        table = {"views": rows["obs"].numpy(force=True), "state": rows["state"].numpy(force=True)}
        lengths = None if isinstance(self.trunk.core, Dense) else rows.lengths
        steps = Steps(table, np.arange(len(rows)), lengths)
        agents, judge = rows["obs"].shape[1], torch.no_grad()(self.pullback)
        cuts = steps.cuts(len(rows) * agents * self._cost, agents)
        judged = together([functools.partial(judge, part) for part in steps.split(cuts)])
        return np.concatenate([each.results[0] for each in judged])


def experience(actor: Actor, critic: Critic, episodes: Episodes) -> Rows:
    """The actor's rows, each with its advantage and the critic's target."""
    rows = actor.rows(episodes)
    advantage, target = critic.appraise(rows, rows["reward"])
    return rows.but(advantage=advantage, target=target)


def lessons(actor: Actor, own: Episodes, shown: Episodes | None, weight: float) -> Rows | None:
    """Demonstrated rows, with a weight for an advantage. It fades as the learner fails less.

    A teacher's path is a detour for a learner that succeeds.
    """
    if not shown or not weight:
        return None
    rows = actor.rows(shown)
    return rows.but(advantage=rows["acting"] * (weight * (len(shown) / len(own)) ** 2))
