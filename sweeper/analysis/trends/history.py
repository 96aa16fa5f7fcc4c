"""Decides which runs share a line over time, and what each line's values are."""

import itertools
import math
import statistics
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from datetime import UTC, date, datetime
from typing import NamedTuple

from ...results import metrics, model
from ...results.model import Gating, Results
from .. import setups
from ..comparing import pairing
from ..comparing.comparison import gates_at
from . import chaining, levels

# A report has this chance of a false shift among its gates. So have its other metrics, and the latest run in both.
FALSE_FINDING_RATE = 0.005
DAYS_A_REFERENCE = 4
DAYS_SIDE_BY_SIDE = 4
# A ratio cancels the host, so from night to night it moves by little more than its own trials' noise.
NOISE_BETWEEN_RATIOS = 0.02


class Run(NamedTuple):
    name: str
    results: Results
    reference: Results | None = None  # The reference is the fixed build that the run was compared with.
    unfollowed: Sequence[Results] = ()  # These candidates were compared with the run's build.

    @property
    def started(self) -> datetime:
        return (self.results.started or datetime.fromtimestamp(0, UTC)).astimezone(UTC)

    @property
    def build_hash(self) -> str | None:
        return _build_hash(self.results)

    @property
    def reference_hash(self) -> str | None:
        return _build_hash(self.reference) if self.reference else None

    @property
    def hosts(self) -> tuple[str, ...]:
        return setups.host_ids(self.results)

    @property
    def failure(self) -> str | None:
        """A PR that fails, and so ends its sweep early, is no failure of the build that is followed."""
        sides = [self.results, *filter(None, [self.reference]), *itertools.filterfalse(_is_a_pr, self.unfollowed)]
        if failed := next((trial for side in sides for trial in side.trials if trial.status == "failed"), None):
            return failed.reason or "a trial failed"
        if not self.finished_tiers:
            return "no trial finished"
        if self.missed_tiers and not any(map(_is_a_pr, self.unfollowed)):
            return f"it stopped before tier {min(self.missed_tiers):,}"
        return None

    @property
    def missed_tiers(self) -> set[int]:
        return set(self.results.planned_tiers) - self.finished_tiers

    @property
    def finished_tiers(self) -> set[int]:
        return {trial.tier for trial in self.results.trials if trial.status in ("ok", "skipped")}


class _Reading(NamedTuple):
    value: float
    usual_noise: float  # Such a value is expected to move by this share of itself between runs.


class Line(NamedTuple):
    tier: int
    metric: metrics.Metric
    gated: bool
    threshold_pct: float
    runs: list[Run]
    values: list[float]
    levels: levels.Levels
    tick: float  # The tick is the resolution of the values.


class Series(NamedTuple):
    """The runs of a series measured the same thing, on the same hosts or against a reference."""

    runs: list[Run]
    lines: list[Line]

    @property
    def gated_lines(self) -> list[Line]:
        return [line for line in self.lines if line.gated]

    @property
    def latest_begun(self) -> Run:
        """The latest run that began describes the series. One that never began knows no hosts or settings."""
        return next((run for run in reversed(self.runs) if run.results.trials), self.runs[-1])


def without_copies(runs: list[Run]) -> list[Run]:
    """Keeps, of a run that is stored twice, the copy with the most trials."""
    kept: dict[object, Run] = {}
    for position, run in enumerate(sorted(runs, key=lambda run: -len(run.results.trials))):
        opening = [tuple(trial.metrics.items()) for trial in run.results.trials[:1]]
        kept.setdefault((run.results.started or position, *opening), run)
    return list(kept.values())


def over_time(runs: list[Run], gating: Gating) -> list[Series]:
    runs = _followed_sides(sorted(runs, key=lambda run: (run.started, run.name)))
    compared = [run for run in runs if run.reference]
    own_hosts = _side_by_side(compared, lambda run: run.hosts)
    own_references = _side_by_side(compared, lambda run: run.reference_hash)

    def key_of(run: Run) -> object:
        """A ratio's line goes on over new hosts and references, unless they are in use side by side."""
        shared = setups.conditions(run.results, run.reference_hash)
        if "slots" not in run.results.plan:  # The default slots follow the host's CPUs.
            shared["slots"] = "the default"
        if run.reference and run.hosts not in own_hosts:
            shared[setups.HOSTS] = len(run.hosts)
        if run.reference and run.reference_hash not in own_references:
            shared["reference"] = "any"
        return tuple(shared.items())

    groups: dict[object, list[Run]] = {}
    key = None
    for run in runs:
        if key is None or run.results.trials or run.results.hosts:  # One that never began has no conditions of its own.
            key = key_of(run)
        groups.setdefault(key, []).append(run)
    return [Series(group, _lines(group, gating, len(groups))) for group in groups.values()]


def best_baseline(runs: list[Run], candidate: Results) -> Run | None:
    """Returns the latest matching run that has the most of the candidate's tiers.

    A run that came after the candidate may already have its loss, so it is the last resort.
    """

    def shared_tiers(run: Run) -> int:
        baseline = model.side(run.results, "baseline")
        if setups.conditions(baseline) != setups.conditions(candidate):
            return 0
        return len({trial.tier for trial in model.ok_trials(baseline)} & set(model.tiers(candidate)))

    matches = list(filter(shared_tiers, runs))
    earlier = [run for run in matches if not candidate.started or run.started <= candidate.started]
    return max(earlier or matches, key=lambda run: (shared_tiers(run), run.started), default=None)


