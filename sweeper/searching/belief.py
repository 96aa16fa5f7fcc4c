"""Estimates from the readings so far where a slowdown came in. Builds are numbered from the good one, 0."""

import math
import statistics
from collections import defaultdict
from itertools import accumulate, pairwise
from typing import NamedTuple

# Readings are taken to follow Student's t with this many degrees of freedom, so that a wild one counts for little.
FREEDOM = 4
# A few rounds can show far less noise than there is, so it is taken to be at least this share of the slowdown.
LEAST_NOISE = 1 / 6

Gap = tuple[int, int]


class Reading(NamedTuple):
    old: int
    new: int
    worsening: float  # This is the logarithm of their ratio, turned so that worse is up.


def noise(readings: list[Reading], slowdown: float) -> float:
    """Estimates the standard deviation of one reading, from the pairs of builds that have several."""
    by_pair = defaultdict(list)
    for reading in readings:
        by_pair[reading.old, reading.new].append(reading.worsening)
    repeated = [values for values in by_pair.values() if len(values) > 1]
    squares = sum(statistics.variance(values) * (len(values) - 1) for values in repeated)
    return max(math.sqrt(squares / max(1, sum(len(values) - 1 for values in repeated))), LEAST_NOISE * slowdown)


def probabilities(builds: list[int], readings: list[Reading], slowdown: float) -> dict[Gap, float]:
    """Returns, for each two neighbours among the builds, the probability that the slowdown came between them."""
    spread, logs = noise(readings, slowdown), {}
    for before, after in pairwise(builds):
        across = [each for each in readings if each.old <= before and after <= each.new]
        beside = [each for each in readings if each.old > before or after > each.new]
        size = max(slowdown / 2, statistics.fmean(each.worsening for each in across))
        misses = [each.worsening - size for each in across] + [each.worsening for each in beside]
        fit = -(FREEDOM + 1) / 2 * sum(math.log1p((miss / spread) ** 2 / FREEDOM) for miss in misses)
        logs[before, after] = math.log(after - before) + fit
    best = max(logs.values())
    total = sum(math.exp(value - best) for value in logs.values())
    return {gap: math.exp(value - best) / total for gap, value in logs.items()}


def next_to_probe(chances: dict[Gap, float]) -> int:
    """Returns the build that is as likely to be slow as not."""
    slow = {after: chance for (_, after), chance in zip(chances, accumulate(chances.values()), strict=True)}
    return min(list(slow)[:-1], key=lambda build: abs(slow[build] - 0.5))


def narrowest_range(chances: dict[Gap, float], wanted: float) -> tuple[Gap, float]:
    """Returns the closest good and bad builds that hold the slowdown with the wanted probability, and their own."""
    gaps, ranges = list(chances), []
    for start, (before, _) in enumerate(gaps):
        held = 0.0
        for gap in gaps[start:]:
            held += chances[gap]
            if held >= wanted:
                ranges.append(((before, gap[1]), min(1, held)))
                break
    return min(ranges, key=lambda each: (each[0][1] - each[0][0], -each[1]))


def levels(readings: list[Reading], spread: float) -> dict[int, tuple[float, float]]:
    """Returns each measured build's worsening from the good one, by least squares, with its standard error."""
    import numpy

    builds = sorted({build for each in readings for build in (each.old, each.new)} - {0})
    design = numpy.array([[(build == each.new) - (build == each.old) for build in builds] for each in readings], float)
    inverse = numpy.linalg.pinv(design.T @ design)
    fitted = inverse @ design.T @ [each.worsening for each in readings]
    return {0: (0, 0)} | {build: (fitted[at], spread * math.sqrt(inverse[at, at])) for at, build in enumerate(builds)}
