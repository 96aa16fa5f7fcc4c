import statistics
from collections.abc import Iterator

from ...analysis import setups
from ...analysis.trends.findings import Finding, History, Side, alarms, unmended
from ...analysis.trends.history import Line, Series
from ...analysis.trends.levels import FEWEST_RUNS
from ...results import metrics
from ..document import Block, Code, Document, Listing, Paragraph, Section, Strong, Table, Text
from ..numbers import counted, number, percent, titled

BARS = "▁▂▃▄▅▆▇█"
SPARK_WIDTH = 24
FEW_RUNS = 10
KINDS = {"shift": "Shift", "drift": "Drift", "latest": "Latest run, not yet confirmed"}
UNNAMED_BUILDS: Text = [
    "These runs' sources do not tell their builds apart. Give the commits of those two nights to ",
    Code("sweeper bisect --good OLD --bad NEW"),
    ".",
]
OTHER_CAUSE: Text = [
    "More than the build changed on that night. To see whether the build is the cause, measure the builds of those "
    "two nights together: ",
    Code("sweeper run --baseline OLD --candidate NEW"),
    ".",
]
HOW_TO_ACCEPT: Text = [
    "To accept a change that is to stay, leave out the runs before it with ",
    Code("--since DATE"),
    ".",
]


def document(history: History) -> Document:
    now = [each for each in history.findings if each.is_current or each in unmended(history.findings)]
    past = [each for each in history.findings if each not in now]
    parts = [*_findings("Wrong now", now), *_findings("Earlier", past)]
    if advice := _advice(history, now):
        parts.append(Section("What to do", advice))
    for series in history.series:
        blocks: list[Block] = [_conditions(series)]
        if series.gated_lines:
            blocks.append(_overview(series.gated_lines, series))
        parts.append(Section(title(series), blocks, importance=4))
        if rest := [line for line in series.lines if not line.gated]:
            parts.append(Section("Other metrics", [_overview(rest, series)], folded=True, importance=0))
    runs, warnings = counted(history.runs, "run"), [*history.unjudged, *history.warnings]
    if history.regressed:
        return Document(_headline(alarms(now), runs), "regressed", warnings, parts)
    if history.unjudged:
        first_sentence = history.unjudged[0].partition(". ")[0].removesuffix(".")
        return Document(f"Cannot be judged. {first_sentence} (history of {runs})", "inconclusive", warnings, parts)
    if now:
        return Document(_headline(unmended(now) or now, runs), "inconclusive", warnings, parts)
    latest = max(history.series, key=lambda series: series.runs[-1].started)
    alike = max((len(line.values) for line in latest.lines), default=0)
    return Document(_all_clear(alike, past, runs), "inconclusive" if alike < FEWEST_RUNS else "ok", warnings, parts)


def _advice(history: History, now: list[Finding]) -> list[Block]:
    advice: list[Block] = []
    losses = [each for each in now if each.worse]
    commands = [each.bisect for each in history.findings if each.bisect and (each.gated or each.is_current)]
    if commands:
        advice += [Paragraph("To find the commit:"), Listing("\n".join(dict.fromkeys(commands)))]
    elif any(not each.detail for each in losses):
        advice.append(Paragraph(UNNAMED_BUILDS))
    if any(each.detail for each in losses):
        advice.append(Paragraph(OTHER_CAUSE))
    if unmended(losses):
        advice.append(Paragraph(HOW_TO_ACCEPT))
    return advice


def _all_clear(alike: int, earlier: list[Finding], runs: str) -> Text:
    """`alike` counts the measured runs on the latest run's line."""
    if alike < FEWEST_RUNS:
        return f"Too early to judge the latest run: it takes {FEWEST_RUNS} that are alike (history of {runs})"
    text = f"Nothing is wrong now, in a history of {runs}"
    if earlier:
        text += f" ({counted(len(earlier), 'earlier finding')})"
    if alike < FEW_RUNS:
        text += "; too few are alike to show a small change"
    return text


def _headline(wrong: list[Finding], runs: str) -> Text:
    """A drift is the whole of its metric's loss, so it speaks for the shifts within it."""
    drifting = {(each.tier, each.metric) for each in wrong if each.kind == "drift"}
    steps = [each for each in wrong if each.kind == "shift" and (each.tier, each.metric) in drifting]
    wrong = [each for each in wrong if each not in steps]
    first = max(
        wrong,
        key=lambda each: (each.kind == "failed", each.is_current, abs(each.remaining_pct or each.change_pct or 0)),
    )
    more = f", and {len(wrong) - 1} more (history of {runs})" if len(wrong) > 1 else f" (history of {runs})"
    run = Code(first.after.run)
    if first.kind == "failed":
        return ["The latest run, ", run, f", failed: {str(first.detail)[:200]}{more}"]
    if first.remaining_pct is not None and first.change_pct is not None:
        more = f", partly mended from {percent(first.change_pct)}{more}"
        first = first.model_copy(update={"change_pct": first.remaining_pct})
    if first.detail:
        more = f", along with other changes ({first.detail[:200]}){more}"
    opening = f"{_state_in_words(first)}: {_change_in_words(first)}"
    if first.kind == "latest":
        where = "in the latest run" if first.is_current else "in"
        return [f"{opening}, not yet confirmed, {where} ", run, more]
    if first.kind == "shift" or not first.before:
        return [f"{opening} since ", run, more]
    if any((each.tier, each.metric) == (first.tier, first.metric) for each in steps):
        return [f"{opening}, in steps since ", Code(first.before.run), ", the latest at ", run, more]
    return [f"{opening}, by slow drift since ", Code(first.before.run), more]


