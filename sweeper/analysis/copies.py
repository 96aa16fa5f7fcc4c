"""Tells a copy of a trial from another trial, since a copy is not a second sample."""

from collections import Counter

from ..results import metrics, model
from ..results.model import Results, Trial


def distinct(trials: list[Trial]) -> list[Trial]:
    """Of a stored trial and its own log, the stored one is kept, since it knows its round."""
    of_dated = {_figures(trial) for trial in trials if trial.started} - {None}
    kept: dict[object, Trial] = {}
    for position, trial in enumerate(trials):
        if trial.started or _figures(trial) not in of_dated:
            kept.setdefault(_identity(trial) or position, trial)
    return list(kept.values())


def overlap(baseline: Results, candidate: Results) -> bool:
    """Whether trials are on both sides. With no start time one may match by chance, but two or all do not."""
    old, new = model.ok_trials(baseline), model.ok_trials(candidate)
    dated = {_identity(trial) for trial in old if trial.started}
    if any(_identity(trial) in dated for trial in new):
        return True
    if _are_one_series(old, new):
        return True
    fewer, more = sorted(({_figures(trial) for trial in side} for side in (old, new)), key=len)
    are_all_dated = all(trial.started for trial in old + new)
    return bool(fewer) and len(fewer & more - {None}) >= min(2, len(fewer)) and not are_all_dated


def _are_one_series(old: list[Trial], new: list[Trial]) -> bool:
    """Whole numbers may repeat by chance, but not in every trial of both sides while they differ between trials."""
    one, other = (Counter((trial.tier, frozenset(trial.metrics.items())) for trial in side) for side in (old, new))
    return one == other and len(one) > len({trial.tier for trial in old}) and not any(trial.started for trial in old)


def _identity(trial: Trial) -> object:
    return (trial.started, trial.tier, frozenset(trial.metrics.items())) if trial.started else _figures(trial)


def _figures(trial: Trial) -> object:
    """None if all that it measured is in whole numbers, which can repeat by chance."""
    has_a_fraction = any(value % 1 for name, value in trial.metrics.items() if name not in metrics.INPUTS)
    return (trial.tier, trial.status, frozenset(trial.metrics.items())) if has_a_fraction else None
