"""How many rounds a sweep runs, and what its verdict must pay for stopping when it does."""

import math
from typing import NamedTuple

from ..analysis.stats import FEWEST_OPEN_ENDED_ROUNDS, MOST_TRIALS
from ..base.errors import UsageError
from ..results.model import Gating
from .settings import Settings

DEFAULT_BUDGET_S = 15 * 60
FIRST_CHECKPOINT = 5
# A warm cluster's job table is sized for all of its rounds.
MOST_WARM_ROUNDS = 50
# Of the false-alarm rate. Each --resume that adds rounds takes half of what is left.
PLANNED_SHARE = 0.8


class Rounds(NamedTuple):
    checkpoints: list[int]  # The numbers of rounds after which a tier is judged.
    budget_s: float | None = None  # If set, it is judged after each round from the first of those to the last.

    def applied_to(self, gating: Gating) -> Gating:
        if self.budget_s:
            return gating.model_copy(update={"open_ended": True})
        return gating.model_copy(update={"looks": len(self.checkpoints), "risk_share": PLANNED_SHARE})


def chosen(settings: Settings, is_comparison: bool) -> Rounds:
    repeat, most = settings.repeat, settings.max_repeat
    if settings.budget and (repeat or most):
        raise UsageError("--budget adds rounds until the verdict is decided, so it takes no --repeat or --max-repeat")
    if settings.budget and not is_comparison:
        raise UsageError("--budget needs something to compare: a baseline and a candidate")
    if is_comparison and not repeat and not most:
        most = MOST_WARM_ROUNDS if settings.warm else MOST_TRIALS
        return Rounds([FEWEST_OPEN_ENDED_ROUNDS, most], settings.budget or DEFAULT_BUDGET_S)
    repeat = repeat or (FIRST_CHECKPOINT if is_comparison else 1)
    if most and not is_comparison:
        raise UsageError("--max-repeat needs something to compare: a baseline and a candidate")
    if most and most < repeat:
        raise UsageError(f"--max-repeat {most} is less than the {repeat} rounds of --repeat")
    return Rounds(checkpoints_between(repeat, most or repeat))


def checkpoints_between(first: int, most: int) -> list[int]:
    """Each checkpoint spends some of the false-alarm rate, so they are few: half as many rounds again each time."""
    rounds = [first]
    while rounds[-1] < most:
        rounds.append(min(most, math.ceil(rounds[-1] * 1.5)))
    return rounds


def extended(earlier: Gating, wanted: Gating) -> Gating:
    """For a sweep that is resumed with more rounds than it was planned for, after its verdict may have been seen."""
    if earlier.open_ended:
        return earlier
    share = min(1 - PLANNED_SHARE, earlier.risk_share) / 2
    return earlier.model_copy(update={"looks": wanted.looks, "open_ended": wanted.open_ended, "risk_share": share})
