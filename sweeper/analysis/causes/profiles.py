"""Finds the functions that cost more with the candidate. It compares times, since shares hide a uniform rise."""

import itertools
import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from ...results.model import Function, Profile, Record, Results, Trial
from ...results.stacks import CALLERS_UNKNOWN, UNSAMPLED
from ..comparing import pairing

# A few rounds say little of their own spread, so a function is taken to vary by this much at least.
LEAST_NOISE = 0.10
# A clear rise is this many standard errors, which allows for the few hundred functions that are looked at.
CLEAR_RISE = 4
LEAST_SHARE = 0.01

Times = Mapping[str, float]  # Each function has its microseconds for one unit of work.


class Cost(Record):
    """A cost is a function's own CPU time, in microseconds for each job, or for each of a path's units."""

    function: str
    baseline_us: float | None
    candidate_us: float
    caller: str | None


class Rise(NamedTuple):
    function: str
    before_us: float
    after_us: float

    @property
    def size_us(self) -> float:
        return self.after_us - self.before_us


def risen(baseline: Results, candidate: Results) -> list[Cost]:
    """Returns the functions whose own CPU time clearly rose, the largest rise first."""
    baseline, candidate = matched(baseline, candidate)
    return [
        Cost(function=name, baseline_us=before, candidate_us=after, caller=_caller(candidate, name))
        for name, before, after in cpu_rises(baseline, candidate, lambda function: function.own_us)
    ]


def cpu_rises(baseline: Results, candidate: Results, time_of: Callable[[Function], float | None]) -> list[Rise]:
    """The two sides must be matched. Their times are put at one speed of the machine."""
    rounds = []
    for old, new in zip(baseline.profiled, candidate.profiled, strict=True):
        assert old.profile and new.profile
        factor = pairing.slowness_ratio(old, new) ** 0.5 if old.round_id and old.round_id == new.round_id else 1
        rounds.append(
            (times(old.profile.functions, time_of, factor), times(new.profile.functions, time_of, 1 / factor))
        )
    if not rounds:
        return []
    whole_us = statistics.fmean(sum(_own_costs(profile).values()) for profile in of(baseline))
    sample_us = max(profile.sample_us for profile in of(candidate))
    falls = clear_rises([(new, old) for old, new in rounds], sample_us, LEAST_NOISE, whole_us)
    replaced = _replaced([fall.function for fall in falls], baseline, candidate)
    credited = [
        ({**old, **{name: sum(old.get(each, 0) for each in gone) for name, gone in replaced.items()}}, new)
        for old, new in rounds
    ]
    found = clear_rises(credited, sample_us, LEAST_NOISE, whole_us)
    return sorted(found, key=lambda rise: (-rise.size_us, rise.function))


def _replaced(fallen: list[str], baseline: Results, candidate: Results) -> dict[str, list[str]]:
    """A new function may be an old one under another name. This gives each those that vanished from its caller."""
    old, new = ({name for profile in of(side) for name in profile.functions} for side in (baseline, candidate))
    in_both = old & new

    def lasting_caller(side: Results, name: str) -> str | None:
        return caller if (caller := _caller(side, name)) in in_both else None

    vanished = defaultdict(list)
    for name in set(fallen) - new:
        vanished[lasting_caller(baseline, name)].append(name)
    return {name: vanished[lasting_caller(candidate, name)] for name in new - old}


def most_sampled_rise_us(baseline: Results, candidate: Results) -> float:
    """Returns how much more CPU time the candidate's samples may hold in all, given their noise."""
    before, after = (
        sum(each.candidate_us for each in costliest(side) if each.function != UNSAMPLED)
        for side in (baseline, candidate)
    )
    return after - (1 - 2 * LEAST_NOISE) * before


def times(functions: Mapping[str, Function], time_of: Callable[[Function], float | None], factor: float = 1) -> Times:
    return {name: (time_of(function) or 0) * factor for name, function in functions.items()}


