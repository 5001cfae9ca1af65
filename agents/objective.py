"""What every on-policy actor maximises, with its slope. It runs on the CPU for any device."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from selfplay.agents.kernels import kernel

CLONING_CAP = 1.2


class Objective(NamedTuple):
    """min(ρA, clip(ρ, 1 − ε, 1 + ε)A) for ρ = π/π_old, with a bonus for entropy.

    With no clip it is ρA, whose slope is at first that of A·log π. Unlike that, it does not make
    later minibatches push a policy ever further wherever the critic is too high.

    A demonstrated action earns its weight times min(ρ, 1.2): likelier, but only so much at a time.
    """

    entropy: float
    clip: float = math.inf
    dual_clip: float = math.inf  # a bad action is punished no further beyond this ratio
    joint: bool = False  # whether a team has one ratio, of its joint action


@kernel
def loss_slopes(
    terms: tuple[float, float, float, bool],
    log_ratio: np.ndarray,
    entropy: np.ndarray,
    advantage: np.ndarray,
    share: np.ndarray,
    own: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The slopes of minus an `Objective` in each log-probability and entropy, and a report.

    Arrays are [M, N], and each choice counts by its `share`. Rows from `own` on are demonstrated.
    The report sums the policy loss, the entropy and the KL divergence of the rows before those.
    """
    bonus, clip, dual_clip, joint = terms
    by_log_prob, by_entropy, report = np.zeros_like(share), np.zeros_like(share), np.zeros(3)
    agents = share.shape[1]
    for m in range(len(share)):
        shown = m >= own
        group, highest = agents if joint and not shown else 1, CLONING_CAP if shown else 1 + clip
        for first in range(0, agents, group):
            log, worth, weight = np.float32(0), 0.0, 0.0
            for i in range(first, first + group):
                log += log_ratio[m, i] if share[m, i] else np.float32(0)
                worth, weight = worth + advantage[m, i] / group, weight + share[m, i]
            ratio = math.exp(log)
            held = min(ratio, highest) if worth >= 0 else min(max(ratio, 1 - clip), dual_clip)
            slope = -weight * worth * ratio if held == ratio else 0.0
            for i in range(first, first + group):
                by_log_prob[m, i] = slope if share[m, i] else 0
                if not shown:
                    by_entropy[m, i] = -bonus * share[m, i]
                    report[1] += share[m, i] * entropy[m, i]
            if not shown:
                report[0] -= weight * worth * held
                report[2] += weight * (ratio - 1 - log)
    return by_log_prob, by_entropy, report
