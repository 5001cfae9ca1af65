"""MADDPG (Lowe et al. 2017), with ensembles of sub-policies. BiCNet descends the same losses."""

import itertools
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor, nn

from selfplay.agents.base import Saved, Spaces, averaged
from selfplay.agents.data.replay import Replay
from selfplay.agents.episodes import Episodes, on_host
from selfplay.agents.layers import mlp, with_ids, with_state
from selfplay.agents.networks.deterministic import NoisyActors
from selfplay.agents.networks.encoders import Encoder, make_encoder
from selfplay.agents.networks.sets import action_trunk, for_action_critic
from selfplay.agents.networks.trunk import TeamTrunk
from selfplay.agents.noise import Random
from selfplay.agents.optimiser import WithTarget
from selfplay.agents.perceptron import RELU, BesideOthers, Perceptron, beside, linear
from selfplay.agents.rows import Rows
from selfplay.agents.settings import MADDPGSettings
from selfplay.agents.threads import meanwhile


class JointCritic(nn.Module):
    """The team's one Q, from the state and the mean encoding of each agent's view and action."""

    def __init__(
        self,
        spaces: Spaces,
        settings: MADDPGSettings,
        rng: np.random.Generator,
        encoder: Encoder | None,
    ) -> None:
        super().__init__()
        if settings.own_rewards:
            raise ValueError(
                "maddpg.joint_critic values the whole team, so it cannot use own_rewards"
            )
        hidden, self.ids = settings.hidden, spaces.agents
        inputs = spaces.obs_size + spaces.actions + self.ids
        embed = make_encoder(for_action_critic(encoder, spaces), spaces, inputs, hidden, rng)
        self.trunk = TeamTrunk(embed, (hidden, 1), False, 0.1, rng)
        size = spaces.state_size * settings.critic_state
        self.embed_state = Perceptron(linear(size, hidden, RELU, rng), nn.ReLU()) if size else None

    def forward(self, batch: Rows, actions: Tensor, replayed: Tensor | None = None) -> Tensor:
        """[M, 1]. All the `actions` change together, as in FACMAC (Peng et al. 2021)."""
        state = None if self.embed_state is None else self.embed_state(batch["state"])
        return self.trunk(with_ids(batch["obs"], actions, count=self.ids), state)


class CentralCritic(nn.Module):
    """Qᵢ from agent i's view, the state and its action, and the mean encoding of the others'."""

    def __init__(
        self,
        spaces: Spaces,
        settings: MADDPGSettings,
        rng: np.random.Generator,
        encoder: Encoder | None,
    ) -> None:
        super().__init__()
        hidden, self.ids, self.stated = settings.hidden, spaces.agents, settings.critic_state
        inputs = spaces.obs_size + spaces.state_size * self.stated
        inputs += spaces.actions + self.ids
        encoder = for_action_critic(encoder, spaces)
        self.embed = Perceptron(make_encoder(encoder, spaces, inputs, hidden, rng), nn.ReLU())
        self.pool, self.head = BesideOthers(), mlp([2 * hidden, hidden, 1], 0.1, rng)

    def forward(self, batch: Rows, actions: Tensor, replayed: Tensor | None = None) -> Tensor:
        """Each agent's Q, [M, N]. Given `replayed` actions, its teammates take those."""
        obs = with_state(batch, self.stated)
        theirs = own = self.embed(with_ids(obs, actions, count=self.ids))
        if replayed is not None:
            theirs = self.embed(with_ids(obs, replayed, count=self.ids))
        return beside(self.pool, own, theirs, self.head).squeeze(-1)


