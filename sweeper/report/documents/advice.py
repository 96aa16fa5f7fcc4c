"""Says what to do after a comparison, with the command where there is one."""

import math
import re
import shlex
import statistics
from collections.abc import Iterator

from ...analysis.causes.leads import MUCH_PCT, SOME_PCT
from ...analysis.comparing.cautions import was_cut_short
from ...analysis.comparing.comparison import Comparison
from ...analysis.comparing.gates import gates_at
from ...analysis.judging import of_comparison
from ...analysis.stats import MOST_TRIALS
from ...results import model
from ..document import Block, Code, Listing, Paragraph, Strong
from ..numbers import duration
from . import causes, sections

ROUNDS_FLAGS = re.compile(
    r"""( --resume\b| --(budget|repeat|max-repeat)[ =]\S+|\bSWEEPER_(BUDGET|REPEAT|MAX_REPEAT)=\S+ )"""
)


def next_step(comparison: Comparison) -> Iterator[Block]:
    sides = [comparison.baseline_results, comparison.candidate_results]
    settings_differ = any(sections.differing_settings(sides))
    builds_differ = len({build.sha256 for side in sides for build in side.builds}) > 1
    if comparison.breakages:
        yield next_paragraph("mend the failure. The end of its log is below.")
    elif comparison.unlike:
        advice = f"measure both builds with the same {', '.join(comparison.unlike)}, as one "
        yield next_paragraph(advice, Code("sweeper run --baseline … --candidate …"), " does.")
    elif comparison.verdict == "regressed" and settings_differ and not builds_differ:
        yield next_paragraph("look at the settings that differ.")
    elif pointer := after_a_cause(comparison, settings_differ):
        yield from pointer
    elif comparison.verdict == "regressed" and comparison.functions and not comparison.causes:
        yield next_paragraph("look at ", Code(comparison.functions[0].function), ", whose cost rose most.")
    elif any(change.obstacle == "lag" for change in comparison.leading_gates) and comparison.verdict != "regressed":
        yield next_paragraph(*against_lag(comparison.candidate_results))
    elif comparison.verdict == "regressed":
        yield next_paragraph("find the commit that brought it, with ", Code("sweeper bisect"), ".")
    elif comparison.verdict == "inconclusive" and _is_unfinished(comparison):
        yield next_paragraph("finish the sweep, once any failure below is mended.")
        if command := comparison.candidate_results.command:
            yield Listing(f"{_with_folder(comparison.candidate_results, command)} --resume")
    elif comparison.verdict == "inconclusive" and any(
        change.obstacle == "slots" for change in comparison.leading_gates
    ):
        advice = " or add nodes, in a new sweep. More trials of this one cannot pass it."
        yield next_paragraph("raise ", Code("--slots"), advice)
    elif comparison.verdict == "inconclusive":
        yield from _how_to_settle(comparison)


def next_paragraph(*words: str) -> Paragraph:
    return Paragraph([Strong("Next:"), " ", *words])


def after_a_cause(comparison: Comparison, settings_differ: bool = False) -> list[Block]:
    """A cause that names a function gives the reader more to go on than a larger one that does not."""
    leads = (each for each in comparison.causes if (each.share_pct or 0) >= (SOME_PCT if each.function else MUCH_PCT))
    cause = min(leads, key=lambda each: (not each.function, not each.explains_much), default=None)
    return [next_paragraph(*causes.advice(cause, settings_differ))] if cause else []


def against_lag(results: model.Results) -> list[str]:
    slower = Code(f"--speedup {(results.setup.speedup or 2) / 2:g}")
    return ["start again on quieter or more hosts, or with ", slower, " and twice the ", Code("--budget"), "."]


def _is_unfinished(comparison: Comparison) -> bool:
    sides = comparison.baseline_results, comparison.candidate_results
    lacks_a_tier = any(not model.ok_trials(side, tier) for side in sides for tier in side.planned_tiers)
    return lacks_a_tier or was_cut_short(*sides)


def _how_to_settle(comparison: Comparison) -> Iterator[Block]:
    undecided = [change for change in comparison.gates if change.is_open]
    needed: dict[int, int] = {}
    for change in undecided:
        needed[change.tier] = max(needed.get(change.tier, 0), change.trials_needed or MOST_TRIALS + 1)
    # One gate that regresses settles it, whatever the others need.
    past_threshold = [each for each in undecided if each.trials_needed and each.worse_pct > each.threshold_pct]
    if nearest := min(past_threshold, key=lambda change: change.trials_needed or 0, default=None):
        needed = {nearest.tier: nearest.trials_needed or 0}
    if not needed:
        return
    most = max(needed.values())
    if most > MOST_TRIALS:
        yield next_paragraph("more trials are unlikely to settle it. Choose other gates or thresholds.")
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
    samples = f"{most} rounds" if comparison.paired else f"{most} trials a side"
    if is_one_sweep and not _is_judged_as_run(comparison):
        yield next_paragraph(f"a new sweep with these gates and thresholds would take about {samples}.")
        return
    time = f" That would take {duration(60 * math.ceil(more_s / 60))} more." if more_s > 0 else ""
    yield next_paragraph(f"measure for longer. About {samples} in all should settle it.{time}")
    if is_one_sweep:
        # The budget is half as much again, since the estimate is rough and the sweep stops as soon as it knows.
        budget_m = math.ceil((spent_s + 1.5 * more_s) / 60) + 1
        yield Listing(
            f"{_with_folder(results, ROUNDS_FLAGS.sub('', str(results.command)))} --resume --budget {budget_m}m"
        )


def _is_judged_as_run(comparison: Comparison) -> bool:
    """A resumed sweep keeps its own gates and thresholds, and stops when those are decided."""
    old, new = comparison.baseline_results, comparison.candidate_results
    return all(
        change.metric in gates_at(old, new, change.tier, new.gating).names
        and change.threshold_pct == model.threshold_of(new.gating, change.metric)
        for change in comparison.gates
    )


def _with_folder(results: model.Results, command: str) -> str:
    folder = model.folder_of(results)
    if folder and folder.parent.name == model.DEFAULT_PARENT and " --out" not in command:
        command += f" --out {shlex.quote(f'{model.DEFAULT_PARENT}/{folder.name}')}"
    return command
