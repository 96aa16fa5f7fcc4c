"""The counters say when a milestone may be reached, and the jobs' own records confirm it."""

from __future__ import annotations

import time

from ...clients.base import ENDED, PENDING, CallFailed, Client, Record
from ...clock import now
from ...spec import Milestone, TrialFailed
from ..ledger import Job, Ledger, Reached
from .fullness import starts_until_full
from .observer import Observer

SHORTEST_PAUSE_S = 0.05
STALL_S = 10
MOST_FRUITLESS_STALLS = 3
BLIND_LIMIT_S = 60


def timed_out(milestone: Milestone, done: int, needed: int, problem: str = "") -> TrialFailed:
    verb = {"full": "had started", "started": "had started", "finished": "had finished"}.get(milestone.until)
    return TrialFailed(
        f"milestone '{milestone.name}' timed out after {milestone.timeout_s:g} s: "
        f"{done} of {needed} jobs {verb or 'were ' + milestone.until}{problem}"
    )


class Wait:
    def __init__(self, client: Client, observer: Observer, ledger: Ledger, goal: Milestone, jobs: list[Job]) -> None:
        self._spec, self._client, self._observer, self._ledger = client.spec, client, observer, ledger
        if goal.until == "started":  # A job that only sets a replay's scene has no wait to be measured.
            jobs = [job for job in jobs if not job.job_class.is_carried]
        self._milestone, self._jobs = goal, jobs
        self._ending = goal.until == "finished"
        self._ours = {job.id for job in jobs}
        self._done = self._fruitless_stalls = 0
        self._moved = self._not_yet = self._listed_not_yet = 0.0
        self._counted_by: float | None = None
        self._allow_for_others()

    def until_reached(self, since: float) -> Reached:
        """`since` is when the phase began."""
        milestone = self._milestone
        began = self._moved = answered = now()
        self._not_yet = self._listed_not_yet = since
        first: tuple[float, int] | None = None
        while True:
            try:
                if reached := self._poll():
                    return reached
                answered, problem = now(), ""
                first = first or (answered, self._done)
            except CallFailed as error:
                problem = f"; {error}"
                if now() - answered > BLIND_LIMIT_S:
                    raise TrialFailed(f"the scheduler has not answered for {BLIND_LIMIT_S} s{problem}") from error
            if now() - began > milestone.timeout_s:
                raise timed_out(milestone, self._done, self._needed, problem)
            time.sleep(self._pause(first))

    def _allow_for_others(self) -> None:
        """The counters, and the cluster's room, are shared with the jobs of other classes."""
        records = self._observer.records
        others = [(job, records.get(job.id)) for job in self._ledger.jobs if job.id and job.id not in self._ours]
        self._others = sum(self._has_reached(record) for _, record in others if record)
        self._needed, self._room_may_shrink = len(self._jobs), False
        if self._milestone.until == "full":
            started = sum(self._has_reached(records[job.id]) for job in self._jobs if job.id in records)
            more = starts_until_full(self._spec, self._jobs, self._ledger.jobs, records)
            # After an empty listing the records are old, and the room that they show as taken may be free.
            self._needed = min(self._needed, started + max(more, not self._observer.lists_unfinished))
            self._room_may_shrink = any(record is None or record.state == PENDING for _, record in others)
        self._observer.announce(f"waiting until {self._milestone.name}", self._needed, lambda: self._done)

    def _poll(self) -> Reached | None:
        """An empty listing may be a failed one, so it never counts as proof that the milestone is still ahead."""
        observer, before, asked = self._observer, self._done, now()
        stalled = asked - self._moved > STALL_S
        counts = observer.count()
        seen = now()
        of_all_classes = counts.ended if self._ending else counts.started
        counted = self._done = max(0, min(self._needed, of_all_classes - self._others))
        may_be_reached = counted == self._needed or self._room_may_shrink
        if may_be_reached:
            self._counted_by = self._counted_by or seen
        elif observer.lists_unfinished or not observer.counts_by_listing:
            self._not_yet, self._counted_by = asked, None
        if may_be_reached or stalled:
            self._done = self._confirmed(stalled)
            if self._done >= self._needed:
                if self._counted_by and self._needed > counted:  # The milestone took jobs that only a listing showed.
                    self._counted_by = now()
                after, by = (self._not_yet, self._counted_by) if self._counted_by else (self._listed_not_yet, seen)
                goal = self._milestone
                return Reached(goal.name, goal.until, after, by, self._needed, noticed_late=not self._counted_by)
            if observer.lists_unfinished:
                self._not_yet = self._listed_not_yet = seen
                self._counted_by = None
        if stalled or self._done != before:
            self._moved = now()
        return None

    def _pause(self, first: tuple[float, int] | None) -> float:
        """Polls are seldom while the end is far, and 2% of the trial's length apart when it may be near."""
        if self._observer.counts_by_listing:
            shortest = max(0.25, len(self._jobs) / 5000)
        else:
            shortest = min(0.25, max(SHORTEST_PAUSE_S, (now() - self._ledger.samples[0].time) / 50))
        if first is None or self._done <= first[1]:
            return shortest
        left_s = (self._needed - self._done) * (now() - first[0]) / (self._done - first[1])
        return max(shortest, min(self._spec.interval_s, left_s / 4))

    def _confirmed(self, stalled: bool) -> int:
        records = self._observer.list_jobs()
        self._allow_for_others()
        listed = [records[job.id] for job in self._jobs if job.id in records]
        done = sum(map(self._has_reached, listed))
        if stalled and done < self._needed:
            self._give_up_if_hopeless(self._needed - done)
        if stalled and done > self._done + self._spec.capacity:
            self._observer.counts_by_listing = True  # The counters have missed jobs.
        return done

    def _give_up_if_hopeless(self, lacking: int) -> None:
        if trouble := self._client.trouble():
            raise TrialFailed(trouble)
        self._fruitless_stalls = 0 if self._observer.lists_unfinished else self._fruitless_stalls + 1
        if self._fruitless_stalls == MOST_FRUITLESS_STALLS:
            raise TrialFailed(
                f"{lacking} jobs are missing from the scheduler's listing, so how they ended is unknown; "
                "it may forget ended jobs too soon"
            )

    def _has_reached(self, record: Record) -> bool:
        return record.state in ENDED if self._ending else record.state != PENDING
