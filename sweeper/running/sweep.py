"""The trial loop: for each tier a fresh cluster, the script, the results, and a clean host again."""

import contextlib
import shlex
import time
from datetime import UTC, datetime
from typing import Any

from ..base import interrupts
from ..base.errors import ConnectionLost, SweeperError, UsageError
from ..base.options import HostOptions
from ..hosts import fleet as fleets
from ..hosts.host import Host
from ..planning.plan import Plan
from ..results import model
from ..results.model import Trial
from ..scenarios import sizing
from . import preflight, schedule
from .cluster import Cluster, TrialFailure
from .outdir import OutDir
from .progress import Progress, duration
from .schedule import Slot
from .trial import Measurement

# A trial that loses its connection is run again, from a fresh cluster, this many times.
RERUNS = 2


def run(plan: Plan, hosts: HostOptions, yes: bool, out: OutDir, progress: Progress, command: str | None) -> None:
    """Whatever this raises, `out.results` holds the trials that finished."""
    out.require_same_plan(plan.fingerprint)
    if plan.mode == "existing" and not yes:
        preflight.confirm_existing(plan, hosts)
    with contextlib.closing(progress), fleets.assemble(hosts, progress.say, plan.scheduler.most_hosts) as fleet:
        out.begin(preflight.prepare(plan, fleet, progress, command))
        with interrupts.deferred():
            try:
                Sweep(plan, fleet, out, progress).run()
            except UsageError:
                if not out.results.trials:
                    out.give_up()
                raise
            finally:
                fleet.close()


