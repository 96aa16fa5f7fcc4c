"""Checks metrics against absolute bounds, and suggests such bounds."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Self

import tomli_w
from pydantic import Field, model_validator

from ..base.errors import SweeperError
from ..base.textfile import read_toml
from ..base.validation import Strict, validated
from ..results import metrics, model
from ..results.model import Record, Results
from .stats import Mean, t_quantile

SUGGESTED = ("TOTAL_WALL_S", "SUBMIT_TPUT_JPS", "DISPATCH_WAIT_P50_S", "CONTROLLER_CPU_S", "CONTROLLER_PEAK_RSS_MB")
CLASS_WAITS = ("WAIT_*_S", "ADMITTED_WAIT_*_S", "SCHEDULED_WAIT_*_S")
LEAST_HEADROOM, FEW_TRIALS_HEADROOM = 1.15, 1.5


class Limit(Strict):
    metric: str = Field(pattern=r"^[A-Za-z]\w*$")
    job_class: str | None = Field(default=None, alias="class", pattern=r"^[A-Za-z][A-Za-z0-9_]*$")
    tier: int | None = Field(default=None, gt=0)
    min: float | None = None
    max: float | None = None

    @property
    def name(self) -> str:
        return (f"CLASS_{self.job_class}_{self.metric}" if self.job_class else self.metric).upper()

    def allows(self, value: float) -> bool:
        return (self.min is None or value >= self.min) and (self.max is None or value <= self.max)

    @model_validator(mode="after")
    def _can_be_met(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError("a limit needs min, max or both")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("min is above max")
        return self


class LimitsFile(Strict):
    limit: list[Limit] = Field(min_length=1)


class Breach(Record):
    metric: str
    tier: int | None
    round: int | None
    value: float | None
    """The value is null if it was not measured."""
    min: float | None
    max: float | None
    build: str | None = None
    """The build is named only if several were checked."""


def load(path: Path) -> list[Limit]:
    return validated(LimitsFile, read_toml(path), str(path)).limit


def check(sides: list[Results], limits: list[Limit]) -> list[Breach]:
    """Every trial of these sides must meet every limit."""
    return [
        breach.model_copy(update={"build": model.labels(side)[0]}) if len(sides) > 1 else breach
        for side in sides
        for breach in _breaches(side, limits)
    ]


def _breaches(results: Results, limits: list[Limit]) -> list[Breach]:
    trials = results.trials
    breaches = []
    for limit in limits:
        bound = [trial for trial in trials if limit.tier in (None, trial.tier)]
        readings: list[tuple[str, int | None, int | None, float | None]] = [
            (name, trial.tier, trial.round, trial.metrics.get(name) if trial.status == "ok" else None)
            for trial in bound
            for name in metrics.by_class(limit.name, trial.metrics) or [limit.name]
        ]
        expected = [limit.tier] if limit.tier else results.planned_tiers
        readings += [
            (limit.name, tier, None, None) for tier in expected if tier not in {trial.tier for trial in trials}
        ]
        for name, tier, number, value in readings or [(limit.name, None, None, None)]:
            if value is None or not limit.allows(value):
                breaches.append(Breach(metric=name, tier=tier, round=number, value=value, min=limit.min, max=limit.max))
    return breaches


def suggest(results: Results) -> str:
    """Returns a limits file that about 999 in 1,000 further trials of any candidate would meet, if nothing changed."""
    loosest: dict[tuple[str, int], dict[str, float]] = {}
    for metric, tier, bound in (each for side in model.candidates(results) for each in _bounds(side)):
        known = loosest.get((metric, tier), bound)
        loosest[metric, tier] = {end: {"min": min, "max": max}[end](known[end], bound[end]) for end in bound}
    if not loosest:
        raise SweeperError("there is no finished trial to suggest limits from")
    entries = [{"metric": metric, "tier": tier, **bound} for (metric, tier), bound in loosest.items()]
    header = "# Suggested by `sweeper check --suggest` from the observed trials and their spread.\n"
    return header + "".join(f"\n[[limit]]\n{tomli_w.dumps(entry)}" for entry in entries)


def _bounds(results: Results) -> Iterator[tuple[str, int, dict[str, float]]]:
    declared = model.declared(results)
    for tier, of_tier in model.by_tier(results).items():
        names = model.metric_names(of_tier)
        wanted = [each for name in (*SUGGESTED, *declared) for each in metrics.by_class(name, names) or [name]]
        if of_classes := metrics.select(names, "CLASS"):
            wanted += ["UTILIZATION_PCT", *filter(_is_mean_wait, of_classes)]
        for metric in (metrics.describe(name, declared) for name in names if name in wanted):
            values = model.values(of_tier, tier, metric.name)
            if metric.better and len(values) == len(model.ok_trials(of_tier)) and min(values) > 0:
                yield metric.name, tier, _bound(metric, values)


def _is_mean_wait(name: str) -> bool:
    return metrics.parse(name).quantity in CLASS_WAITS and metrics.parse(name).statistic == "MEAN"


def _bound(metric: metrics.Metric, values: list[float]) -> dict[str, float]:
    mean = Mean.of_logarithms(values, metric.resolution)
    factor = FEW_TRIALS_HEADROOM
    if mean.trials > 2:
        # This is a prediction interval. With few trials it is mostly doubt about the spread, so it is capped.
        reach = min(5, t_quantile(mean.trials - 1, 0.999)) * math.sqrt(mean.variance * (1 + 1 / mean.trials))
        factor = math.exp(reach)
    if metric.better == "lower":
        bound = max(math.exp(mean.value) * factor, max(values) * LEAST_HEADROOM, max(values) + 2 * metric.resolution)
        return {"max": float(f"{bound:.3g}")}
    return {"min": float(f"{min(math.exp(mean.value) / factor, min(values) / LEAST_HEADROOM):.3g}")}
