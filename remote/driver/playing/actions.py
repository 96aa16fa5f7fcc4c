import bisect
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator

from ...calls import persist
from ...clients.base import CallFailed, Client, Outcome
from ...clock import now
from ...spec import Phase, TrialFailed
from ..ledger import Job, Ledger
from ..transports import Transports
from ..transports.base import Calls
from .milestones import timed_out
from .observer import Observer
from .turns import Turns

# After this many unanswered submits, the driver stops to find out what became of them.
MOST_IN_DOUBT = 64
RECONCILE_PATIENCE_S = 3


class Actions:
    def __init__(self, client: Client, observer: Observer, ledger: Ledger, turns: Turns, via: Transports) -> None:
        self._spec, self._client, self._observer, self._ledger = client.spec, client, observer, ledger
        self._turns, self._transports = turns, via
        self._in_doubt: list[tuple[Job, str]] = []
        self._unnamed: list[Job] = []  # These tasks of arrays were accepted, but only a listing tells their ids.
        self._is_hopeless = False
        self._tally = threading.Lock()

    def fire(self, phase: Phase, jobs: list[Job]) -> None:
        if phase.action != "wait":
            {"submit": self._submit, "release": self._release, "cancel": self._cancel}[phase.action](phase, jobs)
            self._ledger.held_classes.update(dict.fromkeys(phase.classes, phase.held))

    def _submit(self, phase: Phase, jobs: list[Job]) -> None:
        observer, began, before = self._observer, now(), self._observer.accepted
        observer.announce(phase.name, len(jobs), lambda: observer.accepted - before)
        tasks = {job: jobs[at : at + count] for at, job in enumerate(jobs) if (count := job.submits)}

        def submit(job: Job) -> str:
            return self._client.submit(job.job_class, job.index, phase.held)

        def start(job: Job, moment: float) -> None:
            for task in tasks[job]:
                task.submitted = moment

        def settle(job: Job, outcome: Outcome, moment: float) -> None:
            if isinstance(outcome, CallFailed):
                self._in_doubt += [(task, str(outcome)) for task in tasks[job]]
            else:
                self._note_ids(tasks[job], outcome)
            for task in tasks[job]:
                task.accepted = moment
            with self._tally:
                observer.accepted += len(tasks[job])
                if phase.held:
                    observer.held += len(tasks[job])

        scheduled = any(job.job_class.interval_s is not None for job in jobs)
        transport = self._transports.scheduled if scheduled else self._transports.at_once
        if scheduled:
            for job in jobs:
                job.planned = began + job.job_class.arrival_s(job.index)
        order = sorted(tasks, key=lambda job: job.planned or 0)
        remaining = _in_time(phase, order, len(jobs), lambda: observer.accepted - before)
        if self._spec.most_wait_s:
            remaining = self._until_hopeless(remaining, [job.planned or 0 for job in order], self._spec.most_wait_s)
        in_short_turns = phase.held and not scheduled and self._turns.can_give_way
        while not (order[-1].submitted or self._is_hopeless):
            batch = self._while_few_in_doubt(remaining)
            if in_short_turns:
                if order[0].submitted:
                    self._turns.give_way()
                batch = self._turns.one_turn_of(batch)
            transport.send(Calls("submit", batch, submit, start, settle, phase.held, scheduled))
            self._reconcile(len(jobs))
        if self._is_hopeless:
            for listed in (jobs, self._ledger.jobs):
                listed[:] = [job for job in listed if job.submitted]
        self._ledger.peak_in_queue = max(self._ledger.peak_in_queue, observer.held)  # Held jobs need no poll.

    def _until_hopeless(self, jobs: Iterator[Job], planned: list[float], most_wait_s: float) -> Iterator[Job]:
        for job in jobs:
            moment, started = self._observer.started_by
            self._is_hopeless = bisect.bisect(planned, moment - most_wait_s) - started > len(planned) / 20
            if self._is_hopeless:
                return
            yield job

    def _note_ids(self, tasks: list[Job], answer: str) -> None:
        ids = self._client.task_ids(answer, len(tasks)) if tasks[0].job_class.is_an_array else [answer]
        if ids is None:
            self._unnamed += tasks
        else:
            for task, job_id in zip(tasks, ids):
                task.id = job_id

    def name_tasks(self) -> None:
        """Finding the ids that the submits did not tell, and checking all, would slow the action, so it comes after."""
        if self._unnamed:
            self._claim_listed()
        if self._unnamed:
            raise TrialFailed(f"the scheduler does not list {len(self._unnamed)} tasks of the arrays that it accepted")
        counts = Counter(job.id for job in self._ledger.jobs if job.id)
        if repeated := [job_id for job_id, count in counts.items() if count > 1]:
            raise TrialFailed(
                f"the scheduler gave the same job id to different submits: {repeated[0]} went to {counts[repeated[0]]} "
                f"of them, and {sum(counts.values())} jobs have only {len(counts)} ids. This is a fault of the build"
            )

    def _claim_listed(self) -> None:
        """Listed ids that no job has yet go to the jobs that lack one, in the order of their submission."""
        known = {job.id for job in self._ledger.jobs}
        unclaimed: dict[str, list[str]] = {}
        for job_id, record in persist(self._observer.list_jobs).items():
            if job_id not in known:
                unclaimed.setdefault(record.job_class, []).append(job_id)
        for ids in unclaimed.values():
            ids.sort(key=lambda job_id: (len(job_id), job_id), reverse=True)
        for job in sorted(self._unnamed, key=lambda job: job.submitted) + [job for job, _ in self._in_doubt]:
            if unclaimed.get(job.job_class.name):
                job.id = unclaimed[job.job_class.name].pop()
        self._ledger.reconciled += sum(bool(job.id) for job, _ in self._in_doubt)
        self._in_doubt = [(job, reason) for job, reason in self._in_doubt if not job.id]
        self._unnamed = [job for job in self._unnamed if not job.id]

    def _while_few_in_doubt(self, jobs: Iterator[Job]) -> Iterator[Job]:
        while len(self._in_doubt) < MOST_IN_DOUBT and (job := next(jobs, None)):
            yield job

    def _reconcile(self, wanted: int) -> None:
        """A submit with no answer may have been accepted, so it is looked for by name and never repeated."""
        deadline = now() + RECONCILE_PATIENCE_S
        while self._in_doubt:
            self._claim_listed()
            if self._in_doubt and now() > deadline:
                accepted = sum(bool(job.id) for job in self._ledger.jobs)
                raise TrialFailed(f"only {accepted} of {wanted} jobs were accepted; {self._in_doubt[0][1]}")
            if self._in_doubt:
                time.sleep(0.5)

    def _release(self, phase: Phase, jobs: list[Job]) -> None:
        observer, before = self._observer, self._observer.held
        observer.announce(phase.name, len(jobs), lambda: before - observer.held)

        def start(job: Job, moment: float) -> None:
            job.released = moment  # By the time that the call returns, the job may have run.

        def settle(job: Job, outcome: Outcome, moment: float) -> None:
            if isinstance(outcome, CallFailed):
                self._release_persistently(job)
                moment = now()
            job.release_returned = moment
            with self._tally:
                observer.held -= 1

        remaining = _in_time(phase, jobs, len(jobs), lambda: before - observer.held)
        self._transports.at_once.send(Calls("release", remaining, self._release_persistently, start, settle))

    def _release_persistently(self, job: Job) -> str:
        try:
            persist(lambda: self._client.release(job.id))
        except CallFailed as error:
            record = persist(self._observer.list_jobs).get(job.id)
            if record is None or record.started is None:
                raise TrialFailed(f"job {job.id} could not be released; {error}") from error
        return job.id

    def _cancel(self, phase: Phase, jobs: list[Job]) -> None:
        self._observer.announce(phase.name, len(jobs), int)
        self._observer.counts_by_listing |= self._spec.replays  # No counter has the jobs that ran out of time.
        moment = now()
        for job in jobs:
            job.cancelled = moment
        by_name = {job_class.name: job_class for job_class in self._spec.classes}
        persist(lambda: self._client.cancel([by_name[name] for name in phase.classes]))
        self._observer.held -= sum(self._ledger.held_classes.get(job.job_class.name, False) for job in jobs)


def _in_time(phase: Phase, jobs: list[Job], wanted: int, done: Callable[[], int]) -> Iterator[Job]:
    """Jobs are handed out for as long as the action's own milestone allows."""
    milestone = next((each for each in phase.milestones if each.until in ("accepted", "released")), None)
    began = now()
    for job in jobs:
        if milestone and now() - began > milestone.timeout_s:
            raise timed_out(milestone, done(), wanted)
        yield job
