"""Chooses how many rounds a sweep runs, and how its verdict is corrected for stopping when it does."""

from typing import NamedTuple

from ..analysis.stats import FEWEST_OPEN_ENDED_ROUNDS, MOST_TRIALS
from ..base.errors import UsageError
from ..results.model import Gating
from .settings import Settings

DEFAULT_BUDGET_S = 15 * 60
# A warm cluster's job table is sized for all of its rounds.
MOST_WARM_ROUNDS = 50
# A fixed number of rounds uses this share of the false-alarm rate. Each --resume that adds rounds takes half the rest.
PLANNED_SHARE = 0.8


class Rounds(NamedTuple):
    """Every tier gets the fewest rounds. An undecided one gets more, until it has the most or the budget is spent."""

    fewest: int
    most: int
    budget_s: float | None = None

    @property
    def is_open_ended(self) -> bool:
        return self.most > self.fewest

    def applied_to(self, gating: Gating) -> Gating:
        return gating.model_copy(update={"open_ended": True} if self.is_open_ended else {"risk_share": PLANNED_SHARE})


def chosen(settings: Settings, is_comparison: bool) -> Rounds:
    repeat, cap, budget_s = settings.repeat, settings.max_repeat, settings.budget
    if budget_s and repeat:
        raise UsageError("--budget adds rounds until the verdict is decided, so it takes no --repeat")
    if budget_s and not is_comparison:
        raise UsageError("--budget needs something to compare: a baseline and a candidate")
    if cap and not is_comparison:
        raise UsageError("--max-repeat needs something to compare: a baseline and a candidate")
    if cap and repeat and cap < repeat:
        raise UsageError(f"--max-repeat {cap} is less than the {repeat} rounds of --repeat")
    if cap:
        fewest = max(repeat or 0, FEWEST_OPEN_ENDED_ROUNDS)
        return Rounds(min(fewest, cap), cap, budget_s)
    if repeat or not is_comparison:
        return Rounds(repeat or 1, repeat or 1)
    most = MOST_WARM_ROUNDS if settings.warm else MOST_TRIALS
    return Rounds(FEWEST_OPEN_ENDED_ROUNDS, most, budget_s or DEFAULT_BUDGET_S)


def extended(earlier: Gating, wanted: Gating) -> Gating:
    """Returns the gating of a sweep that is resumed with more rounds, after its verdict may have been seen."""
    if earlier.open_ended:
        return earlier
    share = min(1 - PLANNED_SHARE, earlier.risk_share) / 2
    return earlier.model_copy(update={"looks": 1, "open_ended": wanted.open_ended, "risk_share": share})
