"""Metrics over time: which runs share a line, and what each line's values are."""

import itertools
import statistics
from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from ..results import metrics, model
from ..results.model import Gating, Results
from . import levels, pairing
from .comparison import gates_at

# For a whole report: that its gates show a false shift, that its other metrics do, and each again for the latest run.
FALSE_FINDING_RATE = 0.005
DAYS_A_REFERENCE = 4


class Run(NamedTuple):
    name: str
    results: Results
    reference: Results | None = None  # The fixed build that it was compared with.
    unfollowed: Sequence[Results] = ()  # The candidates that were compared with it.

    @property
    def started(self) -> datetime:
        return (self.results.started or datetime.fromtimestamp(0, UTC)).astimezone(UTC)

    @property
    def failure(self) -> str | None:
        """A PR that fails, and so ends its sweep early, is no failure of the build that is followed."""
        sides = [self.results, *filter(None, [self.reference]), *itertools.filterfalse(_is_a_pr, self.unfollowed)]
        if failed := next((trial for side in sides for trial in side.trials if trial.status == "failed"), None):
            return failed.reason or "a trial failed"
        if not self._finished_tiers:
            return "no trial finished"
        if self.missed_tiers and not any(map(_is_a_pr, self.unfollowed)):
            return f"it stopped before tier {min(self.missed_tiers):,}"
        return None

    @property
    def missed_tiers(self) -> set[int]:
        return set(self.results.planned_tiers) - self._finished_tiers

    @property
    def _finished_tiers(self) -> set[int]:
        return {trial.tier for trial in self.results.trials if trial.status in ("ok", "skipped")}


class Line(NamedTuple):
    tier: int
    metric: metrics.Metric
    gated: bool
    threshold_pct: float
    runs: list[Run]
    values: list[float]
    levels: levels.Levels
    tick: float  # The resolution of the values.


class Series(NamedTuple):
    """Runs that measured the same thing on the same hosts."""

    runs: list[Run]
    lines: list[Line]

    @property
    def latest_begun(self) -> Run:
        """The run that describes it. One that never began knows no hosts or settings."""
        return next((run for run in reversed(self.runs) if run.results.trials), self.runs[-1])


def conditions(run: Run) -> dict[str, object]:
    results = run.results
    return {
        **results.setup.model_dump(),
        "hosts": tuple(host.id or host.name for host in results.hosts),
        "reference": run.reference and _identity(run.reference),
        **{f"setting {key}": value for build in results.builds[:1] for key, value in sorted(build.settings.items())},
    }


def without_copies(runs: list[Run]) -> list[Run]:
    """Of a run that is stored twice, the copy with the most trials."""
    kept: dict[object, Run] = {}
    for position, run in enumerate(sorted(runs, key=lambda run: -len(run.results.trials))):
        opening = [tuple(trial.metrics.items()) for trial in run.results.trials[:1]]
        kept.setdefault((run.results.started or position, *opening), run)
    return list(kept.values())


def over_time(runs: list[Run], gating: Gating) -> list[Series]:
    groups: dict[object, list[Run]] = {}
    key = None
    for run in _followed(sorted(runs, key=lambda run: (run.started, run.name))):
        if key is None or run.results.trials or run.results.hosts:  # One that never began has no conditions of its own.
            key = tuple(conditions(run).items())
        groups.setdefault(key, []).append(run)
    return [Series(group, _lines(group, gating, len(groups))) for group in groups.values()]


def latest_match(runs: list[Run], candidate: Results) -> Run | None:
    def matches(results: Results) -> bool:
        baseline = model.side(results, "baseline")
        shares_a_tier = any(trial.tier in model.tiers(candidate) for trial in model.ok_trials(baseline))
        return conditions(Run("", baseline)) == conditions(Run("", candidate)) and shares_a_tier

    return max((run for run in runs if matches(run.results)), key=lambda run: run.started, default=None)


