"""Metrics over time, and the runs at which they shifted."""

import math
import statistics
from datetime import UTC, datetime
from itertools import accumulate, pairwise
from typing import NamedTuple

from ..results import metrics, model
from ..results.model import Gating, Results
from .stats import t_quantile

FALSE_SHIFT_RATE = 0.01
SHORTEST_LEVEL = 2
LEAST_NOISE = 0.01
# The median distance between neighbouring runs, in standard deviations of one run.
MEDIAN_STEP = 0.954


class Run(NamedTuple):
    name: str
    results: Results

    @property
    def started(self) -> datetime:
        return (self.results.started or datetime.fromtimestamp(0, UTC)).astimezone(UTC)


class Step(NamedTuple):
    at: int  # The first point at the new level.
    before: float
    after: float


class Line(NamedTuple):
    tier: int
    metric: metrics.Metric
    runs: list[Run]
    values: list[float]
    steps: list[Step]


class Series(NamedTuple):
    """Runs that measured the same thing on the same hosts."""

    runs: list[Run]
    lines: list[Line]


def conditions(results: Results) -> tuple[object, ...]:
    settings = tuple(pair for build in results.builds[:1] for pair in sorted(build.settings.items()))
    return (results.setup, tuple(host.id or host.name for host in results.hosts), settings)


def without_copies(runs: list[Run]) -> list[Run]:
    """Of a run that is stored twice, the copy with the most trials."""
    kept: dict[object, Run] = {}
    for position, run in enumerate(sorted(runs, key=lambda run: -len(run.results.trials))):
        opening = [tuple(trial.metrics.items()) for trial in run.results.trials[:1]]
        kept.setdefault((run.results.started or position, *opening), run)
    return list(kept.values())


def over_time(runs: list[Run], gating: Gating) -> list[Series]:
    """Of a two-build sweep, the baseline counts: a candidate may never have been merged."""
    groups: dict[object, list[Run]] = {}
    for run in sorted(runs, key=lambda run: (run.started, run.name)):
        results = model.side(run.results, "baseline")
        if model.ok_trials(results):
            groups.setdefault(conditions(results), []).append(Run(run.name, results))
    return [Series(group, _lines(group, gating)) for group in groups.values()]


def latest_match(runs: list[Run], candidate: Results) -> Run | None:
    def matches(results: Results) -> bool:
        is_itself = results.started is not None and results.started == candidate.started
        shares_a_tier = any(
            trial.tier in model.tiers(candidate) for trial in model.ok_trials(model.side(results, "baseline"))
        )
        return conditions(model.side(results, "baseline")) == conditions(candidate) and shares_a_tier and not is_itself

    return max((run for run in runs if matches(run.results)), key=lambda run: run.started, default=None)


def _lines(runs: list[Run], gating: Gating) -> list[Line]:
    readings: dict[int, dict[str, dict[int, list[float]]]] = {}
    for position, run in enumerate(runs):
        for trial in model.ok_trials(run.results):
            for name, value in trial.metrics.items():
                readings.setdefault(trial.tier, {}).setdefault(name, {}).setdefault(position, []).append(value)
    declared = model.declared(*(run.results for run in runs))
    lines = []
    for tier in sorted(readings):
        for metric in (metrics.describe(name, declared) for name in metrics.in_table_order(readings[tier])):
            if metric.better:
                by_run = readings[tier][metric.name]
                values = [statistics.median(each) for each in by_run.values()]
                found = steps(values, metric.resolution, model.threshold_of(gating, metric.name))
                lines.append(Line(tier, metric, [runs[at] for at in by_run], values, found))
    return lines


def steps(values: list[float], tick: float, threshold_pct: float) -> list[Step]:
    """Binary segmentation. A level must last two runs, so that one bad night is not a shift."""
    if len(values) < 2 * SHORTEST_LEVEL + 1 or min(values) < 0:
        return []
    logs = [math.log(value + tick + 1e-12) for value in values]
    # From neighbouring runs, so that the shifts themselves do not count as noise.
    noise = max(LEAST_NOISE, statistics.median(abs(second - first) for first, second in pairwise(logs)) / MEDIAN_STEP)
    critical = noise * t_quantile(max(2, len(logs) / 2), 1 - FALSE_SHIFT_RATE / len(logs))
    middles = [statistics.median(logs[first : first + 3]) for first in (0, *range(len(logs) - 2), len(logs) - 3)]
    sums = [0.0, *accumulate(middles)]
    cuts, pending = [0, len(values)], [(0, len(values))]
    while pending:
        start, end = pending.pop()

        def contrast(at: int, start: int = start, end: int = end) -> float:
            gap = (sums[end] - sums[at]) / (end - at) - (sums[at] - sums[start]) / (at - start)
            return abs(gap) / math.sqrt(1 / (at - start) + 1 / (end - at))

        best = max(range(start + SHORTEST_LEVEL, end - SHORTEST_LEVEL + 1), key=contrast, default=None)
        if best is not None and contrast(best) > critical:
            cuts.append(best)
            pending += [(start, best), (best, end)]
    cuts.sort()
    levels = [statistics.median(values[start:end]) for start, end in pairwise(cuts)]
    found = (Step(at, before, after) for at, (before, after) in zip(cuts[1:], pairwise(levels), strict=False))
    return [step for step in found if abs(step.after - step.before) > max(tick, step.before * threshold_pct / 100)]
