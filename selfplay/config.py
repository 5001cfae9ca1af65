"""Every setting of a run. Flags and TOML keys both come from here."""

import importlib.util
import itertools
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal

from selfplay import agents, curricula, schema
from selfplay.agents import settings
from selfplay.agents.settings import Count, Share, Whole, Within
from selfplay.curricula.settings import PLRSettings, SFLSettings, TeachingSettings
from selfplay.errors import UserError, blamed_on_user

# These say how long and where a run works, not what it learns, so they may change on resuming.
CHANGEABLE = (
    *("steps", "until_success", "checkpoint_seconds"),
    *("threads", "workers", "ray_address", "device"),
)
_TEACHER = settings.PPOSettings(lr=2e-3, lr_halving=2_000_000, gamma=1.0, gae_lambda=0.9, epochs=1)


@dataclass(frozen=True, kw_only=True)
class Config:
    """Train learner teams on the tasks of a curriculum."""

    learners: Annotated[int, Within(1, 1000)] = 1
    """Independent learner teams, which share one teacher. A list of algorithms implies it."""
    env: str = "landmarks"
    """landmarks, rooms, spread, smac:MAP, smac-landmarks:MAP, sc2:MAP, sc2-landmarks:MAP or
    pettingzoo:MODULE."""
    agents: Count | None = None
    """Agents in a team: 3 in MPE, and elsewhere as many as the world has."""
    algo: str = "mappo"
    """mappo, ippo, a2c, acktr, liir, qmix, vdn, iql, ow-qmix, cw-qmix, maddpg, bicnet, maac or
    MODULE:CLASS. Give one for all learners, or one for each with commas between."""
    curriculum: str | None = None
    """selfplay (the default on landmark tasks), none (elsewhere), random-alice, shaped, plr or
    sfl."""
    teacher_reward: Literal["grounded", "time", "target", "learnability", "failure"] | None = None
    """What pays Alice and the stop controller: grounded on landmark tasks, else learnability."""
    teacher_algo: str = "ippo"
    """Alice's algorithm."""
    steps: Count = 12_000_000
    """World steps in all, Alice's and every learner's. Evaluation is not counted."""
    seed: Whole = 0
    """The same seed gives the same run."""
    out: Path | None = None
    """The run's folder. By default, a new one under runs/."""
    init_from: Path | None = None
    """Start the learners from the networks of this run."""
    continuous: bool = False
    """Use continuous actions."""
    latch: bool = False
    """Let each landmark switch on by itself."""
    time_penalty: bool = False
    """Pay learners −1/limit for each step, and let them see the clock."""
    shaping: settings.Weight = 0.15
    """The shaped curriculum's reward for coming half the arena's width nearer."""
    worlds: Count = 128
    """Tasks in each iteration, which every learner plays once."""
    target_after: Whole | None = None
    """Train on target tasks alone from this step on."""
    until_success: Share | None = None
    """End early once every learner scores this in an evaluation."""
    eval_every: Count | None = None
    """Steps between evaluations: by default 100,000 for each learner."""
    eval_tasks: Count | None = None
    """Held-out tasks: by default 1,000, and fewer on worlds that are not batched."""
    eval_set: Literal["validation", "test"] = "validation"
    """Tune on the validation tasks, and publish figures from the test tasks."""
    checkpoint_seconds: settings.Weight = 20
    """Time between checkpoints."""
    threads: Annotated[int, Within(1, 1024)] | None = None
    """Threads that share the updates: by default one for each core."""
    workers: Annotated[int, Within(0, 1024)] = 0
    """Ray actors that play rollouts. With 0, this process plays them."""
    ray_address: str | None = None
    """HOST:PORT of a Ray cluster to join, where learners also update."""
    device: Literal["cpu", "cuda"] = "cpu"
    """Where networks run."""

    teaching: TeachingSettings = TeachingSettings()
    """The selfplay and random-alice curricula."""
    alice: settings.PPOSettings = replace(_TEACHER, hidden=64, minibatches=4, entropy=0.04)
    """Alice, if she is mappo or ippo. Otherwise she has her algorithm's settings, undiscounted."""
    stop: settings.PPOSettings = replace(
        _TEACHER, recurrent=True, hidden=32, minibatches=2, entropy=0.02
    )
    """The stop controller."""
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

    def __post_init__(self) -> None:
        for name, hint in schema.hints(Config).items():
            object.__setattr__(self, name, schema.checked(name, vars(self)[name], hint))
        if self.learners == 1:
            object.__setattr__(self, "learners", self.algo.count(",") + 1)
        if self.algo.count(",") + 1 not in (1, self.learners):
            raise UserError(
                f"algo names {self.algo.count(',') + 1} algorithms, and learners is "
                f"{self.learners}; name one for all learners or one for each"
            )
        for algo in {*self.algos, self.teacher_algo}:
            if algo not in agents.LEARNERS and ":" not in algo:
                raise schema.unknown("algorithm", algo, agents.LEARNERS)
        if self.curriculum is not None and self.curriculum not in curricula.CURRICULA:
            raise schema.unknown("curriculum", self.curriculum, curricula.CURRICULA)
        if self.teacher_reward == "target" and self.learners == 1:
            raise UserError("the teacher reward 'target' needs at least 2 learners")

    @property
    def algos(self) -> list[str]:
        """One for each learner."""
        names = [name.strip() for name in self.algo.split(",")]
        return names * (self.learners // len(names))

    def settings_of(self, algo: str) -> settings.Settings:
        section: settings.Settings = getattr(self, agents.algorithm(algo).section)
        return section

    @staticmethod
    def load(path: str | os.PathLike[str]) -> "Config":
        """The defaults, with the changes in a TOML file."""
        changes = schema.read_toml(Path(path))
        with blamed_on_user(f"{path}: "):
            return schema.overridden(Config(), changes)

    def change_from(self, other: "Config") -> tuple[str, Any, Any] | None:
        """The first setting that would make another run: its name, our value and the other's."""
        theirs = schema.flattened(other)
        for name, value in schema.flattened(self).items():
            if value != theirs[name] and name not in (*CHANGEABLE, "out"):
                return name, value, theirs[name]
        return None

    def refuse_other_than(self, stored: dict[str, Any]) -> None:
        """A run's config.toml must be the one that its checkpoint was trained under."""
        if change := self.change_from(schema.overridden(Config(), stored)):
            message = "config.toml now has {} = {}, but the run was trained with {}"
            raise UserError(message.format(*change))

    def refuse_code_in(self, folder: Path) -> None:
        """A run may name installed modules, but loading it never imports one that it holds."""
        paths = [algo for algo in {*self.algos, self.teacher_algo} if ":" in algo]
        paths += [self.env.removeprefix("pettingzoo:")] * self.env.startswith("pettingzoo:")
        for path in paths:
            # Finding a submodule imports its parents, so they are looked at first.
            for module in itertools.accumulate(path.partition(":")[0].split("."), "{}.{}".format):
                try:
                    spec = importlib.util.find_spec(module)
                except (ImportError, ValueError):
                    break  # building the world or the learner reports this
                origin = (
                    Path(spec.origin).absolute()
                    if spec and spec.has_location and spec.origin
                    else None
                )
                if origin and any(
                    each.samefile(folder) for each in origin.parents if each.exists()
                ):
                    raise UserError(
                        f"{module} lies inside the run {folder}, which may hold no code"
                    )
