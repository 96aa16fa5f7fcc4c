"""Computes the interval for a change, on logarithms wherever the values allow. docs/verdicts.md says why."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

# A lone trial is taken to vary by this much, which is about what a shared machine shows.
ASSUMED_NOISE = 0.10
POWER = 0.8
MOST_TRIALS = 1000
# The open-ended interval is narrowest for changes of about the root of this many standard deviations. A small tail
# needs a large one to allow an early verdict at all; a large tail does better with a small one.
LEAST_MIXTURE_VARIANCE, MOST_MIXTURE_VARIANCE = 2, 10
# With fewer rounds, the open-ended interval is infinite once it is corrected for a few gates.
FEWEST_OPEN_ENDED_ROUNDS = 4


def t_quantile(freedom: float, probability: float) -> float:
    from scipy.special import stdtrit  # scipy is slow to import, and a plain sweep's report needs none of it.

    return float(stdtrit(freedom, probability))


def open_ended_quantile(freedom: float, tail: float) -> float:
    """Returns a bound that a t statistic passes with probability `tail` at most, however often it is looked at.

    The t test's Bayes factor, for a normal prior on the effect size, is a martingale when there is no effect,
    so by Ville's inequality it ever reaches 1 / tail with that probability at most. This is the t at which the
    one-sided factor does. That is at least twice the two-sided one, less 1.
    """
    rounds = freedom + 1
    widening = 1 + rounds * min(MOST_MIXTURE_VARIANCE, max(LEAST_MIXTURE_VARIANCE, 0.1 / tail))
    ratio = (((1 / tail + 1) / 2) ** 2 * widening) ** (1 / rounds)
    return math.sqrt(freedom * (ratio - 1) / (1 - ratio / widening)) if ratio < widening else math.inf


class Risk(NamedTuple):
    """A risk is the chance that an interval misses on one side: at one look, or if `open_ended` at any of them."""

    tail: float
    open_ended: bool = False

    def quantile(self, freedom: float) -> float:
        return open_ended_quantile(freedom, self.tail) if self.open_ended else t_quantile(freedom, 1 - self.tail)


@dataclass(frozen=True)
class Mean:
    value: float
    variance: float  # This is the variance of one trial, not of the mean.
    trials: int

    @staticmethod
    def of(values: Sequence[float], tick: float) -> "Mean":
        mean = math.fsum(values) / len(values)
        if len(values) == 1:
            return Mean(mean, ASSUMED_NOISE**2, 1)
        variance = math.fsum((value - mean) ** 2 for value in values) / (len(values) - 1)
        # Equal readings of a coarse clock do not mean that there is no noise, only that it is under a tick.
        return Mean(mean, max(variance, tick**2 / 12, 1e-18), len(values))

    @staticmethod
    def of_logarithms(values: Sequence[float], tick: float) -> "Mean":
        return Mean.of([math.log(value) for value in values], tick * len(values) / math.fsum(values))


def margin(means: Sequence[Mean], risk: Risk) -> float:
    """Returns how far a sum or difference of these means may be off on one side. For several, this is Welch's form."""
    squares = [mean.variance / mean.trials for mean in means]
    freedom = sum(squares) ** 2 / sum(
        square**2 / (mean.trials - 1) for square, mean in zip(squares, means, strict=True)
    )
    return risk.quantile(freedom) * math.sqrt(sum(squares))


@dataclass(frozen=True)
class Shift:
    baseline: float  # Each side's mean is geometric if `logarithmic`, and otherwise arithmetic.
    candidate: float
    estimate: float
    errors: list[Mean]  # There is one for each side, or one for the differences within pairs.
    logarithmic: bool  # An estimate that is not logarithmic is in units of the baseline.

    @staticmethod
    def between(baseline: Sequence[float], candidate: Sequence[float], tick: float, paired: bool = False) -> "Shift":
        sides = (baseline, candidate)
        plain = [math.fsum(side) / len(side) for side in sides]
        # The logarithm of a figure that is under one tick is all noise, and would hide any change from it.
        logarithmic = min(*baseline, *candidate) > 0 and min(plain) >= tick
        unit = abs(plain[0]) or tick or max(map(abs, candidate)) or 1
        scaled = [[math.log(value) if logarithmic else value / unit for value in side] for side in sides]
        ticks = [tick / (mean if logarithmic else unit) for mean in plain]
        errors = old, new = list(map(Mean.of, scaled, ticks))
        if paired:
            errors = [Mean.of([after - before for before, after in zip(*scaled, strict=True)], math.hypot(*ticks))]
        # Twelve digits undo the rounding of the logarithm, so that equal values have themselves as their mean.
        first, second = [float(f"{math.exp(each.value):.12g}") for each in (old, new)] if logarithmic else plain
        return Shift(first, second, new.value - old.value, errors, logarithmic)

    def as_fraction(self, shift: float) -> float:
        return math.expm1(min(shift, 50)) if self.logarithmic else shift

    def from_fraction(self, fraction: float) -> float:
        return math.log1p(max(fraction, -0.999999)) if self.logarithmic else fraction

    def margin(self, risk: Risk) -> float:
        return margin(self.errors, risk)

    def detectable(self, risk: Risk) -> float:
        """Returns the smallest true shift that would be found four times in five."""
        return self.margin(risk) + self.margin(Risk(1 - POWER))

    def trials_for(self, wanted_margin: float, risk: Risk) -> int | None:
        """Returns how many trials a side would bring the margin down to `wanted_margin`, at the same spread."""
        trials = min(mean.trials for mean in self.errors) + 1
        while trials <= MOST_TRIALS:
            if margin([replace(mean, trials=trials) for mean in self.errors], risk) < wanted_margin:
                return trials
            trials += 1 + trials // 20
        return None
