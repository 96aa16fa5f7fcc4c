"""Draws an answer: a verdict, a ranking, a search or a history."""

import itertools

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ...analysis.comparing.comparison import Comparison
from ...analysis.comparing.verdicts import Change
from ...analysis.searches.bisection import Bisection
from ...analysis.searches.capacity import Capacity
from ...analysis.trends.history import Series
from ...results import metrics
from ..documents import answer
from ..documents import history as history_report
from .drawing import COLOURS, LOOK, STYLES, WIDTH_IN, Chart, add_legend, grid, restyled

VERDICT_COLOURS = {"regressed": "#D55E00", "inconclusive": "#E69F00", "unchanged": "#0072B2", "improved": "#009E73"}
SUSPECT_COLOUR = VERDICT_COLOURS["regressed"]
MOST_GATES = 40
HOLLOW = "A hollow point has no interval that can be drawn."
TIER_COLOURS = ("#0072B2", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")


def of_gates(comparison: Comparison) -> list[Chart]:
    """Draws each gate's change and interval against its threshold, turned so that worse is to the right."""
    gates = [change for change in comparison.leading_gates if change.baseline and change.change_pct is not None]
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
    return [Chart("gates", f"Each gate's interval against its threshold. {HOLLOW}", figure)]


def of_ranking(comparison: Comparison) -> list[Chart]:
    """Draws a panel for each gate and a row for each variant, with a point and an interval for each tier."""
    gated = {each.candidate: each.gates for each in comparison.comparisons}
    gates = list(dict.fromkeys(change.metric for each in comparison.comparisons for change in each.leading_gates))
    tiers = sorted({change.tier for changes in gated.values() for change in changes})
    if not gates:
        return []
    with matplotlib.rc_context(LOOK):
        figure, all_axes = grid(len(gates), 0.7 + len(comparison.ranking) * (0.2 + 0.1 * len(tiers)))
        for axes, gate in zip(all_axes, gates, strict=True):
            for row, label in enumerate(comparison.ranking):
                for change in (each for each in gated.get(label, []) if each.metric == gate and each.baseline):
                    _plot_change(axes, row + 0.6 * ((tiers.index(change.tier) + 0.5) / len(tiers) - 0.5), change)
            axes.axvline(0, color="grey", linewidth=0.8)
            is_leftmost = axes.get_subplotspec().is_first_col()  # type: ignore[union-attr]
            labels = [each[-40:] if is_leftmost else "" for each in comparison.ranking]
            axes.set_yticks(range(len(labels)), labels)
            axes.set(ylim=(len(comparison.ranking) - 0.5, -0.5), xlabel="% worse than the baseline")
            axes.set_title(metrics.describe(gate).title, loc="left")
    return [Chart("ranking", f"Each variant's gates, best first; the dashed line is the threshold. {HOLLOW}", figure)]


def _plot_change(axes: Axes, row: float, change: Change) -> None:
    worse, colour = metrics.worse_sign(change.better), VERDICT_COLOURS[str(change.verdict)]
    axes.plot([change.threshold_pct] * 2, [row - 0.5, row + 0.5], color="black", linestyle="--", linewidth=1)
    interval = answer.useful_interval(change)
    ends = [worse * end for end in interval] if interval else []
    axes.plot(ends, [row] * len(ends), color=colour, linewidth=2.5)
    if change.change_pct is not None:
        axes.plot(worse * change.change_pct, row, color=colour, marker="o", fillstyle="full" if interval else "none")


def of_bisection(found: Bisection) -> list[Chart]:
    if not found.overall:
        return []
    with matplotlib.rc_context(LOOK):
        figure = Figure(figsize=(WIDTH_IN, 3.6), layout="constrained")
        axes, named = figure.add_subplot(), {}
        for at, build in enumerate(found.builds):
            colour = SUSPECT_COLOUR if build.label in found.suspects else COLOURS[0]
            if build.change_pct is not None:
                axes.plot([at, at], [build.low_pct or 0, build.high_pct or 0], color=colour, linewidth=1.2)
            if build.change_pct is not None or build.skipped:
                colour, marker = ("grey", "x") if build.skipped else (colour, "o")
                axes.plot(at, build.change_pct or 0, color=colour, marker=marker)
                named[at] = build.label[-24:]
        axes.axhline(0, color="grey", linewidth=0.8)
        axes.set_xticks(list(named), list(named.values()), rotation=60, ha="right", size=7)
        axes.set_ylabel(f"{metrics.describe(found.overall.metric).title}, % change")
    return [Chart("builds", "Every build measured, oldest first; suspects are red, and a cross was skipped", figure)]


def of_capacity(found: Capacity) -> list[Chart]:
    with matplotlib.rc_context(LOOK):
        figure, (axes,) = grid(1, 3.2)
        for rate, style in zip(found.variants, STYLES, strict=False):
            probes = [each for each in rate.probes if each.wait_p95_s is not None]
            probes.sort(key=lambda each: each.rate_jps)
            waits = [each.wait_p95_s or 0 for each in probes]
            axes.plot([each.rate_jps for each in probes], waits, **restyled(style, marker=""))
            for each in probes:
                filling = {} if each.passed else {"markerfacecolor": "white"}
                axes.plot(each.rate_jps, each.wait_p95_s or 0, **restyled(style, **filling))
        axes.axhline(found.max_wait_s, color="black", linestyle="--", linewidth=1)
        axes.set(xlabel="arrivals a second", ylabel="wait, p95 (s)", xlim=(0, None), ylim=(0, None))
        add_legend(figure, [(rate.label, style) for rate, style in zip(found.variants, STYLES, strict=False)])
    return [Chart("capacity", "Wait against rate; hollow points failed, and the dashed line is --max-wait", figure)]


def of_history(history: list[Series]) -> list[Chart]:
    with matplotlib.rc_context(LOOK):
        return [_history_chart(number, series) for number, series in enumerate(history, 1) if series.gated_lines]


def _history_chart(number: int, series: Series) -> Chart:
    lines = series.gated_lines
    names = list(dict.fromkeys(line.metric.name for line in lines))
    tiers = sorted({line.tier for line in lines})
    colours = dict(zip(tiers, itertools.cycle(TIER_COLOURS)))
    places = {run.name: at for at, run in enumerate(series.runs)}
    figure, all_axes = grid(len(names), 2.2)
    for line in lines:
        axes = all_axes[names.index(line.metric.name)]
        axes.set_title(history_report.metric_title(line), loc="left")
        xs = [places[run.name] for run in line.runs]
        axes.plot(xs, line.values, marker="." if len(xs) < 60 else "", linewidth=1, color=colours[line.tier])
        for level in line.levels.held[1:]:
            axes.axvline(xs[level.start], linestyle=":", color=colours[line.tier])
    ticks = sorted({0, len(series.runs) // 2, len(series.runs) - 1})
    for axes in all_axes:
        axes.set_ylim(0, axes.get_ylim()[1] * 1.08)
        axes.set_xticks(ticks, [f"{series.runs[at].started:%Y-%m-%d}" for at in ticks], size=8)
    add_legend(figure, [(f"tier {tier:,}", {"color": colour}) for tier, colour in colours.items()])
    return Chart(f"history-{number}", f"{history_report.title(series)}; dotted lines part its levels", figure)
