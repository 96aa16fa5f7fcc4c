"""Puts a comparison into words: its headline, and how it stands while it runs."""

import math
from collections.abc import Iterable

from ...analysis.comparing.cautions import was_cut_short
from ...analysis.comparing.comparison import Comparison, also_worse
from ...analysis.comparing.verdicts import Change
from ...analysis.judging import Judgement
from ...analysis.replays import is_felt_by_users
from ...analysis.setups import is_of_a_path
from ...results import metrics
from ..document import Code
from ..numbers import ABSENT, counted, percent

# An interval whose ends are further apart than this factor says only that there are too few trials.
WIDEST_USEFUL = 3
MOST_NAMED = 3
OBSTACLES = {"setup": "not measured alike", "slots": "limited by slots", "lag": "the host fell behind"}


def headline(comparison: Comparison) -> list[str]:
    ungated = f"; worse but not gated: {worse}" if (worse := worse_but_not_gated(comparison)) else ""
    verdict = [f"{comparison.verdict.capitalize()}: ", *_verdict_in_words(comparison)]
    return [*verdict, obstacle_clause(comparison), ungated, *coverage_clause(comparison)]


def obstacle_clause(comparison: Comparison) -> str:
    """Returns the part of a headline that says why more trials would not help."""
    if comparison.unlike:
        return f"; the two sides differ in {', '.join(comparison.unlike)}"
    obstacles = {change.obstacle for change in comparison.leading_gates if comparison.verdict == "inconclusive"}
    if "lag" in obstacles:
        return "; the host fell behind the replay"
    return "; slots, not the scheduler, set the pace" if "slots" in obstacles else ""


def coverage_clause(comparison: Comparison) -> list[str]:
    """Ends a headline that would otherwise charge a PR with commits that are not its own."""
    if not any(map(includes_other_commits, comparison.per_candidate)):
        return []
    return ["; this covers the PR and the commits between its base and ", Code(comparison.baseline)]


def includes_other_commits(comparison: Comparison) -> bool:
    """Says whether the candidate is a PR, and the baseline is not known to share the commit that it was built on."""
    for new in comparison.candidate_results.builds:
        if new.ci_run and (new.source or "").startswith("pr:"):
            runs = [old.ci_run for old in comparison.baseline_results.builds if old.ci_run]
            base = new.ci_run.merged_into
            return not any(run == new.ci_run or (base and base in (run.commit, run.merged_into)) for run in runs)
    return False


def worse_but_not_gated(comparison: Comparison, most: int = MOST_NAMED) -> str:
    certain_last = sorted(also_worse(comparison), key=lambda change: change.verdict == "regressed")
    named = {change.metric: change for change in certain_last}.values()
    text = ", ".join(map(_named, largest(named)[:most]))
    return f"{text}, and {len(named) - most} more" if len(named) > most else text


def breached_clause(judgement: Judgement) -> str:
    return f"; {counted(len(judgement.breaches), 'limit')} breached" if judgement.breaches else ""


def largest(changes: Iterable[Change]) -> list[Change]:
    """Returns the few largest changes, with the decided ones first."""
    return sorted(changes, key=lambda each: (each.verdict == "inconclusive", -abs(each.change_pct or 0)))[:MOST_NAMED]


def suspects(comparison: Comparison) -> list[Change]:
    """Returns the gates that look worse, and that more rounds could prove."""
    return [change for change in comparison.gates if change.is_open and change.suspect and not change.obstacle]


def standing(comparison: Comparison, tier: int) -> str:
    """Says how a tier stands, by the gate that is most likely to keep it from passing."""
    gates = [change for change in comparison.leading_gates if change.tier == tier and change.change_pct is not None]
    if not gates:
        return f"tier {tier:,}: no gate was measured"
    rank = {"regressed": 2, "inconclusive": 1}
    worst = max(gates, key=lambda each: (rank.get(str(each.verdict), 0), each.worse_pct))
    interval = f" ({interval_of(worst)})" if useful_interval(worst) or worst.verdict != "inconclusive" else ""
    undecided = sum(change.verdict == "inconclusive" for change in gates)
    state = "regressed" if worst.verdict == "regressed" else f"{counted(undecided, 'gate')} undecided"
    return (
        f"tier {tier:,} after {counted(worst.candidate_trials, 'round')}: {metrics.describe(worst.metric).title} "
        f"{change_of(worst)}{interval}; {state}"
    )


