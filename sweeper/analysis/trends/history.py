"""Decides which runs share a line over time, and what each line's values are."""

import itertools
import math
import statistics
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from datetime import UTC, date, datetime
from typing import NamedTuple

from ...results import metrics, model
from ...results.model import Gating, Results
from .. import setups
from ..comparing import pairing
from ..comparing.gates import gates_at
from . import chaining, levels

# A report has this chance of a false shift among its gates. So have its other metrics, and the latest run in both.
FALSE_FINDING_RATE = 0.005
# The many costs of paths get this share of that chance, so that they hardly blunt the other gates.
PATHS_SHARE = 0.2
# A path is short, so its cost is expected to move by this share of itself between runs.
USUAL_NOISE_OF_A_PATH = 0.10
DAYS_A_REFERENCE = 4
DAYS_SIDE_BY_SIDE = 4
# A ratio cancels the host, so from night to night it moves by little more than its own trials' noise.
NOISE_BETWEEN_RATIOS = 0.02


class Run(NamedTuple):
    name: str
    results: Results
    reference: Results | None = None  # The reference is the fixed build that the run was compared with.
    unfollowed: Sequence[Results] = ()  # These candidates were compared with the run's build.

    @property
    def started(self) -> datetime:
        return (self.results.started or datetime.fromtimestamp(0, UTC)).astimezone(UTC)

    @property
    def build_hash(self) -> str | None:
        return _build_hash(self.results)

    @property
    def reference_hash(self) -> str | None:
        return _build_hash(self.reference) if self.reference else None

    @property
    def hosts(self) -> tuple[str, ...]:
        return setups.host_ids(self.results)

    @property
    def paths(self) -> str | None:
        return self.results.setup.paths_sha256

    @property
    def failure(self) -> str | None:
        """A PR that fails, and so ends its sweep early, is no failure of the build that is followed."""
        sides = [self.results, *filter(None, [self.reference]), *itertools.filterfalse(_is_a_pr, self.unfollowed)]
        if failed := next((trial for side in sides for trial in side.trials if trial.status == "failed"), None):
            return failed.reason or "a trial failed"
        if not self.finished_tiers:
            return "no trial finished"
        if self.missed_tiers and not any(map(_is_a_pr, self.unfollowed)):
            return f"it stopped before tier {min(self.missed_tiers):,}"
        return None

    @property
    def missed_tiers(self) -> set[int]:
        return set(self.results.planned_tiers) - self.finished_tiers

    @property
    def finished_tiers(self) -> set[int]:
        return {trial.tier for trial in self.results.trials if trial.status in ("ok", "skipped")}


class _Reading(NamedTuple):
    value: float
    usual_noise: float  # Such a value is expected to move by this share of itself between runs.
    scale: float = 1  # One unit of the metric is this much of the value.


class Line(NamedTuple):
    tier: int
    metric: metrics.Metric
    gated: bool
    threshold_pct: float
    runs: list[Run]
    values: list[float]
    levels: levels.Levels
    tick: float  # A step must be larger than this, which is the resolution of the values.


class Series(NamedTuple):
    """The runs of a series measured the same thing, on the same hosts or against a reference."""

    runs: list[Run]
    lines: list[Line]

    @property
    def gated_lines(self) -> list[Line]:
        return [line for line in self.lines if line.gated]

    @property
    def latest_begun(self) -> Run:
        """The latest run that began describes the series. One that never began knows no hosts or settings."""
        return next((run for run in reversed(self.runs) if run.results.trials), self.runs[-1])


def without_copies(runs: list[Run]) -> list[Run]:
    """Keeps, of a run that is stored twice, the copy with the most trials."""
    kept: dict[object, Run] = {}
    for position, run in enumerate(sorted(runs, key=lambda run: -len(run.results.trials))):
        opening = [tuple(trial.metrics.items()) for trial in run.results.trials[:1]]
        kept.setdefault((run.results.started or position, *opening), run)
    return list(kept.values())


def over_time(runs: list[Run], gating: Gating) -> list[Series]:
    runs = _followed_sides(sorted(runs, key=lambda run: (run.started, run.name)))
    compared = [run for run in runs if run.reference]
    own_hosts = _side_by_side(compared, lambda run: run.hosts)
    own_references = _side_by_side(compared, lambda run: run.reference_hash)

    def key_of(run: Run) -> object:
        """A ratio's line goes on over new hosts and references, unless they are in use side by side."""
        shared = setups.conditions(run.results, run.reference_hash)
        if "slots" not in run.results.plan:  # The default slots follow the host's CPUs.
            shared["slots"] = "the default"
        if run.reference and run.hosts not in own_hosts:
            shared[setups.HOSTS] = len(run.hosts)
        if run.reference and run.reference_hash not in own_references:
            shared["reference"] = "any"
        return tuple(shared.items())

    groups: dict[object, list[Run]] = {}
    key = None
    for run in runs:
        if key is None or run.results.trials or run.results.hosts:  # One that never began has no conditions of its own.
            key = key_of(run)
        groups.setdefault(key, []).append(run)
    return [Series(group, _lines(group, gating, len(groups))) for group in groups.values()]


