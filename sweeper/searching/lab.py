"""Measures pairs of builds for a search. Each step is a sweep in a folder of its own, so a search resumes by replay."""

import json
import math
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ..analysis import judging, pairing
from ..analysis.comparison import Comparison, compare_sides
from ..analysis.rules import Rules
from ..analysis.verdicts import Change
from ..base.errors import SweeperError, UsageError
from ..base.options import SourceOptions
from ..builds.git.steps import BuildFailed
from ..builds.sources import Sources
from ..hosts.fleet import Fleet
from ..planning import variants
from ..planning.plan import Plan
from ..planning.rounds import Rounds
from ..results import metrics, model, store
from ..results.model import Gating, Results
from ..running.outdir import REPORT_FILE, OutDir
from ..running.preflight import UnfitBuild
from ..running.progress import Progress
from ..running.sweep import Sweep
from .folder import STEPS
from .search import Unmeasurable

SKIPPED_FILE = "skipped.json"


class Entry(NamedTuple):
    """One of the builds that are searched."""

    name: str  # A commit's whole hash, or a build's label.
    label: str
    source: str
    subject: str | None = None

    @property
    def reference(self) -> str:
        return f"{self.label}={self.source}"


class Workplace(NamedTuple):
    fleet: Fleet
    folder: Path
    scratch: Path
    sources: SourceOptions
    progress: Progress


