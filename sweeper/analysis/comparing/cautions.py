import statistics
from collections import Counter
from collections.abc import Iterator

from ...results import metrics, model
from ...results.model import Results
from .. import setups, slots
from ..stats import FEWEST_OPEN_ENDED_ROUNDS

HARNESS_BOUND_PCT = 70
LEAST_SHARE_OF_PLANNED_RATE = 0.9
MODE_WARNINGS = {
    "warm": (
        "The controller was kept between trials (--warm), "
        "so they are not independent and the intervals may be too narrow."
    ),
    "existing": (
        "Measured on a cluster that was already running (--existing): trials are not independent, "
        "and other people's jobs affect them."
    ),
}


def for_sweep(results: Results) -> list[str]:
    return list(dict.fromkeys(_sweep_warnings(results)))


def for_comparison(baseline: Results, candidate: Results, unjudged: list[int]) -> list[str]:
    warnings = []
    for role, side, other in (("baseline", baseline, candidate), ("candidate", candidate, baseline)):
        if lonely := sorted(set(model.tiers(side)) - set(model.tiers(other))):
            warnings.append(f"Only the {role} has {_tier_list(lonely)}, so there is no verdict there.")
    if unjudged:
        warnings.append(f"Neither side measured a gated metric at {_tier_list(unjudged)}.")
    before, after = setups.of(baseline), setups.of(candidate)
    for aspect in setups.differences(before, after):
        old, new = before[aspect].words, after[aspect].words
        if old == new:
            warnings.append(f"Different {aspect}: the baseline and the candidate differ, though both say {old}.")
        else:
            warnings.append(f"Different {aspect}: {old} for the baseline, {new} for the candidate.")
    if (setups.PATHS in before) != (setups.PATHS in after):
        role = "baseline" if setups.PATHS in before else "candidate"
        warnings.append(f"Only the {role}'s scenario has paths, so their costs have no verdict.")
    return list(dict.fromkeys([*warnings, *_sweep_warnings(baseline), *_sweep_warnings(candidate)]))


def was_cut_short(*sweeps: Results) -> bool:
    """Says whether a tier that was asked for has no trial, or still lacks rounds. The others cannot speak for it."""
    return any(set(each.planned_tiers) - set(model.tiers(each)) or _was_left_in_pursuit(each) for each in sweeps)


def _was_left_in_pursuit(results: Results) -> bool:
    """Says whether one side turned to some of the paths, before all of them had had the fewest rounds."""
    whole = Counter(trial.tier for trial in results.trials if trial.all_paths)
    partial = {trial.tier for trial in results.trials if not trial.all_paths}
    return any(0 < whole[tier] < FEWEST_OPEN_ENDED_ROUNDS for tier in partial)


def _sweep_warnings(results: Results) -> Iterator[str]:
    if missing := sorted(set(results.planned_tiers) - set(model.tiers(results))):
        yield f"The sweep stopped before {_tier_list(missing)}."
    if results.setup.mode in MODE_WARNINGS:
        yield MODE_WARNINGS[results.setup.mode]
    if results.setup.simulated_nodes:
        yield (
            f"The {results.setup.simulated_nodes:,} nodes are simulated: the control plane is real, "
            "but no job really runs."
        )
    if results.setup.nodes:
        count = sum(not host.only_submits for host in results.hosts)
        hosts = "one host" if count == 1 else f"{count} hosts"
        yield (
            f"The {results.setup.nodes:,} nodes shared {hosts}: each is a real {results.setup.scheduler} daemon, "
            "but they competed with each other for the hosts' CPUs."
        )
    for aspect, value in setups.of(results).items():
        if aspect in (setups.SLEEP, setups.PARALLELISM) and "," in value.words:
            yield f"Trials of one build differ in {aspect}: {value.words}."
    if tiers := sorted({*slots.limited_tiers(results), *_tiers_over(results, "SLOTS_FULL_PCT", slots.FULL_PCT)}):
        yield (
            f"Slots, not the scheduler, limited {_tier_list(tiers)}. "
            "Waits and drain rates there show how fast a slot turns over, and can hide a change in the scheduler."
        )
    if tiers := _tiers_over(results, "HARNESS_BUSY_PCT", HARNESS_BOUND_PCT):
        yield (
            f"sweeper's driver took most of a CPU at {_tier_list(tiers)}, so it may have been the limit, "
            f"not the scheduler.{_submit_hosts_advice(results)}"
        )
    if tiers := _tiers_over(results, "SUBMITS_RECONCILED", 0):
        yield (
            f"At {_tier_list(tiers)}, some submit calls failed for jobs that were accepted. "
            "The submit times include those calls."
        )
    yield from _rates_not_reached(results)
    for name, tiers in _empty_classes(results).items():
        yield f"Class {name} got no jobs at {_tier_list(tiers)}, so its times, and those of its own phases, are absent."
    yield from results.warnings


def _submit_hosts_advice(results: Results) -> str:
    is_possible = results.setup.mode != "existing" and not results.setup.simulated_nodes
    return " --submit-hosts spreads the clients over more hosts." if is_possible else ""


def _rates_not_reached(results: Results) -> Iterator[str]:
    by_build_and_tier: dict[tuple[str, int], list[dict[str, float]]] = {}
    for trial in results.trials:
        if {"ARRIVAL_PLANNED_JPS", "ARRIVAL_REACHED_JPS"} <= trial.metrics.keys():
            by_build_and_tier.setdefault((trial.build, trial.tier), []).append(trial.metrics)
    for (build, tier), found in by_build_and_tier.items():
        planned, reached = (
            statistics.median(each[f"ARRIVAL_{kind}_JPS"] for each in found) for kind in ("PLANNED", "REACHED")
        )
        if reached < LEAST_SHARE_OF_PLANNED_RATE * planned:
            yield (
                f"At tier {tier:,} the scenario asks for {planned:,.1f} arrivals a second, and {build} got "
                f"{reached:,.1f}. The figures are not for the planned load, and waits include the backlog of submits."
                + _submit_hosts_advice(results)
            )


def _empty_classes(results: Results) -> dict[str, list[int]]:
    tiers: dict[str, set[int]] = {}
    for trial in results.trials:
        for name in metrics.select(trial.metrics, "CLASS", "COUNT"):
            if not trial.metrics[name]:
                tiers.setdefault(metrics.parse(name).subject.lower(), set()).add(trial.tier)
    return {name: sorted(each) for name, each in tiers.items()}


def _tiers_over(results: Results, metric: str, bound: float) -> list[int]:
    by_tier = {tier: model.values(each, tier, metric) for tier, each in model.by_tier(results).items()}
    return [tier for tier, values in by_tier.items() if values and statistics.median(values) > bound]


def _tier_list(tiers: list[int]) -> str:
    *first, last = (f"{tier:,}" for tier in tiers)
    return f"tiers {', '.join(first)} and {last}" if first else f"tier {last}"
