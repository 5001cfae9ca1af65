"""QMIX (Rashid et al. 2018), VDN (Sunehag et al. 2017) and IQL, which differ only in mixing."""

import numpy as np
from torch import Tensor, nn

from selfplay.agents.base import Saved, Spaces, averaged
from selfplay.agents.data.replay import Replay
from selfplay.agents.distributions import best, chosen, one_hot
from selfplay.agents.episodes import Episodes
from selfplay.agents.networks.encoders import Encoder
from selfplay.agents.networks.mixers import MonotonicMixer, NoMixer, SumMixer
from selfplay.agents.networks.q_agents import QAgents
from selfplay.agents.noise import Random
from selfplay.agents.optimiser import WithTarget
from selfplay.agents.returns import lambda_returns
from selfplay.agents.rows import Rows
from selfplay.agents.settings import QSettings
from selfplay.agents.threads import meanwhile


class Team(nn.Module):
    def __init__(self, agents: QAgents, mixer: nn.Module) -> None:
        super().__init__()
        self.agents, self.mixer = agents, mixer

    def q_tot(self, q: Tensor, actions: Tensor, batch: Rows) -> Tensor:
        """Of these joint actions, given the agents' q of every action: [M, 1], or [M, N] in IQL."""
        return self.mixer(chosen(q, actions), batch)


def td_returns(batch: Rows, value: Tensor, settings: QSettings) -> Tensor:
    """The team's TD(λ) returns, or each agent's if there is a `value` for each."""
    reward = batch["reward"]
    reward = reward if reward.shape == value.shape else reward.mean(1, keepdim=True)
    return lambda_returns(batch, reward, value, settings.gamma, settings.td_lambda)


def margin_loss(q: Tensor, batch: Rows, margin: float) -> Tensor:
    """max_a [Q(a) + margin·(a ≠ a_E)] − Q(a_E) on demonstrations (Hester et al. 2018): [M, 1]."""
    actions = batch["actions"]
    rival = best(q.detach() - margin * one_hot(actions, q.shape[-1]), batch["available"])
    shortfall = chosen(q, rival) + margin * (rival != actions) - chosen(q, actions)
    return batch["demonstrated"] * shortfall.mean(1, keepdim=True)


class QMIX(Saved):
    def __init__(
        self,
        spaces: Spaces,
        settings: QSettings,
        rng: np.random.Generator,
        mixing: str,
        encoder: Encoder | None = None,
    ) -> None:
        self.settings, self.policy = settings, QAgents(spaces, settings, rng, encoder)
        mixer: nn.Module = SumMixer() if mixing == "sum" else NoMixer()
        if mixing == "monotonic":
            mixer = MonotonicMixer(spaces, settings, rng, encoder)
        self.team = WithTarget(Team(self.policy, mixer), settings)
        self.replay = Replay(settings, self.policy, whole=True)

    def loss(self, batch: Rows) -> tuple[Tensor, dict[str, Tensor]]:
        """The loss of some whole episodes, and the scalars to log."""
        settings, online, target = self.settings, self.team.online, self.team.target
        inputs, weight = self.policy.inputs(batch), batch["weight"]
        target_q = meanwhile(lambda: target.agents.q_values(inputs, batch.lengths))
        q = online.agents.q_values(inputs, batch.lengths)
        # Double Q: the online network chooses the actions, and the target network values them.
        value = meanwhile(lambda: target.q_tot(target_q(), best(q, batch["available"]), batch))
        q_tot = online.q_tot(q, batch["actions"], batch)
        returns = td_returns(batch, value().clamp(*self.replay.value_range), settings)
        error = q_tot - returns
        self.replay.prioritise(batch, error)

        loss = value_loss = (weight * error.square()).sum(0).mean()
        if self.replay.demonstrated:
            loss = loss + settings.cloning * (weight * margin_loss(q, batch, settings.margin)).sum()
        return loss, {"value_loss": value_loss, "value": (weight * returns).sum(0).mean()}

    def update(
        self, episodes: Episodes, demonstrations: Episodes | None, rng: np.random.Generator
    ) -> dict[str, float]:
        updates = self.replay.add(episodes, demonstrations)
        self.policy.anneal(self.replay.played)
        return averaged(self.replay.descend(self._step, updates, rng))

    def _step(self, batch: Rows, rng: Random) -> dict[str, Tensor]:
        loss, report = self.loss(batch)
        self.team.zero_grad()
        loss.backward()
        self.team.step()
        return report
