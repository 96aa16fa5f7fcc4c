"""Builds the report on two builds. The answer is its first line, one table, the cause, and what to do next."""

from collections.abc import Iterator
from dataclasses import replace

from ...analysis.comparing import pairing
from ...analysis.comparing.comparison import Comparison, also_worse, ungated_changes
from ...analysis.comparing.verdicts import Change
from ...analysis.judging import Judgement
from ...analysis.stats import FEWEST_OPEN_ENDED_ROUNDS
from ...results import metrics, model
from ..document import Block, Code, Document, Paragraph, Section, Strong, Table, Text
from ..numbers import counted, number, percent, titled
from . import advice, answer, causes, coverage, profiles, replay, sections


def document(judgement: Judgement, comparison: Comparison) -> Document:
    gated = comparison.leading_gates
    first = first_screen(comparison)
    others = [change for change in _without(ungated_changes(comparison), first) if _says_something(change)]
    rest = _without(comparison.changes, first + others)

    def folded(title: str, changes: list[Change], importance: int) -> Section:
        return Section(title, [table(comparison, changes)] if changes else [], folded=True, importance=importance)

    page_only = [
        folded("The remaining metrics", [change for change in rest if change.metric not in metrics.INPUTS], 0),
        *sections.timeline(judgement.sides),
        *sections.growth(judgement.sides),
    ]
    opening = [*coverage.tried(comparison), table(comparison, first), *_notes(comparison, first)] if gated else []
    opening += [*causes.paragraphs(comparison), *sections.differing_settings(judgement.sides)]
    parts = [
        Section("", [*replay.nearness(judgement.sides), *opening, *advice.next_step(comparison)], importance=4),
        *replay.by_group(judgement.sides),
        *profiles.of_comparison(comparison),
        *sections.limits(judgement.breaches),
        *sections.unfinished(judgement.sides),
        *sections.adaptations(judgement.sides),
        coverage.ruled_out(comparison),
        folded("Other metrics", others, 0),
        *(replace(section, page_only=True) for section in page_only),
        *sections.environment(judgement.sides),
    ]
    tone = "failed" if judgement.breaches or comparison.breakages else comparison.verdict
    warnings = judgement.notes + comparison.warnings
    headline = [*answer.headline(comparison), answer.breached_clause(judgement)]
    return Document(headline, tone, warnings, [part for part in parts if part.blocks])


def first_screen(comparison: Comparison) -> list[Change]:
    """Returns the gates, the largest of the other regressions, and backfill's count if one side has many more.

    Once a gate has regressed, only the gates that moved are of interest.
    """
    gated = comparison.leading_gates
    if moved := [change for change in gated if change.verdict == "regressed"]:
        gated = [change for change in gated if change in moved or change.verdict == "improved"]
    backfilled = [
        change
        for change in comparison.changes
        if change.metric == "BACKFILLED_JOBS"
        and abs((change.baseline or 0) - (change.candidate or 0)) > change.tier / 10
    ]
    return sorted(gated + answer.largest(also_worse(comparison)) + backfilled, key=lambda change: change.tier)


def _says_something(change: Change) -> bool:
    return change.verdict != "inconclusive" or bool(answer.useful_interval(change))


def _without(changes: list[Change], shown: list[Change]) -> list[Change]:
    seen = {(change.tier, change.metric) for change in shown}
    return [change for change in changes if (change.tier, change.metric) not in seen]


def _verdict(change: Change) -> Text:
    if change.verdict is None:
        return ""
    looks_better = change.verdict == "unchanged" and -change.worse_pct > change.threshold_pct
    words = "unchanged: a gain is not proved" if looks_better else change.verdict
    if not change.gated:
        return f"({words})"
    if change.verdict != "inconclusive":
        return words if change.verdict == "unchanged" else Strong(words)
    if change.baseline is None or change.candidate is None:
        return "inconclusive: not measured"
    if change.obstacle:
        return f"inconclusive: {answer.OBSTACLES[change.obstacle]}"
    metric = metrics.describe(change.metric).at_tier(change.tier)
    if not change.trials_needed and abs(change.candidate - change.baseline) < 2 * metric.resolution:
        return (
            f"inconclusive: within {'the noise of the allocator' if metric.is_of_memory else 'one tick of the clock'}"
        )
    return "inconclusive"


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


