"""Finds and reads the stored results that `compare` and `history` are given."""

import contextlib
import re
from collections.abc import Sequence
from datetime import UTC, date, datetime
from pathlib import Path
from typing import NamedTuple

from ..base.errors import SweeperError, UsageError
from ..base.textfile import read_text
from ..results import model, store
from .comparing import pooling
from .judging import Judgement, of_sides, prepared
from .rules import Rules, gating_of
from .trends import findings, history


class Unreadable(NamedTuple):
    name: str
    problem: str
    started_by: datetime | None  # The run began no later than this, if anything tells.


def compare(baselines: Sequence[Path], candidates: Sequence[Path], rules: Rules) -> Judgement:
    candidates_read = {str(path): store.load(path) for path in _distinct(candidates)}
    sides = pooling.pool_candidates(candidates_read)
    candidate = sides[0]
    notes, sweeps = [], {}
    for path in _distinct(baselines):
        if path.is_dir() and not (path / store.RESULTS_FILE).exists():
            run, left_out = _baseline_in(path, candidate, list(candidates_read.values()))
            notes += left_out
            later = " It ran after the candidate." if candidate.started and run.started > candidate.started else ""
            notes.append(
                f"The baseline is the latest matching run, {run.name} of {run.started:%Y-%m-%d %H:%M} UTC.{later}"
            )
            sweeps[str(path)] = run.results
        else:
            sweeps[str(path)] = store.load(path)
    pooled = [*sweeps.values(), *candidates_read.values()]
    return of_sides(pooling.pool(sweeps, "baseline"), sides, rules, notes, pooled)


def _baseline_in(folder: Path, candidate: model.Results, own: list[model.Results]) -> tuple[history.Run, list[str]]:
    """Returns the run to compare with, and a note on each older, unreadable one. `own` are the candidate's sweeps."""
    runs, unreadable = load_runs([folder])
    own_starts = {each.started for each in own} - {None}
    run = history.best_baseline([run for run in runs if run.results.started not in own_starts], candidate)
    for each in unreadable:
        if run is None or each.started_by is None or each.started_by > run.started:
            raise SweeperError(
                f"{each.name} may be the latest matching run in {folder}, and cannot be read; "
                f"mend or remove it, or name one run\n{each.problem}"
            )
    if run is None:
        raise SweeperError(
            f"no run in {folder} has the candidate's hosts, scenario, load and scheduler settings, "
            "and a tier of it; name one run to compare with it all the same"
        )
    return run, [f"Left out: {each.problem}" for each in unreadable]


def over_time(folders: Sequence[Path], since: date | None, rules: Rules) -> findings.History:
    runs, unreadable = load_runs(folders)
    if since:
        runs = [run for run in runs if run.started.date() >= since]
        unreadable = [each for each in unreadable if not each.started_by or each.started_by.date() >= since]
    if not runs:
        nothing = f"there is no run in these folders since {since}" if since else "there is no run in these folders"
        raise SweeperError("\n".join([nothing, *(f"Left out: {each.problem}" for each in unreadable)]))
    runs.sort(key=lambda run: run.started)
    sweeps = prepared([run.results for run in runs], rules)
    kinds = {name: kind for each in sweeps for name, kind in each.metric_kinds.items()}
    runs = [history.Run(run.name, each) for run, each in zip(runs, sweeps, strict=True)]
    # A night that never began knows no gates or thresholds.
    gating = gating_of(rules, kinds, next((each.gating for each in reversed(sweeps) if each.trials), None))
    series = history.over_time(runs, gating)
    found = findings.find(series)
    unjudged, warnings = [], []
    for each in reversed(unreadable):
        if each.started_by is None or findings.may_be_the_latest(each.started_by, series):
            unjudged.append(f"Run {each.name} cannot be read, and may be the latest. {each.problem}")
        else:
            warnings.append(f"Left out: {each.problem}")
    unjudged += findings.unmeasured_gates(series, gating) + findings.never_alike(series)
    return findings.History(
        passed=not unjudged and not findings.unmended(found),
        regressed=bool(findings.alarms(found)),
        runs=len(runs),
        findings=found,
        unjudged=unjudged,
        warnings=warnings,
        series=series,
    )


def load_runs(folders: Sequence[Path]) -> tuple[list[history.Run], list[Unreadable]]:
    """Returns the runs below these folders, and those that could not be read."""
    runs, problems = {}, {}
    for folder in folders:
        found = store.find_runs(folder)
        if not found:
            raise UsageError(f"{folder}: there is no {store.RESULTS_FILE} in it or below it")
        for path in found:
            name = str(path.relative_to(folder) if len(folders) == 1 and path != folder else path)
            try:
                runs[path.resolve()] = history.Run(name, store.load(path))
            except (UsageError, PermissionError) as error:
                problems[path.resolve()] = name, str(error)
    readable = list(runs.values())
    unreadable = [
        Unreadable(name, problem, _time_in(path / store.RESULTS_FILE) or _time_by_name(name, readable))
        for path, (name, problem) in problems.items()
    ]
    return history.without_copies(readable), unreadable


def _time_in(path: Path) -> datetime | None:
    """A file that is cut off, or in a newer format, may still say when it or one of its trials started."""
    with contextlib.suppress(UsageError, ValueError, OverflowError):
        if found := re.search(r'"started"\s*:\s*"([^"]+)"', read_text(path)):
            return datetime.fromisoformat(found[1]).astimezone(UTC)
    return None


def _time_by_name(name: str, runs: list[history.Run]) -> datetime | None:
    """Returns the start of the next run, if runs with such names are numbered in the order in which they ran.

    A file's own time says nothing, since a checkout or a copy sets it.
    """

    def numbers(text: str) -> list[int]:
        return list(map(int, re.findall(r"\d+", text)))

    alike = [run for run in runs if re.split(r"\d+", run.name) == re.split(r"\d+", name)]
    alike.sort(key=lambda run: numbers(run.name))
    starts = [run.started for run in alike]
    if starts != sorted(starts):
        return None
    return next((run.started for run in alike if numbers(run.name) > numbers(name)), None)


def _distinct(paths: Sequence[Path]) -> list[Path]:
    """The same file twice is not two samples."""
    return list({path.resolve(): path for path in paths}.values())
