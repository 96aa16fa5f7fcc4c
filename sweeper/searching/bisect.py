import math
import statistics
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..analysis.comparing.comparison import Comparison
from ..analysis.comparing.verdicts import Change
from ..analysis.searches import mirroring
from ..analysis.searches.bisection import Bisection, Measured
from ..base.errors import SweeperError, UsageError
from ..base.options import SourceOptions, ignored_by
from ..base.values import local_path
from ..builds.git import repository
from ..builds.references import is_remote, split_label, without_secrets
from ..planning.settings import Settings
from ..planning.variants import natural_label
from ..report.numbers import counted, duration, percent
from ..running import entry
from ..running.progress import Progress
from . import belief
from .folder import Searched, SearchFolder
from .lab import OFF_THE_LINE, Entry, Lineup, SweepLab, worsenings
from .search import Search
from .steps import settings_of

DEFAULT_BUDGET_S = 3600
INTERVAL_ERRORS = 2  # This many standard errors on each side of a build's level cover about 95%.
# Of many gates, one will look steady for a few rounds by luck, so each is taken to have this much more noise.
UNSEEN_NOISE = 0.05


def lineup_of(good: str | None, bad: str | None, builds: Sequence[str], faster: bool) -> Lineup:
    if good and bad and not builds:
        commits = repository.first_parents(good, bad)
        return Lineup(list(map(_entry_of, commits)), _entry_of(repository.describe(repository.resolve(good))), faster)
    if builds and not (good or bad):
        entries = _entries_of_builds(builds)
        return Lineup(entries, entries[0], faster)
    raise UsageError("name commits with --good and --bad, or builds with --builds A B C")


def _entry_of(commit: repository.Commit) -> Entry:
    return Entry(commit.sha, commit.sha[:12], f"git:{commit.sha}", commit.subject)


def _entries_of_builds(references: Sequence[str]) -> list[Entry]:
    named = list(map(split_label, references))
    for _, source in named:
        if source.startswith("git:"):
            repository.resolve(source.removeprefix("git:"))
        elif not is_remote(source) and not local_path(source).exists():
            raise UsageError(f"the build {source} does not exist")
    labels = [label or natural_label(source.removeprefix("git:")) for label, source in named]
    if len(set(labels)) < len(labels):
        labels = [label or without_secrets(source) for label, source in named]
    labels = [label.replace("=", "_")[-100:] for label in labels]
    if len(labels) < 2 or len(set(labels)) < len(labels):
        raise UsageError("--builds takes two or more different builds, oldest first")
    return [Entry(label, label, source) for label, (_, source) in zip(labels, named, strict=True)]


def run(lineup: Lineup, settings: Settings, progress: Progress) -> Searched[Bisection]:
    if not settings.tiers:
        raise UsageError("--tiers is needed, as in --tiers 300")
    ends = {
        "baseline": lineup.good.reference,
        "candidate": lineup.entries[-1].reference,
        "budget": settings.budget or DEFAULT_BUDGET_S,
    }
    settings = settings.without(ignored_by("bisect")).model_copy(update=ends)
    folder = SearchFolder(settings, "bisect", progress)
    with folder.owned(settings.wait, progress.say), entry.planned(folder.as_begun(settings), progress) as plan:
        builds = [without_secrets(each.reference) for each in dict.fromkeys([lineup.good, *lineup.entries])]
        fingerprint = {**settings_of(plan), "list of builds": builds}
        if lineup.faster:
            fingerprint["direction (--faster)"] = "faster"
        with folder.steps(plan, fingerprint) as steps, tempfile.TemporaryDirectory(prefix="sweeper-") as scratch:
            lab = SweepLab(lineup, plan, steps, settings.only(SourceOptions), Path(scratch))
            found, stopped_by = _search(lineup, lab, progress)
        return folder.save(found, stopped_by)


