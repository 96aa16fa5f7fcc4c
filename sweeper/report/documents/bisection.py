from collections.abc import Iterator

from ...analysis.comparing.verdicts import Change
from ...analysis.searches.bisection import Bisection, Measured
from ...results import metrics
from ..document import Code, Document, Paragraph, Section, Strong, Table, Text
from ..numbers import counted, percent
from . import answer, profiles
from . import comparison as comparisons

HOW_TO_GO_ON = "--resume goes on, with a larger --budget if that is spent"
BAR_WIDTH = 16
TONES = {"found": "regressed", "no regression": "unchanged"}


def document(found: Bisection) -> Document:
    evidence, parts = found.evidence, list(_merge_base(found))
    if evidence:
        gated = evidence.gates
        parts += [Section("", [comparisons.table(evidence, gated)], importance=4), *profiles.of_comparison(evidence)]
    return Document(
        _headline(found), TONES.get(found.outcome, "inconclusive"), found.warnings, [*parts, *_builds(found)]
    )


def _headline(found: Bisection) -> list[str]:
    good, bad = Code(found.good or found.builds[0].label), Code(found.builds[-1].label)
    if found.outcome == "no regression":
        return ["No culprit: ", bad, " is not slower than ", good]
    if found.outcome == "inconclusive" or not found.overall:
        return ["No culprit: it is not settled whether ", bad, " is slower than ", good, f". {HOW_TO_GO_ON}"]
    if found.outcome == "slow base" and found.base:
        base = Code(found.builds[0].label)
        return ["No culprit: the merge base ", base, " is already slower than ", good, f" ({_described(found.base)})"]
    if found.outcome == "not one commit":
        opening = f"One commit does not explain it: {_described(found.overall)}"
        if found.step and found.stray:
            step = [", of which ", Code(found.suspects[-1]), f" brought {answer.change_of(found.step)}"]
            return [opening, *step, ", but ", Code(found.stray), " is not where that step alone would put it"]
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
    function = [", in ", Code(found.functions[0].function)] if found.functions else []
    change = _described(found.step or found.overall)
    return ["Culprit: ", Code(culprit.label), *subject, f": {change}", *function, f"; {sure}"]


def _merge_base(found: Bisection) -> Iterator[Section]:
    if not found.base:
        return
    good, base = Code(found.good or ""), Code(found.builds[0].label)
    text = [good, " is on another branch, so the search began at the merge base, ", base, ". "]
    if found.base.verdict == "regressed":
        text += [Strong("The merge base is already slower:"), f" {_described(found.base)}. "]
        text += ["That much came from a commit that made the branch of ", good, " faster."]
    else:
        text += ["From ", good, f" to the merge base: {_described(found.base)}."]
    yield Section("", [Paragraph(text)], importance=4)


def _described(change: Change) -> str:
    title = metrics.describe(change.metric).title
    return f"{title} {answer.change_of(change)} ({answer.interval_of(change)}) at tier {change.tier:,}"


def _builds(found: Bisection) -> Iterator[Section]:
    if not found.overall or not any(build.rounds for build in found.builds):
        return
    worse = metrics.worse_sign(found.overall.better)
    longest = max(worse * (build.change_pct or 0) for build in found.builds) or 1
    has_subjects = any(build.subject for build in found.builds)

    def row(build: Measured) -> list[Text]:
        name: list[Text] = [Code(build.label), Code(build.subject or "")] if has_subjects else [Code(build.label)]
        if build.change_pct is None:
            return [*name, "", "", f"skipped: {build.skipped}"[:300]]
        bar = "█" * round(BAR_WIDTH * worse * build.change_pct / longest)
        mark = [" ", Strong("culprit")] if found.culprit and build.label == found.suspects[-1] else []
        return [*name, str(build.rounds), percent(build.change_pct), [bar, *mark]]

    shown = [build for build in found.builds if build.rounds or build.skipped]
    names = ["Build", "Subject"] if has_subjects else ["Build"]
    table = Table([*names, "Rounds", "Change", ""], list(map(row, shown)), "l" * len(names) + "rrl")
    title = metrics.describe(found.overall.metric).title
    note = [
        f"{title} against ",
        Code(found.builds[0].label),
        f", for {len(shown)} of {counted(len(found.builds), 'build')}.",
    ]
    yield Section("The builds that were measured", [table, Paragraph(note)], importance=3)
