"""Chooses the trials that a sweep runs next, and estimates how long the rest of them will take."""

import itertools
import math
import statistics
from collections.abc import Callable, Container, Iterator
from typing import NamedTuple

from ..analysis.comparing import ranking
from ..analysis.comparing.comparison import undecided_tiers
from ..planning.rounds import Rounds
from ..results import model
from ..results.model import Results, Trial

# A round begins only if the budget has room for this many times the usual length.
ROUND_ALLOWANCE = 1.5
BASELINE = 0

Wanted = dict[int, list[int]]  # This maps a tier to the candidates that need rounds there.


class Slot(NamedTuple):
    """A slot's trials are on the hosts together."""

    tier: int
    round: int
    variants: tuple[int, ...]
    profiled: bool = False

    @property
    def in_turns(self) -> bool:
        return len(self.variants) > 1

    def without(self, given_up: Container[int]) -> "Slot | None":
        """Returns None if nothing is left of the slot, or only a baseline that was to take turns."""
        left = tuple(at for at in self.variants if at not in given_up)
        return self._replace(variants=left) if len(left) >= min(2, len(self.variants)) else None


def batches(
    rounds: Rounds, so_far: Callable[[], Results], at_once: int = 2, given_up: Container[int] = ()
) -> Iterator[list[Slot]]:
    """Each batch is chosen once the last has been run, and leaves out what a resumed sweep has already.

    `at_once` is how many clusters the hosts hold. `given_up` are the candidates that get no more rounds.
    """
    results = so_far()
    at_once = at_once if results.setup.turns else 1
    candidates = list(range(1, len(model.labels(results))))
    yield _missing(results, dict.fromkeys(results.planned_tiers, candidates), range(1, rounds.fewest + 1), at_once)
    while rounds.is_open_ended and (batch := _next_round(so_far(), rounds, at_once, given_up)):
        yield batch


def _undecided(results: Results, given_up: Container[int]) -> Wanted:
    labels, wanted = model.labels(results), Wanted()
    for label, compared in ranking.of_sweep(results).items():
        if labels.index(label) not in given_up:
            for tier in undecided_tiers(compared):
                wanted.setdefault(tier, []).append(labels.index(label))
    return dict(sorted(wanted.items()))


def _missing(results: Results, wanted: Wanted, rounds: range, at_once: int) -> list[Slot]:
    labels = model.labels(results)
    have = {(trial.tier, trial.round, trial.build) for trial in results.trials if trial.status != "failed"}
    batch = []
    for (tier, candidates), number in itertools.product(wanted.items(), rounds):
        lacking = [at for at in (BASELINE, *candidates) if (tier, number, labels[at]) not in have]
        if lacking and at_once > 1:  # In turns, neither side of a pair is of use alone.
            lacking = [BASELINE, *(candidates if BASELINE in lacking else lacking)]
        batch += slots(tier, number, lacking, at_once)
    return batch


def _next_round(results: Results, rounds: Rounds, at_once: int, given_up: Container[int]) -> list[Slot]:
    """The next round goes to the undecided tier that has had the fewest, of those that the budget has room for."""
    left_s = (rounds.budget_s or math.inf) - sum(trial.duration_s or 0 for trial in results.trials)
    wanted = _undecided(results, given_up)
    had = {tier: max(trial.round for trial in results.trials if trial.tier == tier) for tier in wanted}
    for tier in sorted(had, key=had.__getitem__):
        batch = _missing(results, {tier: wanted[tier]}, range(had[tier] + 1, had[tier] + 2), at_once)
        if had[tier] < rounds.most and ROUND_ALLOWANCE * (time_left_s(results.trials, batch) or 0) <= left_s:
            return batch
    return []


def slots(tier: int, number: int, variants: list[int], at_once: int) -> list[Slot]:
    """Returns one round's slots. In turns, each group has the first of the variants in it.

    Every other round goes backwards (AB BA AB ...), so that neither drift nor order favours a variant.
    """
    if at_once > 1:
        groups = [(variants[0], *variants[at : at + at_once - 1]) for at in range(1, len(variants), at_once - 1)]
    else:
        groups = [(variant,) for variant in variants]
    return [Slot(tier, number, group) for group in (groups if number % 2 else reversed(groups))]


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
