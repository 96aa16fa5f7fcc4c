"""What a maintainer would want to hear of in a history."""

import re
import shlex
from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import pairwise
from typing import Literal

from pydantic import Field, InstanceOf

from ..results import metrics, model
from ..results.model import Gating, Record
from .history import Line, Run, Series, conditions
from .levels import Level

Kind = Literal["shift", "drift", "latest", "failed", "conditions"]
# What a search must repeat of a run's command, each with its value as the shell was given it.
SWITCHES = "apart|accept-new-host-keys|allow-unauthenticated|redact-hosts"
WITH_VALUES = (
    "build-command|repo|workflow|artifact|asset|config|scheduler|scheduler-config|set|slots|nodes|"
    "scenario|trace|speedup|script|capacity|parallel|sleep|settle|timeout|call-timeout|partition|account|submit-arg|"
    "hosts|submit-hosts|ssh-config|ssh-client|identity|remote-dir|python|address|ports"
)
VALUE = r"""(?:'[^']*'|"'"|\S)+"""
CARRIED_FLAG = re.compile(rf"(?<!\S)--(?:{SWITCHES})(?!\S)|(?<!\S)--(?:{WITH_VALUES})[ =]{VALUE}")
CARRIED_VARIABLE = re.compile(rf"(?<!\S)SWEEPER_(?:{f'{SWITCHES}|{WITH_VALUES}'.upper().replace('-', '_')})={VALUE}")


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
    was_left_behind: bool = False
    """It was still worse when it was last measured, which is no longer done."""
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
    found, newest = [], max(series.runs[-1].started for series in history)
    for series in history:
        if earlier := _run_before(series, history):
            detail = _differences(earlier, series.runs[0])
            found.append(Finding(kind="conditions", before=_side(earlier), after=_side(series.runs[0]), detail=detail))
        found += _machine_changes(series)
        is_over = _was_replaced(series, history) or _has_stopped(series, newest)
        found += [_left_behind(each) if is_over else each for each in _failures(series)]
        whole = (run for run in reversed(series.runs) if not run.failure and not run.missed_tiers)
        last_good = next(whole, series.runs[0])
        for line in series.lines:
            was_dropped = line.runs[-1].started < last_good.started
            found += [_left_behind(each) if is_over or was_dropped else each for each in _of_line(line)]
    return sorted(found, key=lambda finding: finding.after.started)


def _left_behind(finding: Finding) -> Finding:
    is_unmended = finding.is_current and finding.kind in ("shift", "drift")
    return finding.model_copy(update={"is_current": False, "was_left_behind": is_unmended})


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


def _machine_changes(series: Series) -> Iterator[Finding]:
    """These start no new line, since a kernel is updated too often for that."""
    for old, new in pairwise(run for run in series.runs if run.results.hosts):
        changes = dict.fromkeys(
            f"{fact}: {was} to {now}"
            for before, after in zip(old.results.hosts, new.results.hosts, strict=True)
            for fact in ("cpu_model", "cpus", "kernel")
            if (was := getattr(before, fact)) and (now := getattr(after, fact)) and was != now
        )
        if changes:
            yield Finding(kind="conditions", before=_side(old), after=_side(new), detail="; ".join(changes))


def _of_line(line: Line) -> Iterator[Finding]:
    held, sign = line.levels.held, metrics.worse_sign(line.metric.better)
    latest = Level(len(line.values) - 1, len(line.values), line.values[-1])

    def worsening(before: Level, after: Level) -> int:
        """1 or -1 if it is past the threshold, and otherwise 0."""
        gap = sign * (after.value - before.value)
        return (gap > 0) - (gap < 0) if abs(gap) > max(line.tick, abs(before.value) * line.threshold_pct / 100) else 0

    def unmended_shifts(levels: list[Level], now: Level) -> list[tuple[Level, Level]]:
        return [
            (before, after)
            for before, after in pairwise(levels)
            if all(worsening(before, later) > 0 for later in (*levels, now) if later.start >= after.start)
        ]

    def best_of(levels: list[Level]) -> Level:
        return min(levels, key=lambda level: sign * level.value)

    def has_drifted(levels: list[Level], now: Level) -> bool:
        """It has if it is worse than at its best, and no one shift comes within half a threshold of the loss."""
        best = best_of(levels)
        loss, margin = levels[-1].value - best.value, abs(best.value) * line.threshold_pct / 200
        is_explained = any(abs(new.value - old.value - loss) < margin for old, new in unmended_shifts(levels, now))
        return worsening(best, levels[-1]) > 0 and worsening(best, now) > 0 and not is_explained

    now = latest if line.levels.latest_stands_out else held[-1]
    unmended, mended_at = unmended_shifts(held, now), 0
    for count, (before, after) in enumerate(pairwise(held), 1):
        if worsening(before, after):
            yield _finding("shift", line, before, after, (before, after) in unmended)
        best = best_of(held[:count])
        if worsening(best, before) > 0 >= worsening(best, after):
            worst = max(held[max(mended_at, held.index(best)) : count], key=lambda level: sign * level.value)
            mended_at = count
            if has_drifted(held[: held.index(worst) + 1], worst):
                yield _finding("drift", line, best, worst, False)
    if has_drifted(held, now):
        yield _finding("drift", line, best_of(held), held[-1], True)
    if now is latest and worsening(held[-1], latest) > 0:
        yield _finding("latest", line, held[-1], latest, worsening(best_of(held), latest) > 0)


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
    words += ["--threshold", f"{line.threshold_pct:g}"] * (line.threshold_pct != Gating().threshold_pct)
    if first.startswith("git:") and last.startswith("git:"):
        words += ["--good", first.removeprefix("git:"), "--bad", last.removeprefix("git:")]
    else:
        words += [
            "--builds",
            *dict.fromkeys(each.source for each in sides if each.source and each.source not in reused),
        ]
    command = results.command or ""
    return " ".join([*CARRIED_VARIABLE.findall(command), shlex.join(words), *CARRIED_FLAG.findall(command)])


def _subject(run: Run) -> object:
    return run.results.setup.scheduler, run.results.setup.scenario


def _run_before(series: Series, history: list[Series]) -> Run | None:
    """The one before its first, of the same scheduler and scenario if there is any."""
    first = series.runs[0]
    earlier = [run for each in history for run in each.runs if run.started < first.started and run.results.trials]
    return max(earlier, key=lambda run: (_subject(run) == _subject(first), run.started), default=None)


def _was_replaced(series: Series, history: list[Series]) -> bool:
    last = series.runs[-1]
    return any(
        _subject(each.runs[0]) == _subject(series.runs[0]) and each.runs[0].started > last.started for each in history
    )


def _has_stopped(series: Series, newest: datetime) -> bool:
    """Whether others have gone on for half as long again as it ever paused."""
    longest = max((later.started - earlier.started for earlier, later in pairwise(series.runs)), default=timedelta())
    return newest - series.runs[-1].started > 1.5 * max(longest, timedelta(days=1))


def _differences(old: Run, new: Run) -> str:
    def shown(run: Run, key: str) -> object:
        names = ", ".join(host.hostname or host.name for host in run.results.hosts)
        value = names if key == "hosts" else conditions(run).get(key)
        return "unset" if value is None else str(value)[:12] if key in ("reference", "scenario_sha256") else value

    before, after = conditions(old), conditions(new)
    return "; ".join(
        f"{key}: {shown(old, key)} to {shown(new, key)}" for key in before | after if before.get(key) != after.get(key)
    )