def change_of(change: Change) -> str:
    if change.change_pct is None or change.candidate is None or change.baseline is None:
        return ABSENT
    if change.baseline == 0:  # A percentage of nothing means nothing.
        return f"{change.candidate:+,.4g} {metrics.describe(change.metric).unit}".strip()
    return percent(change.change_pct)


def interval_of(change: Change) -> str:
    if change.change_pct is None or not change.baseline or not (change.verdict or change.change_pct):
        return ABSENT
    if bounds := useful_interval(change):
        return " to ".join(map(percent, bounds))
    if change.verdict in ("regressed", "improved") and change.low_pct is not None and change.high_pct is not None:
        beyond = "worse" if change.verdict == "regressed" else "better"
        return f"{percent(min(change.low_pct, change.high_pct, key=abs))} or {beyond}"
    return "too wide" if change.verdict and min(change.baseline_trials, change.candidate_trials) > 1 else ABSENT


def useful_interval(change: Change) -> tuple[float, float] | None:
    low, high = change.low_pct, change.high_pct
    if low is None or high is None or not change.baseline or 100 + high > WIDEST_USEFUL * (100 + low):
        return None
    return low, high


def _named(change: Change) -> str:
    doubt = " (not certain)" if change.verdict == "inconclusive" else ""
    return f"{metrics.describe(change.metric).title} {change_of(change)} at tier {change.tier:,}{doubt}"


def _passed_by_its_resolution(change: Change) -> bool:
    return change.verdict == "unchanged" and change.worse_pct > change.threshold_pct


def _verdict_in_words(comparison: Comparison) -> list[str]:
    old, new, gated = Code(comparison.baseline), Code(comparison.candidate), comparison.leading_gates
    if comparison.breakages:
        first = comparison.breakages[0]
        failed = f" failed {first.failed} of {counted(first.trials, 'trial')} at tier {first.tier:,}, where "
        before = f" failed {first.baseline_failed} of {first.baseline_trials}" if first.baseline_failed else " passes"
        return [new, failed, old, before]
    deciding = [change for change in gated if change.verdict == comparison.verdict]
    if comparison.verdict in ("regressed", "improved"):
        more = f", and {len(deciding) - 1} more" if len(deciding) > 1 else ""
        most = largest(deciding)[0]
        is_memory = metrics.describe(most.metric).is_of_memory
        worse, better = ("needs more memory", "needs less memory") if is_memory else ("is slower", "is faster")
        if is_felt_by_users(most.metric):
            worse, better = "serves the jobs worse", "serves the jobs better"
        is_of_burst = comparison.candidate_results.setup.scenario == "checkup" and not is_of_a_path(most.metric)
        where = "in burst, " if is_of_burst else ""
        words = worse if comparison.verdict == "regressed" else better
        return [new, f" {words} than ", old, f" ({where}{_named(most)}{more})"]
    if comparison.verdict == "unchanged":
        bound = f" by {max(change.threshold_pct for change in gated):g}% or more"
        described = [metrics.describe(change.metric) for change in gated]
        if any(metric.resolution == 1 and metric.unit == "s" for metric in described):
            bound += " (for whole seconds, by more than one)"
        if any(
            metrics.describe(each.metric).is_of_memory and _passed_by_its_resolution(each) for each in comparison.gates
        ):
            bound += f" (for memory, by over {metrics.ALLOCATOR_NOISE_MB} MiB in all)"
        total, loose = len(comparison.gates), sum(change.verdict == "inconclusive" for change in comparison.gates)
        if loose:
            bound += f" at {total - loose} of {total} gates, nor clearly at the rest"
        return [new, " is not slower than ", old, bound]
    open_count = f" ({counted(len(deciding), 'gate')} undecided)" if deciding else ""
    intervals = {change: ends for change in gated if (ends := useful_interval(change))}
    if (
        deciding
        and all(change in intervals for change in gated)
        and not any(change.obstacle for change in gated)
        and not was_cut_short(comparison.baseline_results, comparison.candidate_results)
    ):
        worst = max(metrics.worse_sign(change.better) * end for change, ends in intervals.items() for end in ends)
        return ["against ", old, ", ", new, f" is at most {math.ceil(worst)}% slower{open_count}"]
    suspect = [f"; the chief suspect is {_named(change)}" for change in largest(suspects(comparison))[:1]]
    return ["cannot tell whether ", new, " is slower than ", old, open_count, *suspect]
