import contextlib
import os
import threading
import time

from ... import clock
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

LAST_LISTING_S = 2


class Engine:
    def __init__(self, spec: Spec, client: Client) -> None:
        self._spec, self._client = spec, client
        self._ledger = Ledger([Job(each.of_job(index), index) for each in spec.classes for index in range(each.count)])
        self._observer = Observer(spec, client, self._ledger)
        self._transports = Transports(client)
        self._queries = Queries(self._transports.at_once.query, self._ledger)
        self._turns = Turns(spec, self._observer, self._queries, self._ledger)
        self._actions = Actions(client, self._observer, self._ledger, self._turns, self._transports)

    def play(self) -> Ledger:
        self._turns.give_way(not self._spec.phases[0].held)  # This waits until the other clusters are ready too.
        self._start_watching()
        try:
            for phase in self._spec.phases:
                if jobs := [job for job in self._ledger.jobs if job.job_class.name in phase.classes]:
                    self._play(phase, jobs)
        finally:
            self._queries.ask_at({})
        self._queries.wait_for_answers()
        self._stop_watching()
        self._transports.close()
        self._account()
        return self.known_so_far()

    def _start_watching(self) -> None:
        probes = self._ledger.probes = [kind(self._client) for kind in PROBES]
        for probe in probes:
            probe.prepare()
        self._observer.start()
        for probe in probes:
            probe.start()

    def _stop_watching(self) -> None:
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
        self._actions.name_tasks()
        reached = []
        for milestone in phase.milestones:
            if milestone.until in ("accepted", "released"):
                reached.append(Reached(milestone.name, milestone.until, acted, acted, len(jobs)))
            else:
                wait = Wait(self._client, self._observer, self._ledger, milestone, jobs)
                reached.append(wait.until_reached(since=began))
        self._ledger.phases.append(PlayedPhase(phase.name, phase.classes, began, acted, reached))
        for probe in self._ledger.probes:
            probe.phase_ended(phase)
        print(f"{phase.name}: {len(jobs)} jobs, {now() - began:.3f} s", flush=True)

    def _account(self) -> None:
        """Every job must have been accepted, and only once."""
        jobs, records = self._ledger.jobs, self._observer.records
        distinct = {job.id for job in jobs}
        if len(distinct) != len(jobs) or len(records) != len(jobs):
            raise TrialFailed(
                f"{len(jobs)} jobs were submitted, with {len(distinct)} distinct ids, "
                f"but the scheduler knows {len(records)} named {self._spec.job_name}"
            )
