"""A comparison in words: its first line, how it stands while it runs, and what to do next."""

import math
import re
import shlex
import statistics
from collections.abc import Iterable, Iterator

from ..analysis.cautions import was_cut_short
from ..analysis.comparison import Comparison, also_regressed
from ..analysis.judging import Judgement, of_comparison
from ..analysis.stats import MOST_TRIALS
from ..analysis.verdicts import Change
from ..results import metrics, model
from .document import Block, Code, Listing, Paragraph, Strong
from .numbers import ABSENT, counted, duration, percent

# An interval whose ends are further apart than this factor says only that there are too few trials.
WIDEST_USEFUL = 3
MOST_NAMED = 3
ROUNDS_FLAGS = re.compile(
    r"""( --resume\b| --(budget|repeat|max-repeat)[ =]\S+|\bSWEEPER_(BUDGET|REPEAT|MAX_REPEAT)=\S+ )"""
)


def headline(comparison: Comparison) -> list[str]:
    ungated = f"; worse but not gated: {worse}" if (worse := worse_but_not_gated(comparison)) else ""
    return [f"{comparison.verdict.capitalize()}: ", *_verdict_in_words(comparison), ungated]


def worse_but_not_gated(comparison: Comparison, most: int = MOST_NAMED) -> str:
    named = {change.metric: change for change in also_regressed(comparison)}.values()
    return ", ".join(map(_named, largest(named)[:most])) + f", and {len(named) - most} more" * (len(named) > most)


def breached(judgement: Judgement) -> str:
    """The end of a first line."""
    return f"; {counted(len(judgement.breaches), 'limit')} breached" if judgement.breaches else ""


def largest(changes: Iterable[Change]) -> list[Change]:
    return sorted(changes, key=lambda change: -abs(change.change_pct or 0))[:MOST_NAMED]


def standing(comparison: Comparison, tier: int) -> str:
    """By the gate that is most likely to keep the tier from passing."""
    gates = [change for change in comparison.gates if change.tier == tier and change.change_pct is not None]
    if not gates:
        return f"tier {tier:,}: no gate was measured"
    rank = {"regressed": 2, "inconclusive": 1}
    worst = max(
        gates,
        key=lambda each: (rank.get(str(each.verdict), 0), metrics.worse_sign(each.better) * (each.change_pct or 0)),
    )
    undecided = sum(change.verdict == "inconclusive" for change in gates)
    return (
        f"tier {tier:,} after {counted(worst.candidate_trials, 'round')}: {metrics.describe(worst.metric).title} "
        f"{change_of(worst)} ({interval_of(worst)}); {undecided} of {counted(len(gates), 'gate')} undecided"
    )


def change_of(change: Change) -> str:
    if change.change_pct is None or change.candidate is None or change.baseline is None:
        return ABSENT
    if change.baseline == 0:  # A percentage of nothing means nothing.
        return f"{change.candidate:+,.4g} {metrics.describe(change.metric).unit}".strip()
    return percent(change.change_pct)


def interval_of(change: Change) -> str:
    if change.change_pct is None or not change.baseline:
        return ABSENT
    if bounds := useful_interval(change):
        return " to ".join(map(percent, bounds))
    if change.verdict in ("regressed", "improved") and change.low_pct is not None and change.high_pct is not None:
        return f"{percent(min(change.low_pct, change.high_pct, key=abs))} or more"
    return "too few trials"


def useful_interval(change: Change) -> tuple[float, float] | None:
    low, high = change.low_pct, change.high_pct
    if low is None or high is None or not change.baseline or 100 + high > WIDEST_USEFUL * (100 + low):
        return None
    return low, high


def next_step(comparison: Comparison) -> Iterator[Block]:
    if comparison.breakages:
        yield Paragraph([Strong("Next:"), " mend the failure. The end of its log is below."])
    elif comparison.verdict == "regressed" and comparison.functions:
        yield Paragraph(
            [Strong("Next:"), " look at ", Code(comparison.functions[0].function), ", whose cost rose most."]
        )
    elif comparison.verdict == "regressed" and not comparison.comparisons:
        yield Paragraph([Strong("Next:"), " see where the time went, below. ", Code("--format html"), " adds charts."])
    elif comparison.verdict == "inconclusive" and _lacks_a_tier(comparison):
        yield Paragraph([Strong("Next:"), " finish the sweep, once any failure below is mended."])
        if comparison.candidate_results.command:
            yield Listing(
                f"{_with_folder(comparison.candidate_results, comparison.candidate_results.command)} --resume"
            )
    elif comparison.verdict == "inconclusive":
        yield from _how_to_settle(comparison)


