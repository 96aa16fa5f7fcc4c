"""Finds the trials that took turns with each other. They met the same machine, so their ratio is the sample."""

from collections.abc import Container

from ...results import model
from ...results.model import Results, Trial

Rounds = dict[int, list[tuple[Trial, Trial]]]

REFERENCE, CPU_BOUND = "REFERENCE_CPU_US", "CPU_BOUND_PCT"
# These metrics span a long turn. Each has 1 for a cost or -1 for a rate, and whether it is of wall time.
SPEED_BOUND: dict[str, tuple[float, bool]] = {
    "CONTROLLER_CPU_S": (1, False),
    "CONTROLLER_CPU_PER_JOB_US": (1, False),
    "NODE_CPU_PER_JOB_US": (1, False),
    "NET_TPUT_JPS": (-1, True),
    "TOTAL_WALL_S": (1, True),
    "E2E_TPUT_JPS": (-1, True),
}


def rounds(baseline: Results, candidate: Results) -> Rounds:
    """Pairs the trials of each tier. Sides that ran apart or in different sweeps, even in part, have no pairs.

    One trial may lack its partner's record, since a resumed sweep drops an interrupted trial.
    """
    shared = {trial.round_id for trial in baseline.trials} & {trial.round_id for trial in candidate.trials} - {None}
    if sum(trial.round_id not in shared for side in (baseline, candidate) for trial in model.ok_trials(side)) > 1:
        return {}
    partners = {trial.round_id: trial for trial in model.ok_trials(baseline) if trial.round_id}
    found: Rounds = {}
    for trial in model.ok_trials(candidate):
        if trial.round_id and (partner := partners.pop(trial.round_id, None)):
            found.setdefault(trial.tier, []).append((partner, trial))
    return found


def values(pairs: list[tuple[Trial, Trial]], metric: str, corrected: bool = True) -> tuple[list[float], list[float]]:
    """Returns each side's values from the rounds in which both measured the metric, or else what one side has."""
    if whole := [
        _at_one_speed(old, new, metric) if corrected else (old.metrics[metric], new.metrics[metric])
        for old, new in pairs
        if metric in old.metrics and metric in new.metrics
    ]:
        return [before for before, _ in whole], [after for _, after in whole]
    before, after = ([pair[side].metrics[metric] for pair in pairs if metric in pair[side].metrics] for side in (0, 1))
    return (before, []) if before else ([], after)


def is_corrected(metric: str, measured: Container[str]) -> bool:
    """Says whether rounds that have the `measured` metrics put this one at one speed of the machine."""
    if metric not in SPEED_BOUND or REFERENCE not in measured:
        return False
    _, is_wall_time = SPEED_BOUND[metric]
    return not is_wall_time or CPU_BOUND in measured


def slowness_ratio(old: Trial, new: Trial) -> float:
    """Returns how much slower the machine was for the second trial of a round, or 1 if that is not known."""
    before, after = (trial.metrics.get(REFERENCE, 0) for trial in (old, new))
    return after / before if before > 0 and after > 0 else 1


def _at_one_speed(old: Trial, new: Trial, metric: str) -> tuple[float, float]:
    """Returns what each trial would have measured at the machine's mean speed in the round.

    CPU time follows the reference task in full, and wall time as far as the cluster itself kept the CPUs busy.
    A trial that does not say how far that was keeps its wall time.
    """
    before, after = old.metrics[metric], new.metrics[metric]
    if not (is_corrected(metric, old.metrics) and is_corrected(metric, new.metrics)):
        return before, after
    power, is_wall_time = SPEED_BOUND[metric]
    if is_wall_time:
        power *= _cpu_bound_share(old, new, metric)
    factor = slowness_ratio(old, new) ** (power / 2)
    return before * factor, after / factor


def _cpu_bound_share(old: Trial, new: Trial, metric: str) -> float:
    """The same CPU time is a larger share of the time that is left without the scheduler's ticks."""
    shares = []
    for found in (old.metrics, new.metrics):
        is_net = metric == "NET_TPUT_JPS" and found.get("E2E_TPUT_JPS")
        shares.append(found[CPU_BOUND] / 100 * (found[metric] / found["E2E_TPUT_JPS"] if is_net else 1))
    return min(1, sum(shares) / 2)


def warnings(baseline: Results, candidate: Results, paired: Rounds) -> list[str]:
    lonely = len(model.ok_trials(baseline) + model.ok_trials(candidate)) - 2 * sum(map(len, paired.values()))
    return [f"Trials with no finished partner in their round are left out: {lonely}."] if paired and lonely else []
