from collections.abc import Iterator
from typing import NamedTuple

from ...analysis.comparing.verdicts import Change
from ...analysis.searches.bisection import Bisection, Measured
from ...results import metrics
from ..document import Code, Document, Paragraph, Section, Strong, Table, Text
from ..numbers import counted, percent
from . import advice, answer, causes, profiles
from . import comparison as comparisons

HOW_TO_GO_ON = "--resume goes on, with a larger --budget if that is spent"
BAR_WIDTH = 16
MOST_UNFOLLOWED = 8


class Direction(NamedTuple):
    verdict: str
    changed: str
    culprit: str
    nobody: str
    how_to_search: str


SLOWER = Direction("regressed", "slower", "Culprit", "No culprit", "without --faster")
FASTER = Direction("improved", "faster", "Improved by", "No improvement found", "with --faster")


def document(found: Bisection) -> Document:
    way, other_way = (FASTER, SLOWER) if found.faster else (SLOWER, FASTER)
    evidence, parts = found.evidence, [*_merge_base(found, way, other_way), *_other_way(found, other_way)]
    if evidence:
        why = list(causes.paragraphs(evidence, is_a_gain=found.faster)) if found.step else []
        if found.outcome == "found" and not found.faster:
            why += advice.after_a_cause(evidence)
        why = [*comparisons.largest_in_plain_words(evidence, way.verdict), *why]
        parts.append(Section("", [comparisons.table(evidence, evidence.leading_gates), *why], importance=4))
        parts += profiles.of_comparison(evidence, fell=found.faster)
    tone = {"found": way.verdict, "no regression": "unchanged"}.get(found.outcome, "inconclusive")
    return Document(_headline(found, way), tone, found.warnings, [*parts, *_unfollowed(found), *_builds(found)])


def _headline(found: Bisection, way: Direction) -> list[str]:
    good, bad = Code(found.good or found.builds[0].label), Code(found.builds[-1].label)
    if found.outcome in ("no regression", "no improvement"):
        return [f"{way.nobody}: ", bad, f" is not {way.changed} than ", good]
    if found.outcome == "inconclusive" or not found.overall:
        return [f"{way.nobody}: it is not settled whether ", bad, f" is {way.changed} than ", good, f". {HOW_TO_GO_ON}"]
    if found.outcome in ("slow base", "fast base") and found.base:
        base, change = Code(found.builds[0].label), _described(found.base)
        return [f"{way.nobody}: the merge base ", base, f" is already {way.changed} than ", good, f" ({change})"]
    if found.outcome == "not one commit":
        opening = f"One commit does not explain it: {_described(found.overall)}"
        if found.step and found.stray:
            step = [", of which ", Code(found.suspects[-1]), f" brought {answer.change_of(found.step)}"]
            return [opening, *step, ". ", *_other_difference(found, found.stray)]
        return [opening, ", and no single step of it could be confirmed"]
    sure = f"{min(0.99, found.confidence or 0):.0%} sure"
    if found.outcome == "range":
        first, last = Code(found.suspects[0]), Code(found.suspects[-1])
        among = (
            [f"one of {len(found.suspects)}, from ", first, " to ", last] if first != last else [first, ", unconfirmed"]
        )
        why = "Builds that were skipped hide which" if found.step else HOW_TO_GO_ON
        return [f"{_described(found.overall)} came with ", *among, f" ({sure}). {why}"]
    culprit = next(build for build in found.builds if build.label == found.suspects[-1])
    subject = [" ", Code(culprit.subject)] if culprit.subject else []
    named = [cause.function for cause in found.causes if cause.function and cause.explains_much]
    function = [", in ", Code(named[0])] if named else []
    change = _described(found.step or found.overall)
    return [f"{way.culprit}: ", Code(culprit.label), *subject, f": {change}", *function, f"; {sure}"]


def _other_difference(found: Bisection, stray: str) -> list[str]:
    """A stray build differs from the end on its own side of the step."""
    labels = [build.label for build in found.builds]
    is_before_the_step = labels.index(stray) < labels.index(found.suspects[-1])
    older, newer = (labels[0], stray) if is_before_the_step else (stray, labels[-1])
    return ["It also changed between ", Code(older), " and ", Code(newer)]


def _other_way(found: Bisection, other_way: Direction) -> Iterator[Section]:
    """A search that found nothing to follow may have been asked for the wrong way round."""
    if found.overall or not found.evidence:
        return
    if moved := [gate for gate in found.evidence.gates if gate.verdict == other_way.verdict]:
        text = f" is {other_way.changed}: {_described(answer.largest(moved)[0])}. "
        advice = f"A search {other_way.how_to_search} finds where that came in."
        yield Section("", [Paragraph([Code(found.builds[-1].label), text, advice])], importance=4)


def _unfollowed(found: Bisection) -> Iterator[Section]:
    if found.unfollowed:
        rows: list[list[Text]] = [[Code(each.metric), _described(each)] for each in found.unfollowed[:MOST_UNFOLLOWED]]
        note = Paragraph(
            ["Another commit may be the cause there. To follow a gate, name it with ", Code("--gate"), "."]
        )
        title = f"{counted(len(found.unfollowed), 'other gate')} changed between the ends"
        yield Section(title, [Table(["Gate", "Change"], rows, "ll"), note], importance=3)


def _merge_base(found: Bisection, way: Direction, other_way: Direction) -> Iterator[Section]:
    if not found.base:
        return
    good, base = Code(found.good or ""), Code(found.builds[0].label)
    text = [good, " is on another branch, so the search began at the merge base, ", base, ". "]
    if found.base.verdict == way.verdict:
        text += [Strong(f"The merge base is already {way.changed}:"), f" {_described(found.base)}. "]
        text += ["That much came from a commit that made the branch of ", good, f" {other_way.changed}."]
    else:
        text += ["From ", good, f" to the merge base: {_described(found.base)}."]
    yield Section("", [Paragraph(text)], importance=4)


def _described(change: Change) -> str:
    title = metrics.describe(change.metric).title
    return f"{title} {answer.change_of(change)} ({answer.interval_of(change)}) at tier {change.tier:,}"


def _builds(found: Bisection) -> Iterator[Section]:
    if not found.overall or not any(build.rounds for build in found.builds):
        return
    sign = 1 if (found.overall.change_pct or 0) > 0 else -1
    longest = max(sign * (build.change_pct or 0) for build in found.builds) or 1
    marking = "improved" if found.faster else "culprit"
    has_subjects = any(build.subject for build in found.builds)

    def row(build: Measured) -> list[Text]:
        name: list[Text] = [Code(build.label), Code(build.subject or "")] if has_subjects else [Code(build.label)]
        if build.change_pct is None:
            return [*name, "", "", f"skipped: {build.skipped}"[:300]]
        bar = "█" * round(BAR_WIDTH * sign * build.change_pct / longest)
        mark = [" ", Strong(marking)] if found.culprit and build.label == found.suspects[-1] else []
        return [*name, str(build.rounds), percent(build.change_pct), [bar, *mark]]

    shown = [build for build in found.builds if build.rounds or build.skipped]
    names = ["Build", "Subject"] if has_subjects else ["Build"]
    table = Table([*names, "Rounds", "Change from the first", ""], list(map(row, shown)), "l" * len(names) + "rrl")
    title = metrics.describe(found.overall.metric).title
    note = [
        f"{title} against ",
        Code(found.builds[0].label),
        f", for {len(shown)} of {counted(len(found.builds), 'build')}.",
    ]
    yield Section("The builds that were measured", [table, Paragraph(note)], importance=3)