def best_baseline(runs: list[Run], candidate: Results) -> Run | None:
    """Returns the latest matching run that has the most of the candidate's tiers, and its paths if any run has.

    A run that came after the candidate may already have its loss, so it is the last resort.
    """

    def shared_tiers(run: Run) -> int:
        baseline = model.side(run.results, "baseline")
        if setups.conditions(baseline) != setups.conditions(candidate):
            return 0
        return len({trial.tier for trial in model.ok_trials(baseline)} & set(model.tiers(candidate)))

    def merit(run: Run) -> tuple[int, bool, datetime]:
        return shared_tiers(run), candidate.setup.paths_sha256 in (None, run.paths), run.started

    matches = list(filter(shared_tiers, runs))
    earlier = [run for run in matches if not candidate.started or run.started <= candidate.started]
    return max(earlier or matches, key=merit, default=None)


def _side_by_side(runs: list[Run], part: Callable[[Run], Hashable]) -> set[Hashable]:
    """Returns the hosts or references that shared several days with one other."""
    by_day: dict[date, set[Hashable]] = {}
    for run in runs:
        by_day.setdefault(run.started.date(), set()).add(part(run))
    days = Counter(pair for parts in by_day.values() for pair in itertools.permutations(parts, 2))
    return {one for (one, _), count in days.items() if count >= DAYS_SIDE_BY_SIDE}


def _followed_sides(runs: list[Run]) -> list[Run]:
    """Of a two-build sweep the baseline counts, since a candidate may never have been merged. But where the baseline
    is one fixed build, night after night, it is the candidate that changes."""
    sides = [(model.side(run.results, "baseline"), model.side(run.results, "candidate")) for run in runs]
    references = [
        _build_hash(old)
        if model.has_two_sides(run.results) and len(run.results.builds) == 2 and not _is_a_pr(new)
        else None
        for run, (old, new) in zip(runs, sides, strict=True)
    ]
    dated = {(each, run.started.date()) for run, each in zip(runs, references, strict=True) if each}
    days = Counter(reference for reference, _ in dated)
    # A baseline that is replaced every few days is a nightly, and no reference, unless it takes over from one.
    named = list(filter(None, references))
    lasting = {reference for reference, count in days.items() if count >= DAYS_A_REFERENCE}
    fixed = set(named) if len(days) == 1 < len(named) else set(lasting)
    in_turn = [reference for reference, _ in itertools.groupby(named)]
    for before, reference, after in zip(in_turn, in_turn[1:], [*in_turn[2:], None], strict=False):
        if before in lasting and after != before and (after is None or after in lasting or after == in_turn[-1]):
            fixed |= {reference, after or reference}
    return [
        Run(run.name, new, old) if reference in fixed else Run(run.name, old, None, _candidates(run.results))
        for run, (old, new), reference in zip(runs, sides, references, strict=True)
    ]


def _candidates(results: Results) -> list[Results]:
    return model.candidates(results) if model.has_two_sides(results) else []


def _build_hash(results: Results) -> str | None:
    return next((build.sha256 for build in results.builds), None)


def _is_a_pr(results: Results) -> bool:
    return any((build.source or "").startswith("pr:") for build in results.builds)


