"""Draws what happened within the trials: throughputs, waits, the queue and the controller."""

import bisect
import csv
import itertools
import math
import statistics
from collections.abc import Callable, Iterator
from typing import Any

import matplotlib
from matplotlib.axes import Axes

from ...analysis import replays
from ...results import metrics, model
from ...results.model import Results, Trial
from .drawing import LOOK, STYLES, Chart, add_legend, grid, restyled

MOST_POINTS = 400
QUEUED, IN_USE = "Jobs queued", "CPUs in use"
THROUGHPUTS = ("SUBMIT_TPUT_JPS", "DISPATCH_TPUT_JPS", "E2E_TPUT_JPS")


def of_sweep(sides: list[Results]) -> list[Chart]:
    with matplotlib.rc_context(LOOK):
        return list(_SweepCharts(sides).all())


def _columns(trial: Trial, file_name: str, *names: str) -> list[list[float]]:
    """Returns the named columns of a trial's CSV file, without the rows that lack any of them."""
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
    """Counts from the jobs' own times if all have them, since a short trial's series has hardly a sample."""
    accepted, ended = _columns(trial, "jobs.csv", "accepted_s", "end_s")
    if len(ended) != trial.metrics.get("ACCEPTED"):
        times, pending, running = _columns(trial, "series.csv", "time_s", "pending", "running")
        return times, [sum(pair) for pair in zip(pending, running, strict=True)]
    accepted.sort()
    ended.sort()
    times = [max(ended, default=0) * step / MOST_POINTS for step in range(MOST_POINTS + 1)]
    return times, [bisect.bisect(accepted, moment) - bisect.bisect(ended, moment) for moment in times]


def _in_a_replay(trial: Trial, start: str, what: str, times: list[float]) -> list[float]:
    """A job counts for its whole length, though the trial ends as soon as the last has started."""
    changes: list[tuple[float, float]] = []
    for planned_s, start_s, run_s, units in zip(
        *_columns(trial, "jobs.csv", "planned_s", start, "run_s", "units"), strict=True
    ):
        start_s, share = max(start_s, planned_s), 100 * units / (trial.metrics.get("CAPACITY") or 1)
        changes += (
            [(planned_s, 1.0), (start_s, -1.0)] if what == QUEUED else [(start_s, share), (start_s + run_s, -share)]
        )
    changes.sort()
    totals = list(itertools.accumulate((change for _, change in changes), initial=0.0))
    return [totals[bisect.bisect(changes, (moment, math.inf))] for moment in times] if changes else []