class Sweep:
    def __init__(self, plan: Plan, fleet: fleets.Fleet, out: OutDir, progress: Progress) -> None:
        self._plan, self._fleet, self._out, self._progress = plan, fleet, out, progress
        self._skip_reason = sizing.unmet_requirement(plan.scenario, preflight.nodes(plan, fleet))
        self._workloads = {} if self._skip_reason else preflight.workloads(plan, fleet)
        self._clusters: dict[int, Cluster] = {}  # By variant. They outlive a trial only with --warm.

    def run(self) -> None:
        tiers, rounds_done = self._plan.tiers, 0
        for rounds in self._plan.checkpoints:
            if rounds_done:
                tiers = self._undecided(tiers, rounds_done)
            have = {
                (trial.tier, trial.round, trial.build) for trial in self._out.results.trials if trial.status != "failed"
            }
            slots = schedule.slots(tiers, range(rounds_done + 1, rounds + 1), len(self._plan.variants))
            slots = [
                slot for slot in slots if (slot.tier, slot.round, self._plan.variants[slot.variant].label) not in have
            ]
            for position, slot in enumerate(slots):
                self._announce(slot, slots[position:])
                if self._run_slot(slot).status == "failed" and (
                    self._fleet.kept or not self._plan.on_failure.keep_going
                ):
                    return
            rounds_done = rounds

    def _undecided(self, tiers: list[int], rounds: int) -> list[int]:
        from ..analysis.comparison import undecided_tiers

        results = self._out.results
        so_far = results.model_copy(update={"trials": [trial for trial in results.trials if trial.round <= rounds]})
        return [tier for tier in undecided_tiers(so_far) if tier in tiers]

    def _announce(self, slot: Slot, remaining: list[Slot]) -> None:
        trials = self._out.results.trials
        title = (
            f"[{len(trials) + 1}/{len(trials) + len(remaining)}] {self._plan.variants[slot.variant].label}, "
            f"tier {slot.tier:,}"
        )
        self._progress.begin_trial(title, schedule.time_left_s(trials, remaining))

    def _run_slot(self, slot: Slot) -> Trial:
        for _ in range(RERUNS):
            try:
                return self._run_trial(slot, may_rerun=True)
            except ConnectionLost as error:
                self._progress.say(f"{error}; reconnecting, to run the trial again")
        return self._run_trial(slot, may_rerun=False)

    def _run_trial(self, slot: Slot, may_rerun: bool) -> Trial:
        interrupts.check()
        began, label = time.monotonic(), self._plan.variants[slot.variant].label
        fields: dict[str, Any] = {"build": label, "tier": slot.tier, "round": slot.round, "started": datetime.now(UTC)}
        if self._skip_reason:
            return self._record(Trial(**fields, status="skipped", reason=self._skip_reason), {}, slot)
        measurement = None
        try:
            measurement = self._set_up(slot)
            fields["load"] = self._fleet.each(lambda host: round(host.session.call("load"), 2))
            try:
                if slot.variant not in self._clusters:
                    self._start(measurement.cluster, slot)
            finally:
                measurement.promise_after_commands()
            metrics, timeline = measurement.run()
            offsets = [round(offset, 4) for offset in measurement.offsets]
            fields |= {"status": "ok", "metrics": metrics, "timeline": timeline, "clock_offsets_s": offsets}
        except KeyboardInterrupt:
            self._progress.say("interrupted: fetching the logs and removing the cluster")
            fields["status"] = "interrupted"
        except TrialFailure as failure:
            fields |= {"status": "failed", "reason": str(failure), "log_tail": failure.log_tail or None}
            fields["host_fault"] = failure.host_fault
        except SweeperError as error:
            if isinstance(error, UsageError) or (isinstance(error, ConnectionLost) and may_rerun):
                raise
            fields |= {"status": "failed", "reason": str(error), "host_fault": True}
        files = measurement.files() if measurement else {}
        if fields["status"] == "failed" and self._plan.on_failure.keep_cluster and self._fleet.is_whole and measurement:
            self._keep(measurement.cluster)
        else:
            self._end_trial(stop_cluster=fields["status"] != "ok" or self._plan.mode != "warm")
        trial = self._record(Trial(**fields, duration_s=round(time.monotonic() - began, 3)), files, slot)
        if trial.status == "interrupted":
            raise KeyboardInterrupt
        return trial

    def _set_up(self, slot: Slot) -> Measurement:
        if not self._fleet.is_whole:
            self._end_trial(stop_cluster=True)  # A host that was lost took its part of every cluster with it.
            self._fleet.reconnect()
        variant, workload = self._plan.variants[slot.variant], self._workloads[slot.tier]
        cluster = self._clusters.get(slot.variant) or Cluster(self._plan, self._fleet, variant, self._progress)
        is_first = not self._out.results.trials
        return Measurement(self._plan, self._fleet, cluster, self._progress, slot.tier, workload, is_first)

    def _start(self, cluster: Cluster, slot: Slot) -> None:
        self._progress.show("starting the cluster")
        workload = self._workloads[slot.tier]
        served = (
            list(self._workloads.values()) * self._plan.checkpoints[-1] if self._plan.mode == "warm" else [workload]
        )
        version = self._out.results.builds[slot.variant].version or ""
        cluster.start(workload, sum(each.jobs for each in served), sum(each.timeout_s for each in served), version)
        self._clusters[slot.variant] = cluster

    def _end_trial(self, stop_cluster: bool) -> None:
        def end(host: Host) -> list[str]:
            try:
                problems: list[str] = host.session.call("teardown" if stop_cluster else "end_trial")
            except ConnectionLost:
                return []  # Its agent cleans up by itself.
            return [f"{host.name}: {problem}" for problem in problems]

        if stop_cluster:
            self._clusters.clear()
        for problems in self._fleet.each(end):
            for problem in problems:
                self._progress.say(f"warning: {problem}")
                self._out.warn(problem)

    def _keep(self, cluster: Cluster) -> None:
        minutes, first = self._plan.on_failure.keep_cluster or 0, self._fleet.hosts[0]
        self._fleet.each(lambda host: host.session.call("keep", seconds=minutes * 60))
        self._fleet.kept = True
        login = (
            f"ssh -p {first.target.port} {first.target.user}@{first.name.partition(':')[0]}, then "
            if self._fleet.options.hosts
            else ""
        )
        self._progress.say(
            f"The cluster stays up for {duration(minutes * 60)}, or until `sweeper clean`. "
            f"To reach it: {login}. {shlex.quote(cluster.path(first, 'env.sh'))}"
        )

    def _record(self, trial: Trial, files: dict[str, bytes], slot: Slot) -> Trial:
        self._progress.end_trial(_outcome(trial))
        self._out.add(trial, files)
        return trial


def _outcome(trial: model.Trial) -> str:
    if trial.status != "ok":
        return "\n".join(filter(None, [": ".join(filter(None, [trial.status, trial.reason])), trial.log_tail]))
    rate = trial.metrics.get("E2E_TPUT_JPS")
    return f"ok in {duration(trial.duration_s or 0)}" + (f", {rate:,.1f} jobs/s end to end" if rate else "")
