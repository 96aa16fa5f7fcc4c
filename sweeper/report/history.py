"""The report on many runs."""

import statistics

from ..analysis.history import Line, Series
from . import sections
from .document import Block, Code, Document, Paragraph, Section, Strong, Table, Text
from .numbers import counted, number, percent, titled
from .sweep import headline_metrics

BARS = "▁▂▃▄▅▆▇█"
SPARK_WIDTH = 24


def document(history: list[Series], warnings: list[str]) -> Document:
    parts = []
    for series in history:
        main = main_lines(series)
        rest = [line for line in series.lines if line not in main and not sections.is_detail(line.metric.name)]
        parts.append(Section(title(series), [_conditions(series), *_shifts(main), _overview(main)], importance=4))
        if rest:
            parts.append(Section("Other metrics", [*_shifts(rest), _overview(rest)], folded=True, importance=0))
    runs = sum(len(series.runs) for series in history)
    shifted = {line.runs[step.at].name for series in history for line in main_lines(series) for step in line.steps}
    return Document(
        f"History of {counted(runs, 'run')}: metrics shifted at {counted(len(shifted), 'run')}", "", warnings, parts
    )


def main_lines(series: Series) -> list[Line]:
    names = headline_metrics(list(dict.fromkeys(line.metric.name for line in series.lines)))
    return [line for line in series.lines if line.metric.name in names]


def title(series: Series) -> str:
    results = series.runs[-1].results
    hosts = [host.hostname or host.name for host in results.hosts]
    where = f" on {hosts[0]}" + f" and {len(hosts) - 1} more" * (len(hosts) > 1) if hosts else ""
    return f"{results.setup.scheduler or 'Results'}, {results.setup.scenario or 'burst'}{where}"


def _conditions(series: Series) -> Paragraph:
    results = series.runs[-1].results
    setup = results.setup.model_dump(include={"mode", "sleep_s", "parallel", "slots"}, exclude_none=True)
    chosen = setup | {key: value for build in results.builds for key, value in build.settings.items()}
    span = (
        f"{counted(len(series.runs), 'run')} from {series.runs[0].started:%Y-%m-%d} to "
        f"{series.runs[-1].started:%Y-%m-%d}. "
    )
    return Paragraph([span, Code(" ".join(f"{key}={value}" for key, value in chosen.items()))])


def _shifts(lines: list[Line]) -> list[Block]:
    rows: list[list[Text]] = []
    found = [(each, step) for each in lines for step in each.steps]
    for line, step in sorted(found, key=lambda pair: pair[0].runs[pair[1].at].started):
        run = line.runs[step.at]
        worse = (step.after > step.before) == (line.metric.better == "lower")
        change = percent(100 * (step.after / step.before - 1)) if step.before else "from 0"
        where: list[Text] = [f"{run.started:%Y-%m-%d %H:%M}", Code(run.name), Code(sections.label_of(run.results))]
        rows.append(
            [
                *where,
                f"{line.tier:,}",
                titled(line.metric),
                number(step.before),
                number(step.after),
                change,
                Strong("worse") if worse else "better",
            ]
        )
    headers = ["Shifted on", "Run", "Build", "Tier", "Metric", "Before", "After", "Change", ""]
    return [Table(headers, rows, "lllrlrrrl")] if rows else []


def _overview(lines: list[Line]) -> Table:
    rows = [
        [
            f"{line.tier:,}",
            titled(line.metric),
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