class SweepLab:
    def __init__(self, entries: list[Entry], plan: Plan, place: Workplace) -> None:
        """The plan is that of the two ends, and its budget the whole search's."""
        self.followed: Change | None = None
        self.confirmations: dict[tuple[int, int], Comparison] = {}
        self.spent_s = 0.0
        self._entries, self._plan, self._place = entries, plan, place
        self._variants = dict(zip((0, len(entries) - 1), plan.variants, strict=True))
        self._steps = 0

    @property
    def has_time(self) -> bool:
        return self._left_s > 0

    def compare_ends(self) -> Comparison:
        plan = replace(self._plan, profile=False)
        results = self._sweep(0, len(self._entries) - 1, plan)
        return compare_sides(results, results.gating)

    def probe(self, old: int, new: int) -> list[float]:
        plan = replace(self._following(None), rounds=Rounds([1]), profile=False)
        results = self._sweep(old, new, plan)
        return self.worsenings(compare_sides(results, results.gating))

    def confirm(self, old: int, new: int, least: float) -> tuple[list[float], bool | None]:
        results = self._sweep(old, new, self._following(-100 * math.expm1(-least)))
        compared = self.confirmations[old, new] = compare_sides(results, results.gating)
        is_cut_short = compared.verdict == "inconclusive"
        if is_cut_short:
            self.spent_s += self._left_s
        return self.worsenings(compared), None if is_cut_short else compared.verdict == "regressed"

    def worsenings(self, compared: Comparison) -> list[float]:
        """Of the metric that is followed, in each round."""
        assert self.followed
        tier, name, sides = (
            self.followed.tier,
            self.followed.metric,
            (compared.baseline_results, compared.candidate_results),
        )
        rounds = pairing.rounds(*sides).get(tier) or list(
            zip(*(model.ok_trials(side, tier) for side in sides), strict=False)
        )
        worse, least = metrics.worse_sign(self.followed.better), metrics.describe(name).resolution or 1e-9
        pairs = list(zip(*pairing.values(rounds, name), strict=False))
        if not pairs:
            raise SweeperError(f"{compared.baseline} and {compared.candidate} did not both measure {name}")
        return [worse * math.log(max(after, least) / max(before, least)) for before, after in pairs]

    @property
    def _left_s(self) -> float:
        return (self._plan.rounds.budget_s or 0) - self.spent_s

    def _following(self, threshold_pct: float | None) -> Plan:
        assert self.followed
        gating = Gating(
            gates=[self.followed.metric], threshold_pct=threshold_pct or self.followed.threshold_pct, open_ended=True
        )
        return replace(self._plan, tiers=[self.followed.tier], gating=gating)

    def _sweep(self, old: int, new: int, plan: Plan) -> Results:
        self._steps += 1
        folder = self._place.folder / STEPS / f"{self._steps:03}-builds-{old + 1}-{new + 1}"
        if (folder / SKIPPED_FILE).exists():
            raise Unmeasurable(*json.loads((folder / SKIPPED_FILE).read_text()))
        try:
            results = self._finished(folder, plan) or self._run(old, new, plan, folder)
            self.spent_s += sum(trial.duration_s or 0 for trial in results.trials + results.profiled)
            self._require_no_failure(results, old, new)
        except Unmeasurable as failure:
            reason = self._place.progress.redactor.text(failure.reason)
            if failure.build in (0, len(self._entries) - 1):
                if folder.exists():  # Its logs stay, and --resume tries the step afresh.
                    folder.rename(tempfile.mkdtemp(prefix=f"{folder.name}-failed-", dir=folder.parent))
                raise SweeperError(f"{self._entries[failure.build].label} cannot be measured: {reason}") from None
            self._place.progress.say(f"skipping {self._entries[failure.build].label}: {reason}")
            if isinstance(failure.__cause__, UsageError | UnfitBuild | BuildFailed | None):  # A download may yet work.
                folder.mkdir(parents=True, exist_ok=True)
                store.write_atomically(folder / SKIPPED_FILE, json.dumps([failure.build, reason]).encode())
            raise Unmeasurable(failure.build, reason) from None
        return results

    def _finished(self, folder: Path, plan: Plan) -> Results | None:
        """A step that the budget cut short is not finished, since the budget may be larger now."""
        results = store.load(folder) if (folder / REPORT_FILE).exists() else None
        is_open = results and plan.rounds.budget_s and compare_sides(results, results.gating).verdict == "inconclusive"
        return None if is_open else results

    def _run(self, old: int, new: int, plan: Plan, folder: Path) -> Results:
        pair, progress = [self._variant(old), self._variant(new)], self._place.progress
        rounds = plan.rounds._replace(budget_s=plan.rounds.budget_s and max(1, self._left_s))
        plan = replace(
            plan, variants=pair, roles={pair[0].label: "baseline", pair[1].label: "candidate"}, rounds=rounds
        )
        progress.say(f"comparing {pair[1].label} with {pair[0].label}")
        out = OutDir(folder, (folder / store.RESULTS_FILE).exists(), progress.redactor)
        try:
            with out.owned(0, progress.say):
                Sweep(plan, self._place.fleet, out, progress).run()
        except UnfitBuild as error:
            raise Unmeasurable(old if new == len(self._entries) - 1 and old else new, str(error)) from error
        results = progress.redactor.results(out.results)
        if all(trial.status == "ok" for trial in results.trials):
            out.save_report(judging.of_results(results, Rules()))
        return results

    def _variant(self, build: int) -> variants.Variant:
        if build not in self._variants:
            plan, reference, scratch = (
                self._plan,
                self._entries[build].reference,
                self._place.scratch / f"entry-{build}",
            )
            scratch.mkdir()
            try:
                sources = Sources([reference], [plan.scheduler], self._place.sources, scratch, self._place.progress.say)
                wanted = [variants.Requested(reference, plan.variants[0].settings)]
                (self._variants[build],) = variants.make(wanted, sources, plan.scheduler, plan.scenario, plan.resource)
            except SweeperError as error:
                raise Unmeasurable(build, str(error)) from error
        return self._variants[build]

    def _require_no_failure(self, results: Results, old: int, new: int) -> None:
        for trial in results.trials:
            if trial.host_fault or trial.status == "skipped":
                raise SweeperError(str(trial.reason))
            if trial.status == "failed":
                raise Unmeasurable(old if trial.build == self._entries[old].label else new, str(trial.reason))
