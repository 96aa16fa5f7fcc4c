"""Finds the functions that cost more with the candidate. It compares CPU time, since shares hide a uniform rise."""

import itertools
import math
import statistics
from collections import Counter
from collections.abc import Callable

from ...results.model import Profile, Record, Results, Trial
from ...results.stacks import UNSAMPLED
from ..comparing import pairing

# Two or three rounds say little of their own spread, so a function is taken to vary by this much at least.
LEAST_NOISE = 0.10
# A clear rise is this many standard errors, which allows for the few hundred functions that are looked at.
CLEAR_RISE = 4
LEAST_SHARE = 0.01


class Cost(Record):
    """A cost is a function's own CPU time for each job, in microseconds."""

    function: str
    baseline_us: float | None
    candidate_us: float
    caller: str | None


def risen(baseline: Results, candidate: Results) -> list[Cost]:
    """Returns the functions whose rise stands above the noise, the largest first."""
    baseline, candidate = matched(baseline, candidate)
    rounds = list(map(_at_one_speed, baseline.profiled, candidate.profiled))
    if not rounds:
        return []
    sample_us = max(trial.profile.sample_us for trial in candidate.profiled if trial.profile)
    total = statistics.fmean(sum(before.values()) for before, _ in rounds)
    found = []
    for name in {name for _, after in rounds for name in after}:
        old, new = ([each[side].get(name, 0) for each in rounds] for side in (0, 1))
        rises = [after - before for before, after in zip(old, new, strict=True)]
        before, after = statistics.fmean(old), statistics.fmean(new)
        # What is not sampled is a difference from the total, and has the noise of that.
        size = total if name == UNSAMPLED else (before + after) / 2
        expected = (before + after) * sample_us + (LEAST_NOISE * size) ** 2
        variance = max(expected, statistics.variance(rises) if len(rises) > 1 else 0) / len(rises)
        if after - before > max(CLEAR_RISE * math.sqrt(variance), LEAST_SHARE * total):
            found.append(Cost(function=name, baseline_us=before, candidate_us=after, caller=_caller(candidate, name)))
    return sorted(found, key=lambda cost: ((cost.baseline_us or 0) - cost.candidate_us, cost.function))


def costliest(results: Results) -> list[Cost]:
    profiles = _profiles(results)
    totals: Counter[str] = sum((Counter(_own_costs(profile)) for profile in profiles), Counter())
    return [
        Cost(function=name, baseline_us=None, candidate_us=total / len(profiles), caller=_caller(results, name))
        for name, total in totals.most_common()
    ]


def matched(baseline: Results, candidate: Results) -> tuple[Results, Results]:
    """Keeps only the profiled trials that have a partner, in the same order, at the largest tier that has any.

    A pool may hold several sweeps' profiles, so those that took turns with each other are preferred.
    """
    pairs = _pairs(baseline, candidate, lambda trial: trial.round_id)
    pairs = pairs or _pairs(baseline, candidate, lambda trial: (trial.tier, trial.round))
    tier = max((old.tier for old, _ in pairs), default=None)
    olds, news = ([pair[side] for pair in pairs if pair[side].tier == tier] for side in (0, 1))
    return baseline.model_copy(update={"profiled": olds}), candidate.model_copy(update={"profiled": news})


def _pairs(baseline: Results, candidate: Results, key: Callable[[Trial], object]) -> list[tuple[Trial, Trial]]:
    """Returns one pair for each key. If several sweeps have the key, the trials that ran closest together pair up."""
    found: dict[object, list[tuple[Trial, Trial]]] = {}
    for old, new in itertools.product(baseline.profiled, candidate.profiled):
        if old.profile and new.profile and key(old) and key(old) == key(new):
            found.setdefault(key(old), []).append((old, new))
    return [min(pairs, key=lambda pair: _seconds_between(*pair)) for pairs in found.values()]


def _seconds_between(old: Trial, new: Trial) -> float:
    return abs(new.started - old.started).total_seconds() if old.started and new.started else math.inf


def nameless_share(results: Results) -> float:
    """Returns the share of the sampled time that was spent in code with no symbol."""
    costs = {each.function: each.candidate_us for each in costliest(results) if each.function != UNSAMPLED}
    return sum(cost for name, cost in costs.items() if name.startswith("[")) / (sum(costs.values()) or 1)


def _profiles(results: Results) -> list[Profile]:
    return [trial.profile for trial in results.profiled if trial.profile]


def _own_costs(profile: Profile | None, factor: float = 1) -> dict[str, float]:
    return {name: function.own_us * factor for name, function in profile.functions.items()} if profile else {}


def _at_one_speed(old: Trial, new: Trial) -> tuple[dict[str, float], dict[str, float]]:
    factor = pairing.slowness_ratio(old, new) ** 0.5 if old.round_id and old.round_id == new.round_id else 1
    return _own_costs(old.profile, factor), _own_costs(new.profile, 1 / factor)


def _caller(results: Results, name: str) -> str | None:
    callers = [profile.functions[name].caller for profile in _profiles(results) if name in profile.functions]
    return statistics.mode(callers)
