"""Estimates how cost grows with the tier: the k in cost = fixed + c × jobs^k."""

import math
import statistics
from itertools import pairwise
from typing import Literal, NamedTuple

from ..results import metrics, model
from ..results.model import Record, Results
from .stats import Mean, Risk, margin

TAIL = 0.025
# This limit leaves room for n log n, and for caches that a small tier fits in.
LINEAR_LIMIT = 1.15
# A cost that rose by less than this between two tiers is all fixed cost and noise.
LEAST_RISE = 1.05
WIDEST_EXPONENT = 8
DRAWS = 4000


class Exponent(NamedTuple):
    value: float
    low: float | None = None
    high: float | None = None


class Growth(NamedTuple):
    metric: str
    from_tier: int
    to_tier: int
    plain: Exponent  # This is the log-log slope. A fixed cost flattens it, so it is a floor.
    net: Exponent | None  # This one has the fixed cost taken out, which needs the tier below as well.

    @property
    def reading(self) -> Literal["worse", "possibly worse", "linear or better", "unknown"]:
        steep = [each for each in (self.plain, self.net) if each and each.value > LINEAR_LIMIT]
        if steep:
            return "worse" if any(each.low is not None and each.low > 1 for each in steep) else "possibly worse"
        return "linear or better" if self.net else "unknown"


class Steeper(Record):
    """This cost grows faster with the candidate than with the baseline."""

    metric: str
    from_tier: int
    to_tier: int
    baseline_exponent: float
    candidate_exponent: float


class Point(NamedTuple):
    tier: int
    jobs: float
    log_cost: Mean


def growth(results: Results) -> list[Growth]:
    found = []
    for metric in _costs(results):
        points = _points(results, metric)
        for at, (small, large) in enumerate(pairwise(points)):
            net = _net_exponent(points[at - 1 : at + 2]) if at else None
            found.append(Growth(metric, small.tier, large.tier, _plain_exponent(small, large), net))
    return found


def steeper(baseline: Results, candidate: Results, threshold_pct: float) -> list[Steeper]:
    steps = []
    for metric in _costs(candidate):
        before = {point.tier: point for point in _points(baseline, metric)}
        both = [(before[point.tier], point) for point in _points(candidate, metric) if point.tier in before]
        steps += [(metric, *small, *large) for small, large in pairwise(both)]
    found = []
    for metric, old_small, new_small, old_large, new_large in steps:
        means = [point.log_cost for point in (old_small, new_small, old_large, new_large)]
        if min(mean.trials for mean in means) < 2:
            continue
        gap_small, gap_large = means[1].value - means[0].value, means[3].value - means[2].value
        # A lower fixed cost steepens the slope too, so the candidate must also be behind at the larger tier.
        is_behind = min(gap_large, gap_large - gap_small) > math.log1p(threshold_pct / 100)
        if is_behind and gap_large - gap_small > margin(means, Risk(2 * TAIL / len(steps))):
            found.append(
                Steeper(
                    metric=metric,
                    from_tier=new_small.tier,
                    to_tier=new_large.tier,
                    baseline_exponent=_plain_exponent(old_small, old_large).value,
                    candidate_exponent=_plain_exponent(new_small, new_large).value,
                )
            )
    return found


def _costs(results: Results) -> list[str]:
    names = model.metric_names(results)
    phases = metrics.select(names, "PHASE", "WALL_S") or ["SUBMIT_WALL_S", "RELEASE_WALL_S", "DRAIN_WALL_S"]
    return [*phases, "TOTAL_WALL_S", "CONTROLLER_CPU_S", "CONTROLLER_PEAK_RSS_MB"]


def _points(results: Results, metric: str) -> list[Point]:
    points: list[Point] = []
    for tier, of_tier in model.by_tier(results).items():
        costs = model.values(of_tier, tier, metric)
        # A scenario that is sized by the cluster may run the same jobs at two tiers.
        jobs = statistics.median(model.values(of_tier, tier, "ACCEPTED") or [tier])
        if costs and min(costs) > 0 and jobs > (points[-1].jobs if points else 0):
            points.append(Point(tier, jobs, Mean.of_logarithms(costs, metrics.describe(metric).resolution)))
    return points


def _plain_exponent(small: Point, large: Point) -> Exponent:
    span = math.log(large.jobs / small.jobs)
    value = (large.log_cost.value - small.log_cost.value) / span
    if min(small.log_cost.trials, large.log_cost.trials) < 2:
        return Exponent(value)
    off = margin([small.log_cost, large.log_cost], Risk(TAIL)) / span
    return Exponent(value, value - off, value + off)


def _net_exponent(points: list[Point]) -> Exponent | None:
    """The fixed cost cancels in the differences between three tiers; their ratio gives k."""
    low, middle, high = (math.exp(point.log_cost.value) for point in points)
    if middle < low * LEAST_RISE:
        return None
    value = _solve(points, (high - middle) / (middle - low))
    if min(point.log_cost.trials for point in points) < 2:
        return Exponent(value)
    import numpy

    random = numpy.random.default_rng(0)
    costs = []
    for mean in (point.log_cost for point in points):
        errors = random.standard_t(mean.trials - 1, DRAWS) * math.sqrt(mean.variance / mean.trials)
        costs.append(numpy.exp((mean.value + errors).clip(-99, 99)))
    first, second, third = costs
    ratios = (third - second) / numpy.maximum(second - first, 1e-12)
    return Exponent(value, *(_solve(points, float(ratio)) for ratio in numpy.quantile(ratios, [TAIL, 1 - TAIL])))


def _solve(points: list[Point], ratio: float) -> float:
    """Finds k by bisection, since the ratio only rises with k. Growth slower than any power reads as 0."""
    first, second, third = (point.jobs / points[0].jobs for point in points)
    low, high = 0.0, float(WIDEST_EXPONENT)
    for _ in range(30):
        k = (low + high) / 2
        low, high = (k, high) if (third**k - second**k) / (second**k - first**k) < ratio else (low, k)
    return (low + high) / 2
