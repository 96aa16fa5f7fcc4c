"""The charts. A build keeps its colour, marker and line style in all of them."""

import bisect
import csv
import io
import math
import statistics
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from ..analysis.bisection import Bisection
from ..analysis.capacity import Capacity
from ..analysis.comparison import Comparison
from ..analysis.history import Series
from ..analysis.verdicts import Change
from ..results import metrics, model
from ..results.model import Results, Trial
from . import answer
from . import history as history_report
from .sections import label_of

# Okabe and Ito's colours, which stay apart under every common kind of colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
STYLES: list[dict[str, Any]] = [
    {"color": COLOURS[at % 7], "marker": "o^sDv"[at % 5], "linestyle": ("-", "--", ":", "-.")[at % 4]}
    for at in range(7 * 5)
]
VERDICT_COLOURS = {"regressed": "#D55E00", "inconclusive": "#E69F00", "unchanged": "#0072B2", "improved": "#009E73"}
MOST_GATES = 40
TIER_COLOURS = ("#0072B2", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
LOOK: Any = {
    "text.parse_math": False,  # A label with dollar signs is text.
    "svg.fonttype": "none",
    "svg.hashsalt": "sweeper",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "axes.formatter.useoffset": False,
}
WIDTH_IN, COLUMNS, MOST_POINTS = 10, 3, 400
THROUGHPUTS = ("SUBMIT_TPUT_JPS", "DISPATCH_TPUT_JPS", "E2E_TPUT_JPS")


@dataclass(frozen=True)
class Chart:
    name: str
    title: str
    figure: Figure

    def png(self) -> bytes:
        return self._saved(format="png", dpi=130)

    def svg(self) -> str:
        text = self._saved(format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type"))).decode()
        return text[text.index("<svg") :]

    def _saved(self, **options: Any) -> bytes:
        image = io.BytesIO()
        with matplotlib.rc_context(LOOK), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")
            self.figure.savefig(image, **options)
        return image.getvalue()


def of_sweep(sides: list[Results]) -> list[Chart]:
    with matplotlib.rc_context(LOOK):
        return list(_SweepCharts(sides).all())


def of_gates(comparison: Comparison) -> list[Chart]:
    """Each gate's change and interval, turned so that worse is to the right, against its threshold."""
    gates = [
        change for change in comparison.changes if change.gated and change.baseline and change.change_pct is not None
    ]
    if not gates:
        return []
    gates = sorted(gates, key=lambda change: change.verdict == "unchanged")[:MOST_GATES]
    gates.sort(key=comparison.changes.index)
    with matplotlib.rc_context(LOOK):
        figure = Figure(figsize=(WIDTH_IN, 0.3 * len(gates) + 0.9), layout="constrained")
        axes = figure.add_subplot()
        for row, change in enumerate(gates):
            _plot_change(axes, row, change)
        axes.axvline(0, color="grey", linewidth=0.8)
        names = [f"{metrics.describe(each.metric).title}, tier {each.tier:,}: {each.verdict}" for each in gates]
        axes.set_yticks(range(len(gates)), names)
        axes.set(ylim=(len(gates) - 0.5, -0.5), xlabel="% worse than the baseline; the dashed line is the threshold")
    return [Chart("gates", "Each gate's interval against its threshold", figure)]


def of_ranking(comparison: Comparison) -> list[Chart]:
    """A panel a gate and a row a variant, with a point and an interval for each tier."""
    gated = {each.candidate: [one for one in each.changes if one.gated] for each in comparison.comparisons}
    gates = list(dict.fromkeys(change.metric for changes in gated.values() for change in changes))
    tiers = sorted({change.tier for changes in gated.values() for change in changes})
    if not gates:
        return []
    with matplotlib.rc_context(LOOK):
        figure, all_axes = _grid(len(gates), 0.7 + len(comparison.ranking) * (0.2 + 0.1 * len(tiers)))
        for axes, gate in zip(all_axes, gates, strict=True):
            for row, label in enumerate(comparison.ranking):
                for change in (each for each in gated.get(label, []) if each.metric == gate and each.baseline):
                    _plot_change(axes, row + 0.6 * ((tiers.index(change.tier) + 0.5) / len(tiers) - 0.5), change)
            axes.axvline(0, color="grey", linewidth=0.8)
            is_leftmost = axes.get_subplotspec().is_first_col()  # type: ignore[union-attr]
            axes.set_yticks(range(len(comparison.ranking)), [each[-40:] * is_leftmost for each in comparison.ranking])
            axes.set(ylim=(len(comparison.ranking) - 0.5, -0.5), xlabel="% worse than the baseline")
            axes.set_title(metrics.describe(gate).title, loc="left")
    return [Chart("ranking", "Each variant's gates, best first; the dashed line is the threshold", figure)]


def _plot_change(axes: Axes, row: float, change: Change) -> None:
    worse, colour = metrics.worse_sign(change.better), VERDICT_COLOURS[str(change.verdict)]
    axes.plot([change.threshold_pct] * 2, [row - 0.5, row + 0.5], color="black", linestyle="--", linewidth=1)
    ends = [worse * end for end in answer.useful_interval(change) or ()]
    axes.plot(ends, [row] * len(ends), color=colour, linewidth=2.5)
    if change.change_pct is not None:
        axes.plot(worse * change.change_pct, row, color=colour, marker="o")


def of_bisection(found: Bisection) -> list[Chart]:
    if not found.overall:
        return []
    with matplotlib.rc_context(LOOK):
        figure = Figure(figsize=(WIDTH_IN, 3.6), layout="constrained")
        axes, named = figure.add_subplot(), {}
        for at, build in enumerate(found.builds):
            colour = STYLES[build.label in found.suspects]["color"]
            if build.change_pct is not None:
                axes.plot([at, at], [build.low_pct or 0, build.high_pct or 0], color=colour, linewidth=1.2)
            if build.change_pct is not None or build.skipped:
                axes.plot(
                    at,
                    build.change_pct or 0,
                    color="grey" if build.skipped else colour,
                    marker="x" if build.skipped else "o",
                )
                named[at] = build.label[-24:]
        axes.axhline(0, color="grey", linewidth=0.8)
        axes.set_xticks(list(named), list(named.values()), rotation=60, ha="right", size=7)
        axes.set_ylabel(f"{metrics.describe(found.overall.metric).title}, % change")
    return [Chart("builds", "Every build measured, oldest first; suspects are red, and a cross was skipped", figure)]


def of_capacity(found: Capacity) -> list[Chart]:
    with matplotlib.rc_context(LOOK):
        figure, (axes,) = _grid(1, 3.2)
        for rate, style in zip(found.variants, STYLES, strict=False):
            probes = sorted(
                (each for each in rate.probes if each.wait_p95_s is not None), key=lambda each: each.rate_jps
            )
            axes.plot(
                [each.rate_jps for each in probes], [each.wait_p95_s or 0 for each in probes], **_with(style, marker="")
            )
            for each in probes:
                filling = {} if each.passed else {"markerfacecolor": "white"}
                axes.plot(each.rate_jps, each.wait_p95_s or 0, **_with(style, **filling))
        axes.axhline(found.max_wait_s, color="black", linestyle="--", linewidth=1)
        axes.set(xlabel="arrivals a second", ylabel="wait, p95 (s)", xlim=(0, None), ylim=(0, None))
        _legend(figure, [(rate.label, style) for rate, style in zip(found.variants, STYLES, strict=False)])
    return [Chart("capacity", "Wait against rate; hollow points failed, and the dashed line is --max-wait", figure)]


def of_history(history: list[Series]) -> list[Chart]:
    with matplotlib.rc_context(LOOK):
        return [
            _history_chart(number, series)
            for number, series in enumerate(history, 1)
            if history_report.main_lines(series)
        ]


def _with(style: dict[str, Any], **changes: object) -> dict[str, Any]:
    return style | changes


def _grid(panels: int, row_height_in: float = 2.6) -> tuple[Figure, list[Axes]]:
    columns = 2 if panels == 4 else min(COLUMNS, panels)
    rows = math.ceil(panels / columns)
    figure = Figure(
        figsize=(WIDTH_IN if columns > 1 else WIDTH_IN * 0.65, rows * row_height_in + 0.4), layout="constrained"
    )
    return figure, [figure.add_subplot(rows, columns, at + 1) for at in range(panels)]


def _legend(figure: Figure, entries: list[tuple[str, dict[str, Any]]]) -> None:
    handles = [Line2D([], [], **style) for _, style in entries]
    columns = min(len(entries), 4 if max(len(label) for label, _ in entries) < 16 else 2)
    figure.set_figheight(figure.get_figheight() + 0.2 * ((len(entries) - 1) // columns))
    legend = figure.legend(handles, ["x"] * len(entries), loc="outside upper left", ncols=columns, frameon=False)
    for text, (label, _) in zip(legend.get_texts(), entries, strict=True):
        text.set_text(label if len(label) <= 40 else label[:39] + "…")  # Set late: matplotlib hides "_name".


def _columns(trial: Trial, file_name: str, *names: str) -> list[list[float]]:
    """The rows that have all of these columns, by column."""
    path = model.trial_file(trial, file_name)
    columns: list[list[float]] = [[] for _ in names]
    if path:
        with path.open(newline="", encoding="utf-8", errors="replace") as file:
            for row in csv.DictReader(file):
                try:
                    cells = [float(row[name]) for name in names]
                except (KeyError, TypeError, ValueError):
                    continue
                for column, cell in zip(columns, cells, strict=True):
                    column.append(cell)
    return columns


def _queue_depth(trial: Trial) -> tuple[list[float], list[float]]:
    """From the jobs' own times if all have them, since a short trial has hardly a sample; else from the series."""
    accepted, ended = _columns(trial, "jobs.csv", "accepted_s", "end_s")
    if len(ended) != trial.metrics.get("ACCEPTED"):
        times, pending, running = _columns(trial, "series.csv", "time_s", "pending", "running")
        return times, [sum(pair) for pair in zip(pending, running, strict=True)]
    accepted.sort()
    ended.sort()
    times = [max(ended, default=0) * step / MOST_POINTS for step in range(MOST_POINTS + 1)]
    return times, [bisect.bisect(accepted, moment) - bisect.bisect(ended, moment) for moment in times]


class _SweepCharts:
    def __init__(self, sides: list[Results]) -> None:
        self._sides = list(zip(sides, STYLES, strict=False))
        self._tiers = sorted({trial.tier for side in sides for trial in model.ok_trials(side)})

    def all(self) -> Iterator[Chart]:
        measured = {name for side, _ in self._sides for trial in model.ok_trials(side) for name in trial.metrics}
        rates = [name for name in THROUGHPUTS if name in measured]
        yield from self._chart("throughput", "Throughput by tier, a point for each trial", rates, self._throughput)
        yield from self._chart("waits", "Wait from release to start, a line for each trial", self._tiers, self._waits)
        yield from self._chart("queue", "Queue depth in the median trial, with its phases", self._tiers, self._queue)
        yield from self._chart("cpu", "Controller CPU in the median trial, with its phases", self._tiers, self._cpu)
        yield from self._chart("timeline", "Milestones in the median trial", self._tiers, self._timeline)

    def _chart(self, name: str, title: str, panels: list[Any], draw: Callable[[Axes, Any], None]) -> Iterator[Chart]:
        if not panels:
            return
        figure, all_axes = _grid(len(panels))
        for axes, panel in zip(all_axes, panels, strict=True):
            axes.set_title(f"Tier {panel:,}" if isinstance(panel, int) else metrics.describe(panel).title, loc="left")
            draw(axes, panel)
        if any(axes.lines for axes in all_axes):
            _legend(figure, [(label_of(side), style) for side, style in self._sides])
            yield Chart(name, title, figure)

    def _offset(self, side: int) -> float:
        """From -1 to 1, so that the sides' marks stand beside each other."""
        return (2 * side + 1) / len(self._sides) - 1

    def _typical(self, tier: int) -> Iterator[tuple[int, Trial, dict[str, Any]]]:
        for at, (side, style) in enumerate(self._sides):
            trials = sorted(model.ok_trials(side, tier), key=lambda trial: trial.metrics.get("TOTAL_WALL_S", 0))
            if trials:
                yield at, trials[len(trials) // 2], style

    def _throughput(self, axes: Axes, metric: str) -> None:
        for at, (side, style) in enumerate(self._sides):
            nudge = 0.16 * self._offset(at)
            found = {
                place + nudge: values
                for place, tier in enumerate(self._tiers)
                if (values := model.values(side, tier, metric))
            }
            axes.plot(list(found), [statistics.median(values) for values in found.values()], **_with(style, marker=""))
            for place, values in found.items():
                axes.plot([place] * len(values), values, **_with(style, linestyle=""), alpha=0.6, markersize=5)
        axes.set_xticks(
            range(len(self._tiers)), [f"{tier:,}" for tier in self._tiers], rotation=30 * (len(self._tiers) > 4)
        )
        axes.set(
            xlim=(-0.5, len(self._tiers) - 0.5), ylim=(0, axes.get_ylim()[1] * 1.08), xlabel="tier", ylabel="jobs/s"
        )

    def _waits(self, axes: Axes, tier: int) -> None:
        for side, style in self._sides:
            for trial in model.ok_trials(side, tier):
                waits = sorted(_columns(trial, "jobs.csv", "wait_s")[0])
                if waits:
                    ranks = [*range(0, len(waits), max(1, len(waits) // MOST_POINTS)), len(waits) - 1]
                    points = ([waits[rank] for rank in ranks], [100 * (rank + 1) / len(waits) for rank in ranks])
                    axes.plot(
                        *points, **_with(style, marker=style["marker"] * (len(waits) == 1)), alpha=0.7, linewidth=1.2
                    )
        axes.set(xlabel="wait (s)", ylabel="% of jobs started", ylim=(0, 103), xlim=(0, None))

    def _queue(self, axes: Axes, tier: int) -> None:
        for _, trial, style in self._typical(tier):
            times, depths = _queue_depth(trial)
            if times:
                axes.plot(times, depths, **_with(style, marker=""))
        self._mark_phases(axes, tier, "unfinished jobs")

    def _cpu(self, axes: Axes, tier: int) -> None:
        for _, trial, style in self._typical(tier):
            times, used = _columns(trial, "series.csv", "time_s", "controller_cpu_s")
            # CPU time comes in hundredths of a second, so a short last interval would be all rounding.
            ends = [at for at in range(1, len(times)) if times[at] - times[at - 1] > 0.04]
            shares = [100 * (used[at] - used[at - 1]) / (times[at] - times[at - 1]) for at in ends]
            if shares:
                axes.plot(
                    [times[0], *(times[at] for at in ends)],
                    shares[:1] + shares,
                    **_with(style, marker=""),
                    drawstyle="steps-pre",
                )
        self._mark_phases(axes, tier, "% of one CPU")

    def _mark_phases(self, axes: Axes, tier: int, unit: str) -> None:
        if not axes.lines:
            return
        axes.set(xlabel="time (s)", ylabel=unit, xlim=(0, None), ylim=(0, axes.get_ylim()[1] * 1.35))
        for at, trial, style in self._typical(tier):
            for number, phase in enumerate(trial.timeline):
                axes.axvline(phase.began_s, color=style["color"], linewidth=0.7, linestyle=":")
                if at == 0 or len(self._sides) == 1 or not model.ok_trials(self._sides[0][0], tier):
                    height = 0.99 - 0.08 * (number % 3)
                    axes.text(
                        phase.began_s,
                        height,
                        f"\u2009{phase.name}",
                        transform=axes.get_xaxis_transform(),
                        va="top",
                        size=8,
                    )

    def _timeline(self, axes: Axes, tier: int) -> None:
        rows: dict[str, int] = {}
        for at, trial, style in self._typical(tier):
            for phase in trial.timeline:
                for name, moment in sorted(phase.milestones.items(), key=lambda item: item[1]):
                    row = rows.setdefault(name, len(rows)) + 0.3 * self._offset(at)
                    axes.plot([phase.began_s, moment], [row, row], **style, markevery=[1], linewidth=2)
        axes.set_yticks(range(len(rows)), list(rows))
        axes.set(xlabel="time (s), from the start of its phase", xlim=(0, None), ylim=(max(1, len(rows)) - 0.4, -0.6))


def _history_chart(number: int, series: Series) -> Chart:
    lines = history_report.main_lines(series)
    names = list(dict.fromkeys(line.metric.name for line in lines))
    tiers = sorted({line.tier for line in lines})
    styles: dict[int, dict[str, Any]] = {
        tier: {"color": TIER_COLOURS[at % len(TIER_COLOURS)]} for at, tier in enumerate(tiers)
    }
    places = {run.name: at for at, run in enumerate(series.runs)}
    figure, all_axes = _grid(len(names), 2.2)
    for line in lines:
        axes = all_axes[names.index(line.metric.name)]
        axes.set_title(history_report.metric_title(line), loc="left")
        xs = [places[run.name] for run in line.runs]
        axes.plot(xs, line.values, marker="." * (len(xs) < 60), linewidth=1, **styles[line.tier])
        for level in line.levels.held[1:]:
            axes.axvline(xs[level.start], linestyle=":", **styles[line.tier])
    ticks = sorted({0, len(series.runs) // 2, len(series.runs) - 1})
    for axes in all_axes:
        axes.set_ylim(0, axes.get_ylim()[1] * 1.08)
        axes.set_xticks(ticks, [f"{series.runs[at].started:%Y-%m-%d}" for at in ticks], size=8)
    _legend(figure, [(f"tier {tier:,}", style) for tier, style in styles.items()])
    return Chart(f"history-{number}", f"{history_report.title(series)}; dotted lines part its levels", figure)
