"""Welch's interval for a change, on logarithms wherever the values allow. docs/verdicts.md says why."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

# What one trial a side is taken to vary by, for want of a second: about what a shared machine shows.
ASSUMED_NOISE = 0.10
POWER = 0.8
MOST_TRIALS = 1000


def t_quantile(freedom: float, probability: float) -> float:
    from scipy.special import stdtrit  # Slow to import, and a plain sweep's report needs none of it.

    return float(stdtrit(freedom, probability))


@dataclass(frozen=True)
class Mean:
    value: float
    variance: float  # Of one trial.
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


def margin(means: Sequence[Mean], tail: float) -> float:
    """How far a sum or difference of these means may be off on one side, except with probability `tail`."""
    squares = [mean.variance / mean.trials for mean in means]
    freedom = sum(squares) ** 2 / sum(
        square**2 / (mean.trials - 1) for square, mean in zip(squares, means, strict=True)
    )
    return t_quantile(freedom, 1 - tail) * math.sqrt(sum(squares))


@dataclass(frozen=True)
class Shift:
    """From a baseline's values to a candidate's."""

    baseline: Mean
    candidate: Mean
    logarithmic: bool  # Otherwise the means are in units of the baseline's.

    @staticmethod
    def between(baseline: Sequence[float], candidate: Sequence[float], tick: float) -> "Shift":
        if min(*baseline, *candidate) > 0:
            return Shift(Mean.of_logarithms(baseline, tick), Mean.of_logarithms(candidate, tick), True)
        unit = max(abs(math.fsum(baseline)) / len(baseline), tick) or max(map(abs, [*baseline, *candidate])) or 1
        before, after = (Mean.of([value / unit for value in side], tick / unit) for side in (baseline, candidate))
        return Shift(before, after, False)

    @property
    def estimate(self) -> float:
        return self.candidate.value - self.baseline.value

    def as_fraction(self, shift: float) -> float:
        return math.expm1(min(shift, 50)) if self.logarithmic else shift

    def from_fraction(self, fraction: float) -> float:
        return math.log1p(max(fraction, -0.999999)) if self.logarithmic else fraction

    def margin(self, tail: float) -> float:
        return margin([self.baseline, self.candidate], tail)

    def detectable(self, tail: float) -> float:
        """The smallest true shift that would be found four times in five."""
        return self.margin(tail) + self.margin(1 - POWER)

    def trials_for(self, wanted_margin: float, tail: float) -> int | None:
        """Trials a side that would bring the margin down to this, if the spread stayed as it is."""
        trials = min(self.baseline.trials, self.candidate.trials) + 1
        while trials <= MOST_TRIALS:
            if (
                margin([Mean(0, side.variance, trials) for side in (self.baseline, self.candidate)], tail)
                < wanted_margin
            ):
                return trials
            trials += 1 + trials // 20
        return None