def _lacks_a_tier(comparison: Comparison) -> bool:
    sides = comparison.baseline_results, comparison.candidate_results
    return any(not model.ok_trials(side, tier) for side in sides for tier in side.planned_tiers)


def _named(change: Change) -> str:
    return f"{metrics.describe(change.metric).title} {change_of(change)} at tier {change.tier:,}"


def _verdict_in_words(comparison: Comparison) -> list[str]:
    old, new, gated = Code(comparison.baseline), Code(comparison.candidate), comparison.gates
    if comparison.breakages:
        first = comparison.breakages[0]
        failed = f" failed {first.failed} of {counted(first.trials, 'trial')} at tier {first.tier:,}, where "
        before = f" failed {first.baseline_failed} of {first.baseline_trials}" if first.baseline_failed else " passes"
        return [new, failed, old, before]
    deciding = [change for change in gated if change.verdict == comparison.verdict]
    if comparison.verdict in ("regressed", "improved"):
        more = f", and {len(deciding) - 1} more" * (len(deciding) > 1)
        word = "slower" if comparison.verdict == "regressed" else "faster"
        return [new, f" is {word} than ", old, f" ({_named(largest(deciding)[0])}{more})"]
    if comparison.verdict == "unchanged":
        bound = f" by {max(change.threshold_pct for change in gated):g}% or more"
        coarse = any((each.resolution, each.unit) == (1, "s") for each in (metrics.describe(c.metric) for c in gated))
        return [new, " is not slower than ", old, bound + " (for whole seconds, by more than one)" * coarse]
    open_count = f" ({len(deciding)} of {counted(len(gated), 'gate')} undecided)" if deciding else ""
    intervals = {change: useful_interval(change) for change in gated}
    if (
        deciding
        and all(intervals.values())
        and not was_cut_short(comparison.baseline_results, comparison.candidate_results)
    ):
        worst = max(metrics.worse_sign(change.better) * end for change, ends in intervals.items() for end in ends or ())
        return ["against ", old, ", ", new, f" is no slower than {math.ceil(worst)}%{open_count}"]
    return ["cannot tell whether ", new, " is slower than ", old, open_count]


def _how_to_settle(comparison: Comparison) -> Iterator[Block]:
    undecided = [change for change in comparison.gates if change.verdict == "inconclusive"]
    needed: dict[int, int] = {}
    for change in undecided:
        needed[change.tier] = max(needed.get(change.tier, 0), change.trials_needed or MOST_TRIALS + 1)
    # One gate that regresses settles it, whatever the others need.
    past = [
        each
        for each in undecided
        if each.trials_needed and metrics.worse_sign(each.better) * (each.change_pct or 0) > each.threshold_pct
    ]
    if nearest := min(past, key=lambda change: change.trials_needed or 0, default=None):
        needed = {nearest.tier: nearest.trials_needed or 0}
    if not needed or max(needed.values()) > MOST_TRIALS:
        if needed:
            yield Paragraph(
                [Strong("Next:"), " more trials are unlikely to settle it. Choose other gates or thresholds."]
            )
        return
    results = comparison.candidate_results
    trials = comparison.baseline_results.trials + results.trials
    spent_s = sum(trial.duration_s or 0 for side in of_comparison(comparison).sides for trial in side.trials)
    more_s = 0.0
    for tier, count in needed.items():
        lengths = [trial.duration_s or 0 for trial in trials if trial.tier == tier and trial.status == "ok"]
        more_s += statistics.fmean(lengths) * (2 * count - len(lengths))
    others = [each for each in comparison.comparisons if each.verdict == "inconclusive"][1:]
    more_s *= 1 + len(others) / 2  # They share the baseline's trials.
    is_one_sweep = results.command and results.started and comparison.baseline_results.started == results.started
    time = f", or {duration(60 * math.ceil(more_s / 60))} more," if more_s > 0 else ""
    advice = f" about {max(needed.values())} trials a side{time} would settle it" + (":" if is_one_sweep else ".")
    yield Paragraph([Strong("Next:"), advice])
    if is_one_sweep:
        # Half as much again: the estimate is rough, and the sweep stops as soon as it knows.
        budget_m = math.ceil((spent_s + 1.5 * more_s) / 60) + 1
        yield Listing(
            f"{_with_folder(results, ROUNDS_FLAGS.sub('', str(results.command)))} --resume --budget {budget_m}m"
        )


def _with_folder(results: model.Results, command: str) -> str:
    folder = model.folder_of(results)
    if folder and folder.parent.name == model.DEFAULT_PARENT and " --out" not in command:
        command += f" --out {shlex.quote(f'{model.DEFAULT_PARENT}/{folder.name}')}"
    return command
