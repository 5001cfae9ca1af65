"""The learners' settings. Nothing here imports PyTorch, so `--help` stays quick."""

from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple


class Within(NamedTuple):
    """The range that a setting must lie in, ends included."""

    low: float
    high: float = float("inf")


Count = Annotated[int, Within(1)]
Whole = Annotated[int, Within(0)]
Share = Annotated[float, Within(0, 1)]
Weight = Annotated[float, Within(0)]


@dataclass(frozen=True, kw_only=True)
class Settings:
    hidden: Annotated[int, Within(1, 4096)] = 64
    """Units in each hidden layer."""
    lr: Weight = 3e-3
    """Learning rate."""
    gamma: Share = 0.99
    """Discount."""
    cloning: Weight = 0.1
    """Weight of Alice's path on tasks that the learner failed."""
    max_grad_norm: Weight = 1.0
    """Gradients longer than this are shortened."""


@dataclass(frozen=True, kw_only=True)
class LearnerSettings(Settings):
    normalise: bool = True
    """Scale observations, states and rewards by running statistics, in all but the built-in
    worlds, whose numbers are near unit size already."""
    part_twins: bool = True
    """In landmark worlds, give different greedy actions to agents that see nearly the same."""


@dataclass(frozen=True, kw_only=True)
class OnPolicySettings(LearnerSettings):
    cloning: Weight = 1.5
    """Weight of Alice's path, times the square of the share of tasks for which it is shown."""
    gae_lambda: Share = 0.85
    """How far advantages look ahead."""
    minibatches: Count = 12
    """Gradient steps in each pass over a batch."""
    entropy: Weight = 0.01
    """Weight of the entropy bonus."""
    value_norm: bool = True
    """Let the critic predict returns scaled to unit size."""


@dataclass(frozen=True, kw_only=True)
class PPOSettings(OnPolicySettings):
    hidden: Annotated[int, Within(1, 4096)] = 96
    """Units in each hidden layer."""
    lr: Weight = 5e-3
    """Learning rate."""
    minibatches: Count = 4
    """Gradient steps in each pass over a batch."""
    entropy: Weight = 0.02
    """Weight of the entropy bonus."""
    optimiser: Literal["soap", "adam"] = "soap"
    """SOAP learns in fewer steps. Adam, which the papers use, takes less time for each."""
    recurrent: bool = False
    """Give the actor and the critic a GRU, trained over whole episodes."""
    lr_halving: Count = 1_000_000
    """The learning rate is lr / (1 + n / this) after n steps of this learner."""
    epochs: Count = 4
    """Passes over each batch."""
    clip: Weight = 0.2
    """How far a probability ratio may move from 1 and still be rewarded."""
    dual_clip: Annotated[float, Within(1)] | None = None
    """The largest ratio at which a bad action is still punished further, usually 3."""
    joint_ratio: bool = False
    """Clip the probability ratio of the team's joint action, not of each agent's."""
    augment: bool = False
    """Also train on a copy of each batch with interchangeable entities shuffled."""
    own_rewards: bool = False
    """In ippo, let each agent maximise its own reward, and not the team's sum."""
    decompose: bool = False
    """In ippo, learn each agent's part in the team's reward, and let it maximise that."""


@dataclass(frozen=True, kw_only=True)
class A2CSettings(OnPolicySettings):
    lr: Weight = 2e-3
    """Learning rate."""
    gamma: Share = 0.95
    """Discount."""
    entropy: Weight = 0.1
    """Weight of the entropy bonus. With much less, policies collapse in battles."""


@dataclass(frozen=True, kw_only=True)
class ACKTRSettings(A2CSettings):
    lr: Weight = 0.25
    """The longest step, as a share of the natural gradient."""
    minibatches: Count = 4
    """Gradient steps on each batch, of which every step is used once."""
    entropy: Weight = 0.03
    """Weight of the entropy bonus."""
    trust_region: Weight = 1e-3
    """The KL divergence that one step may cause."""
    damping: Annotated[float, Within(1e-8)] = 1e-2
    """Added to the Fisher matrix before it is inverted."""


