"""The report on two builds. Its first line is the answer."""

import statistics
from collections.abc import Iterator

from ..analysis import attribution
from ..analysis.comparison import Comparison
from ..analysis.judging import Judgement
from ..analysis.stats import MOST_TRIALS
from ..analysis.verdicts import Change
from ..results import metrics, model
from . import sections
from .document import Block, Code, Document, Paragraph, Section, Strong, Table, Text
from .numbers import ABSENT, counted, number, percent


def document(judgement: Judgement, comparison: Comparison) -> Document:
    gated = [change for change in comparison.changes if change.gated]
    shown = [change for change in comparison.changes if not sections.is_detail(change.metric)]
    parts = [
        Section("", [_table(comparison, gated), *_notes(comparison, gated)] if gated else [], importance=4),
        *sections.limits(judgement.breaches),
        *sections.unfinished(judgement.sides),
        *_where(comparison),
        *sections.timeline(judgement.sides),
        *sections.growth(judgement.sides),
        Section("All metrics", [_table(comparison, shown)] if shown else [], folded=True, importance=0),
        *sections.environment(judgement.sides),
    ]
    headline = [
        *_headline(comparison, gated),
        f"; {counted(len(judgement.breaches), 'limit')} breached" if judgement.breaches else "",
    ]
    tone = "failed" if judgement.breaches or comparison.breakages else comparison.verdict
    return Document(headline, tone, judgement.notes + comparison.warnings, [part for part in parts if part.blocks])


def _headline(comparison: Comparison, gated: list[Change]) -> list[str]:
    old, new = Code(comparison.baseline), Code(comparison.candidate)
    opening = f"{comparison.verdict.capitalize()}: "
    if comparison.breakages:
        first = comparison.breakages[0]
        return [
            opening,
            new,
            f" failed {first.failed} of {counted(first.trials, 'trial')} at tier {first.tier:,}, where ",
            old,
            f" failed {first.baseline_failed} of {first.baseline_trials}" if first.baseline_failed else " passes",
        ]
    deciding = [change for change in gated if change.verdict == comparison.verdict]
    if comparison.verdict in ("regressed", "improved"):
        largest = max(deciding, key=lambda change: abs(change.change_pct or 0))
        title = metrics.describe(largest.metric).title
        more = f", and {len(deciding) - 1} more" * (len(deciding) > 1)
        word = "slower" if comparison.verdict == "regressed" else "faster"
        return [opening, new, f" is {word} than ", old, f" ({title} {_change(largest)} at tier {largest.tier:,}{more})"]
    if comparison.verdict == "unchanged":
        bound = f" by {max(change.threshold_pct for change in gated):g}% or more"
        coarse = any((each.resolution, each.unit) == (1, "s") for each in (metrics.describe(c.metric) for c in gated))
        return [opening, new, " is not slower than ", old, bound + " (for whole seconds, by more than one)" * coarse]
    open_count = f" ({len(deciding)} of {counted(len(gated), 'comparison')} undecided)" if deciding else ""
    return [opening, "cannot tell whether ", new, " is slower than ", old, open_count]


def _change(change: Change) -> str:
    if change.change_pct is None or change.candidate is None or change.baseline is None:
        return ABSENT
    if change.baseline == 0:  # A percentage of nothing means nothing.
        return f"{change.candidate:+,.4g} {metrics.describe(change.metric).unit}".strip()
    return percent(change.change_pct)


def _verdict(change: Change) -> Text:
    if change.verdict is None:
        return ""
    if not change.gated:
        return f"({change.verdict})"
    if change.verdict != "inconclusive":
        return change.verdict if change.verdict == "unchanged" else Strong(change.verdict)
    if change.baseline is None or change.candidate is None:
        return "inconclusive: not measured"
    if (
        not change.trials_needed
        and abs(change.candidate - change.baseline) < 2 * metrics.describe(change.metric).resolution
    ):
        return "inconclusive: within one tick of the clock"
    return f"inconclusive: needs {change.trials_needed or f'over {MOST_TRIALS}'} trials"


def _table(comparison: Comparison, changes: list[Change], verdicts: bool = True) -> Table:
    declared = model.declared(comparison.baseline_results, comparison.candidate_results)

    def row(change: Change) -> list[Text]:
        low, high = change.low_pct, change.high_pct
        interval = (
            ABSENT if low is None or high is None or not change.baseline else f"{percent(low)} to {percent(high)}"
        )
        title = sections.metric_title(change.metric, declared)
        cells = [
            f"{change.tier:,}",
            title,
            number(change.baseline),
            number(change.candidate),
            _change(change),
            interval,
        ]
        return [*cells, *[_verdict(change)] * verdicts]

    headers = [
        "Tier",
        "Metric",
        Code(comparison.baseline),
        Code(comparison.candidate),
        "Change",
        "Interval",
        *["Verdict"] * verdicts,
    ]
    return Table(headers, list(map(row, changes)), "rlrrrr" + "l" * verdicts)


def _notes(comparison: Comparison, gated: list[Change]) -> Iterator[Block]:
    counts = sorted({count for change in gated for count in (change.baseline_trials, change.candidate_trials) if count})
    trials = f"{counts[0]} to {counts[-1]} trials" if len(counts) > 1 else counted(sum(counts), "trial")
    detectable = [change.detectable_pct for change in gated if change.detectable_pct is not None]
    if detectable:
        low, middle, high = (f"{pick(detectable):,.0f}%" for pick in (min, statistics.median, max))
        reach = low if low == high else f"{low} to {high} by comparison (median {middle})"
        yield Paragraph(
            f"Geometric means of {trials} a side. Intervals are {comparison.confidence_pct:.4g}%, corrected for "
            f"{counted(len(gated), 'gated comparison')}. The smallest change that this sweep could have "
            f"detected: {reach}."
        )
    else:
        yield Paragraph(
            "The smallest change that this sweep could have detected: none. That takes at least two trials a side."
        )
    for each in comparison.scales_worse:
        yield Paragraph(
            [
                Strong("The candidate scales worse:"),
                f" {metrics.describe(each.metric).title} grows with exponent {each.candidate_exponent:.2f} from tier "
                f"{each.from_tier:,} to {each.to_tier:,}, against {each.baseline_exponent:.2f}.",
            ]
        )


def _where(comparison: Comparison) -> Iterator[Section]:
    if suspects := attribution.suspects(comparison):
        yield Section("Where the time went", [_table(comparison, suspects, verdicts=False)])
