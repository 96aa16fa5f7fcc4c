"""Finds the trials that took turns with each other. They met the same machine, so their ratio is the sample."""

from ..results import model
from ..results.model import Results, Trial

Rounds = dict[int, list[tuple[Trial, Trial]]]


def rounds(baseline: Results, candidate: Results) -> Rounds:
    """By tier. Empty for sides that were measured apart, or in different sweeps."""
    partners = {trial.round_id: trial for trial in model.ok_trials(baseline) if trial.round_id}
    found: Rounds = {}
    for trial in model.ok_trials(candidate):
        if trial.round_id and (partner := partners.pop(trial.round_id, None)):
            found.setdefault(trial.tier, []).append((partner, trial))
    return found


def values(pairs: list[tuple[Trial, Trial]], metric: str) -> tuple[list[float], list[float]]:
    """Of the rounds in which both sides measured it; if there is none, whatever one side has."""
    whole = [pair for pair in pairs if all(metric in trial.metrics for trial in pair)]
    before, after = (
        [pair[side].metrics[metric] for pair in whole or pairs if metric in pair[side].metrics] for side in (0, 1)
    )
    return (before, after) if whole or not before else (before, [])


def warnings(baseline: Results, candidate: Results, paired: Rounds) -> list[str]:
    lonely = len(model.ok_trials(baseline) + model.ok_trials(candidate)) - 2 * sum(map(len, paired.values()))
    return [f"Trials with no finished partner in their round are left out: {lonely}."] if paired and lonely else []
