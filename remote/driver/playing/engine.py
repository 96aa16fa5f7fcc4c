import contextlib
import functools
import os
import threading
import time

from ... import clock
from ...calls import persist
from ...clients.base import CallFailed, Client
from ...clock import now
from ...protocol import PROBE_FILES
from ...spec import Phase, Spec, TrialFailed
from ..ledger import Job, Ledger, PlayedPhase, Reached
from ..probes import PROBES
from ..transports import Transports
from .actions import Actions
from .milestones import Wait
from .observer import Observer
from .queries import Queries
from .turns import Turns
from .window import ProfiledWindow

LAST_LISTING_S, ACCOUNTING_PATIENCE_S = 2, 120


class Engine:
    """The engine plays the phases that give a trial's totals."""

    def __init__(self, spec: Spec, client: Client) -> None:
        self._spec, self._client = spec, client
        self._ledger = Ledger([Job(each.of_job(index), index) for each in spec.classes for index in range(each.count)])
        self._observer = Observer(spec, client, self._ledger)
        self._transports = Transports(client)
        self._ledger.obstacle, self._ledger.tick_s = self._transports.obstacle, client.tick_s
        self._queries = Queries(self._transports.at_once.query, self._ledger)
        self._turns = Turns(spec, self._observer, self._queries)
        self._actions = Actions(client, self._observer, self._ledger, self._turns, self._transports)
        self._window = ProfiledWindow(client)

    def play(self) -> Ledger:
        self._turns.end_turn(not self._spec.phases[0].held)  # This waits until the other clusters are ready too.
        self._start_watching()
        try:
            for phase in self._spec.phases:
                if jobs := [job for job in self._ledger.jobs if job.job_class.name in phase.classes]:
                    with self._window.around(phase.name):
                        self._play(phase, jobs)
        finally:
            self._queries.ask_at({})
        self._queries.wait_for_answers()
        self._await_accounting()
        self._stop_watching()
        self._turns.end_turn()
        self._transports.close()
        self._account()
        return self.known_so_far()

    def _await_accounting(self) -> None:
        """Records reach the database some time after the jobs end, and what that costs belongs to the trial."""
        began = moved = now()
        wanted, most = len(self._ledger.jobs), 0
        while (known := persist(self._client.accounted_jobs)) is not None:
            self._ledger.accounting_lag_s = now() - began
            if known >= wanted:
                return
            if known > most:
                most, moved = known, now()
            elif now() - moved > ACCOUNTING_PATIENCE_S:
                raise TrialFailed(
                    f"accounting has the end of only {known:,} of {wanted:,} jobs, and is getting no more"
                )
            self._observer.announce("waiting for accounting", wanted, functools.partial(int, most))
            time.sleep(max(0.2, wanted / 5000))

    def _start_watching(self) -> None:
        probes = self._ledger.probes = [kind(self._client) for kind in PROBES]
        for probe in probes:
            probe.prepare()
        self._observer.start()
        for probe in probes:
            probe.start()
        self._turns.running_probes = probes

    def _stop_watching(self) -> None:
        self._turns.running_probes = []
        for probe in reversed(self._ledger.probes):
            probe.stop()
        self._observer.stop()
        os.makedirs(self._spec.path(PROBE_FILES), exist_ok=True)
        for probe in self._ledger.probes:
            for name, content in probe.finish().items():
                with open(self._spec.path(f"{PROBE_FILES}/{name}"), "wb") as file:
                    file.write(content)

    def known_so_far(self) -> Ledger:
        """This asks neither the clock nor the scheduler, so a signal handler may call it for a failed trial."""
        self._ledger.gaps = clock.gaps
        for job in self._ledger.jobs:
            job.record = self._observer.records.get(job.id)
        return self._ledger

    def list_once_more(self) -> None:
        """The wait is brief, since it may be the scheduler's silence that failed the trial."""

        def list_jobs() -> None:
            with contextlib.suppress(CallFailed):
                self._observer.list_jobs()

        listing = threading.Thread(target=list_jobs, daemon=True)
        listing.start()
        listing.join(LAST_LISTING_S)

    def _play(self, phase: Phase, jobs: list[Job]) -> None:
        if self._ledger.phases:
            self._turns.give_way(next_is_long=not phase.held)
        self._queries.ask_at(phase.queries)
        if phase.action == "release":
            self._client.confirm_held([job.id for job in jobs])
        for probe in self._ledger.probes:
            probe.phase_begins(phase)
        began, cpu_before = now(), time.process_time()
        self._actions.fire(phase, jobs)
        acted = now()
        if acted - began > 0.2:
            share = (time.process_time() - cpu_before) / (acted - began)
            self._ledger.busiest_share = max(self._ledger.busiest_share, share)
        reached = self._reach_milestones(phase, jobs, began, acted)
        self._ledger.phases.append(PlayedPhase(phase.name, phase.classes, began, acted, reached))
        for probe in self._ledger.probes:
            probe.phase_ended(phase)
        print(f"{phase.name}: {len(jobs)} jobs, {now() - began:.3f} s", flush=True)

    def _reach_milestones(self, phase: Phase, jobs: list[Job], began: float, acted: float) -> list[Reached]:
        self._actions.name_tasks()
        reached = []
        for milestone in phase.milestones:
            if milestone.until in ("accepted", "released"):
                reached.append(Reached(milestone.name, milestone.until, acted, acted, len(jobs)))
            else:
                wait = Wait(self._client, self._observer, self._ledger, milestone, jobs)
                reached.append(wait.until_reached(since=began))
        return reached

    def _account(self) -> None:
        """Every job must have been accepted, and only once."""
        jobs, records = self._ledger.jobs, self._observer.records
        distinct = {job.id for job in jobs}
        if len(distinct) != len(jobs) or len(records) != len(jobs):
            raise TrialFailed(
                f"{len(jobs)} jobs were submitted, with {len(distinct)} distinct ids, "
                f"but the scheduler knows {len(records)} named {self._spec.job_name}"
            )