class DDPG(NamedTuple):
    """The losses of a deterministic actor and its critic (Lillicrap et al. 2016)."""

    actor: WithTarget[Any]
    critic: WithTarget[Any]
    replay: Replay
    policy: NoisyActors

    def critic_loss(self, batch: Rows, rng: Random) -> tuple[Tensor, Tensor]:
        """The squared TD error, and the mean target."""
        code, gamma, after = self.policy.code, self.policy.settings.gamma, batch.following()

        @meanwhile
        def next_q() -> Tensor:
            next_actions = code.relaxed(self.actor.target(after["obs"]), after["available"], rng)
            return self.critic.target(after, next_actions)

        q = self.critic.online(batch, code.encode(batch["actions"]))
        returns = batch["reward"] + gamma * next_q().masked_fill(batch["ends"][:, None], 0)
        error = q - returns
        self.replay.prioritise(batch, error)
        weight = batch["weight"] / error.shape[1]
        return (weight * error.square()).sum(), (weight * returns).sum()

    def actor_loss(self, batch: Rows, rng: Random) -> Tensor:
        """−Q, with a penalty on large outputs and cloning of demonstrated steps."""
        settings, code = self.policy.settings, self.policy.code
        available, taken = batch["available"], batch["actions"]
        outputs = self.actor.online(batch["obs"])
        with self.critic.frozen() as critic:
            q = critic(batch, code.relaxed(outputs, available, rng), code.encode(taken))
        losses = settings.output_penalty * outputs.square().mean(-1) - q
        if self.replay.demonstrated:
            cloning = settings.cloning * batch["demonstrated"]
            losses = losses + cloning * code.cloning_loss(outputs, available, taken)
        return (batch["agent_weight"] * losses).sum()

    def step(self, batch: Rows, rng: Random) -> dict[str, Tensor]:
        """The critic moves first. Taking both gradients at once is unsteady in battles."""
        value_loss, value = self.critic_loss(batch, rng)
        self.critic.zero_grad()
        value_loss.backward()
        self.critic.step()
        policy_loss = self.actor_loss(batch, rng)
        self.actor.zero_grad()
        policy_loss.backward()
        self.actor.step()
        return {"value_loss": value_loss, "value": value, "policy_loss": policy_loss}


class Member(Saved):
    """A sub-policy, with the replay of the episodes that it played."""

    def __init__(self, actor: nn.Module, policy: NoisyActors, settings: MADDPGSettings) -> None:
        self.actor = WithTarget(actor, settings)
        self.replay = Replay(settings, policy, whole=False, share=1 / settings.ensemble)


class MADDPG(Saved):
    def __init__(
        self,
        spaces: Spaces,
        settings: MADDPGSettings,
        rng: np.random.Generator,
        encoder: Encoder | None = None,
    ) -> None:
        hidden, actors = settings.hidden, []
        for _ in range(settings.ensemble):
            embed = make_encoder(encoder, spaces, spaces.obs_size, hidden, rng)
            actors.append(action_trunk(spaces, embed, (hidden, spaces.actions), False, 0.01, rng))
        self.policy = NoisyActors(spaces, settings, actors)
        critic = JointCritic if settings.joint_critic else CentralCritic
        self.critic = WithTarget(critic(spaces, settings, rng, encoder), settings)
        self.members = [Member(actor, self.policy, settings) for actor in actors]

    def update(
        self, episodes: Episodes, demonstrations: Episodes | None, rng: np.random.Generator
    ) -> dict[str, float]:
        turns = []
        for number, member in enumerate(self.members, 1):
            own = episodes.select(on_host(episodes.memory[:, 0, 0]) == number)
            ddpg = DDPG(member.actor, self.critic, member.replay, self.policy)
            updates = member.replay.add(own, demonstrations)
            turns.append(member.replay.descend(ddpg.step, updates, rng))
        report = averaged(itertools.chain(*turns))
        self.policy.perturb(episodes.obs[0], episodes.available[0], rng)
        return report

    def state_dict(self) -> dict[str, Any]:
        members = {f"member{k}": member.state_dict() for k, member in enumerate(self.members)}
        return super().state_dict() | members

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        for k, member in enumerate(self.members):
            member.load_state_dict(state[f"member{k}"])
