"""The order of a sweep's trials, and how long the rest of them will take."""

import math
import statistics
from collections.abc import Iterable
from typing import NamedTuple

from ..results.model import Trial


class Slot(NamedTuple):
    """The trials that are on the hosts together."""

    tier: int
    round: int
    variants: tuple[int, ...]


def slots(tiers: Iterable[int], rounds: range, variants: int, in_turns: bool = False) -> list[Slot]:
    """Apart, the variants alternate at going first (AB BA AB ...), so that neither drift nor order favours one."""
    groups = [tuple(range(variants))] if in_turns else [(variant,) for variant in range(variants)]
    return [
        Slot(tier, number, group)
        for tier in tiers
        for number in rounds
        for group in (groups if number % 2 else reversed(groups))
    ]


def time_left_s(finished: list[Trial], remaining: list[Slot]) -> float | None:
    """A tier not yet seen is scaled from the nearest one that was, less the fixed cost of a deployment."""
    by_tier: dict[int, list[tuple[float, float]]] = {}
    for trial in finished:
        if trial.status == "ok" and trial.duration_s:
            measured_s = min(trial.duration_s, trial.metrics.get("TOTAL_WALL_S", trial.duration_s))
            by_tier.setdefault(trial.tier, []).append((trial.duration_s - measured_s, measured_s))
    if not by_tier:
        return None

    def expected_s(tier: int) -> float:
        nearest = min(by_tier, key=lambda seen: abs(math.log(seen / tier)))
        return statistics.fmean(fixed + measured * tier / nearest for fixed, measured in by_tier[nearest])

    return sum(expected_s(slot.tier) * len(slot.variants) for slot in remaining)
