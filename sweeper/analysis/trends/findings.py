import re
import shlex
from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import pairwise
from typing import Literal

from pydantic import Field, InstanceOf

from ...base.options import CARRIED, FLAGS, flag_of, having, variable_of
from ...results import metrics, model
from ...results.model import Gating, Record
from .. import setups
from .history import Line, Run, Series
from .levels import FEWEST_RUNS
from .steps import Step, changes_between, steps_of

Kind = Literal["shift", "drift", "latest", "failed", "conditions"]
# What a search must repeat of a run's command, each with its value as the shell was given it.
SWITCHES = "|".join(flag_of(name) for name in having(CARRIED) if not FLAGS[name].metavar)
WITH_VALUES = "|".join(["--config", *(flag_of(name) for name in having(CARRIED) if FLAGS[name].metavar)])
VARIABLES = "|".join(map(variable_of, ["config", *having(CARRIED)]))
VALUE = r"""(?:'[^']*'|"'"|\S)+"""
CARRIED_FLAG = re.compile(rf"(?<!\S)(?:{SWITCHES})(?!\S)|(?<!\S)(?:{WITH_VALUES})[ =]{VALUE}")
CARRIED_VARIABLE = re.compile(rf"(?<!\S)(?:{VARIABLES})={VALUE}")


class Side(Record):
    run: str
    started: datetime
    build: str
    sha256: str | None
    source: str | None


class Finding(Record):
    """`latest` is one run that stands out, and is not yet confirmed. `drift` is a loss in several small steps."""

    kind: Kind
    before: Side | None
    after: Side
    is_current: bool = False
    """The metric is worse, and that has been neither mended nor left behind by other hosts or settings."""
    was_left_behind: bool = False
    """The metric was still worse when it was last measured, and is no longer measured."""
    gated: bool = False
    worse: bool | None = None
    tier: int | None = None
    metric: str | None = None
    before_value: float | None = None
    after_value: float | None = None
    change_pct: float | None = None
    remaining_pct: float | None = None
    """This much is left of a shift that was partly mended."""
    may_be_the_host: bool = False
    """The finding came with a change of the host, and no reference tells that from a change of the build."""
    detail: str | None = None
    """The detail says why a run failed, which conditions changed, or what changed along with the build."""
    bisect: str | None = None
    """This command finds the commit. It is given if the builds on both sides can still be named."""


class History(Record):
    """`history --format json` prints this record."""

    passed: bool
    """With --fail-on-regression, a history that passed exits 0."""
    regressed: bool
    """With --fail-on-regression, a history that regressed exits 1."""
    runs: int
    findings: list[Finding]
    unjudged: list[str]
    """Each entry says what could not be read, measured or compared, and keeps the history from passing."""
    warnings: list[str]
    series: list[InstanceOf[Series]] = Field(exclude=True, repr=False)


def find(history: list[Series]) -> list[Finding]:
    found, newest = [], max(series.runs[-1].started for series in history)
    for series in history:
        if earlier := _run_before(series, history):
            detail = _differences(earlier, series.runs[0])
            found.append(Finding(kind="conditions", before=_side(earlier), after=_side(series.runs[0]), detail=detail))
        found += _changes_within(series)
        is_over = _was_replaced(series, history) or _has_stopped(series, newest)
        found += [_left_behind(each) if is_over else each for each in _failures(series)]
        whole = (run for run in reversed(series.runs) if not run.failure and not run.missed_tiers)
        last_good = next(whole, series.runs[0])
        for line in series.lines:
            was_dropped = line.runs[-1].started < last_good.started
            of_line = [_finding(step, line) for step in steps_of(line)]
            found += map(_left_behind, of_line) if is_over or was_dropped else of_line
    return sorted(found, key=lambda finding: finding.after.started)


def _left_behind(finding: Finding) -> Finding:
    is_unmended = finding.is_current and finding.kind != "failed"
    return finding.model_copy(update={"is_current": False, "was_left_behind": is_unmended})


def unmended(findings: list[Finding]) -> list[Finding]:
    return [
        each for each in findings if (each.is_current or each.was_left_behind) and (each.gated or each.kind == "failed")
    ]


