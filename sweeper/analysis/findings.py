"""What a maintainer would want to hear of in a history."""

import re
import shlex
from collections.abc import Iterator
from datetime import datetime
from itertools import pairwise
from typing import Literal

from pydantic import Field, InstanceOf

from ..results import model
from ..results.model import Record
from .history import Line, Run, Series, conditions
from .levels import Level

Kind = Literal["shift", "drift", "latest", "failed", "conditions"]
# The flags of a run's command that a search must repeat, each with its value as the shell was given it.
CARRIED_FLAG = re.compile(
    r"(?<!\S)--(?:build-command|hosts|scenario|set|slots|nodes|parallel|sleep|repo|asset|config)[ =]"
    r"""(?:(?:'[^']*'|"'")+|\S+)"""
)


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
    """It is worse, and has been neither mended nor left behind by other hosts or settings."""
    gated: bool = False
    worse: bool | None = None
    tier: int | None = None
    metric: str | None = None
    before_value: float | None = None
    after_value: float | None = None
    change_pct: float | None = None
    detail: str | None = None
    """Why a run failed, or which conditions changed."""
    bisect: str | None = None
    """A command, if the builds on both sides can still be named."""


class History(Record):
    """What `history --format json` prints."""

    regressed: bool
    runs: int
    findings: list[Finding]
    warnings: list[str]
    series: list[InstanceOf[Series]] = Field(exclude=True, repr=False)


def find(history: list[Series]) -> list[Finding]:
    """Oldest first."""
    found, replaced = [], []
    for series in history:
        if earlier := _predecessor(series, history):
            replaced.append(earlier)
            detail = _differences(earlier.runs[-1], series.runs[0])
            found.append(
                Finding(kind="conditions", before=_side(earlier.runs[-1]), after=_side(series.runs[0]), detail=detail)
            )
    for series in history:
        own = [*_failures(series), *(finding for line in series.lines for finding in _of_line(line))]
        is_replaced = any(series is each for each in replaced)
        found += [each.model_copy(update={"is_current": False}) for each in own] if is_replaced else own
    return sorted(found, key=lambda finding: finding.after.started)


def alarms(findings: list[Finding]) -> list[Finding]:
    """Those that fail --fail-on-regression."""
    return [each for each in findings if each.is_current and (each.gated or each.kind == "failed")]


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


def _of_line(line: Line) -> Iterator[Finding]:
    held, sign = line.levels.held, 1 if line.metric.better == "lower" else -1
    latest = Level(len(line.values) - 1, len(line.values), line.values[-1])
    tick = 0 if line.runs[0].reference else line.metric.resolution

    def worsening(before: Level, after: Level) -> int:
        """1 or -1 if it is past the threshold, and otherwise 0."""
        gap = sign * (after.value - before.value)
        return (gap > 0) - (gap < 0) if abs(gap) > max(tick, abs(before.value) * line.threshold_pct / 100) else 0

    now = latest if line.levels.latest_stands_out else held[-1]
    standing = []
    for before, after in pairwise(held):
        if direction := worsening(before, after):
            is_current = direction > 0 and all(
                worsening(before, later) > 0 for later in (*held, now) if later.start >= after.start
            )
            standing += [before] * is_current
            yield _finding("shift", line, before, after, is_current)
    best = min(held, key=lambda level: sign * level.value)
    if worsening(best, held[-1]) > 0 and worsening(best, now) > 0 and not _is_explained(best, standing, held, line):
        yield _finding("drift", line, best, held[-1], True)
    if now is latest and worsening(held[-1], latest) > 0:
        yield _finding("latest", line, held[-1], latest, worsening(best, latest) > 0)


def _is_explained(best: Level, standing: list[Level], held: list[Level], line: Line) -> bool:
    """Whether the shifts that begin at the `standing` levels leave less than half a threshold of the loss."""
    in_shifts = sum(abs(after.value - before.value) for before, after in pairwise(held) if before in standing)
    return bool(standing) and abs(held[-1].value - best.value) - in_shifts < abs(best.value) * line.threshold_pct / 200


def _finding(kind: Kind, line: Line, before: Level, after: Level, is_current: bool) -> Finding:
    worse = (after.value > before.value) == (line.metric.better == "lower")
    runs = line.runs[before.end - 1 : after.start + 1]
    return Finding(
        kind=kind,
        before=_side(runs[0]),
        after=_side(runs[-1]),
        is_current=is_current,
        gated=line.gated,
        worse=worse,
        tier=line.tier,
        metric=line.metric.name,
        before_value=before.value,
        after_value=after.value,
        change_pct=100 * (after.value / before.value - 1) if before.value else None,
        bisect=_bisect(runs, line) if worse else None,
    )


def _side(run: Run) -> Side:
    build = next(iter(run.results.builds), model.Build(label=" + ".join(model.labels(run.results))))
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
    if first.startswith("git:") and last.startswith("git:"):
        words += ["--good", first.removeprefix("git:"), "--bad", last.removeprefix("git:")]
    else:
        words += [
            "--builds",
            *dict.fromkeys(each.source for each in sides if each.source and each.source not in reused),
        ]
    return " ".join([shlex.join(words), *CARRIED_FLAG.findall(results.command or "")])


def _predecessor(series: Series, history: list[Series]) -> Series | None:
    """The latest one of the same scheduler and scenario that had ended when this one began."""

    def subject(each: Series) -> object:
        return each.runs[0].results.setup.scheduler, each.runs[0].results.setup.scenario

    ended = [
        each for each in history if subject(each) == subject(series) and each.runs[-1].started < series.runs[0].started
    ]
    return max(ended, key=lambda each: each.runs[-1].started, default=None)


def _differences(old: Run, new: Run) -> str:
    def shown(run: Run, key: str) -> object:
        names = ", ".join(host.hostname or host.name for host in run.results.hosts)
        value = names if key == "hosts" else conditions(run).get(key)
        return "unset" if value is None else str(value)[:12] if key in ("reference", "scenario_sha256") else value

    before, after = conditions(old), conditions(new)
    return "; ".join(
        f"{key}: {shown(old, key)} to {shown(new, key)}" for key in before | after if before.get(key) != after.get(key)
    )
