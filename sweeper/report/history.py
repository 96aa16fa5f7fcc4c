"""The report on many runs."""

import statistics
from collections.abc import Iterator

from ..analysis.findings import Finding, Side, alarms
from ..analysis.history import Line, Series
from ..analysis.levels import FEWEST_RUNS
from ..results import metrics
from .document import Block, Code, Document, Listing, Paragraph, Section, Strong, Table, Text
from .numbers import counted, number, percent, titled

BARS = "▁▂▃▄▅▆▇█"
SPARK_WIDTH = 24
FEW_RUNS = 10
KINDS = {"shift": "Shift", "drift": "Drift", "latest": "Latest run, not yet confirmed"}
UNNAMED_BUILDS: Text = [
    "These runs' sources do not tell their builds apart. Give the commits of those two nights to ",
    Code("sweeper bisect --good OLD --bad NEW"),
    ".",
]


def document(history: list[Series], findings: list[Finding], warnings: list[str]) -> Document:
    now, past = ([each for each in findings if each.is_current == wanted] for wanted in (True, False))
    commands = list(dict.fromkeys(each.bisect for each in findings if each.bisect and (each.gated or each.is_current)))
    parts = [*_findings("Wrong now", now), *_findings("Earlier", past)]
    if commands:
        parts.append(Section("To find the commit", [Listing("\n".join(commands))]))
    elif any(each.worse for each in now):
        parts.append(Section("To find the commit", [Paragraph(UNNAMED_BUILDS)]))
    for series in history:
        rest = [line for line in series.lines if not line.gated]
        blocks: list[Block] = [_conditions(series), *[_overview(main_lines(series))] * bool(main_lines(series))]
        parts.append(Section(title(series), blocks, importance=4))
        if rest:
            parts.append(Section("Other metrics", [_overview(rest)], folded=True, importance=0))
    runs = counted(sum(len(series.runs) for series in history), "run")
    unmended = [each for each in findings if each.was_left_behind and each.gated]
    latest = max(history, key=lambda series: series.runs[-1].started)
    alike = max((len(line.values) for line in latest.lines), default=0)
    tone = "regressed" if alarms(findings) else "inconclusive" if now or unmended or alike < FEWEST_RUNS else "ok"
    headline = _headline(alarms(findings) or now, runs) if now else _all_clear(alike, findings, unmended, runs)
    return Document(headline, tone, warnings, parts)


def main_lines(series: Series) -> list[Line]:
    return [line for line in series.lines if line.gated]


def _all_clear(alike: int, findings: list[Finding], unmended: list[Finding], runs: str) -> Text:
    """`alike` counts the measured runs on the latest run's line."""
    if unmended:
        return f"No longer measured, and worse when it last was: {_what(unmended[-1])} (history of {runs})"
    doubt = "; too few are alike to show a small change" * (alike < FEW_RUNS)
    earlier = f" ({counted(len(findings), 'earlier finding')})" * bool(findings)
    if alike < FEWEST_RUNS:
        return f"Too early to judge the latest run: it takes {FEWEST_RUNS} that are alike (history of {runs})"
    return f"Nothing is wrong now, in a history of {runs}{earlier}{doubt}"


def _headline(wrong: list[Finding], runs: str) -> Text:
    """A drift is the whole of its metric's loss, so it speaks for the shifts within it."""
    drifting = {(each.tier, each.metric) for each in wrong if each.kind == "drift"}
    steps = [each for each in wrong if each.kind == "shift" and (each.tier, each.metric) in drifting]
    wrong = [each for each in wrong if each not in steps]
    first = max(wrong, key=lambda each: (each.kind == "failed", abs(each.change_pct or 0)))
    more = f", and {len(wrong) - 1} more" * (len(wrong) > 1) + f" (history of {runs})"
    if first.kind == "failed":
        return ["The latest run, ", Code(first.after.run), f", failed: {str(first.detail)[:200]}{more}"]
    opening = f"Worse now{', but not gated' * (not first.gated)}: {_what(first)}"
    if first.kind != "drift" or not first.before:
        when = ", not yet confirmed, in the latest run " if first.kind == "latest" else " since "
        return [opening + when, Code(first.after.run), more]
    if any((each.tier, each.metric) == (first.tier, first.metric) for each in steps):
        return [f"{opening}, in steps since ", Code(first.before.run), ", the latest at ", Code(first.after.run), more]
    return [f"{opening}, by slow drift since ", Code(first.before.run), more]


