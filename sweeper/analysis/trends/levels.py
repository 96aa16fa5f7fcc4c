"""Splits one metric's history into the levels that it held."""

import math
import statistics
from itertools import pairwise
from typing import NamedTuple

from ..stats import t_quantile

SHORTEST_LEVEL = 2
FEWEST_RUNS = 2 * SHORTEST_LEVEL
# A few runs say little of their noise, so it starts from what is usual between nights, with this weight.
USUAL_NOISE, USUAL_FREEDOM = 0.05, 4
# Neighbouring runs lie this many standard deviations of one run apart, at the median.
MEDIAN_STEP = 0.954
# Splits of one history are much alike, so that all of them together are about this many independent chances.
CHANCES_TO_SPLIT = 20
LONE_DEVIATION = 3  # A run stands alone if it is this many standard deviations from its level.


class Level(NamedTuple):
    start: int
    end: int  # The end is one past the level's last point.
    value: float


class Levels(NamedTuple):
    held: list[Level]
    latest_stands_out: bool  # A latest run that stands out belongs to none of the levels.
    noise: float  # The noise is one run's standard deviation, as a share of its value.


class Noise(NamedTuple):
    deviation: float
    freedom: float

    def least_step(self, tail: float) -> float:
        """Returns the step that one run must make to be told from noise, wherever it is in a history."""
        return self.deviation * t_quantile(self.freedom, 1 - tail / CHANCES_TO_SPLIT / 2)


def find(values: list[float], tick: float, tail: float, usual_noise: float = USUAL_NOISE) -> Levels:
    """`tail` is the chance of a false split, and again that of a false alarm about the latest point."""
    if len(values) < FEWEST_RUNS or min(values) < 0:
        return Levels([Level(0, len(values), statistics.median(values))], False, usual_noise)
    logs = [math.log(value + tick + 1e-12) for value in values]
    cuts = cuts_of(logs, noise_of(logs, usual_noise), tail)
    before_latest = logs[cuts[-2] : -1]
    noise, freedom = noise_of(logs[:-1], usual_noise)
    reach = noise * math.sqrt(1 + math.pi / 2 / len(before_latest)) * t_quantile(freedom, 1 - tail)
    stands_out = abs(logs[-1] - statistics.median(before_latest)) > reach
    if stands_out:
        cuts[-1] -= 1
    held = [Level(start, end, statistics.median(values[start:end])) for start, end in pairwise(cuts)]
    return Levels(held, stands_out, noise)


def noise_of(logs: list[float], usual: float) -> Noise:
    """Noise is taken from neighbouring runs, so that the shifts themselves do not count."""
    step = statistics.median(abs(second - first) for first, second in pairwise(logs))
    freedom = len(logs) / 3
    variance = (freedom * (step / MEDIAN_STEP) ** 2 + USUAL_FREEDOM * usual**2) / (freedom + USUAL_FREEDOM)
    return Noise(math.sqrt(variance), freedom + USUAL_FREEDOM)


def _without_lone_points(logs: list[float], noise: float) -> list[float]:
    """One odd night is not a level."""
    middles = [statistics.median(logs[first : first + 3]) for first in (0, *range(len(logs) - 2), len(logs) - 3)]
    return [
        middle if abs(own - middle) > LONE_DEVIATION * noise else own for own, middle in zip(logs, middles, strict=True)
    ]


def cuts_of(logs: list[float], noise: Noise, tail: float) -> list[int]:
    """Finds by PELT the best cuts, each of which lowers the sum of squares by more than noise would."""
    if len(logs) < FEWEST_RUNS:
        return [0, len(logs)]
    import numpy
    import ruptures  # ruptures is slow to import.

    points = numpy.array(_without_lone_points(logs, noise.deviation))
    search = ruptures.KernelCPD(kernel="linear", min_size=SHORTEST_LEVEL)
    return [0, *map(int, search.fit_predict(points - points[0], pen=noise.least_step(tail) ** 2))]