def alarms(findings: list[Finding]) -> list[Finding]:
    """Returns the unmended findings that count as a regression."""
    return [each for each in unmended(findings) if not each.may_be_the_host]


def unmeasured_gates(history: list[Series], gating: Gating) -> list[str]:
    """A gate that is not measured cannot fail, which must not pass for good news."""
    latest = max((series.runs[-1] for series in history), key=lambda run: run.started)
    live = [each for each in history if not _was_replaced(each, history) and not _has_stopped(each, latest.started)]
    missing, followed = [], set()
    for series in live:
        for line in series.gated_lines:
            followed |= {line.metric.name, metrics.pooled_name(line.metric.name)}
            run = next(run for run in reversed(series.runs) if line.tier in run.finished_tiers)
            went_with_its_path = setups.is_of_a_path(line.metric.name) and run.paths != line.runs[-1].paths
            if run is not line.runs[-1] and not run.failure and not went_with_its_path:
                missing.append(
                    f"Run {run.name} has no figure for the gate {line.metric.name} at tier {line.tier:,}. "
                    "If it is to stay so, choose the gates with --gate, or leave out earlier runs with --since."
                )
    if not latest.failure:
        named = [*gating.gates, *gating.also_gated]
        missing += [f"Run {latest.name} has no figure for the gate {name}." for name in named if name not in followed]
        if not named and not followed:
            missing.append(f"Run {latest.name} has no figure for any gate.")
    return missing


def never_alike(history: list[Series]) -> list[str]:
    """A young line may pass, but not a history that begins a new one before any is long enough to judge."""
    last = sorted(history, key=lambda series: series.runs[-1].started)[-FEWEST_RUNS:]
    are_short = all(len(series.runs) < FEWEST_RUNS for series in last)
    follow_each_other = all(old.runs[-1].started.date() < new.runs[0].started.date() for old, new in pairwise(last))
    if len(last) < FEWEST_RUNS or not are_short or not follow_each_other:
        return []
    return [
        f"Hosts or settings change before {FEWEST_RUNS} runs are alike. "
        "Keep the settings, and either keep the hosts or give each run the same --baseline."
    ]


def may_be_the_latest(started: datetime, history: list[Series]) -> bool:
    """Says whether a run that is known only by its time may be the last of a series."""
    return all(series.runs[-1].started < started for series in history) or any(
        len(series.runs) > 1
        and series.runs[-1].started < started
        and not _has_stopped(series, started)
        and not _was_replaced(series, history)
        for series in history
    )


def _failures(series: Series) -> Iterator[Finding]:
    good = None
    for run in series.runs:
        if run.failure:
            is_latest = run is series.runs[-1]
            yield Finding(
                kind="failed", before=good and _side(good), after=_side(run), is_current=is_latest, detail=run.failure
            )
        else:
            good = run


def _changes_within(series: Series) -> Iterator[Finding]:
    """Finds the changes that start no new line: a kernel changes too often, and a ratio carries to a new reference."""
    begun = [run for run in series.runs if run.results.hosts]
    for position, (old, new) in enumerate(pairwise(begun), 1):
        if old.paths != new.paths:
            yield Finding(kind="conditions", before=_side(old), after=_side(new), detail=_change_of_paths(old, new))
        if old.reference_hash != new.reference_hash:
            detail = _differences(old, new)
            if all(new.reference_hash not in (run.build_hash, run.reference_hash) for run in begun[:position]):
                detail += ". It was never measured against the old one, so a change on this night may not show"
            yield Finding(kind="conditions", before=_side(old), after=_side(new), detail=detail)
        elif not new.reference and (changes := changes_between([old, new])):
            yield Finding(kind="conditions", before=_side(old), after=_side(new), detail=changes)


def _change_of_paths(old: Run, new: Run) -> str:
    before, after = old.results.setup.scenario, new.results.setup.scenario
    change = f"other paths in {after}" if before == after else f"scenario: {before} to {after}"
    paths = "the paths' costs begin new lines" if new.paths else "the paths' costs are no longer measured"
    return f"{change}. The totals keep their lines, and {paths}"