class _SweepCharts:
    def __init__(self, sides: list[Results]) -> None:
        self._sides = list(zip(sides, STYLES, strict=False))
        self._tiers = sorted({trial.tier for side in sides for trial in model.ok_trials(side)})

    def all(self) -> Iterator[Chart]:
        measured = {name for side, _ in self._sides for name in model.metric_names(side)}
        rates = [name for name in THROUGHPUTS if name in measured]
        if replays.MEAN_WAIT in measured:
            title = "The queue and the CPUs in use, in the median trial and, dotted, in the log"
            yield from self._chart("replay", title, [QUEUED, IN_USE], self._replay)
        yield from self._chart("throughput", "Throughput by tier, a point for each trial", rates, self._throughput)
        yield from self._chart("waits", "Wait from release to start, a line for each trial", self._tiers, self._waits)
        yield from self._chart("queue", "Queue depth in the median trial, with its phases", self._tiers, self._queue)
        yield from self._chart("cpu", "Controller CPU in the median trial, with its phases", self._tiers, self._cpu)
        yield from self._chart("memory", "Controller memory in the median trial", self._tiers, self._memory)
        yield from self._chart("timeline", "Milestones in the median trial", self._tiers, self._timeline)

    def _chart(self, name: str, title: str, panels: list[Any], draw: Callable[[Axes, Any], None]) -> Iterator[Chart]:
        if not panels:
            return
        figure, all_axes = grid(len(panels))
        for axes, panel in zip(all_axes, panels, strict=True):
            axes.set_title(f"Tier {panel:,}" if isinstance(panel, int) else metrics.describe(panel).title, loc="left")
            draw(axes, panel)
        if any(axes.lines for axes in all_axes):
            add_legend(figure, [(model.label_of(side), style) for side, style in self._sides])
            yield Chart(name, title, figure)

    def _offset(self, side: int) -> float:
        """Returns an offset from -1 to 1, so that the sides' marks stand beside each other."""
        return (2 * side + 1) / len(self._sides) - 1

    def _median_trials(self, tier: int) -> Iterator[tuple[int, Trial, dict[str, Any]]]:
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
            axes.plot(
                list(found), [statistics.median(values) for values in found.values()], **restyled(style, marker="")
            )
            for place, values in found.items():
                axes.plot([place] * len(values), values, **restyled(style, linestyle=""), alpha=0.6, markersize=5)
        labels = [f"{tier:,}" for tier in self._tiers]
        axes.set_xticks(range(len(labels)), labels, rotation=30 if len(labels) > 4 else 0)
        axes.set(xlim=(-0.5, len(labels) - 0.5), ylim=(0, axes.get_ylim()[1] * 1.08), xlabel="tier", ylabel="jobs/s")

    def _waits(self, axes: Axes, tier: int) -> None:
        for side, style in self._sides:
            for trial in model.ok_trials(side, tier):
                waits = sorted(_columns(trial, "jobs.csv", "wait_s")[0])
                if waits:
                    ranks = [*range(0, len(waits), max(1, len(waits) // MOST_POINTS)), len(waits) - 1]
                    points = ([waits[rank] for rank in ranks], [100 * (rank + 1) / len(waits) for rank in ranks])
                    marker = style["marker"] if len(waits) == 1 else ""
                    axes.plot(*points, **restyled(style, marker=marker), alpha=0.7, linewidth=1.2)
        axes.set(xlabel="wait (s)", ylabel="% of jobs started", ylim=(0, 103), xlim=(0, None))

    def _queue(self, axes: Axes, tier: int) -> None:
        for _, trial, style in self._median_trials(tier):
            times, depths = _queue_depth(trial)
            if times:
                axes.plot(times, depths, **restyled(style, marker=""))
        self._mark_phases(axes, tier, "unfinished jobs")

    def _cpu(self, axes: Axes, tier: int) -> None:
        for _, trial, style in self._median_trials(tier):
            times, used = _columns(trial, "series.csv", "time_s", "controller_cpu_s")
            # CPU time comes in hundredths of a second, so a short last interval would be all rounding.
            ends = [at for at in range(1, len(times)) if times[at] - times[at - 1] > 0.04]
            shares = [100 * (used[at] - used[at - 1]) / (times[at] - times[at - 1]) for at in ends]
            if shares:
                edges = [times[0], *(times[at] for at in ends)]
                axes.plot(edges, shares[:1] + shares, **restyled(style, marker=""), drawstyle="steps-pre")
        self._mark_phases(axes, tier, "% of one CPU")

    def _replay(self, axes: Axes, what: str) -> None:
        played = list(self._median_trials(self._tiers[-1]))
        minutes = (self._sides[0][0].setup.speedup or 1) / 60
        length_s = max(trial.metrics.get("TOTAL_WALL_S", 0) for _, trial, _ in played)
        times = [length_s * step / MOST_POINTS for step in range(MOST_POINTS + 1)]
        lines = [(trial, "start_s", restyled(style, marker="")) for _, trial, style in played]
        for trial, start, style in [*lines, (played[0][1], "logged_start_s", {"color": "grey", "linestyle": ":"})]:
            if counts := _in_a_replay(trial, start, what, times):
                axes.plot([moment * minutes for moment in times], counts, **style)
        axes.set(xlabel="site minutes", ylabel="jobs" if what == QUEUED else "%", xlim=(0, None), ylim=(0, None))

    def _memory(self, axes: Axes, tier: int) -> None:
        for _, trial, style in self._median_trials(tier):
            times, used = _columns(trial, "series.csv", "time_s", "controller_rss_mb")
            if times:
                axes.plot(times, used, **restyled(style, marker=""))
        self._mark_phases(axes, tier, "MiB")

    def _mark_phases(self, axes: Axes, tier: int, unit: str) -> None:
        if not axes.lines:
            return
        axes.set(xlabel="time (s)", ylabel=unit, xlim=(0, None), ylim=(0, axes.get_ylim()[1] * 1.35))
        for at, trial, style in self._median_trials(tier):
            for number, phase in enumerate(trial.timeline):
                axes.axvline(phase.began_s, color=style["color"], linewidth=0.7, linestyle=":")
                if at == 0 or not model.ok_trials(self._sides[0][0], tier):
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
        for at, trial, style in self._median_trials(tier):
            for phase in trial.timeline:
                for name, moment in sorted(phase.milestones.items(), key=lambda item: item[1]):
                    row = rows.setdefault(name, len(rows)) + 0.3 * self._offset(at)
                    axes.plot([phase.began_s, moment], [row, row], **style, markevery=[1], linewidth=2)
        axes.set_yticks(range(len(rows)), list(rows))
        axes.set(xlabel="time (s), from the start of its phase", xlim=(0, None), ylim=(max(1, len(rows)) - 0.4, -0.6))
