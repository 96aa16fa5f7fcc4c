"""Tells a copy of a trial from another trial, since a copy is not a second sample."""

from ...results import metrics, model
from ...results.model import Results, Trial


def distinct(trials: list[Trial]) -> list[Trial]:
    """Of a stored trial and its own log, the stored one is kept, since it knows its round."""
    of_dated = {_figures(trial) for trial in trials if trial.started} - {None}
    kept: dict[object, Trial] = {}
    for position, trial in enumerate(trials):
        if trial.started or _figures(trial) not in of_dated:
            kept.setdefault(_identity(trial) or position, trial)
    return list(kept.values())


def distinct_across(files: list[list[Trial]]) -> list[Trial]:
    """Of a file and a copy of it or of its part, the longer is kept, or else the one that has start times."""
    kept: list[int] = []
    for at in sorted(range(len(files)), key=lambda at: (-len(files[at]), not _is_dated(files[at]))):
        if _is_dated(files[at]) or not any(_is_copied_from(files[at], files[other]) for other in kept):
            kept.append(at)
    return distinct([trial for at in sorted(kept) for trial in files[at]])


def overlap(baseline: Results, candidate: Results) -> bool:
    """Says whether trials are on both sides. With no start time one may match by chance, but two or all do not."""
    old, new = model.ok_trials(baseline), model.ok_trials(candidate)
    dated = {_identity(trial) for trial in old if trial.started}
    if any(_identity(trial) in dated for trial in new):
        return True
    if _is_copied_from(old, new) or _is_copied_from(new, old):
        return True
    fewer, more = sorted(({_figures(trial) for trial in side} for side in (old, new)), key=len)
    are_all_dated = all(trial.started for trial in old + new)
    return bool(fewer) and len(fewer & more - {None}) >= min(2, len(fewer)) and not are_all_dated


def _is_copied_from(part: list[Trial], whole: list[Trial]) -> bool:
    """Whole numbers may repeat by chance, but hardly a series that varies, trial for trial."""
    if _is_dated(part) and _is_dated(whole):
        return False
    series, within = ([(trial.tier, trial.status, trial.metrics) for trial in each] for each in (part, whole))
    by_tier = {trial.tier: trial.metrics for trial in part}
    varies = any(trial.metrics != by_tier[trial.tier] for trial in part)
    return varies and any(
        within[at : at + len(series)] == series for at, each in enumerate(within) if each == series[0]
    )


def _is_dated(trials: list[Trial]) -> bool:
    return any(trial.started for trial in trials)


def _identity(trial: Trial) -> object:
    return (trial.started, trial.tier, frozenset(trial.metrics.items())) if trial.started else _figures(trial)


def _figures(trial: Trial) -> object:
    """Returns None if all that the trial measured is in whole numbers, which can repeat by chance."""
    has_a_fraction = any(value % 1 for name, value in trial.metrics.items() if name not in metrics.INPUTS)
    return (trial.tier, trial.status, frozenset(trial.metrics.items())) if has_a_fraction else None