def _finding(step: Step, line: Line) -> Finding:
    before, after = step.before.value, step.after.value
    worse = (after > before) == (line.metric.better == "lower")
    runs = line.runs[step.before.end - 1 : step.after.start + 1]
    return Finding(
        kind=step.kind,
        before=_side(runs[0]),
        after=_side(runs[-1]),
        is_current=step.is_current,
        gated=line.gated,
        worse=worse,
        tier=line.tier,
        metric=line.metric.name,
        before_value=before,
        after_value=after,
        change_pct=100 * (after / before - 1) if before else None,
        remaining_pct=step.remaining_pct,
        may_be_the_host=bool(step.came_with) and not runs[-1].reference,
        detail=step.came_with,
        bisect=_bisect(runs, line) if worse and not step.came_with else None,
    )


def _side(run: Run) -> Side:
    build = next(iter(run.results.builds), model.Build(label=model.label_of(run.results)))
    return Side(run=run.name, started=run.started, build=build.label, sha256=build.sha256, source=build.source)


def _bisect(runs: list[Run], line: Line) -> str | None:
    """A source that was used for two different builds, such as release:nightly, no longer names the older one."""
    sides, results = list(map(_side, runs)), runs[-1].results
    first, last = sides[0].source or "", sides[-1].source or ""
    every = list(map(_side, line.runs))
    reused = {
        each.source
        for each in sides
        if any(other.source == each.source and other.sha256 != each.sha256 for other in every)
    }
    if not first or not last or first == last or {first, last} & reused:
        return None
    words = ["sweeper", "bisect", "--tiers", str(line.tier), "--gate", line.metric.name]
    if line.threshold_pct != Gating().threshold_pct:
        words += ["--threshold", f"{line.threshold_pct:g}"]
    if first.startswith("git:") and last.startswith("git:"):
        words += ["--good", first.removeprefix("git:"), "--bad", last.removeprefix("git:")]
    else:
        sources = dict.fromkeys(each.source for each in sides if each.source and each.source not in reused)
        words += ["--builds", *sources]
    command = results.command or ""
    return " ".join([*CARRIED_VARIABLE.findall(command), shlex.join(words), *CARRIED_FLAG.findall(command)])


def _is_same_work(one: Run, other: Run) -> bool:
    """A scenario is the same if it was only edited, or only renamed or given paths."""
    first, second = one.results.setup, other.results.setup
    has_same_totals = first.scenario_sha256 is not None and first.scenario_sha256 == second.scenario_sha256
    return first.scheduler == second.scheduler and (first.scenario == second.scenario or has_same_totals)


def _run_before(series: Series, history: list[Series]) -> Run | None:
    """Returns the run before the series' first, of the same scheduler and scenario if there is any."""
    first = series.runs[0]
    earlier = [run for each in history for run in each.runs if run.started < first.started and run.results.trials]
    return max(earlier, key=lambda run: (_is_same_work(run, first), run.started), default=None)


def _was_replaced(series: Series, history: list[Series]) -> bool:
    last = series.runs[-1]
    return any(
        _is_same_work(each.runs[0], series.latest_begun) and each.runs[0].started > last.started for each in history
    )


def _has_stopped(series: Series, newest: datetime) -> bool:
    """Says whether other series have gone on for half as long again as this one ever paused."""
    longest = max((later.started - earlier.started for earlier, later in pairwise(series.runs)), default=timedelta())
    return newest - series.runs[-1].started > 1.5 * max(longest, timedelta(days=1))


def _differences(old: Run, new: Run) -> str:
    def shown(run: Run, key: str, value: object) -> object:
        if key == setups.HOSTS:
            return ", ".join(setups.host_names(run.results))
        if value is None:
            return "unset"
        if key == "scenario" and value != run.results.setup.scenario:
            return f"{run.results.setup.scenario} ({str(value)[:12]})"
        return str(value)[:12] if key == "reference" else value

    before, after = (setups.conditions(run.results, run.reference_hash) for run in (old, new))
    keys = [key for key in before | after if before.get(key) != after.get(key)]
    return "; ".join(f"{key}: {shown(old, key, before.get(key))} to {shown(new, key, after.get(key))}" for key in keys)