@dataclass(frozen=True, kw_only=True)
class LIIRSettings(A2CSettings):
    intrinsic_weight: Weight = 0.01
    """λ, the weight of each agent's learned reward beside the team's."""
    inner_step: Weight = 0.1
    """ξ, the trial step of the policy through which the learned reward is trained."""


@dataclass(frozen=True, kw_only=True)
class ReplaySettings(LearnerSettings):
    lr: Weight = 1e-3
    """Learning rate."""
    gamma: Share = 0.95
    """Discount."""
    batch: Count = 512
    """Steps replayed in each update."""
    updates_per_step: Weight = 0.01
    """Gradient steps for each step that this learner plays."""
    learning_starts: Whole = 5000
    """Steps played before the first update."""
    tau: Share = 0.01
    """How far target networks move at each update."""
    replay_mb: Annotated[float, Within(0.01)] = 64
    """Size of the replay, in millions of bytes."""
    picture_steps: Whole = 1000
    """With pictures, the replay grows beyond that size until it holds this many steps."""
    picture_batch_mb: Weight = 128
    """With pictures, a batch shrinks until they take this many millions of bytes as floats."""
    own_rewards: bool = False
    """In iql, maddpg, bicnet and maac, let each agent maximise its own reward, and not the team's
    sum."""
    priority: Share = 0.0
    """α of prioritised replay: 0 draws uniformly, and 0.6 is usual."""
    importance: Share = 0.6
    """β, how much of the bias of prioritised draws is corrected."""


@dataclass(frozen=True, kw_only=True)
class QSettings(ReplaySettings):
    lr: Weight = 2e-3
    """Learning rate."""
    tau: Share = 0.03
    """How far target networks move at each update."""
    batch: Count = 32
    """Episodes replayed in each update."""
    updates_per_step: Weight = 0.008
    """Gradient steps for each step that this learner plays."""
    max_grad_norm: Weight = 10.0
    """Gradients longer than this are shortened."""
    recurrent: bool = True
    """Give the agents a GRU."""
    dueling: bool = False
    """Split each agent's values into a state value and advantages."""
    td_lambda: Share = 0.6
    """How far targets look ahead."""
    epsilon: Share = 0.05
    """The last chance of a random action, which starts at 1."""
    epsilon_steps: Count = 100_000
    """Steps of this learner over which that chance falls."""
    margin: Weight = 0.02
    """By how much a demonstrated action should beat the others (DQfD)."""
    mixer_hidden: Count = 32
    """Units in the mixing network."""
    alpha: Share = 0.3
    """Weighted QMIX's weight on joint actions that seem not to be the best."""


@dataclass(frozen=True, kw_only=True)
class DDPGSettings(ReplaySettings):
    noise: Literal["gaussian", "ou", "parameter"] = "gaussian"
    """Exploration: on continuous actions, independent or Ornstein-Uhlenbeck; or on the weights."""
    noise_scale: Weight = 0.3
    """Its size, where actions span −1 to 1."""
    output_penalty: Weight = 1e-3
    """Keeps the actor's raw outputs small."""
    critic_state: bool = True
    """Show the critic the world's state, if it has one."""


@dataclass(frozen=True, kw_only=True)
class MADDPGSettings(DDPGSettings):
    ensemble: Annotated[int, Within(1, 100)] = 1
    """Sub-policies, of which one is drawn for each episode. They split the replay."""
    joint_critic: bool = False
    """One value for the team, and not one for each agent: quicker, but it can fail in battles."""


@dataclass(frozen=True, kw_only=True)
class MAACSettings(ReplaySettings):
    heads: Count = 4
    """Attention heads, which must divide `hidden`."""
    entropy: Weight | None = None
    """α, the reward for each nat of an agent's entropy. By default it is 0.02 of a batch's root
    mean square reward, and at least 0.003."""
    output_penalty: Weight = 1e-4
    """Keeps the actor's raw outputs small."""
    critic_state: bool = True
    """Show the critic the world's state, if it has one."""
