"""Every setting of a run. Flags and TOML keys both come from here."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal

from selfplay import agents
from selfplay.agents import settings
from selfplay.agents.settings import Count, Share, Weight, Whole, Within
from selfplay.config import checks, schedule
from selfplay.config.curricula import (
    AliceSettings,
    EasingSettings,
    HindsightSettings,
    PLRSettings,
    SFLSettings,
    StopSettings,
    TeachingSettings,
)
from selfplay.config.schema import Args

# These say how long and where a run works, not what it learns, so they may change on resuming.
CHANGEABLE = (
    *("steps", "until_success", "checkpoint_seconds"),
    *("threads", "workers", "ray_address", "device"),
)


@dataclass(frozen=True, kw_only=True)
class Config:
    """Train learner teams on the tasks of a curriculum."""

    learners: Annotated[int, Within(1, 1000)] = 1
    """Learner teams, which share one teacher. A list of algorithms implies it."""
    env: str = "landmarks"
    """landmarks, rooms, tunnels, vault, heavy, mazes, map:FILE.toml, spread, vacl:NAME, smac:MAP,
    smacv2:NAME, smac-landmarks:MAP, sc2:MAP, sc2-landmarks:MAP, pettingzoo:MODULE, gymnasium:ID or
    MODULE:FUNCTION."""
    agents: Count | None = None
    """Agents in a team: 3 in MPE, and elsewhere as many as the world has."""
    algo: str = "mappo"
    """mappo, ippo, a2c, acktr, liir, qmix, vdn, iql, ow-qmix, cw-qmix, maddpg, bicnet, maac or
    MODULE:CLASS. Give one for all learners, or one for each with commas between."""
    encoder: str | None = None
    """The first layer of the learners' networks: linear, sets, conv or MODULE:CLASS. By default
    conv where agents see a picture, and linear elsewhere."""
    curriculum: str | None = None
    """selfplay (the default on landmark tasks and sparse battles), none (elsewhere), random-alice,
    shaped, mixed, reverse-starts, hindsight, plr, sfl or MODULE:CLASS."""
    teacher_reward: str | None = None
    """What pays Alice and the stop controller: frontier (the default where selfplay is),
    learnability (elsewhere), grounded, time, target, failure or MODULE:FUNCTION."""
    teacher_algo: str = "ippo"
    """Alice's algorithm."""
    steps: Count | None = None
    """World steps in all, Alice's and every learner's: by default, a budget that fits the world.
    Evaluation is not counted."""
    seed: Whole = 0
    """The same seed gives the same run."""
    out: Path | None = None
    """The run's folder. By default, a new one under runs/."""
    init_from: Path | None = None
    """Start the learners from the networks of this run."""
    continuous: bool = False
    """Use continuous actions."""
    plain_env: bool = False
    """Show learners a user's env as flat observations alone: with no agent ids, state() or
    pictures, and with every Box of actions continuous."""
    latch: bool = False
    """Let each landmark switch on by itself."""
    time_penalty: bool = False
    """Pay learners −1/limit for each step, and let them see the clock."""
    shaping: Weight = 0.15
    """The shaped curriculum's reward for coming half the arena's width nearer."""
    worlds: Count | None = None
    """Tasks in each iteration, which every learner plays once: 128, or 512 on a GPU, and fewer
    with pictures."""
    target_after: Whole | None = None
    """Train on target tasks alone from this step on."""
    until_success: Share | None = None
    """End early once every learner scores this in an evaluation."""
    eval_every: Count | None = None
    """Steps between evaluations. By default they begin 25,000 steps for each learner apart, and
    widen to a tenth of the steps so far."""
    eval_tasks: Count | None = None
    """Held-out tasks: by default 1,000, and fewer for large teams and unbatched worlds."""
    eval_set: Literal["validation", "test"] = "validation"
    """Tune on the validation tasks, and publish figures from the test tasks."""
    checkpoint_seconds: Weight = 20
    """Time between checkpoints."""
    threads: Annotated[int, Within(1, 1024)] | None = None
    """Cores to use, in threads and processes: by default all. Results do not depend on it."""
    workers: Annotated[int, Within(0, 1024)] = 0
    """Ray actors that play rollouts. With 0, this process plays them."""
    ray_address: str | None = None
    """HOST:PORT of a Ray cluster to join, where learners also update."""
    device: Literal["cpu", "cuda"] = "cpu"
    """Where networks, and built-in worlds, run."""

    teaching: TeachingSettings = TeachingSettings()
    """The selfplay and random-alice curricula."""
    alice: AliceSettings = AliceSettings()
    """Alice, if she is mappo or ippo. Otherwise she has her algorithm's settings, undiscounted."""
    stop: StopSettings = StopSettings()
    """The stop controller."""
    easing: EasingSettings = EasingSettings()
    """mixed and reverse-starts, and the tasks that plr and sfl choose from."""
    hindsight: HindsightSettings = HindsightSettings()
    """Relabelling a learner's own paths."""
    plr: PLRSettings = PLRSettings()
    """Prioritised level replay."""
    sfl: SFLSettings = SFLSettings()
    """Sampling for learnability."""
    ppo: settings.PPOSettings = settings.PPOSettings()
    """mappo and ippo."""
    a2c: settings.A2CSettings = settings.A2CSettings()
    """a2c."""
    acktr: settings.ACKTRSettings = settings.ACKTRSettings()
    """acktr."""
    liir: settings.LIIRSettings = settings.LIIRSettings()
    """liir."""
    q: settings.QSettings = settings.QSettings()
    """qmix, vdn, iql, ow-qmix and cw-qmix."""
    maddpg: settings.MADDPGSettings = settings.MADDPGSettings()
    """maddpg."""
    bicnet: settings.DDPGSettings = settings.DDPGSettings()
    """bicnet."""
    maac: settings.MAACSettings = settings.MAACSettings()
    """maac."""
    custom: settings.Settings = settings.Settings()
    """Handed to a learner of your own."""

    env_args: Args = field(default_factory=dict, hash=False)
    """Keywords for the world's builder, or its own settings."""
    curriculum_args: Args = field(default_factory=dict, hash=False)
    """The settings that a curriculum of your own brings."""
    teacher_reward_args: Args = field(default_factory=dict, hash=False)
    """The settings that a teacher reward of your own brings."""
    encoder_args: Args = field(default_factory=dict, hash=False)
    """The settings that an encoder of your own brings."""

    def __post_init__(self) -> None:
        checks.validate(self)

    @property
    def algos(self) -> list[str]:
        """One for each learner."""
        names = [name.strip() for name in self.algo.split(",")]
        return names * (self.learners // len(names))

    @property
    def on_users_env(self) -> bool:
        return self.env.startswith(("pettingzoo:", "gymnasium:"))

    @property
    def trains_plain(self) -> bool:
        """Whether its networks fit a user's env only with `plain_env`."""
        return self.plain_env or not self.on_users_env

    @property
    def budget(self) -> int:
        """`steps`, or else the world's default."""
        return self.steps or schedule.budget(self.env, self.agents, self.learners)

    def settings_of(self, algo: str) -> settings.Settings:
        section: settings.Settings = getattr(self, agents.algorithm(algo).section)
        return section