def _state_in_words(finding: Finding) -> str:
    state = "Worse when last measured" if finding.was_left_behind else "Worse now"
    if finding.may_be_the_host:
        state = f"The host may be the cause. {state}"
    return state if finding.gated else f"{state}, but not gated"


def _change_in_words(finding: Finding) -> str:
    change = "from 0" if finding.change_pct is None else percent(finding.change_pct)
    return f"{metrics.describe(str(finding.metric)).title} {change} at tier {finding.tier:,}"


def _findings(heading: str, findings: list[Finding]) -> Iterator[Section]:
    def side(each: Side | None) -> Text:
        """The hash is shown because a label such as nightly names many builds."""
        if not each:
            return ""
        short_hash = [" ", Code(each.sha256[:12])] if each.sha256 else []
        return [f"{each.started:%Y-%m-%d} ", Code(each.run), ", build ", Code(each.build), *short_hash]

    def row(finding: Finding) -> list[Text]:
        if finding.kind in ("failed", "conditions"):
            kind = Strong("Failed") if finding.kind == "failed" else "Conditions changed"
            return [kind, str(finding.detail)[:300], side(finding.before), side(finding.after)]
        state: str | Strong = "worse, for a time" if finding.worse else "better"
        if finding.is_current or finding.was_left_behind:
            state = Strong("worse" if finding.is_current else "worse when last measured")
        what = f"{_change_in_words(finding)} ({number(finding.before_value)} to {number(finding.after_value)})"
        if finding.remaining_pct is not None:
            what += f", now {percent(finding.remaining_pct)}"
        if finding.detail:
            what += f", along with {finding.detail[:300]}"
        label = [KINDS[finding.kind], ": ", state, "" if finding.gated else ", not gated"]
        return [label, what, side(finding.before), side(finding.after)]

    if findings:
        yield Section(heading, [Table(["", "What", "Before", "After"], list(map(row, findings)), "llll")], importance=4)


def title(series: Series) -> str:
    results = series.latest_begun.results
    hosts = setups.host_names(results)
    where = f" on {hosts[0]}" if hosts else ""
    if len(hosts) > 1:
        where += f" and {len(hosts) - 1} more"
    if len({run.hosts for run in series.runs if run.hosts}) > 1:
        where += ", and on other hosts before"
    return f"{results.setup.scheduler or 'Results'}, {results.setup.scenario or 'burst'}{where}"


def _conditions(series: Series) -> Paragraph:
    results = series.latest_begun.results
    setup = results.setup.model_dump(include={"mode", "sleep_s", "parallel", "slots"}, exclude_none=True)
    chosen = setup | {key: value for build in results.builds for key, value in build.settings.items()}
    span = (
        f"{counted(len(series.runs), 'run')} from {series.runs[0].started:%Y-%m-%d} to "
        f"{series.runs[-1].started:%Y-%m-%d}. "
    )
    text: list[str | Code] = [span, Code(" ".join(f"{key}={value}" for key, value in chosen.items()))]
    references = {run.reference_hash: run.reference.builds[0].label for run in series.runs if run.reference}
    if references:
        first, *later = references.values()
        which = f"the first of {len(references)} references" if later else "the reference"
        text += [f" Values are percentages of {which}, ", Code(first), "."]
    return Paragraph(text)


def metric_title(line: Line) -> str:
    return f"{line.metric.title} (%)" if line.runs[0].reference else titled(line.metric)


def _overview(lines: list[Line], series: Series) -> Table:
    def name(line: Line) -> str:
        last = line.runs[-1]
        is_of_earlier_paths = setups.is_of_a_path(line.metric.name) and last.paths != series.latest_begun.paths
        return f"{metric_title(line)}, until {last.started:%Y-%m-%d}" if is_of_earlier_paths else metric_title(line)

    rows = [
        [
            f"{line.tier:,}",
            name(line),
            number(line.values[0]),
            _sparkline(line.values),
            number(line.values[-1]),
        ]
        for line in lines
    ]
    return Table(["Tier", "Metric", "First", "Over time", "Latest"], rows, "rlrlr")


def _sparkline(values: list[float]) -> str:
    """The bars start from zero, so that noise looks like noise."""
    width = min(SPARK_WIDTH, len(values))
    points = [
        statistics.median(values[at * len(values) // width : (at + 1) * len(values) // width]) for at in range(width)
    ]
    low = min(0, *points)
    return "".join(BARS[round((point - low) / (max(points) - low or 1) * (len(BARS) - 1))] for point in points)