def _notes(comparison: Comparison, shown: list[Change]) -> Iterator[Block]:
    gated = [change for change in shown if change.gated]
    counts = sorted({count for change in gated for count in (change.baseline_trials, change.candidate_trials) if count})
    noun = "round" if comparison.paired else "trial"
    samples = f"{counts[0]} to {counts[-1]} {noun}s" if len(counts) > 1 else counted(sum(counts), noun)
    note = f"Geometric means of {samples}{', in which the two sides took turns' if comparison.paired else ' a side'}."
    measured = {change.metric for change in comparison.changes}
    corrected = dict.fromkeys(change.metric for change in shown if pairing.is_corrected(change.metric, measured))
    if comparison.paired and corrected:
        titles = "; ".join(metrics.describe(name).title for name in corrected)
        note += f" Corrected for the machine's speed in each turn: {titles}."
    if max(counts, default=0) < 2:
        note += " A verdict takes at least two trials a side."
    elif comparison.verdict == "inconclusive" and all(map(answer.useful_interval, gated)):
        if detectable := [change.detectable_pct for change in gated if change.detectable_pct is not None]:
            low, high = (f"{pick(detectable):,.0f}%" for pick in (min, max))
            reach = low if low == high else f"{low} to {high}, by gate"
            note += f" The smallest change that this sweep could have detected: {reach}."
    elif not comparison.unlike:
        note += " The chance of a false alarm is under 5% for all gates together."
        if len(comparison.gates) > 1 and any(change.verdict == "regressed" for change in gated):
            note += f" With {len(comparison.gates):,} gates, that widens a regression's interval."
    note += " A gate is a metric that can decide the verdict, at one tier."
    yield Paragraph(note)
    yield from largest_in_plain_words(comparison)
    yield from _unproved(comparison)
    yield from scales_worse(comparison, "The candidate")


def largest_in_plain_words(comparison: Comparison, verdict: str = "regressed") -> Iterator[Block]:
    """A path's name tells a reviewer little, and the interval of a few rounds makes a clear loss look slight."""
    moved = answer.largest(each for each in comparison.gates if each.verdict == verdict)
    if not moved:
        return
    largest = moved[0]
    path, units = metrics.path_of(largest.metric) or "", comparison.candidate_results.setup.path_units or {}
    words = []
    if unit := units.get(metrics.path_name(path)):
        words += ["One unit of the path ", Code(path), f" is {unit}. That is so at every tier. "]
    if rounds := _by_round(comparison, largest):
        words.append(f"{metrics.describe(largest.metric).title} was {rounds}.")
    if words:
        yield Paragraph(words)


def _rounds(comparison: Comparison, change: Change) -> list[tuple[float, float]]:
    """Returns the two sides' values in each round, if they took turns."""
    pairs = pairing.rounds(comparison.baseline_results, comparison.candidate_results).get(change.tier, [])
    return list(zip(*pairing.values(pairs, change.metric), strict=False))


def _by_round(comparison: Comparison, change: Change) -> str | None:
    rounds = _rounds(comparison, change)
    if not rounds or any(old <= 0 for old, _ in rounds):
        return None
    changes_pct = [100 * (new / old - 1) for old, new in rounds]
    word, sign = ("better", -1) if change.verdict == "improved" else ("worse", 1)
    count = sum(sign * metrics.worse_sign(change.better) * each > 0 for each in changes_pct)
    spread = f"{percent(min(changes_pct))} to {percent(max(changes_pct))}"
    return f"{word} in {count} of {counted(len(changes_pct), 'round')} ({spread})"


def _unproved(comparison: Comparison) -> Iterator[Block]:
    """A sweep stops at the first gate that it proves, which is the steadiest and may not have lost most."""
    suspects = answer.largest(each for each in answer.suspects(comparison) if _is_steadily_worse(comparison, each))
    if suspects:
        named = (
            [f"{metrics.describe(each.metric).title} {answer.change_of(each)}", _by_round(comparison, each)]
            for each in suspects
        )
        listed = "; ".join(", ".join(filter(None, words)) for words in named)
        worse = "Also worse" if comparison.verdict == "regressed" else "Worse"
        yield Paragraph([Strong(f"{worse}, but not proved when the sweep stopped:"), f" {listed}."])


def _is_steadily_worse(comparison: Comparison, change: Change) -> bool:
    """Among dozens of gates, luck makes some look worse for two or three rounds."""
    worse = metrics.worse_sign(change.better)
    is_always_worse = all(worse * (new - old) > 0 for old, new in _rounds(comparison, change))
    return is_always_worse and change.candidate_trials >= FEWEST_OPEN_ENDED_ROUNDS


def scales_worse(comparison: Comparison, subject: str) -> Iterator[Block]:
    for each in comparison.scales_worse:
        yield Paragraph(
            [
                Strong(f"{subject} scales worse:"),
                f" {metrics.describe(each.metric).title} grows with exponent {each.candidate_exponent:.2f} from tier "
                f"{each.from_tier:,} to {each.to_tier:,}, against {each.baseline_exponent:.2f}.",
            ]
        )
