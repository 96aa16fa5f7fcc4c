"""Finds the build that brought a slowdown: narrows it down, confirms it, and checks that it explains it all.

The lab makes an improvement look like a slowdown, so the search is the same for both.
"""

import math
import statistics
from collections.abc import Iterator
from itertools import pairwise
from typing import Protocol

from . import belief
from .belief import Gap, Reading

CONFIDENCE = 0.95
MOST_REFUTED = 3
# A build may be off its level by these shares of the slowdown, next to the step and elsewhere.
NEAR_TOLERANCE, FAR_TOLERANCE = 1 / 4, 1 / 2
CLEAR_DEVIATION = 3.5  # A build that is this many standard errors off its level is a stray.
MOST_CHECK_ROUNDS = 8
SPOT_CHECKS = 8


class Unmeasurable(Exception):
    def __init__(self, build: int, reason: str) -> None:
        self.build, self.reason = build, reason


class Lab(Protocol):
    """Both ways of measuring raise Unmeasurable for a build that does not build or whose cluster fails."""

    @property
    def has_time(self) -> bool: ...

    def probe(self, old: int, new: int) -> list[float]:
        """Returns the worsening in one round."""

    def confirm(self, old: int, new: int, least: float) -> tuple[list[float], bool | None]:
        """Returns each round's worsening, and whether the change is past `least`, which is None if time ran out."""


class Search:
    def __init__(self, count: int, between_ends: list[float]) -> None:
        self.last = count - 1
        self.slowdown = statistics.fmean(between_ends)
        self.readings = [Reading(0, self.last, each) for each in between_ends]
        self.skipped: dict[int, str] = {}
        self.step: Gap | None = None  # The step is None until it is confirmed.
        self.confidence = 0.0
        self.stray: int | None = None  # A stray is a build that is not at the level that the step would give it.
        self.is_over = False
        self._refuted: list[Gap] = []

    @property
    def measurable(self) -> list[int]:
        return [build for build in range(self.last + 1) if build not in self.skipped]

    @property
    def noise(self) -> float:
        return belief.noise(self.readings, self.slowdown)

    def range_left(self) -> tuple[Gap, float]:
        return (self.step, self.confidence) if self.step else belief.narrowest_range(self._chances(), CONFIDENCE)

    def run(self, lab: Lab) -> Iterator[None]:
        """Yields after each measurement, unless that ended the search."""
        while not self.is_over and lab.has_time:
            try:
                if self.step:
                    self._check(lab, self.step)
                else:
                    self._narrow(lab)
            except Unmeasurable as failure:
                self.skipped[failure.build] = failure.reason
                self.readings = [each for each in self.readings if failure.build not in (each.old, each.new)]
                self.step = None if failure.build in (self.step or ()) else self.step
            if not self.is_over:
                yield

    def _chances(self) -> dict[Gap, float]:
        return belief.probabilities(self.measurable, self.readings, self.slowdown)

    def _probe(self, lab: Lab, old: int, new: int) -> None:
        self.readings += [Reading(old, new, each) for each in lab.probe(old, new)]

    def _narrow(self, lab: Lab) -> None:
        chances = self._chances()
        gap = max(chances, key=chances.__getitem__)
        if chances[gap] < CONFIDENCE:
            self._probe(lab, 0, belief.next_to_probe(chances))
        elif gap in self._refuted or len(self._refuted) == MOST_REFUTED:
            self.is_over = True
        else:
            worsenings, is_real = lab.confirm(*gap, NEAR_TOLERANCE * self.slowdown)
            self.readings += [Reading(*gap, each) for each in worsenings]
            if is_real:
                self.step, self.confidence = gap, self._chances()[gap]
            elif is_real is not None:
                self._refuted.append(gap)

    def _check(self, lab: Lab, step: Gap) -> None:
        """Halving never looks back, so it would miss a second step, or a slowdown that went away and came back."""
        size = statistics.fmean(self._between(step))
        for build in self._to_check(step):
            # Against the end on its own side of the step, a build should show no change.
            pair = (0, build) if build <= step[0] else (build, self.last)
            off = self._between(pair)
            hints = off or [each - self.slowdown for each in self._between((0, build))]
            tolerance, fewest = FAR_TOLERANCE * self.slowdown, 1
            if build in step:
                tolerance, fewest = NEAR_TOLERANCE * self.slowdown, 2 if size > self.slowdown * 3 / 4 else 5
            if len(hints) >= fewest and abs(statistics.fmean(hints)) <= tolerance:
                continue
            clear_deviation = CLEAR_DEVIATION * self.noise / math.sqrt(len(off) or 1)
            if len(off) >= 3 and abs(statistics.median(off)) > max(tolerance, clear_deviation):
                self.stray = build
                break
            if len(off) < MOST_CHECK_ROUNDS:
                return self._probe(lab, *pair)
        self.is_over = True

    def _to_check(self, step: Gap) -> list[int]:
        """Returns the step's two sides, every measured build, and one in each long stretch that has none."""
        builds = self.measurable
        seen = sorted({builds.index(build) for each in self.readings for build in (each.old, each.new)})
        longest = max(3, len(builds) // SPOT_CHECKS)
        spots = [(one + other) // 2 for one, other in pairwise(seen) if other - one > longest]
        wanted = dict.fromkeys([*step, *(builds[at] for at in seen + spots)])
        return [build for build in wanted if 0 < build < self.last]

    def _between(self, pair: Gap) -> list[float]:
        return [each.worsening for each in self.readings if (each.old, each.new) == pair]
