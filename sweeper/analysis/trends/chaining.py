"""Puts ratios to several references on the scale of the first, so that a new reference absorbs no loss."""

import math
import statistics
from typing import NamedTuple

from . import levels

# A level may hide a step that is too small to find, so only its runs nearest to a new reference speak for it.
NEAREST_RUNS = 4


class Ratio(NamedTuple):
    """A ratio is one run's figure as a percentage of its reference's. Builds are named by their hashes."""

    reference: str | None
    build: str | None
    percent: float


class _Link(NamedTuple):
    """A link says how a new reference stands to an older one. `size` is the logarithm of their ratio."""

    older: str | None
    size: float
    variance: float  # Its unit is the variance of one run.
    is_certain: bool


def chained(ratios: list[Ratio], worse_sign: int, tail: float, usual_noise: float) -> list[float]:
    """Returns each ratio as a percentage of the first reference."""
    starts: dict[str | None, int] = {}
    for position, ratio in enumerate(ratios):
        starts.setdefault(ratio.reference, position)
    first, *later = starts
    if not later:
        return [ratio.percent for ratio in ratios]
    noise = levels.noise_of(list(map(_log, ratios)), usual_noise)
    # Each link is a chance of its own to take noise for a step, and the error would stay for good.
    tail /= len(later)
    links = [_link(ratios, starts[reference], worse_sign, noise, tail) for reference in later]
    scales = {first: 0.0}
    for reference, link, size in zip(later, links, _beyond_noise(links, noise.least_step(tail)), strict=True):
        scales[reference] = scales[link.older] + size
    return [ratio.percent * math.exp(scales[ratio.reference]) for ratio in ratios]


def _log(ratio: Ratio) -> float:
    return math.log(ratio.percent / 100)


def _link(ratios: list[Ratio], start: int, worse_sign: int, noise: levels.Noise, tail: float) -> _Link:
    """Returns the link to the reference that is first used at `start`."""
    measured = [at for at in range(start) if ratios[at].build == ratios[start].reference]
    end = measured[-1] if measured else start - 1
    older, least_step = ratios[end].reference, noise.least_step(tail)
    before, has_shifted = _level_at(ratios[:start], end, noise, tail)
    after, _ = _level_at(ratios, start, noise, tail)
    old, new = statistics.median(before), statistics.median(after)
    least_gap = least_step / math.sqrt(len(after))

    if measured:
        has_stepped = abs(new) > least_gap
    else:
        # Of a reference that was never measured, only the runs on either side of it tell. They are taken to be equally
        # fast, unless the later one is slower than its reference, and is no nearer to it than the earlier one was.
        is_same_build = ratios[start].build and ratios[start].build == ratios[end].build
        has_stepped = not is_same_build and worse_sign * new > max(least_gap, worse_sign * old - least_step)
        if has_stepped and worse_sign * old > 0:
            return _Link(older, 0, 1, is_certain=True)
    if has_shifted:
        return _Link(older, old if has_stepped else old - new, 1, is_certain=True)
    size, variance = statistics.fmean(before[-NEAREST_RUNS:]), 1 / len(before[-NEAREST_RUNS:])
    if not measured and not has_stepped:
        size -= statistics.fmean(after[:NEAREST_RUNS])
        variance += 1 / len(after[:NEAREST_RUNS])
    return _Link(older, size, variance, is_certain=False)


def _level_at(ratios: list[Ratio], position: int, noise: levels.Noise, tail: float) -> tuple[list[float], bool]:
    """Returns the logarithms in one run's level, and whether the runs with its reference have any other level."""
    places = [at for at, ratio in enumerate(ratios) if ratio.reference == ratios[position].reference]
    logs, own = [_log(ratios[at]) for at in places], places.index(position)
    cuts = levels.cuts_of(logs, noise, tail)
    level = logs[max(cut for cut in cuts if cut <= own) : min(cut for cut in cuts if cut > own)]
    middle, reach = statistics.median(level), levels.LONE_DEVIATION * noise.deviation
    if abs(logs[own] - middle) > reach:
        return [logs[own]], len(cuts) > 2
    return [each for each in level if abs(each - middle) <= reach], len(cuts) > 2


def _beyond_noise(links: list[_Link], least_step: float) -> list[float]:
    """Returns each link's size, or 0 if noise explains it. Otherwise a year's errors would add up to a drift."""
    sizes = [link.size if link.is_certain else 0.0 for link in links]
    strongest, stretch = least_step, None
    for first in range(len(links)):
        total = variance = 0.0
        for last in range(first, len(links)):
            if not links[last].is_certain:
                total, variance = total + links[last].size, variance + links[last].variance
                if (strength := abs(total) / math.sqrt(variance)) > strongest:
                    strongest, stretch = strength, slice(first, last + 1)
    if stretch is None:
        return sizes
    return [
        *_beyond_noise(links[: stretch.start], least_step),
        *(link.size for link in links[stretch]),
        *_beyond_noise(links[stretch.stop :], least_step),
    ]
