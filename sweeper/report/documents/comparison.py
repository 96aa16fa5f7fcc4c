"""Builds the report on two builds. The answer is its first line, one table, and what to do next."""

from collections.abc import Iterator
from dataclasses import replace

from ...analysis.causes import attribution
from ...analysis.comparing import pairing
from ...analysis.comparing.comparison import Comparison, also_worse, ungated_changes
from ...analysis.comparing.verdicts import Change
from ...analysis.judging import Judgement
from ...analysis.stats import MOST_TRIALS
from ...results import metrics, model
from ..document import Block, Code, Document, Paragraph, Section, Strong, Table, Text
from ..numbers import counted, number, titled
from . import advice, answer, profiles, sections

OBSTACLES = {"setup": "not measured alike", "slots": "limited by slots"}


def document(judgement: Judgement, comparison: Comparison) -> Document:
    gated = comparison.gates
    first = first_screen(comparison)
    suspects = _without(attribution.suspects(comparison), first)
    others = _without(ungated_changes(comparison), first + suspects)
    rest = _without(
        [each for each in comparison.changes if not sections.is_detail(each.metric)], first + suspects + others
    )

    def folded(title: str, changes: list[Change], importance: int) -> Section:
        return Section(title, [table(comparison, changes)] if changes else [], folded=True, importance=importance)

    page_only = [
        folded("The remaining metrics", rest, 0),
        *sections.timeline(judgement.sides),
        *sections.growth(judgement.sides),
    ]
    opening = [table(comparison, first), *_notes(comparison, gated)] if gated else []
    opening += sections.differing_settings(judgement.sides)
    parts = [
        Section("", [*opening, *advice.next_step(comparison)], importance=4),
        *profiles.of_comparison(comparison),
        *sections.limits(judgement.breaches),
        *sections.unfinished(judgement.sides),
        *sections.adaptations(judgement.sides),
        folded("Where the time went", suspects, 2),
        folded("Other metrics", others, 0),
        *(replace(section, page_only=True) for section in page_only),
        *sections.environment(judgement.sides),
    ]
    tone = "failed" if judgement.breaches or comparison.breakages else comparison.verdict
    warnings = judgement.notes + comparison.warnings
    headline = [*answer.headline(comparison), answer.breached_clause(judgement)]
    return Document(headline, tone, warnings, [part for part in parts if part.blocks])


def first_screen(comparison: Comparison) -> list[Change]:
    """Returns the gates, the largest of the other regressions, and backfill's count if one side has many more."""
    gated = comparison.gates
    backfilled = [
        change
        for change in comparison.changes
        if change.metric == "BACKFILLED_JOBS"
        and abs((change.baseline or 0) - (change.candidate or 0)) > change.tier / 10
    ]
    return sorted(gated + answer.largest(also_worse(comparison)) + backfilled, key=lambda change: change.tier)


def _without(changes: list[Change], shown: list[Change]) -> list[Change]:
    seen = {(change.tier, change.metric) for change in shown}
    return [change for change in changes if (change.tier, change.metric) not in seen]


def _verdict(change: Change) -> Text:
    if change.verdict is None:
        return ""
    if not change.gated:
        return f"({change.verdict})"
    if change.verdict != "inconclusive":
        return change.verdict if change.verdict == "unchanged" else Strong(change.verdict)
    if change.baseline is None or change.candidate is None:
        return "inconclusive: not measured"
    if change.obstacle:
        return f"inconclusive: {OBSTACLES[change.obstacle]}"
    if (
        not change.trials_needed
        and abs(change.candidate - change.baseline) < 2 * metrics.describe(change.metric).resolution
    ):
        return "inconclusive: within one tick of the clock"
    return f"inconclusive: needs {change.trials_needed or f'over {MOST_TRIALS}'} trials"


def table(comparison: Comparison, changes: list[Change]) -> Table:
    declared = model.declared(comparison.baseline_results, comparison.candidate_results)
    rows = [
        [
            f"{change.tier:,}",
            titled(metrics.describe(change.metric, declared)),
            *map(number, (change.baseline, change.candidate)),
            answer.change_of(change),
            answer.interval_of(change),
            _verdict(change),
        ]
        for change in changes
    ]
    sides = Code(comparison.baseline), Code(comparison.candidate)
    return Table(["Tier", "Metric", *sides, "Change", "Interval", "Verdict"], rows, "rlrrrrl")


def _notes(comparison: Comparison, gated: list[Change]) -> Iterator[Block]:
    counts = sorted({count for change in gated for count in (change.baseline_trials, change.candidate_trials) if count})
    noun = "round" if comparison.paired else "trial"
    samples = f"{counts[0]} to {counts[-1]} {noun}s" if len(counts) > 1 else counted(sum(counts), noun)
    note = f"Geometric means of {samples} {'in turns' if comparison.paired else 'a side'}."
    measured = {change.metric for change in comparison.changes}
    if comparison.paired and pairing.REFERENCE in measured:
        corrected = "and end-to-end throughput are" if pairing.CPU_BOUND in measured else "is"
        note += f" Controller CPU {corrected} corrected for the machine's speed in each turn."
    if max(counts, default=0) < 2:
        note += " A verdict takes at least two trials a side."
    elif comparison.verdict == "inconclusive" and all(map(answer.useful_interval, gated)):
        if detectable := [change.detectable_pct for change in gated if change.detectable_pct is not None]:
            low, high = (f"{pick(detectable):,.0f}%" for pick in (min, max))
            reach = low if low == high else f"{low} to {high}, by gate"
            note += f" The smallest change that this sweep could have detected: {reach}."
    elif not comparison.unlike:
        note += " The chance of a false alarm is under 5% for all gates together."
    yield Paragraph(note)
    yield from scales_worse(comparison, "The candidate")


def scales_worse(comparison: Comparison, subject: str) -> Iterator[Block]:
    for each in comparison.scales_worse:
        yield Paragraph(
            [
                Strong(f"{subject} scales worse:"),
                f" {metrics.describe(each.metric).title} grows with exponent {each.candidate_exponent:.2f} from tier "
                f"{each.from_tier:,} to {each.to_tier:,}, against {each.baseline_exponent:.2f}.",
            ]
        )
