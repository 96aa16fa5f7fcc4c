"""Which trials a sweep runs next, and how long the rest of them will take."""

import math
import statistics
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from ..analysis.comparison import undecided_tiers
from ..planning.rounds import Rounds
from ..results import model
from ..results.model import Results, Trial

# A round begins only if the budget has room for this many times the usual length.
ROUND_ALLOWANCE = 1.5


class Slot(NamedTuple):
    """The trials that are on the hosts together."""

    tier: int
    round: int
    variants: tuple[int, ...]
    profiled: bool = False


def batches(rounds: Rounds, so_far: Callable[[], Results]) -> Iterator[list[Slot]]:
    """Each batch is chosen once the last has been run, and leaves out what a resumed sweep has already."""
    tiers, done = so_far().planned_tiers, 0
    for count in rounds.checkpoints[: 1 if rounds.budget_s else None]:
        if done:
            then = so_far().model_copy(update={"trials": [trial for trial in so_far().trials if trial.round <= done]})
            tiers = [tier for tier in undecided_tiers(then) if tier in tiers]
        yield _missing(so_far(), tiers, range(done + 1, count + 1))
        done = count
    while rounds.budget_s and (batch := _next_round(so_far(), rounds.budget_s, rounds.checkpoints[-1])):
        yield batch


def _missing(results: Results, tiers: list[int], rounds: range) -> list[Slot]:
    labels = model.labels(results)
    have = {(trial.tier, trial.round, trial.build) for trial in results.trials if trial.status != "failed"}
    return [
        slot
        for slot in slots(tiers, rounds, len(labels), results.setup.turns)
        if not all((slot.tier, slot.round, labels[at]) in have for at in slot.variants)
    ]


def _next_round(results: Results, budget_s: float, most: int) -> list[Slot]:
    """At the undecided tier that has had the fewest, of those whose round the budget still has room for."""
    left_s = budget_s - sum(trial.duration_s or 0 for trial in results.trials)
    had = {
        tier: max(trial.round for trial in results.trials if trial.tier == tier) for tier in undecided_tiers(results)
    }
    for tier in sorted(had, key=had.__getitem__):
        batch = _missing(results, [tier], range(had[tier] + 1, had[tier] + 2))
        if had[tier] < most and ROUND_ALLOWANCE * (time_left_s(results.trials, batch) or 0) <= left_s:
            return batch
    return []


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