def _lines(runs: list[Run], gating: Gating, series_count: int) -> list[Line]:
    readings: dict[int, dict[str, dict[int, _Reading]]] = {}
    declared = model.declared(*(run.results for run in runs))
    for position, run in enumerate(runs):
        for tier in model.tiers(run.results):
            for name, reading in _readings(run, tier, declared).items():
                readings.setdefault(tier, {}).setdefault(name, {})[position] = reading
    gated = {(tier, name) for tier in readings for name in _gates(runs, tier, readings[tier], gating)}
    shown = [(tier, name) for tier in sorted(readings) for name in metrics.in_table_order(readings[tier])]
    worth_showing = {(tier, name) for tier in readings for name in metrics.worth_showing(readings[tier], declared)}
    shown = [key for key in shown if key in gated | worth_showing and key[1] != pairing.REFERENCE]
    lines = []
    for tier, name in shown:
        metric, is_gated = metrics.describe(name, declared), (tier, name) in gated
        stretches = _comparable(runs, readings[tier][name], name)
        peers = [each for _, each in (gated if is_gated else shown)]
        tail = FALSE_FINDING_RATE / series_count * _share_of(name, peers) / len(stretches)
        for by_run in stretches:
            measured, values = [runs[at] for at in by_run], [each.value for each in by_run.values()]
            usual_noise, tick = statistics.median(each.usual_noise for each in by_run.values()), metric.resolution
            if measured[0].reference:
                worse = metrics.worse_sign(metric.better)
                values, tick = chaining.chained(_ratios(runs, by_run), worse, tail, usual_noise), 0
            found = levels.find(values, tick, tail, usual_noise)
            allocators_noise = metric.at_tier(tier).resolution - metric.resolution
            tick += allocators_noise * statistics.median(each.scale for each in by_run.values())
            lines.append(Line(tier, metric, is_gated, model.threshold_of(gating, name), measured, values, found, tick))
    return lines


def _ratios(runs: list[Run], by_run: dict[int, _Reading]) -> list[chaining.Ratio]:
    return [chaining.Ratio(runs[at].reference_hash, runs[at].build_hash, each.value) for at, each in by_run.items()]


def _comparable(runs: list[Run], by_run: dict[int, _Reading], name: str) -> list[dict[int, _Reading]]:
    """Splits a metric's readings into those that share a line. A path's cost gets a new line if the paths change."""
    if not setups.is_of_a_path(name):
        return [by_run]
    by_paths: dict[str | None, dict[int, _Reading]] = {}
    for position, reading in by_run.items():
        by_paths.setdefault(runs[position].paths, {})[position] = reading
    return list(by_paths.values())


def _share_of(name: str, peers: list[str]) -> float:
    """Returns one metric's share of the false findings that it and its peers are allowed."""
    of_paths = sum(map(setups.is_of_a_path, peers))
    if of_paths in (0, len(peers)):
        return 1 / len(peers)
    return PATHS_SHARE / of_paths if setups.is_of_a_path(name) else (1 - PATHS_SHARE) / (len(peers) - of_paths)


def _gates(runs: list[Run], tier: int, readings: dict[str, dict[int, _Reading]], gating: Gating) -> list[str]:
    """A metric is gated if it was in the last run that measured it, so that no gate is lifted by going missing."""
    last_runs = {name: max(by_run) for name, by_run in readings.items()}
    gates = {at: gates_at(runs[at].results, runs[at].results, tier, gating) for at in set(last_runs.values())}
    return [name for name, at in last_runs.items() if name in gates[at].names]


def _readings(run: Run, tier: int, declared: metrics.Declared) -> dict[str, _Reading]:
    """Returns each metric's median or, if the run has a reference, its percentage of the reference's."""
    names = {name for trial in model.ok_trials(run.results, tier) for name in trial.metrics}
    names = {name for name in names if metrics.describe(name, declared).better}
    if not run.reference:
        return {name: _median_of(model.values(run.results, tier, name), name) for name in names}
    pairs, found = pairing.rounds(run.reference, run.results).get(tier), {}
    for name in names - {pairing.REFERENCE}:
        if pairs:
            old, new = pairing.values(pairs, name)
        else:
            old, new = model.values(run.reference, tier, name), model.values(run.results, tier, name)
        metric = metrics.describe(name)
        if metric.is_of_memory:  # Memory that did not grow is read as 0, which has no ratio.
            old, new = ([max(each, metric.resolution) for each in side] for side in (old, new))
        if old and new and min(*old, *new) > 0:
            before, after = statistics.geometric_mean(old), statistics.geometric_mean(new)
            found[name] = _Reading(100 * after / before, _noise_of_ratio(old, new), 100 / before)
    return found


def _median_of(values: list[float], name: str) -> _Reading:
    """A run is taken to be at least as noisy as its own trials show."""
    usual = USUAL_NOISE_OF_A_PATH if setups.is_of_a_path(name) else levels.USUAL_NOISE
    if len(values) > 1 and min(values) > 0:
        variance = statistics.variance([math.log(value) for value in values])
        usual = max(usual, math.sqrt(math.pi / 2 * variance / len(values)))
    return _Reading(statistics.median(values), usual)


def _noise_of_ratio(old: list[float], new: list[float]) -> float:
    logs = [math.log(after / before) for before, after in zip(old, new, strict=False)]
    if len(logs) < 2:
        return levels.USUAL_NOISE
    return math.hypot(NOISE_BETWEEN_RATIOS, statistics.stdev(logs) / math.sqrt(len(logs)))