def clear_rises(
    rounds: Sequence[tuple[Times, Times]], sample_us: float, noise: float, whole_us: float, errors: float = CLEAR_RISE
) -> Iterator[Rise]:
    for name in {name for _, after in rounds for name in after}:
        old, new = ([each[side].get(name, 0) for each in rounds] for side in (0, 1))
        rises = [after - before for before, after in zip(old, new, strict=True)]
        before, after = statistics.fmean(old), statistics.fmean(new)
        # What is not sampled is a difference from the whole, and has the noise of that.
        size = whole_us if name == UNSAMPLED else (before + after) / 2
        expected = (before + after) * sample_us + (noise * size) ** 2
        variance = max(expected, statistics.variance(rises) if len(rises) > 1 else 0) / len(rises)
        # A cost that has more than trebled in every round has risen, however much the rounds differ in its size.
        is_beyond_doubt = len(rounds) > 1 and min(new) > 3 * max(old)
        error = math.sqrt(expected / len(rises) if is_beyond_doubt else variance)
        if after - before > max(errors * error, LEAST_SHARE * whole_us):
            yield Rise(name, before, after)


def costliest(results: Results) -> list[Cost]:
    profiles = of(results)
    totals: Counter[str] = sum((Counter(_own_costs(profile)) for profile in profiles), Counter())
    return [
        Cost(function=name, baseline_us=None, candidate_us=total / len(profiles), caller=_caller(results, name))
        for name, total in totals.most_common()
    ]


def matched(baseline: Results, candidate: Results) -> tuple[Results, Results]:
    """Keeps only the profiled trials that have a partner, in the same order, and only those that are like the latest.

    A pool may hold several sweeps' profiles, so those that took turns with each other are preferred.
    """
    pairs = _pairs(baseline, candidate, lambda trial: trial.round_id or (trial.tier, trial.round))
    pairs = pairs or _pairs(baseline, candidate, lambda trial: (trial.tier, trial.round))
    alike = [pair for pair in pairs if _subject(pair[0]) == _subject(pairs[-1][0])]
    olds, news = ([pair[side] for pair in alike] for side in (0, 1))
    return baseline.model_copy(update={"profiled": olds}), candidate.model_copy(update={"profiled": news})


def _subject(trial: Trial) -> object:
    return trial.tier, trial.profile and trial.profile.focus


def _pairs(baseline: Results, candidate: Results, key: Callable[[Trial], object]) -> list[tuple[Trial, Trial]]:
    """Returns one pair for each key. If several sweeps have the key, the trials that ran closest together pair up."""
    found: dict[object, list[tuple[Trial, Trial]]] = {}
    for old, new in itertools.product(baseline.profiled, candidate.profiled):
        if old.profile and _subject(old) == _subject(new) and key(old) == key(new):
            found.setdefault(key(old), []).append((old, new))
    return [min(pairs, key=lambda pair: _seconds_between(*pair)) for pairs in found.values()]


def _seconds_between(old: Trial, new: Trial) -> float:
    return abs(new.started - old.started).total_seconds() if old.started and new.started else math.inf


def nameless_share(results: Results) -> float:
    """Returns the share of the sampled time that was spent in code with no symbol."""
    costs = {each.function: each.candidate_us for each in costliest(results) if each.function != UNSAMPLED}
    nameless = (cost for name, cost in costs.items() if name.startswith("[") and name != CALLERS_UNKNOWN)
    return sum(nameless) / (sum(costs.values()) or 1)


def of(results: Results) -> list[Profile]:
    return [trial.profile for trial in results.profiled if trial.profile]


def _own_costs(profile: Profile) -> Times:
    return times(profile.functions, lambda function: function.own_us)


def _caller(results: Results, name: str) -> str | None:
    callers = [profile.functions[name].caller for profile in of(results) if name in profile.functions]
    return statistics.mode(callers)