def _what(finding: Finding) -> str:
    change = "from 0" if finding.change_pct is None else percent(finding.change_pct)
    return f"{metrics.describe(str(finding.metric)).title} {change} at tier {finding.tier:,}"


def _findings(heading: str, findings: list[Finding]) -> Iterator[Section]:
    def hashed(each: Side) -> list[str]:
        """A label such as nightly names many builds."""
        return [" ", Code(each.sha256[:12])] if each.sha256 else []

    def side(each: Side | None) -> Text:
        return (
            [f"{each.started:%Y-%m-%d} ", Code(each.run), ", build ", Code(each.build), *hashed(each)] if each else ""
        )

    def row(finding: Finding) -> list[Text]:
        if finding.kind in ("failed", "conditions"):
            kind = Strong("Failed") if finding.kind == "failed" else "Hosts or settings changed"
            return [kind, str(finding.detail)[:300], side(finding.before), side(finding.after)]
        past = "worse when last measured" if finding.was_left_behind else "worse, for a time"
        state = Strong("worse") if finding.is_current else past if finding.worse else "better"
        what = f"{_what(finding)} ({number(finding.before_value)} to {number(finding.after_value)})"
        return [
            [KINDS[finding.kind], ": ", state, ", not gated" * (not finding.gated)],
            what,
            side(finding.before),
            side(finding.after),
        ]

    if findings:
        yield Section(heading, [Table(["", "What", "Before", "After"], list(map(row, findings)), "llll")], importance=4)


def title(series: Series) -> str:
    results = series.latest_begun.results
    hosts = [host.hostname or host.name for host in results.hosts]
    where = f" on {hosts[0]}" + f" and {len(hosts) - 1} more" * (len(hosts) > 1) if hosts else ""
    return f"{results.setup.scheduler or 'Results'}, {results.setup.scenario or 'burst'}{where}"


def _conditions(series: Series) -> Paragraph:
    results = series.latest_begun.results
    setup = results.setup.model_dump(include={"mode", "sleep_s", "parallel", "slots"}, exclude_none=True)
    chosen = setup | {key: value for build in results.builds for key, value in build.settings.items()}
    span = (
        f"{counted(len(series.runs), 'run')} from {series.runs[0].started:%Y-%m-%d} to "
        f"{series.runs[-1].started:%Y-%m-%d}. "
    )
    reference = series.latest_begun.reference
    ratio = [" Values are percentages of the reference, ", Code(reference.builds[0].label), "."] if reference else []
    return Paragraph([span, Code(" ".join(f"{key}={value}" for key, value in chosen.items())), *ratio])


def metric_title(line: Line) -> str:
    return f"{line.metric.title} (%)" if line.runs[0].reference else titled(line.metric)


def _overview(lines: list[Line]) -> Table:
    rows = [
        [
            f"{line.tier:,}",
            metric_title(line),
            number(line.values[0]),
            _sparkline(line.values),
            number(line.values[-1]),
        ]
        for line in lines
    ]
    return Table(["Tier", "Metric", "First", "Over time", "Latest"], rows, "rlrlr")


def _sparkline(values: list[float]) -> str:
    """From zero, so that noise looks like noise."""
    width = min(SPARK_WIDTH, len(values))
    points = [
        statistics.median(values[at * len(values) // width : (at + 1) * len(values) // width]) for at in range(width)
    ]
    low = min(0, *points)
    return "".join(BARS[round((point - low) / (max(points) - low or 1) * (len(BARS) - 1))] for point in points)