def _search(lineup: Lineup, lab: SweepLab, progress: Progress) -> tuple[Bisection, BaseException | None]:
    entries, (good, last) = lineup.entries, lineup.ends
    builds = [Measured(label=each.label, subject=each.subject) for each in entries]
    found = Bisection(outcome="inconclusive", faster=lineup.faster, good=lineup.good.label, builds=builds)
    no_change, changed_base = ("no improvement", "fast base") if lineup.faster else ("no regression", "slow base")
    try:
        ends = lab.compare(good, last)
        if not (moved := _clearest_first(ends)):
            return _without_a_search(found, no_change, ends, lab), None
        lab.followed = moved[0]
        overall, *unfollowed = map(mirroring.improvement, moved) if lineup.faster else moved
        found = found.model_copy(update={"unfollowed": unfollowed})
        progress.say(f"following {overall.metric}, which changed by {percent(overall.change_pct or 0)}")
        if good == OFF_THE_LINE:
            progress.say(f"{lineup.good.label} is on another branch; searching from the merge base, {entries[0].label}")
            to_base = lab.compare(good, 0)
            found = found.model_copy(update={"overall": overall, "base": lab.as_reported(to_base).gates[0]})
            ends = lab.compare(0, last)
            if ends.verdict != "regressed":
                if to_base.verdict == "regressed":
                    return _without_a_search(found, changed_base, to_base, lab), None
                return _without_a_search(found, "not one commit", ends, lab), None
            lab.followed = ends.gates[0]
    except KeyboardInterrupt as interrupt:
        return found, interrupt
    search, stopped_by = Search(len(entries), worsenings(ends, lab.followed)), None
    try:
        for _ in search.run(lab):
            (before, after), chance = search.range_left()
            left = f"after {entries[before].label}, up to {entries[after].label}"
            if after - before == 1:
                left = f"{entries[after].label}, which is now being checked"
            progress.say(
                f"{counted(after - before, 'suspect')} left ({min(0.99, chance):.0%}): {left}; "
                f"{duration(lab.spent_s)} spent"
            )
    except (SweeperError, KeyboardInterrupt) as error:
        stopped_by = error
    return _finding(found, entries, search, lab, ends), stopped_by


def _without_a_search(found: Bisection, outcome: str, evidence: Comparison, lab: SweepLab) -> Bisection:
    """The outcome holds only if the comparison that it rests on was decided."""
    outcome = "inconclusive" if evidence.verdict == "inconclusive" else outcome
    evidence = lab.as_reported(evidence)
    return found.model_copy(update={"outcome": outcome, "warnings": evidence.warnings, "evidence": evidence})


def _clearest_first(ends: Comparison) -> list[Change]:
    """Returns the gates that regressed, by how far each stands above the noise of one round."""

    def clarity(gate: Change) -> float:
        rounds = worsenings(ends, gate)
        return statistics.fmean(rounds) / math.hypot(statistics.stdev(rounds), UNSEEN_NOISE)

    return sorted((gate for gate in ends.gates if gate.verdict == "regressed"), key=clarity, reverse=True)


def _finding(begun: Bisection, entries: list[Entry], search: Search, lab: SweepLab, ends: Comparison) -> Bisection:
    assert lab.followed
    (before, after), chance = search.range_left()
    confirmed = lab.as_reported(lab.confirmations[search.step]) if search.step else None
    is_unexplained = search.stray is not None or (search.is_over and not confirmed)
    is_found = bool(confirmed) and after == before + 1 and not is_unexplained
    evidence = confirmed or lab.as_reported(ends)
    warnings = list(evidence.warnings)
    if confirmed and not search.is_over:
        warnings.append("The search ended before it had checked that this one step explains all of the change.")
    overall = mirroring.improvement(lab.followed) if begun.faster else lab.followed
    return Bisection(
        outcome="found" if is_found else "not one commit" if is_unexplained else "range",
        faster=begun.faster,
        culprit=entries[after].name if is_found else None,
        confidence=None if is_unexplained else chance,
        suspects=[each.label for each in entries[before + 1 : after + 1]] if confirmed or not is_unexplained else [],
        good=begun.good,
        base=begun.base,
        overall=overall,
        step=confirmed.gates[0] if confirmed else None,
        unfollowed=begun.unfollowed,
        causes=confirmed.causes if confirmed else [],
        functions=confirmed.functions if confirmed else [],
        stray=None if search.stray is None else entries[search.stray].label,
        builds=_measured(entries, search, 1 if (overall.change_pct or 0) > 0 else -1),
        warnings=warnings,
        evidence=evidence,
    )


def _measured(entries: list[Entry], search: Search, sign: int) -> list[Measured]:
    """`sign` is that of the change from the oldest build to the newest."""
    levels, builds = belief.levels(search.readings, search.noise), []
    for build, each in enumerate(entries):
        rounds = sum(build in (reading.old, reading.new) for reading in search.readings)
        about: dict[str, Any] = {"rounds": rounds, "skipped": search.skipped.get(build)}
        if build in levels:
            level, error = levels[build]
            sides = {"change_pct": 0, "low_pct": -INTERVAL_ERRORS, "high_pct": INTERVAL_ERRORS}
            about |= {key: 100 * math.expm1(sign * level + side * error) for key, side in sides.items()}
        builds.append(Measured(label=each.label, subject=each.subject, **about))
    return builds
