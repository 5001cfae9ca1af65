"""What MADDPG and BiCNet share: deterministic actors, their noise, and the DDPG update."""

from __future__ import annotations

import copy
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from selfplay.agents.base import Spaces, TorchPolicy
from selfplay.agents.distributions import Choice, best, gumbel, log_softmax, one_hot
from selfplay.agents.layers import NearestFirst
from selfplay.agents.off_policy import replayed_step
from selfplay.agents.optimiser import Trained
from selfplay.agents.replay import Replay
from selfplay.agents.rows import Rows
from selfplay.agents.settings import DDPGSettings

OU_PULL = 0.15  # toward zero at each step (Lillicrap et al. 2016)
ADAPTATION = 1.05  # of the size of parameter noise, at each batch (Plappert et al. 2018)


class Squashed:
    """Continuous actions, which critics see between −1 and 1."""

    def __init__(self, low: float, high: float) -> None:
        self.middle, self.half = (low + high) / 2, (high - low) / 2

    def encode(self, actions: Tensor) -> Tensor:
        return (actions - self.middle) / self.half

    def expected(self, outputs: Tensor, available: Tensor) -> Tensor:
        return outputs.tanh()

    def relaxed(self, outputs: Tensor, available: Tensor, rng: np.random.Generator) -> Tensor:
        return outputs.tanh()

    def act(self, outputs: Tensor, available: Tensor, noise: Tensor | float) -> Tensor:
        return self.middle + self.half * (outputs.tanh() + noise).clamp(-1, 1)

    def cloning_loss(self, outputs: Tensor, rows: Rows) -> Tensor:
        return (outputs.tanh() - self.encode(rows["actions"])).square().sum(-1)


class OneHot:
    """Discrete actions, made differentiable by straight-through Gumbel-softmax."""

    def __init__(self, count: int) -> None:
        self.count = count

    def encode(self, actions: Tensor) -> Tensor:
        return one_hot(actions, self.count)

    def expected(self, outputs: Tensor, available: Tensor) -> Tensor:
        return log_softmax(outputs, available).exp().movedim(0, -1)

    def relaxed(self, outputs: Tensor, available: Tensor, rng: np.random.Generator) -> Tensor:
        if not outputs.requires_grad:
            return self.encode(Choice(self.count).sample(outputs, available, rng))
        noisy = outputs + gumbel(outputs.shape, rng)
        soft = self.expected(noisy, available)
        return self.encode(best(noisy, available)) - soft.detach() + soft

    def act(self, outputs: Tensor, available: Tensor, noise: Tensor | float) -> Tensor:
        return best(outputs + noise, available)

    def cloning_loss(self, outputs: Tensor, rows: Rows) -> Tensor:
        return -log_softmax(outputs, rows["available"]).gather(0, rows["actions"][None])[0]


class NoisyActors(TorchPolicy):
    """Explores with one of its `actors`, drawn for each episode. The first acts greedily.

    Its memory holds that actor's number plus one, then the Ornstein-Uhlenbeck noise.
    """

    weight_noise: Tensor

    def __init__(self, spaces: Spaces, settings: DDPGSettings, actors: Sequence[nn.Module]) -> None:
        if settings.noise == "ou" and spaces.bounds is None:
            raise ValueError("Ornstein-Uhlenbeck noise needs continuous actions")
        super().__init__(spaces.agents, 1 + spaces.actions)
        self.settings = settings
        self.prepare = NearestFirst(spaces)
        self.actors = nn.ModuleList(actors)
        self.code = Squashed(*spaces.bounds) if spaces.bounds else OneHot(spaces.actions)
        self.perturbed = copy.deepcopy(self.actors) if settings.noise == "parameter" else None
        self.register_buffer("weight_noise", torch.tensor(0.05))

    def forward(self, obs: Tensor, available: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        return self.code.act(self.actors[0](self.prepare(obs)), available, 0.0), memory.clone()

    def explore(
        self, obs: Tensor, available: Tensor, memory: Tensor, rng: np.random.Generator
    ) -> tuple[Tensor, Tensor]:
        drawn = 1 + torch.as_tensor(rng.integers(len(self.actors), size=(len(obs), 1, 1)))
        number, noise = torch.where(memory[..., :1] > 0, memory[..., :1], drawn), memory[..., 1:]
        inputs, actors = self.prepare(obs), self.perturbed or self.actors
        outputs = sum((number == k + 1) * actor(inputs) for k, actor in enumerate(actors))
        if isinstance(self.code, OneHot):
            noise = gumbel(noise.shape, rng)
        elif self.perturbed is None:
            kept = 1 - OU_PULL if self.settings.noise == "ou" else 0.0
            fresh = torch.as_tensor(rng.standard_normal(noise.shape, np.float32))
            noise = kept * noise + self.settings.noise_scale * (1 - kept**2) ** 0.5 * fresh
        assert isinstance(outputs, Tensor)
        return self.code.act(outputs, available, noise), torch.cat([number, noise], -1)

    @torch.no_grad()
    def perturb(self, obs: np.ndarray, available: np.ndarray, rng: np.random.Generator) -> None:
        """Draw new parameter noise, and adapt its size to move these actions by `noise_scale`."""
        if self.perturbed is None:
            return
        for noisy, clean in zip(self.perturbed.parameters(), self.actors.parameters(), strict=True):
            fresh = torch.as_tensor(rng.standard_normal(clean.shape, np.float32))
            noisy.copy_(clean + self.weight_noise * fresh)
        inputs, mask = self.prepare(torch.tensor(obs)), torch.tensor(available)
        moved, own = (self.code.expected(a[0](inputs), mask) for a in (self.perturbed, self.actors))
        too_far = (moved - own).square().mean().sqrt() > self.settings.noise_scale
        self.weight_noise *= torch.where(too_far, 1 / ADAPTATION, ADAPTATION)


def ddpg_step(
    actor: Trained[nn.Module],
    critic: Trained[nn.Module],
    policy: NoisyActors,
    replay: Replay,
    rng: np.random.Generator,
) -> dict[str, Tensor]:
    """One step of each. `critic(obs, actions, replayed)` gives each agent's Q, [M, N]."""
    settings, code = policy.settings, policy.code

    def values(rows: Rows, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        with torch.no_grad():
            following = code.relaxed(actor.target(rows["next_obs"]), rows["next_available"], rng)
            ahead = critic.target(rows["next_obs"], following, None)
        return critic.online(rows["obs"], code.encode(rows["actions"]), None), ahead

    def actor_losses(rows: Rows, rng: np.random.Generator) -> dict[str, Tensor]:
        outputs = actor.online(rows["obs"])
        redone = code.relaxed(outputs, rows["available"], rng)
        losses = settings.output_penalty * outputs.square().mean(-1)
        losses = losses - critic.frozen(rows["obs"], redone, code.encode(rows["actions"]))
        if replay.demonstrated:
            cloning = settings.cloning * rows["shown"][:, None]
            losses = losses + cloning * code.cloning_loss(outputs, rows)
        return {"policy_loss": losses}

    return replayed_step(actor, critic, actor_losses, values, replay, rng)