def _followed(runs: list[Run]) -> list[Run]:
    """Of a two-build sweep the baseline counts, since a candidate may never have been merged. But where the baseline
    is one fixed build, night after night, it is the candidate that changes."""
    sides = [(model.side(run.results, "baseline"), model.side(run.results, "candidate")) for run in runs]
    references = [
        _identity(old)
        if model.has_two_sides(run.results) and len(run.results.builds) == 2 and not _is_a_pr(new)
        else None
        for run, (old, new) in zip(runs, sides, strict=True)
    ]
    days = Counter(
        reference
        for reference, _ in {(each, run.started.date()) for run, each in zip(runs, references, strict=True) if each}
    )
    # A baseline that is replaced every few days is a nightly, and no reference. A new one takes over from the last.
    named = list(filter(None, references))
    fixed = {reference for reference, count in days.items() if count >= DAYS_A_REFERENCE}
    fixed |= set(named[-1:]) if (len(days) == 1 < len(named)) or fixed & set(named[-DAYS_A_REFERENCE:]) else set()
    return [
        Run(run.name, new, old) if reference in fixed else Run(run.name, old, None, _candidates(run.results))
        for run, (old, new), reference in zip(runs, sides, references, strict=True)
    ]


def _candidates(results: Results) -> list[Results]:
    return model.candidates(results) if model.has_two_sides(results) else []


def _identity(results: Results) -> str | None:
    return next((build.sha256 for build in results.builds), None)


def _is_a_pr(results: Results) -> bool:
    return any((build.source or "").startswith("pr:") for build in results.builds)


def _lines(runs: list[Run], gating: Gating, series_count: int) -> list[Line]:
    readings: dict[int, dict[str, dict[int, float]]] = {}
    declared = model.declared(*(run.results for run in runs))
    for position, run in enumerate(runs):
        for tier in model.tiers(run.results):
            for name, value in _values(run, tier, declared).items():
                readings.setdefault(tier, {}).setdefault(name, {})[position] = value
    gated = {(tier, name) for tier in readings for name in _gates(runs, tier, gating)}
    shown = [(tier, name) for tier in sorted(readings) for name in metrics.in_table_order(readings[tier])]
    worth_showing = {(tier, name) for tier in readings for name in metrics.worth_showing(readings[tier], declared)}
    shown = [key for key in shown if key in gated | worth_showing and key[1] != pairing.REFERENCE]
    lines = []
    for tier, name in shown:
        by_run, metric, is_gated = readings[tier][name], metrics.describe(name, declared), (tier, name) in gated
        tail = FALSE_FINDING_RATE / series_count / len(gated if is_gated else shown)
        values, tick = list(by_run.values()), 0 if runs[0].reference else metric.resolution
        found = levels.find(values, tick, tail)
        lines.append(
            Line(
                tier,
                metric,
                is_gated,
                model.threshold_of(gating, name),
                [runs[at] for at in by_run],
                values,
                found,
                tick,
            )
        )
    return lines


def _gates(runs: list[Run], tier: int, gating: Gating) -> list[str]:
    latest = next(run.results for run in reversed(runs) if model.ok_trials(run.results, tier))
    return gates_at(latest, latest, tier, gating)


def _values(run: Run, tier: int, declared: metrics.Declared) -> dict[str, float]:
    """Each metric's median; or, with a reference, that as a percentage of the reference's."""
    names = {name for trial in model.ok_trials(run.results, tier) for name in trial.metrics}
    names = {name for name in names if metrics.describe(name, declared).better}
    if not run.reference:
        return {name: statistics.median(model.values(run.results, tier, name)) for name in names}
    pairs, found = pairing.rounds(run.reference, run.results).get(tier), {}
    for name in names - {pairing.REFERENCE}:
        sides = (
            pairing.values(pairs, name)
            if pairs
            else [model.values(side, tier, name) for side in (run.reference, run.results)]
        )
        if all(side and min(side) > 0 for side in sides):
            found[name] = 100 * statistics.geometric_mean(sides[1]) / statistics.geometric_mean(sides[0])
    return found
