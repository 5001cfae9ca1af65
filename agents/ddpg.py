"""The losses that MADDPG and BiCNet share (Lillicrap et al. 2016)."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from selfplay.agents.deterministic import NoisyActors
from selfplay.agents.off_policy import Terms
from selfplay.agents.optimiser import Trained
from selfplay.agents.pullback import Pullback, by_autograd
from selfplay.agents.replay import Batch, Replay


class ActionCritic(nn.Module):
    def forward(self, obs: Tensor, actions: Tensor, replayed: Tensor | None) -> Tensor:
        """Each agent's Q, [M, N]. Given `replayed` actions, its teammates may take those."""
        raise NotImplementedError

    def pullback(self, obs: np.ndarray, actions: np.ndarray) -> Pullback:
        values = self.forward(torch.as_tensor(obs), torch.as_tensor(actions), None)
        return by_autograd([values], self.parameters())

    def steering(self, obs: np.ndarray, actions: np.ndarray, replayed: np.ndarray) -> Pullback:
        """Its gradient is that of the actions, and not of the weights."""
        tried = torch.as_tensor(actions).requires_grad_()
        values = self.forward(torch.as_tensor(obs), tried, torch.as_tensor(replayed))
        return by_autograd([values], [tried])


class DDPG(NamedTuple):
    actor: Trained[Any]
    critic: Trained[ActionCritic]
    replay: Replay
    policy: NoisyActors

    def values(self, batch: Batch, rng: np.random.Generator) -> tuple[Pullback, np.ndarray]:
        code, [outputs] = self.policy.code, self.actor.target.pullback(batch["next_obs"]).results
        following, _ = code.relaxed(outputs, batch["next_available"], rng)
        [ahead] = self.critic.target.pullback(batch["next_obs"], following).results
        return self.critic.online.pullback(batch["obs"], code.encode(batch["actions"])), ahead

    def improvement(self, batch: Batch, rng: np.random.Generator) -> Terms:
        """The loss is −Q, with a penalty on large outputs and cloning of demonstrated steps."""
        settings, code, share = self.policy.settings, self.policy.code, batch["agent_weight"]
        [outputs], gradient = self.actor.online.pullback(batch["obs"])
        redone, back = code.relaxed(outputs, batch["available"], rng)
        replayed = code.encode(batch["actions"])
        [value], by_actions = self.critic.frozen.steering(batch["obs"], redone, replayed)
        pull = (settings.output_penalty / outputs.shape[-1] * share)[..., None] * outputs
        loss = np.vdot(pull, outputs) - np.vdot(share, value)
        slope = 2 * pull + back(by_actions(-share).reshape(outputs.shape))
        if self.replay.demonstrated:
            weight = settings.cloning * share * batch["shown"][:, None]
            cloning_loss, cloning_slope = code.cloning(outputs, batch, weight)
            loss, slope = loss + cloning_loss, slope + cloning_slope
        return {"policy_loss": loss, "gradient": gradient(slope)}
