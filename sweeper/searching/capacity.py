import math
from dataclasses import replace

from ..analysis import setups
from ..analysis.searches import capacity
from ..analysis.searches.capacity import Capacity, Probe
from ..base.errors import SweeperError, UsageError
from ..base.options import ignored_by
from ..base.values import LARGEST_TIER, parse_duration
from ..planning.plan import Plan
from ..planning.rounds import Rounds
from ..planning.settings import Settings
from ..report.documents.capacity import outcome
from ..results.model import Gating
from ..running import entry
from ..running.checks import preflight
from ..running.progress import Progress
from ..scenarios.model import JobClass, Milestone, Phase, Scenario
from .folder import Searched, SearchFolder
from .steps import Steps

DEFAULT_MAX_WAIT_S = 5
FIRST_JPS = 16
# Arrivals last this long, or this many times the job's length or the allowed wait, so that a backlog has time to show.
SHORTEST_PROBE_S, PROBE_FACTOR = 30, 6
FEWEST_JOBS = 10


def run(settings: Settings, max_wait: float | str | None, progress: Progress) -> Searched[Capacity]:
    max_wait_s = _parse_max_wait(DEFAULT_MAX_WAIT_S if max_wait is None else max_wait)
    if settings.existing:
        raise UsageError("capacity loads a cluster until it gives out, so it cannot be used with --existing")
    settings = settings.without(ignored_by("capacity")).model_copy(update={"tiers": [FEWEST_JOBS], "apart": True})
    folder = SearchFolder(settings, "capacity", progress)
    with folder.owned(settings.wait, progress.say), entry.planned(settings, progress) as plan:
        if plan.script:
            raise UsageError(f"capacity cannot measure {plan.scheduler.name}, whose load is a script")
        plan.scheduler.options = plan.scheduler.options.model_copy(update={"seeks_capacity": True})
        own = {"max_wait": f"{max_wait_s:g}", setups.CLIENT: setups.KEPT_OPEN}
        with folder.steps(plan, plan.fingerprint | own) as steps:
            search, stopped_by = _Search(plan, max_wait_s, steps), None
            try:
                search.run()
            except (SweeperError, KeyboardInterrupt) as error:
                if not any(search.probes):
                    raise
                stopped_by = error
        return folder.save(search.found(), stopped_by)


def _is_broken(probes: list[Probe]) -> bool:
    return len(probes) > 1 and all(probe.failure for probe in probes)


def _parse_max_wait(max_wait: float | str) -> float:
    try:
        return parse_duration(f"{max_wait}s" if str(max_wait)[-1:].isdigit() else max_wait)
    except ValueError:
        raise UsageError(f"--max-wait: '{max_wait}' should be a time above zero, as in 5, 0.5s or 2m") from None


class _Search:
    def __init__(self, plan: Plan, max_wait_s: float, steps: Steps) -> None:
        self.probes: list[list[Probe]] = [[] for _ in plan.variants]
        self._plan, self._max_wait_s, self._steps, self._progress = plan, max_wait_s, steps, steps.progress
        self._length_s = max(SHORTEST_PROBE_S, PROBE_FACTOR * max(plan.load.sleep, max_wait_s))
        slots = sum(node.cpus for node in preflight.nodes(plan, steps.fleet))
        self._first_jps = min(FIRST_JPS, slots / plan.load.sleep / 2) if plan.load.sleep else FIRST_JPS
        self._warnings: list[str] = []
        self._kept_open, self._step_prefix = True, ""

    def run(self) -> None:
        """The variants alternate, so that a machine that drifts favours none."""
        variants = range(len(self.probes))
        while any(map(self._next_rate, variants)):
            for at in variants:
                if rate := self._next_rate(at):
                    self._probe(at, rate)
        for variant, probes in zip(self._plan.variants, self.probes, strict=True):
            if _is_broken(probes):
                raise SweeperError(f"{variant.label} could not be measured: {probes[-1].failure}")

    def found(self) -> Capacity:
        rates = [
            capacity.rate_of(self._progress.redactor.text(variant.label), self.probes[at], not self._next_rate(at))
            for at, variant in enumerate(self._plan.variants)
        ]
        return capacity.of_variants(rates, self._max_wait_s, self._warnings, self._kept_open)

    def _next_rate(self, at: int) -> float | None:
        if _is_broken(self.probes[at]):
            return None
        return capacity.next_rate(self.probes[at], self._first_jps, LARGEST_TIER / self._length_s)

    def _probe(self, at: int, rate_jps: float) -> None:
        name = f"{self._step_prefix}{at + 1:02}-{len(self.probes[at]) + 1:02}-at-{rate_jps:g}"
        label = self._plan.variants[at].label
        title = f"{label}: trying {rate_jps:g} jobs a second"
        results = self._steps.measure(name, title, self._plan_of(at, rate_jps), is_settled=lambda _: True)
        trial = results.trials[-1]
        if trial.host_fault:
            raise SweeperError(str(trial.reason))
        self._warnings += results.warnings
        probe = capacity.judge(trial, rate_jps, self._max_wait_s)
        self._progress.say(f"{label}: {rate_jps:g} jobs a second: {outcome(probe, self._max_wait_s)}")
        if trial.metrics.get("KEPT_OPEN") == 0:
            self._fall_back()
        self.probes[at].append(probe)

    def _fall_back(self) -> None:
        """The client changes what a cluster sustains, so if one probe needs a process a job, all of them get one."""
        self._kept_open = False
        if any(self.probes):
            self._progress.say("the search begins again, with a process a job for every variant")
            self.probes, self._step_prefix = [[] for _ in self.probes], "again-"

    def _plan_of(self, at: int, rate_jps: float) -> Plan:
        arrive = Phase(name="arrive", action="submit", milestones=[Milestone(name="finished", until="finished")])
        return replace(
            self._plan,
            variants=[self._plan.variants[at]],
            tiers=[max(FEWEST_JOBS, math.ceil(rate_jps * self._length_s))],
            rounds=Rounds(1, 1),
            scenario_name=f"{rate_jps:g} arrivals a second",
            scenario=Scenario(classes={"job": JobClass(share=1, interval_s=1 / rate_jps)}, phases=[arrive]),
            scenario_sha256=f"{self._plan.scenario_sha256} at {rate_jps:g}",
            roles={},
            gating=Gating(),
            most_wait_s=self._max_wait_s,
            kept_open=self._kept_open,
        )
