"""Builds the report on several candidates: a row for each variant, with its own table folded below."""

from collections.abc import Iterator
from dataclasses import replace

from ...analysis.comparing.comparison import Comparison
from ...analysis.judging import Judgement
from ...results import metrics
from ..document import Block, Code, Document, Paragraph, Section, Strong, Table, Text
from ..numbers import ABSENT, percent
from . import advice, answer, causes, comparison, coverage, profiles, replay, sections


def document(judgement: Judgement, compared: Comparison) -> Document:
    of_each = [section for each in compared.comparisons for section in _details(each)]
    parts = [
        Section(
            "",
            [
                *replay.nearness(judgement.sides),
                *coverage.tried(compared),
                _table(compared),
                *_notes(compared),
                *causes.paragraphs(compared),
                *advice.next_step(compared),
            ],
            importance=4,
        ),
        *replay.by_group(judgement.sides),
        *profiles.of_comparison(compared),
        *sections.limits(judgement.breaches),
        *sections.unfinished(judgement.sides),
        *sections.adaptations(judgement.sides),
        *of_each,
        Section("Settings", list(sections.differing_settings(judgement.sides)), folded=True, importance=1),
        *sections.environment(judgement.sides),
    ]
    tone = "failed" if judgement.breaches or compared.breakages else compared.verdict
    warnings = judgement.notes + compared.warnings
    caveats = [answer.obstacle_clause(compared), *_not_gated(compared), *answer.coverage_clause(compared)]
    headline = [*_headline(compared), *caveats, answer.breached_clause(judgement)]
    return Document(headline, tone, warnings, [part for part in parts if part.blocks])


def _details(compared: Comparison) -> Iterator[Section]:
    """What the other gates ruled out is long, and is the first to go if the report must be cut."""
    if first := comparison.first_screen(compared):
        title = f"{compared.candidate} against {compared.baseline}: {compared.verdict}"
        yield Section(title, [comparison.table(compared, first)], folded=True, importance=1)
    ruled_out = coverage.ruled_out(compared)
    yield replace(ruled_out, title=f"{ruled_out.title} for {compared.candidate}", importance=0)


def _headline(compared: Comparison) -> list[str]:
    total, alike = len(compared.ranking) - 1, sum(each.verdict == compared.verdict for each in compared.comparisons)
    state = {
        "regressed": f"{alike} of {total} candidates regressed against ",
        "inconclusive": f"not all of the {total} candidates are decided against ",
        "unchanged": f"none of the {total} candidates is slower than ",
        "improved": f"all {total} candidates are faster than ",
    }[compared.verdict]
    best = ["; the best is ", Code(compared.best)] if compared.best else ["; none is clearly the best"]
    return [f"{compared.verdict.capitalize()}: {state}", Code(compared.baseline), *best]


def _not_gated(compared: Comparison) -> Iterator[str]:
    """Names the best candidates first, since one of those would be chosen."""
    worse = {each.candidate: text for each in compared.comparisons if (text := answer.worse_but_not_gated(each, 1))}
    for label in list(worse)[: answer.MOST_NAMED]:
        yield from ("; worse but not gated in ", Code(label), f": {worse[label]}")


def _table(compared: Comparison) -> Table:
    by_label = {each.candidate: each for each in compared.comparisons}
    gates = list(dict.fromkeys(change.metric for each in by_label.values() for change in each.leading_gates))
    rows = []
    for place, label in enumerate(compared.ranking, 1):
        cells: list[Text] = [*[""] * (len(gates) + 2), "baseline" if label == compared.baseline else "not measured"]
        if each := by_label.get(label):
            rounds = max((change.candidate_trials for change in each.changes), default=0)
            verdict = "failed" if each.breakages else each.verdict
            cells = [
                ABSENT if each.overall_pct is None else percent(each.overall_pct),
                *(_worst(each, gate) for gate in gates),
                str(rounds),
                verdict if verdict in ("unchanged", "inconclusive") else Strong(verdict),
            ]
        rows.append([str(place), Code(label), *cells])
    titles = [metrics.describe(gate).title for gate in gates]
    return Table(["", "Variant", "Worse by", *titles, "Rounds", "Verdict"], rows, "rl" + "r" * (len(gates) + 2) + "l")


def _worst(compared: Comparison, gate: str) -> Text:
    changes = [change for change in compared.gates if change.metric == gate and change.change_pct is not None]
    if not changes:
        return ABSENT
    change = max(changes, key=lambda each: (each.verdict == "regressed", each.worse_pct))
    return Strong(answer.change_of(change)) if change.verdict in ("regressed", "improved") else answer.change_of(change)


def _notes(compared: Comparison) -> Iterator[Block]:
    where = ", at its worst tier" if len({change.tier for change in compared.changes}) > 1 else ""
    yield Paragraph(
        f"Each gate shows its change from the baseline{where}. "
        '"Worse by" is the geometric mean of the ratios in this table, and gives the order, '
        "but what regressed is never above the baseline. "
        "The chance of a false alarm is under 5% for all candidates together."
    )
    words = [word for one, other in compared.alike for word in ("; ", Code(one), " and ", Code(other))]
    if words:
        yield Paragraph([Strong("Cannot be told apart:"), " ", *words[1:], "."])
    for each in compared.comparisons:
        yield from comparison.scales_worse(each, each.candidate)
