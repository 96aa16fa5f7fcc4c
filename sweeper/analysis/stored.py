"""Finds and reads the stored results that `compare` and `history` are given."""

from collections.abc import Sequence
from datetime import date
from pathlib import Path

from ..base.errors import SweeperError, UsageError
from ..results import model, store
from . import findings, history, pooling
from .judging import Judgement, of_sides, prepared
from .rules import Rules, gating_of


def compare(baselines: Sequence[Path], candidates: Sequence[Path], rules: Rules) -> Judgement:
    candidates_read = {str(path): store.load(path) for path in _distinct(candidates)}
    sides = pooling.pool_candidates(candidates_read)
    candidate = sides[0]
    notes, sweeps = [], {}
    for path in _distinct(baselines):
        if path.is_dir() and not (path / store.RESULTS_FILE).exists():
            runs, unreadable = load_runs([path])
            notes += unreadable
            own = {each.started for each in candidates_read.values()} - {None}
            run = history.latest_match([run for run in runs if run.results.started not in own], candidate)
            if run is None:
                raise SweeperError(
                    f"no run in {path} has the candidate's hosts, scenario, load and scheduler settings, "
                    "and a tier of it; name one run to compare with it all the same"
                )
            later = " It ran after the candidate." if candidate.started and run.started > candidate.started else ""
            notes.append(
                f"The baseline is the latest matching run, {run.name} of {run.started:%Y-%m-%d %H:%M} UTC.{later}"
            )
            sweeps[str(path)] = run.results
        else:
            sweeps[str(path)] = store.load(path)
    pooled = [*sweeps.values(), *candidates_read.values()]
    return of_sides(pooling.pool(sweeps, "baseline"), sides, rules, notes, pooled)


def over_time(folders: Sequence[Path], since: date | None, rules: Rules) -> findings.History:
    runs, problems = load_runs(folders)
    runs = sorted((run for run in runs if not since or run.started.date() >= since), key=lambda run: run.started)
    if not runs:
        raise SweeperError("\n".join(["there is no run in these folders" + " since then" * bool(since), *problems]))
    sweeps = prepared([run.results for run in runs], rules)
    kinds = {name: kind for each in sweeps for name, kind in each.metric_kinds.items()}
    runs = [history.Run(run.name, each) for run, each in zip(runs, sweeps, strict=True)]
    gating = gating_of(rules, kinds, sweeps[-1].gating)
    series = history.over_time(runs, gating)
    problems += _unmeasured_gates(runs, [*gating.gates, *gating.also_gated])
    found = findings.find(series)
    problems += _losses_across_references(series, gating)
    return findings.History(
        regressed=bool(findings.alarms(found)), runs=len(runs), findings=found, warnings=problems, series=series
    )


def _losses_across_references(series: list[history.Series], gating: model.Gating) -> list[str]:
    """Each new reference absorbs what was lost before it. That shows only in the candidates' own values."""
    compared = [each for each in series if each.latest_begun.reference]
    if len(compared) < 2:
        return []
    runs = [history.Run(run.name, run.results) for each in compared for run in each.runs]
    latest_began = max(each.runs[0].started for each in compared)
    losses = {
        (each.tier, each.metric): f"{each.metric} at tier {each.tier:,} is {abs(each.change_pct):.0f}% worse than in "
        f"{each.before.run}, which had another reference. A slower host would look the same, so this is no alarm."
        for each in sorted(findings.alarms(findings.find(history.over_time(runs, gating))), key=_is_drift)
        if each.change_pct and each.before and each.before.started < latest_began
    }
    return list(losses.values())


def _is_drift(finding: findings.Finding) -> bool:
    return finding.kind == "drift"


def _unmeasured_gates(runs: list[history.Run], gates: list[str]) -> list[str]:
    """A gate that is no longer measured cannot fail, which must not pass for good news."""
    for run in reversed(runs):
        if measured := {name for trial in model.ok_trials(run.results) for name in trial.metrics}:
            return [f"{name} is gated, but {run.name} did not measure it." for name in gates if name not in measured]
    return []


def load_runs(folders: Sequence[Path]) -> tuple[list[history.Run], list[str]]:
    """The runs below these folders, and what was wrong with those that could not be read."""
    runs, problems = {}, []
    for folder in folders:
        found = store.find_runs(folder)
        if not found:
            raise UsageError(f"{folder}: there is no {store.RESULTS_FILE} in it or below it")
        for path in found:
            try:
                name = path.relative_to(folder) if len(folders) == 1 and path != folder else path
                runs[path.resolve()] = history.Run(str(name), store.load(path))
            except UsageError as error:
                problems.append(f"Left out: {error}")
    return history.without_copies(list(runs.values())), problems


def _distinct(paths: Sequence[Path]) -> list[Path]:
    """The same file twice is not two samples."""
    return list({path.resolve(): path for path in paths}.values())
