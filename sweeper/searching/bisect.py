"""`sweeper bisect`: from the builds that a user names to what was found among them."""

import math
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..analysis.bisection import Bisection, Measured
from ..analysis.comparison import Comparison
from ..analysis.verdicts import Change
from ..base.errors import SweeperError, UsageError
from ..base.options import HostOptions, SourceOptions
from ..base.values import local_path
from ..builds.git import repository
from ..builds.references import is_remote, split_label, without_secrets
from ..planning.plan import Plan
from ..planning.settings import Settings
from ..planning.variants import natural_label
from ..report.numbers import counted, duration
from ..results import metrics
from ..running import entry, preflight
from ..running.progress import Progress
from . import belief
from .folder import Searched, SearchFolder
from .lab import Entry, SweepLab, Workplace
from .search import Search

DEFAULT_BUDGET_S = 3600
# What sweeper.toml says of these is for `sweeper run`.
FOR_RUN = (
    *("build", "baseline", "candidate", "baseline_set", "candidate_set", "vary"),
    *("repeat", "max_repeat", "limits", "keep_going", "keep_cluster", "comment_on"),
)
INTERVAL_ERRORS = 2  # Standard errors on each side of a build's level, for about 95%.


def entries_of(good: str | None, bad: str | None, builds: Sequence[str]) -> list[Entry]:
    if good and bad and not builds:
        return of_commits(good, bad)
    if builds and not (good or bad):
        return of_builds(builds)
    raise UsageError("name commits with --good and --bad, or builds with --builds A B C")


def of_commits(good: str, bad: str) -> list[Entry]:
    return [Entry(sha, sha[:12], f"git:{sha}", subject) for sha, subject in repository.first_parents(good, bad)]


def of_builds(references: Sequence[str]) -> list[Entry]:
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


def run(entries: list[Entry], settings: Settings, progress: Progress) -> Searched[Bisection]:
    if not settings.tiers:
        raise UsageError("--tiers is needed, as in --tiers 300")
    ends = {
        "baseline": entries[0].reference,
        "candidate": entries[-1].reference,
        "budget": settings.budget or DEFAULT_BUDGET_S,
    }
    settings = settings.without(FOR_RUN).model_copy(update=ends)
    folder = SearchFolder(settings, "bisect")
    with (
        folder.owned(settings.wait, progress),
        entry.planned(settings, progress) as plan,
        tempfile.TemporaryDirectory(prefix="sweeper-") as scratch,
    ):
        folder.require_same(_fingerprint(plan, entries))
        with preflight.leased(plan, settings.only(HostOptions), progress) as fleet:
            folder.begin(_fingerprint(plan, entries))
            place = Workplace(fleet, folder.path, Path(scratch), settings.only(SourceOptions), progress)
            found, stopped_by = _search(entries, SweepLab(entries, plan, place), progress)
        return folder.save(found, stopped_by, progress)


def _search(entries: list[Entry], lab: SweepLab, progress: Progress) -> tuple[Bisection, BaseException | None]:
    builds = [Measured(label=each.label, subject=each.subject) for each in entries]
    try:
        ends = lab.compare_ends()
    except KeyboardInterrupt as interrupt:
        return Bisection(outcome="inconclusive", builds=builds), interrupt
    regressed = [change for change in ends.gates if change.verdict == "regressed"]
    if not regressed:
        outcome: Any = "inconclusive" if ends.verdict == "inconclusive" else "no regression"
        return Bisection(outcome=outcome, builds=builds, warnings=ends.warnings, evidence=ends), None
    lab.followed = max(regressed, key=_clarity)
    search = Search(len(entries), lab.worsenings(ends))
    try:
        for _ in search.run(lab):
            (before, after), chance = search.range_left()
            progress.say(
                f"{counted(after - before, 'suspect')} left ({chance:.0%}): after {entries[before].label}, "
                f"up to {entries[after].label}; {duration(lab.spent_s)} spent"
            )
    except (SweeperError, KeyboardInterrupt) as error:
        return _finding(entries, search, lab, ends), error
    return _finding(entries, search, lab, ends), None


def _clarity(change: Change) -> float:
    """The change, in widths of its interval."""
    return abs(change.change_pct or 0) / ((change.high_pct or 0) - (change.low_pct or 0) or 1e-9)


def _finding(entries: list[Entry], search: Search, lab: SweepLab, ends: Comparison) -> Bisection:
    assert lab.followed
    (before, after), chance = search.range_left()
    confirmed = lab.confirmations[search.step] if search.step else None
    is_unexplained = search.stray is not None or (search.is_over and not confirmed)
    is_found = bool(confirmed) and after == before + 1 and not is_unexplained
    unchecked = ["The search ended before it had checked that this one step explains all of the slowdown."]
    return Bisection(
        outcome="found" if is_found else "not one commit" if is_unexplained else "range",
        culprit=entries[after].name if is_found else None,
        confidence=None if is_unexplained else chance,
        suspects=[each.label for each in entries[before + 1 : after + 1]] if confirmed or not is_unexplained else [],
        overall=lab.followed,
        step=confirmed.gates[0] if confirmed else None,
        functions=confirmed.functions if confirmed else [],
        stray=None if search.stray is None else entries[search.stray].label,
        builds=_measured(entries, search, metrics.worse_sign(lab.followed.better)),
        warnings=(confirmed or ends).warnings + unchecked * (bool(confirmed) and not search.is_over),
        evidence=confirmed or ends,
    )


def _measured(entries: list[Entry], search: Search, worse: int) -> list[Measured]:
    levels, builds = belief.levels(search.readings, search.noise), []
    for build, each in enumerate(entries):
        rounds = sum(build in (reading.old, reading.new) for reading in search.readings)
        about: dict[str, Any] = {"rounds": rounds, "skipped": search.skipped.get(build)}
        if build in levels:
            level, error = levels[build]
            sides = {"change_pct": 0, "low_pct": -INTERVAL_ERRORS, "high_pct": INTERVAL_ERRORS}
            about |= {key: 100 * math.expm1(worse * level + side * error) for key, side in sides.items()}
        builds.append(Measured(label=each.label, subject=each.subject, **about))
    return builds


def _fingerprint(plan: Plan, entries: list[Entry]) -> dict[str, object]:
    return {**plan.fingerprint, "list of builds": [without_secrets(each.reference) for each in entries]}
