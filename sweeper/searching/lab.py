import math
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ..analysis.comparing import pairing
from ..analysis.comparing.comparison import Comparison, compare_sides
from ..analysis.comparing.verdicts import Change
from ..analysis.searches import mirroring
from ..base.errors import SweeperError
from ..base.options import SourceOptions
from ..builds.git import conditions
from ..builds.sources import Sources
from ..planning import variants
from ..planning.plan import Plan
from ..planning.rounds import Rounds
from ..results import metrics, model
from ..results.model import Gating, Results
from ..running import schedule
from ..running.checks.preflight import UnfitBuild
from .search import Unmeasurable
from .steps import Steps

# This numbers a good commit on another branch. The line of builds then begins at its merge base with the bad one.
OFF_THE_LINE = -1


class Entry(NamedTuple):
    name: str  # This is a commit's whole hash, or a build's label.
    label: str
    source: str
    subject: str | None = None

    @property
    def reference(self) -> str:
        return f"{self.label}={self.source}"


class Lineup(NamedTuple):
    """A lineup holds the builds to search, oldest first, and the good one that the user named."""

    entries: list[Entry]
    good: Entry
    faster: bool = False  # The search is for an improvement, so the good build is the slow one.

    @property
    def ends(self) -> tuple[int, int]:
        return (0 if self.good == self.entries[0] else OFF_THE_LINE), len(self.entries) - 1

    def at(self, build: int) -> Entry:
        return self.good if build == OFF_THE_LINE else self.entries[build]


def worsenings(compared: Comparison, gate: Change) -> list[float]:
    """Returns the logarithm of each round's ratio, turned so that worse is up."""
    sides = compared.baseline_results, compared.candidate_results
    apart = list(zip(*(model.ok_trials(side, gate.tier) for side in sides), strict=False))
    rounds = pairing.rounds(*sides).get(gate.tier) or apart
    worse, least = metrics.worse_sign(gate.better), metrics.describe(gate.metric).resolution or 1e-9
    pairs = zip(*pairing.values(rounds, gate.metric), strict=False)
    return [worse * math.log(max(after, least) / max(before, least)) for before, after in pairs]


