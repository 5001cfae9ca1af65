"""What on-policy learners share: a stochastic actor, a critic, and advantages."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor, nn

from selfplay.agents.base import Spaces, TorchPolicy, weighted_mean
from selfplay.agents.distributions import Choice, distribution_for
from selfplay.agents.episodes import Episodes
from selfplay.agents.kernels import as_rows, choice
from selfplay.agents.layers import NearestFirst, Trunk
from selfplay.agents.perceptron import RELU, as_net, linear, through
from selfplay.agents.pullback import Pullback, by_autograd
from selfplay.agents.returns import ReturnScale, lambda_returns
from selfplay.agents.rows import Rows
from selfplay.agents.settings import OnPolicySettings
from selfplay.agents.steps import Steps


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

    def pullback(self, steps: Steps) -> Pullback:
        """Of what `judge` returns."""
        layers = self.trunk.dense_layers()
        if not (layers and isinstance(self.distribution, Choice)):
            rows = steps.rows("obs", "available", "actions")
            return by_autograd(self.judge(rows), self.parameters())
        done, actions = as_net(*layers).run(steps["obs"]), steps["actions"]
        logits, available = as_rows(done.outputs), as_rows(steps["available"])
        log_prob, entropy, *slopes = choice.judge(logits, available, actions.ravel())
        return Pullback(
            (log_prob.reshape(actions.shape), entropy.reshape(actions.shape)),
            lambda first, second: done.back(choice.chain(first.ravel(), second.ravel(), *slopes))[
                0
            ],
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

    def pullback(self, steps: Steps) -> Pullback:
        """Of the values. The agents' observations are in the column `views`."""
        layers = self.trunk.dense_layers()
        if not layers or self.embed_state is not None:
            rows = steps.rows("views", "state")
            return by_autograd([self.forward(rows.but(obs=rows["views"]))], self.parameters())
        if not self.central:
            done = as_net(*layers).run(steps["views"])
            return Pullback([done.outputs[..., 0]], lambda slope: done.back(slope[..., None])[0])
        each = as_net(layers[0], rectified=True).run(steps["views"])
        agents = each.outputs.shape[1]
        team = as_net(*layers[1:]).run(np.einsum("mnh->mh", each.outputs) / agents)

        def gradient(slope: np.ndarray) -> np.ndarray:
            later, by_mean = team.back(slope, of_rows=True)
            return np.append(each.back((by_mean / agents).repeat(agents, 0))[0], later)

        return Pullback([team.outputs], gradient)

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
    """The actor's rows, each with its advantage and the critic's target."""
    rows = actor.rows(episodes)
    advantage, target = critic.appraise(rows, rows["reward"])
    return rows.but(advantage=advantage, target=target)


def lessons(actor: Actor, own: Episodes, shown: Episodes | None, weight: float) -> Rows | None:
    """Demonstrated rows, with a weight for an advantage. It fades as the learner fails less.

    A teacher's path is what first gets a learner going, but it is a detour for one that succeeds.
    """
    if not shown or not weight:
        return None
    rows = actor.rows(shown)
    return rows.but(advantage=rows["acting"] * (weight * (len(shown) / len(own)) ** 2))
