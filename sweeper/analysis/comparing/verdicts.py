import math
import statistics
from typing import Any, Literal, NamedTuple

from ...results.metrics import Better, Metric, worse_sign
from ...results.model import Record
from ..stats import Risk, Shift

Verdict = Literal["regressed", "improved", "unchanged", "inconclusive"]
Obstacle = Literal["setup", "slots", "lag"]
Part = Literal["required", "watched", "other"]  # A metric plays one of these parts in the verdict.

# Floating point must not turn one tick into more.
ROUNDING = 1.000001
# A change is suspect if one of half the threshold would look so large, at one look, this seldom.
SUSPECT_TAIL = 0.05
# A change by this factor is suspect however noisy it is, since a few more rounds will then tell.
SUSPECT_FACTOR = 1.5


class Change(Record):
    """Percentages are of the baseline, and signed as the metric is: a fall in throughput is negative."""

    tier: int
    metric: str
    gated: bool
    verdict: Verdict | None
    """A metric with no direction has no verdict."""
    baseline: float | None
    """A side's figure is its geometric mean, or null if not measured. Near zero it is the plain mean."""
    candidate: float | None
    baseline_trials: int
    candidate_trials: int
    threshold_pct: float
    better: Better | None = None
    change_pct: float | None = None
    """If the baseline is zero, the percentage gives only the direction."""
    low_pct: float | None = None
    high_pct: float | None = None
    detectable_pct: float | None = None
    """This is the smallest worsening that the comparison would have found four times in five."""
    trials_needed: int | None = None
    """About this many trials a side would settle an inconclusive change. It is null if no number would."""
    obstacle: Obstacle | None = None
    """An obstacle keeps any number of trials from passing: unlike setups, too few slots, or a replay's lag."""
    watched: bool = False
    """A watched gate can make the verdict `regressed`, but need not be ruled out before `unchanged`."""
    suspect: bool = False
    """The change is not proved, but it is past the threshold, and is large or stands out from its noise."""

    @property
    def is_open(self) -> bool:
        """An open gate keeps the verdict from passing."""
        return self.gated and self.verdict == "inconclusive" and (self.suspect or not self.watched)

    @property
    def is_leading(self) -> bool:
        """A report's first screen has the gates that must be ruled out, and the watched ones that moved."""
        return self.gated and (not self.watched or self.is_open or self.verdict in ("regressed", "improved"))

    @property
    def worse_pct(self) -> float:
        """The change is signed here so that worse is positive."""
        return worse_sign(self.better) * (self.change_pct or 0)


class Method(NamedTuple):
    """`regressed` is a claim about any of the metrics, so its risk is corrected for all. `unchanged` is about one."""

    corrected: Risk
    uncorrected: Risk
    paired: bool = False  # The two sides' values are of the same rounds, in the same order.


def judge(
    tier: int,
    metric: Metric,
    baseline: list[float],
    candidate: list[float],
    threshold_pct: float,
    method: Method,
    part: Part,
) -> Change:
    gated = part != "other"
    found: dict[str, Any] = {"verdict": "inconclusive" if metric.better else None}
    for name, side in (("baseline", baseline), ("candidate", candidate)):
        found[name] = statistics.fmean(side) if side else None
    if baseline and candidate:
        weighing = _Weighing(metric, baseline, candidate, threshold_pct, method)
        shift = weighing.shift
        found |= {"baseline": shift.baseline, "candidate": shift.candidate}
        found["change_pct"] = 100 * shift.as_fraction(shift.estimate)
        if min(len(baseline), len(candidate)) > 1:
            found |= weighing.findings()
        if found["verdict"] == "inconclusive" and gated:
            found["trials_needed"] = weighing.trials_needed()
    found |= {"baseline_trials": len(baseline), "candidate_trials": len(candidate), "watched": part == "watched"}
    return Change(
        tier=tier, metric=metric.name, gated=gated, better=metric.better, threshold_pct=threshold_pct, **found
    )


def is_within_a_tick(one: float, other: float, metric: Metric) -> bool:
    return abs(one - other) <= metric.resolution * ROUNDING


class _Weighing:
    """Weighs a shift on its own scale, which is turned so that worse is up."""

    def __init__(
        self, metric: Metric, baseline: list[float], candidate: list[float], threshold_pct: float, method: Method
    ) -> None:
        self.shift = shift = Shift.between(baseline, candidate, metric.resolution, method.paired)
        self._metric, self._baseline, self._candidate = metric, baseline, candidate
        self._threshold_pct, self._method = threshold_pct, method
        self._worse = worse = worse_sign(metric.better)
        self._worsening = worse * shift.estimate
        self._worst_allowed, self._best_ignored = (
            worse * shift.from_fraction(sign * worse * threshold_pct / 100) for sign in (1, -1)
        )
        self._is_past_a_tick = not is_within_a_tick(statistics.median(baseline), statistics.median(candidate), metric)

    def findings(self) -> dict[str, Any]:
        """The interval given is the one that the verdict rests on."""
        shift, method, metric = self.shift, self._method, self._metric
        verdict = self._verdict() if metric.better else None
        is_a_claim = verdict == "improved" or self._worsening > self._worst_allowed
        margin = shift.margin(method.corrected if is_a_claim else method.uncorrected)
        found: dict[str, Any] = {"verdict": verdict}
        if verdict == "inconclusive" and self._is_past_a_tick:
            least = self._worst_allowed / 2 + shift.margin(Risk(SUSPECT_TAIL))
            found["suspect"] = self._worsening > max(self._worst_allowed, min(least, math.log(SUSPECT_FACTOR)))
        if math.isfinite(margin):
            found["low_pct"], found["high_pct"] = (
                100 * shift.as_fraction(shift.estimate + off) for off in (-margin, margin)
            )
        if metric.better and math.isfinite(detectable := shift.detectable(method.corrected)):
            two_ticks = 2 * metric.resolution / (max(abs(statistics.median(self._baseline)), metric.resolution) or 1)
            share = max(two_ticks, abs(shift.as_fraction(self._worse * detectable)))
            found["detectable_pct"] = max(self._threshold_pct, 100 * share)
        return found

    def trials_needed(self) -> int | None:
        if self._worsening <= self._worst_allowed:
            return self.shift.trials_for(self._worst_allowed - self._worsening, self._method.uncorrected)
        if self._is_past_a_tick or min(len(self._baseline), len(self._candidate)) == 1:
            return self.shift.trials_for(self._worsening, self._method.corrected)
        return None

    def _verdict(self) -> Verdict:
        if self._is_past_a_tick and abs(self._worsening) > self.shift.margin(self._method.corrected):
            if self._worsening > self._worst_allowed:
                return "regressed"
            if self._worsening < self._best_ignored:
                return "improved"
        is_ruled_out = self._worsening + self.shift.margin(self._method.uncorrected) < self._worst_allowed
        return "unchanged" if is_ruled_out or self._is_all_within_a_coarse_tick() else "inconclusive"

    def _is_all_within_a_coarse_tick(self) -> bool:
        """If all values are within a coarse tick, the clock limits the interval, and noise does not."""
        tick, worse = self._metric.resolution * ROUNDING, self._worse
        gap = max(worse * value for value in self._candidate) - min(worse * value for value in self._baseline)
        return bool(tick) and gap <= tick and max(map(abs, self._baseline)) <= 50 * tick