class SweepLab:
    """A search for an improvement makes the newer build each sweep's baseline, and so looks for a regression too.

    Only what comes from `as_reported` then has the older build as its baseline.
    """

    def __init__(self, lineup: Lineup, plan: Plan, steps: Steps, sources: SourceOptions, scratch: Path) -> None:
        """The plan is that of the two ends, and its budget is the whole search's."""
        self.followed: Change | None = None
        self.confirmations: dict[tuple[int, int], Comparison] = {}
        self.spent_s = 0.0
        self._lineup, self._plan, self._steps, self._sources, self._scratch = lineup, plan, steps, sources, scratch
        self._variants = dict(zip(lineup.ends, plan.variants, strict=True))
        self._build_conditions = self._current_build_conditions()
        self._steps_taken = 0

    @property
    def has_time(self) -> bool:
        return self._left_s > 0

    def compare(self, old: int, new: int) -> Comparison:
        """Compares the two until the verdict is decided: on every gate, or on the followed one once there is one."""
        plan = self._following(None) if self.followed else self._plan
        return self._compared(old, new, replace(plan, profile=False))

    def probe(self, old: int, new: int) -> list[float]:
        plan = replace(self._following(None), rounds=Rounds(1, 1), profile=False)
        compared = self._compared(old, new, plan)
        return worsenings(compared, compared.gates[0])

    def confirm(self, old: int, new: int, least: float) -> tuple[list[float], bool | None]:
        compared = self._compared(old, new, self._following(-100 * math.expm1(-least)))
        self.confirmations[old, new] = compared
        is_cut_short = compared.verdict == "inconclusive" and not compared.gates[0].obstacle
        if is_cut_short:
            self.spent_s += self._left_s
        return worsenings(compared, compared.gates[0]), None if is_cut_short else compared.verdict == "regressed"

    def as_reported(self, compared: Comparison) -> Comparison:
        return mirroring.oldest_first(compared) if self._lineup.faster else compared

    @property
    def _left_s(self) -> float:
        return (self._plan.rounds.budget_s or 0) - self.spent_s

    def _following(self, threshold_pct: float | None) -> Plan:
        assert self.followed
        gating = Gating(
            gates=[self.followed.metric], threshold_pct=threshold_pct or self.followed.threshold_pct, open_ended=True
        )
        paths = schedule.paths_that_give([self.followed.metric])
        return replace(self._plan, tiers=[self.followed.tier], gating=gating, only_paths=paths)

    def _compared(self, old: int, new: int, plan: Plan) -> Comparison:
        self._steps_taken += 1
        name, progress = f"{self._steps_taken:03}-builds-{old + 1}-{new + 1}", self._steps.progress
        try:
            results = self._measure(name, old, new, plan)
        except Unmeasurable as failure:
            self._steps.set_aside(name, "failed")
            label, reason = self._lineup.at(failure.build).label, progress.redactor.text(failure.reason)
            if failure.build in (0, *self._lineup.ends):
                raise SweeperError(f"{label} cannot be measured: {reason}") from None
            progress.say(f"skipping {label}: {reason}")
            raise Unmeasurable(failure.build, reason) from None
        return compare_sides(results)

    def _measure(self, name: str, old: int, new: int, plan: Plan) -> Results:
        def is_settled(stored: Results) -> bool:
            """A step that the budget cut short goes on, since the budget may be larger now."""
            return not plan.rounds.budget_s or compare_sides(stored).verdict != "inconclusive"

        builds = {self._variant(build).label: build for build in (old, new)}
        baseline, candidate = map(self._variant, (new, old) if self._lineup.faster else (old, new))
        plan = replace(
            plan,
            variants=[baseline, candidate],
            roles={baseline.label: "baseline", candidate.label: "candidate"},
            rounds=plan.rounds._replace(budget_s=plan.rounds.budget_s and max(1, self._left_s)),
        )
        title = f"comparing {candidate.label} with {baseline.label}"
        if self._lineup.faster:
            title += "; the older build comes first, so a gain shows as its having regressed"
        try:
            results = self._steps.measure(name, title, plan, is_settled)
        except UnfitBuild as error:
            unproven = old if new in self._lineup.ends and old not in self._lineup.ends else new
            raise Unmeasurable(unproven, str(error)) from error
        self.spent_s += sum(trial.duration_s or 0 for trial in results.trials + results.profiled)
        for trial in results.trials:
            if trial.host_fault or trial.status == "skipped":
                raise SweeperError(str(trial.reason))
            if trial.status == "failed":
                raise Unmeasurable(builds[trial.build], str(trial.reason))
        for label, build in builds.items():
            own = model.of_build(results, label)
            if self.followed and not model.values(own, self.followed.tier, self.followed.metric):
                raise Unmeasurable(build, f"it has no figure for {self.followed.metric}")
        return results

    def _variant(self, build: int) -> variants.Variant:
        if build in self._variants:
            return self._variants[build]
        now = self._current_build_conditions()
        differing = {name for name, _ in now.items() ^ self._build_conditions.items()}
        if changed := sorted(differing.difference(conditions.products(self._sources.build_command or ""))):
            raise SweeperError(
                f"{', '.join(changed)} changed during the search, which would be charged to a commit; "
                "--resume builds and measures again"
            )
        plan, reference, scratch = self._plan, self._lineup.at(build).reference, self._scratch / f"entry-{build}"
        scratch.mkdir()
        try:
            sources = Sources([reference], [plan.scheduler], self._sources, scratch, self._steps.progress.say)
            wanted = [variants.Requested(reference, plan.variants[0].settings)]
            (self._variants[build],) = variants.make(wanted, sources, plan.scheduler, plan.scenario, plan.resource)
        except SweeperError as error:
            raise Unmeasurable(build, str(error)) from error
        return self._variants[build]

    def _current_build_conditions(self) -> dict[str, str]:
        has_commits = any(each.source.startswith("git:") for each in self._lineup.entries)
        return conditions.current(self._sources.build_command or "") if has_commits else {}