def _side_by_side(runs: list[Run], part: Callable[[Run], Hashable]) -> set[Hashable]:
    """Returns the hosts or references that shared several days with one other."""
    by_day: dict[date, set[Hashable]] = {}
    for run in runs:
        by_day.setdefault(run.started.date(), set()).add(part(run))
    days = Counter(pair for parts in by_day.values() for pair in itertools.permutations(parts, 2))
    return {one for (one, _), count in days.items() if count >= DAYS_SIDE_BY_SIDE}


def _followed_sides(runs: list[Run]) -> list[Run]:
    """Of a two-build sweep the baseline counts, since a candidate may never have been merged. But where the baseline
    is one fixed build, night after night, it is the candidate that changes."""
    sides = [(model.side(run.results, "baseline"), model.side(run.results, "candidate")) for run in runs]
    references = [
        _build_hash(old)
        if model.has_two_sides(run.results) and len(run.results.builds) == 2 and not _is_a_pr(new)
        else None
        for run, (old, new) in zip(runs, sides, strict=True)
    ]
    dated = {(each, run.started.date()) for run, each in zip(runs, references, strict=True) if each}
    days = Counter(reference for reference, _ in dated)
    # A baseline that is replaced every few days is a nightly, and no reference, unless it takes over from one.
    named = list(filter(None, references))
    lasting = {reference for reference, count in days.items() if count >= DAYS_A_REFERENCE}
    fixed = set(named) if len(days) == 1 < len(named) else set(lasting)
    in_turn = [reference for reference, _ in itertools.groupby(named)]
    for before, reference, after in zip(in_turn, in_turn[1:], [*in_turn[2:], None], strict=False):
        if before in lasting and after != before and (after is None or after in lasting or after == in_turn[-1]):
            fixed |= {reference, after or reference}
    return [
        Run(run.name, new, old) if reference in fixed else Run(run.name, old, None, _candidates(run.results))
        for run, (old, new), reference in zip(runs, sides, references, strict=True)
    ]


def _candidates(results: Results) -> list[Results]:
    return model.candidates(results) if model.has_two_sides(results) else []


def _build_hash(results: Results) -> str | None:
    return next((build.sha256 for build in results.builds), None)


def _is_a_pr(results: Results) -> bool:
    return any((build.source or "").startswith("pr:") for build in results.builds)


def _lines(runs: list[Run], gating: Gating, series_count: int) -> list[Line]:
    readings: dict[int, dict[str, dict[int, _Reading]]] = {}
    declared = model.declared(*(run.results for run in runs))
    for position, run in enumerate(runs):
        for tier in model.tiers(run.results):
            for name, reading in _readings(run, tier, declared).items():
                readings.setdefault(tier, {}).setdefault(name, {})[position] = reading
    gated = {(tier, name) for tier in readings for name in _gates(runs, tier, readings[tier], gating)}
    shown = [(tier, name) for tier in sorted(readings) for name in metrics.in_table_order(readings[tier])]
    worth_showing = {(tier, name) for tier in readings for name in metrics.worth_showing(readings[tier], declared)}
    shown = [key for key in shown if key in gated | worth_showing and key[1] != pairing.REFERENCE]
    lines = []
    for tier, name in shown:
        by_run, metric, is_gated = readings[tier][name], metrics.describe(name, declared), (tier, name) in gated
        tail = FALSE_FINDING_RATE / series_count / len(gated if is_gated else shown)
        measured, values = [runs[at] for at in by_run], [each.value for each in by_run.values()]
        usual_noise, tick = statistics.median(each.usual_noise for each in by_run.values()), metric.resolution
        if measured[0].reference:
            ratios = [chaining.Ratio(runs[at].reference_hash, runs[at].build_hash, by_run[at].value) for at in by_run]
            values, tick = chaining.chained(ratios, metrics.worse_sign(metric.better), tail, usual_noise), 0
        found = levels.find(values, tick, tail, usual_noise)
        lines.append(Line(tier, metric, is_gated, model.threshold_of(gating, name), measured, values, found, tick))
    return lines


def _gates(runs: list[Run], tier: int, readings: dict[str, dict[int, _Reading]], gating: Gating) -> list[str]:
    """A metric is gated if it was in the last run that measured it, so that no gate is lifted by going missing."""
    last_runs = {name: max(by_run) for name, by_run in readings.items()}
    gates = {at: gates_at(runs[at].results, runs[at].results, tier, gating) for at in set(last_runs.values())}
    return [name for name, at in last_runs.items() if name in gates[at]]


def _readings(run: Run, tier: int, declared: metrics.Declared) -> dict[str, _Reading]:
    """Returns each metric's median or, if the run has a reference, its percentage of the reference's."""
    names = {name for trial in model.ok_trials(run.results, tier) for name in trial.metrics}
    names = {name for name in names if metrics.describe(name, declared).better}
    if not run.reference:
        medians = {name: statistics.median(model.values(run.results, tier, name)) for name in names}
        return {name: _Reading(median, levels.USUAL_NOISE) for name, median in medians.items()}
    pairs, found = pairing.rounds(run.reference, run.results).get(tier), {}
    for name in names - {pairing.REFERENCE}:
        if pairs:
            old, new = pairing.values(pairs, name)
        else:
            old, new = model.values(run.reference, tier, name), model.values(run.results, tier, name)
        if old and new and min(*old, *new) > 0:
            percent = 100 * statistics.geometric_mean(new) / statistics.geometric_mean(old)
            found[name] = _Reading(percent, _noise_of_ratio(old, new))
    return found


def _noise_of_ratio(old: list[float], new: list[float]) -> float:
    logs = [math.log(after / before) for before, after in zip(old, new, strict=False)]
    if len(logs) < 2:
        return levels.USUAL_NOISE
    return math.hypot(NOISE_BETWEEN_RATIOS, statistics.stdev(logs) / math.sqrt(len(logs)))
