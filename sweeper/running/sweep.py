"""Runs the rounds that the schedule asks for, and then the profiled ones."""

import contextlib
import functools
import time
from datetime import UTC, datetime

from ..analysis import replays
from ..analysis.comparing import ranking
from ..base import interrupts
from ..base.errors import ConnectionLost, SweeperError, UsageError
from ..hosts.fleet import Fleet
from ..planning.plan import Plan
from ..report.documents.advice import against_lag
from ..report.documents.answer import standing
from ..report.numbers import duration
from ..results import model
from ..results.model import Trial
from ..scenarios import sizing
from . import lifecycle, profiling, schedule
from .checks import preflight
from .checks.in_force import SettingsCheck
from .clusters.cluster import Cluster
from .clusters.deployed import Fresh, Warm
from .clusters.existing import Existing
from .loads.scenario import ScenarioLoad
from .loads.script import ScriptLoad
from .output.outdir import OutDir
from .progress import Progress
from .schedule import Slot
from .trial import Assignment, LiveTrial

# A trial that loses its connection is run again, from a fresh cluster, this many times.
RERUNS = 2
CLUSTERS: dict[model.Mode, type[Cluster]] = {"fresh": Fresh, "warm": Warm, "existing": Existing}


class Sweep:
    def __init__(
        self, plan: Plan, fleet: Fleet, out: OutDir, progress: Progress, settings_check: SettingsCheck | None = None
    ) -> None:
        """A search passes its own check of the settings, since its variants may be in different sweeps."""
        self._settings_check = settings_check or SettingsCheck(plan)
        self._plan, self._fleet, self._out, self._progress = plan, fleet, out, progress
        self._new_cluster = functools.partial(CLUSTERS[plan.mode], plan, fleet=fleet, progress=progress)
        self._load_kind = ScenarioLoad if plan.script is None else ScriptLoad
        self._skip_reason = sizing.unmet_requirement(plan.scenario, preflight.nodes(plan, fleet))
        self._workloads = {} if self._skip_reason else preflight.workloads(plan, fleet)
        self._clusters: dict[int, Cluster] = {}  # Each variant has its latest here.
        self._at_once = 1  # This many clusters take turns.
        self._given_up: set[int] = set()
        self._said_once: set[str] = set()  # Each kind of estimate warns once.

    def run(self, command: str | None = None) -> None:
        """Whatever this raises, the output folder holds the trials that finished."""
        results, self._at_once = preflight.prepare(self._plan, self._fleet, self._progress, command)
        self._out.begin(results)
        try:
            with interrupts.deferred(), contextlib.closing(self._progress), contextlib.ExitStack() as stack:
                stack.callback(self._end_clusters)
                if self._run_rounds():
                    self._profile()
        except UsageError:
            if not self._out.results.trials:
                self._out.give_up()
            raise

    def _run_rounds(self) -> bool:
        """Returns False if a failure stopped them."""
        rounds, has_paths = self._plan.rounds, bool(self._plan.scenario.paths) and self._plan.only_paths is None
        for batch in schedule.batches(rounds, lambda: self._out.results, self._at_once, self._given_up, has_paths):
            for position, planned in enumerate(batch):
                if slot := planned.without(self._given_up):
                    slot = slot._replace(paths=self._plan.only_paths) if slot.paths is None else slot
                    if slot.round <= rounds.fewest:
                        self._warn_of_the_budget()
                    self._announce(slot, batch[position:])
                    if not self._goes_on_after(slot, self._run_slot(slot)):
                        return False
                    self._say_standing(slot)
                    self._warn_of_lag(slot.tier)
        return True

    def _goes_on_after(self, slot: Slot, trials: list[Trial]) -> bool:
        """A candidate's own failure ends only its own rounds."""
        failed = {at: trial for at, trial in zip(slot.variants, trials, strict=True) if trial.status == "failed"}
        if not failed or self._fleet.kept or self._plan.on_failure.keep_going:
            return not self._fleet.kept
        self._given_up.update(failed)
        is_of_all = schedule.BASELINE in failed or any(trial.host_fault for trial in failed.values())
        return not is_of_all and len(self._given_up) < len(self._plan.variants) - 1

    def _profile(self) -> None:
        """Whatever goes wrong here leaves the verdict and the exit code as they were."""
        try:
            while chosen := profiling.next_round(self._plan, self._out.results):
                if chosen.focus.gate and chosen.number == 1:
                    self._progress.say("the verdict is regressed; a few more rounds look for the cause")
                self._profile_round(self._within_reach(chosen))
        except SweeperError as error:
            self._progress.warn(f"No profile was taken: {error}")
            self._out.warn(self._progress.warnings)

    def _within_reach(self, chosen: profiling.Round) -> profiling.Round:
        """Waits can be sampled without perf."""
        if not chosen.focus.role:
            return chosen
        hosts = self._fleet.hosts[:1] if chosen.focus.role == "controller" else self._fleet.hosts
        if not (obstacle := next(filter(None, (profiling.obstacle(self._plan, host) for host in hosts)), None)):
            return chosen
        if not chosen.focus.waits:
            raise SweeperError(obstacle)
        self._progress.warn(f"CPU time could not be sampled: {obstacle}")
        return chosen._replace(focus=chosen.focus.model_copy(update={"role": None}))

    def _profile_round(self, chosen: profiling.Round) -> None:
        """Waits are sampled with the sides apart, so that no pause between turns is taken for one."""
        at_once = 2 if self._out.results.setup.turns and not chosen.focus.waits else 1
        for slot in schedule.slots(chosen.tier, chosen.number, chosen.variants, at_once):
            whose = "" if slot.in_turns else f"{self._plan.variants[slot.variants[0]].label}, "
            self._progress.begin_trial(f"[profile {chosen.number}] {whose}tier {chosen.tier:,}", None, slot.in_turns)
            for trial in self._run_slot(
                slot._replace(profiled=chosen, paths=frozenset(filter(None, [chosen.focus.path])))
            ):
                if trial.status != "ok":
                    raise SweeperError(trial.reason)

    def _say_standing(self, slot: Slot) -> None:
        results, labels = self._out.results, [variant.label for variant in self._plan.variants]
        finished = {trial.build for trial in model.ok_trials(results, slot.tier) if trial.round == slot.round}
        if labels[schedule.BASELINE] not in finished or len(finished) < 2:
            return
        for label, compared in ranking.of_sweep(results).items():
            if label in finished and (labels.index(label) in slot.variants or slot.variants == (schedule.BASELINE,)):
                text = standing(compared, slot.tier)
                self._progress.say(f"{label}, {text}" if len(labels) > 2 else text)

    def _warn_of_lag(self, tier: int) -> None:
        """The user hears of it after the first round, while starting again still saves time."""
        results = self._out.results
        sides = [model.of_build(results, label) for label in model.labels(results)]
        if replays.fell_behind(tier, *sides) and "lag" not in self._said_once:
            self._said_once.add("lag")
            lag_pct = max(replays.lag_pct(side, tier) for side in sides)
            self._progress.say(
                f"warning: The host fell behind the replay, and lengthened the jobs by {lag_pct:.0f}%. "
                f"If that goes on, the waits get no verdict. To avoid that, {''.join(against_lag(results))}"
            )

    def _warn_of_the_budget(self) -> None:
        """The warning is not stored with the results, since it is of no use once the sweep has ended."""
        plan, trials = self._plan, self._out.results.trials
        remaining = schedule.first_rounds(self._out.results, plan.rounds.fewest, self._at_once)
        basis, needed_s = "The estimate is from the trials so far.", schedule.time_left_s(trials, remaining)
        if needed_s is None:
            basis = "The estimate is rough."
            needed_s = sum(schedule.rough_trial_s(plan, slot.tier) * len(slot.variants) for slot in remaining)
        warning = schedule.over_budget(plan, needed_s, sum(trial.duration_s or 0 for trial in trials))
        if warning and basis not in self._said_once:
            self._said_once.add(basis)
            self._progress.say(f"warning: {warning} {basis}")

    def _announce(self, slot: Slot, remaining: list[Slot]) -> None:
        trials = self._out.results.trials
        if self._out.results.setup.turns:
            title = f"[round {slot.round}] tier {slot.tier:,}"
        else:
            label = self._plan.variants[slot.variants[0]].label
            title = f"[{len(trials) + 1}/{len(trials) + len(remaining)}] {label}, tier {slot.tier:,}"
        left_s = None if self._plan.rounds.is_open_ended else schedule.time_left_s(trials, remaining)
        self._progress.begin_trial(title, left_s, slot.in_turns)

    def _run_slot(self, slot: Slot, reruns: int = RERUNS) -> list[Trial]:
        interrupts.check()
        if self._skip_reason:
            skipped = Trial(build="", tier=slot.tier, round=slot.round, status="skipped", reason=self._skip_reason)
            labels = [self._plan.variants[at].label for at in slot.variants]
            trials = [skipped.model_copy(update={"build": label, "started": datetime.now(UTC)}) for label in labels]
            return self._record(slot, trials, [{}] * len(trials))
        live = [self._prepare(slot, variant, may_rerun=reruns > 0) for variant in slot.variants]
        try:
            trials = lifecycle.run(live)
        except ConnectionLost as error:
            interrupts.check()
            self._progress.say(f"{error}; reconnecting, to run the trial again")
            return self._run_slot(slot, reruns - 1)
        self._clean_up(slot, dict(zip(live, self._record(slot, trials, [each.files for each in live]), strict=True)))
        if any(trial.status == "interrupted" for trial in trials):
            raise KeyboardInterrupt
        return trials

    def _clean_up(self, slot: Slot, live: dict[LiveTrial, Trial]) -> None:
        """A failed trial goes last, since its cluster may be kept, and with it all that is still up."""
        began = time.monotonic()
        for trial in sorted(live, key=lambda trial: not trial.is_ok):
            self._out.add_files(live[trial], trial.clean_up())
        self._out.warn(self._progress.warnings)
        if not slot.profiled:
            self._out.add_teardown(len(live), time.monotonic() - began)

    def _prepare(self, slot: Slot, variant: int, may_rerun: bool) -> LiveTrial:
        results = self._out.results
        task = Assignment(
            slot,
            self._workloads,
            version=results.builds[variant].version or "",
            is_first=not results.trials,
            settings_check=self._settings_check,
            may_rerun=may_rerun,
        )
        return LiveTrial(task, self._cluster(variant), self._load_kind)

    def _cluster(self, variant: int) -> Cluster:
        if not self._fleet.is_whole:
            self._end_clusters()  # A host that was lost took its part of every cluster with it.
        if variant not in self._clusters or not self._clusters[variant].is_up:
            if earlier := self._clusters.get(variant):
                earlier.end()  # It may have been cut off while it started.
            self._clusters[variant] = self._new_cluster(self._plan.variants[variant])
        return self._clusters[variant]

    def _end_clusters(self) -> None:
        with contextlib.ExitStack() as stack:
            for cluster in self._clusters.values():
                stack.callback(cluster.end)

    def _record(self, slot: Slot, trials: list[Trial], files: list[dict[str, bytes]]) -> list[Trial]:
        """A profiled trial is kept only if it and its partner are whole."""
        self._progress.end_trial(
            [f"{each.build} {_outcome(each)}" if len(trials) > 1 else _outcome(each) for each in trials]
        )
        self._out.warn(self._progress.warnings)
        if slot.profiled and any(trial.status != "ok" for trial in trials):
            return trials
        return self._out.add(trials, files)


def _outcome(trial: model.Trial) -> str:
    if trial.status != "ok":
        return "\n".join(filter(None, [": ".join(filter(None, [trial.status, trial.reason])), trial.log_tail]))
    rate = trial.metrics.get("E2E_TPUT_JPS")
    return f"ok in {duration(trial.duration_s or 0)}" + (f", {rate:,.1f} jobs/s end to end" if rate else "")
