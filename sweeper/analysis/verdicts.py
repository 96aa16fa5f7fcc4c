"""The verdict on one metric at one tier."""

import statistics
from typing import Any, Literal

from ..results.metrics import Metric
from ..results.model import Record
from .stats import Shift

Verdict = Literal["regressed", "improved", "unchanged", "inconclusive"]

# Floating point must not turn one tick into more.
ROUNDING = 1.000001


class Change(Record):
    """Percentages are of the baseline, and signed as the metric is: a fall in throughput is negative."""

    tier: int
    metric: str
    gated: bool
    verdict: Verdict | None
    """Null for a metric with no direction."""
    baseline: float | None
    """The median, or null if it was not measured."""
    candidate: float | None
    baseline_trials: int
    candidate_trials: int
    threshold_pct: float
    change_pct: float | None = None
    low_pct: float | None = None
    high_pct: float | None = None
    detectable_pct: float | None = None
    """The smallest worsening that this comparison would have found four times in five."""
    trials_needed: int | None = None
    """For an inconclusive one, about how many trials a side would settle it; null if no number would."""


def judge(
    tier: int,
    metric: Metric,
    baseline: list[float],
    candidate: list[float],
    threshold_pct: float,
    tail: float,
    gated: bool,
) -> Change:
    """`tail` is the chance of a false alarm that this one comparison may take."""
    found: dict[str, Any] = {"verdict": "inconclusive" if metric.better else None}
    if baseline and candidate:
        shift = Shift.between(baseline, candidate, metric.resolution)
        found["change_pct"] = 100 * shift.as_fraction(shift.estimate)
        repeated = min(len(baseline), len(candidate)) > 1
        if repeated:
            margin = shift.margin(tail)
            found["low_pct"], found["high_pct"] = (
                100 * shift.as_fraction(shift.estimate + off) for off in (-margin, margin)
            )
        if metric.better:
            worse = 1 if metric.better == "lower" else -1
            if repeated:
                found["verdict"] = _verdict(found, worse, threshold_pct, baseline, candidate, metric)
                two_ticks = 2 * metric.resolution / (max(abs(statistics.median(baseline)), metric.resolution) or 1)
                found["detectable_pct"] = max(
                    threshold_pct, 100 * two_ticks, 100 * abs(shift.as_fraction(worse * shift.detectable(tail)))
                )
            if found["verdict"] == "inconclusive" and gated:
                worsening, limit = (worse * shift.estimate, worse * shift.from_fraction(worse * threshold_pct / 100))
                if worsening <= limit:
                    found["trials_needed"] = shift.trials_for(limit - worsening, tail)
                elif not (
                    repeated and is_within_a_tick(statistics.median(baseline), statistics.median(candidate), metric)
                ):
                    found["trials_needed"] = shift.trials_for(worsening, tail)
    return Change(
        tier=tier,
        metric=metric.name,
        gated=gated,
        baseline=statistics.median(baseline) if baseline else None,
        candidate=statistics.median(candidate) if candidate else None,
        baseline_trials=len(baseline),
        candidate_trials=len(candidate),
        threshold_pct=threshold_pct,
        **found,
    )


def is_within_a_tick(one: float, other: float, metric: Metric) -> bool:
    return abs(one - other) <= metric.resolution * ROUNDING


def _verdict(
    found: dict[str, Any],
    worse: int,
    threshold_pct: float,
    baseline: list[float],
    candidate: list[float],
    metric: Metric,
) -> Verdict:
    estimate = worse * found["change_pct"]
    least, most = sorted((worse * found["low_pct"], worse * found["high_pct"]))
    tick = metric.resolution * ROUNDING
    if not is_within_a_tick(statistics.median(baseline), statistics.median(candidate), metric):
        if least > 0 and estimate > threshold_pct:
            return "regressed"
        if most < 0 and estimate < -threshold_pct:
            return "improved"
    within_a_tick = max(worse * value for value in candidate) - min(worse * value for value in baseline) <= tick
    return (
        "unchanged"
        if most < threshold_pct or (tick and within_a_tick and _is_coarse(baseline, tick))
        else "inconclusive"
    )


def _is_coarse(values: list[float], tick: float) -> bool:
    """Whether the clock's ticks, rather than noise, are what limits the interval."""
    return max(map(abs, values)) <= 50 * tick
