"""While the clock runs, the observer counts jobs, samples the time series, and writes the progress file."""

import contextlib
import json
import math
import os
import threading
from collections.abc import Callable

from ...clients.base import ENDED, PENDING, CallFailed, Client, Counts, Record
from ...clock import now
from ...spec import Spec, TrialFailed
from ..ledger import Ledger, Sample

PROGRESS_INTERVAL_S = 0.5
PROGRESS_BYTES = 256


class Observer:
    def __init__(self, spec: Spec, client: Client, ledger: Ledger) -> None:
        self.accepted = 0
        self.held = 0
        self.records: dict[str, Record] = {}
        self.lists_unfinished = True
        self.started_by = (0.0, 0)  # By that moment, at most that many jobs had started.
        self.polling = threading.RLock()  # The lock is held while a call that observes is under way.
        # The scheduler's counters include other people's jobs on a shared cluster.
        self.counts_by_listing = spec.shared
        self._spec, self._client, self._ledger = spec, client, ledger
        self._before = self._latest = Counts(0, 0)
        self._never_started = 0  # No counter of starts includes the jobs that were cancelled while pending.
        self._activity: tuple[str, int, Callable[[], int], str] = ("starting", 0, int, "jobs")
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)
        self._next_sample = 0.0
        self._progress_file = os.open(spec.path("progress"), os.O_WRONLY | os.O_CREAT, 0o600)

    @property
    def is_at_rest(self) -> bool:
        """A cluster is at rest when every job so far is held, or has ended."""
        with self.polling:
            return self.accepted - self.held == sum(record.state in ENDED for record in self.records.values())

    def start(self) -> None:
        if not self.counts_by_listing:
            try:
                self._before = self._client.counts()
            except CallFailed:
                self.counts_by_listing = True
        self._sample(self._latest)
        self._thread.start()

    def report_progress(self) -> None:
        """The progress file is kept up to date from now on, and the cluster is not sampled."""
        self._next_sample = math.inf
        self._thread.start()

    def stop(self) -> None:
        if not self._thread.is_alive():
            raise TrialFailed("the driver stopped watching the cluster; output.log has the error")
        self._stopped.set()
        self._thread.join()
        self._sample(self._latest)
        self._sample_slowly()

    def announce(self, activity: str, total: int, done: Callable[[], int], unit: str = "jobs") -> None:
        self._activity = (activity, total, done, unit)
        self._write_progress()

    def count(self) -> Counts:
        """The counts are of this trial's jobs that are no longer pending, and that have ended."""
        with self.polling:
            asked = now()
            counts = self._count_listed() if self.counts_by_listing else self._count_from_counters()
            self._latest, self.started_by = counts, (asked, counts.started)
            self._ledger.peak_in_queue = max(self._ledger.peak_in_queue, self.accepted - counts.ended)
            if now() >= self._next_sample:
                self._sample(counts)
            return counts

    def list_jobs(self) -> dict[str, Record]:
        """Earlier listings are remembered: a scheduler forgets ended jobs, and an empty reply proves nothing."""
        with self.polling:
            listed = self._client.records()
            self.lists_unfinished = any(record.state not in ENDED for record in listed.values())
            self.records.update(listed)
            unstarted = sum(record.state in ENDED and record.started is None for record in self.records.values())
            self._never_started = max(self._never_started, unstarted)
            return dict(self.records)

    def _count_from_counters(self) -> Counts:
        total = self._client.counts()
        counts = Counts(total.started - self._before.started + self._never_started, total.ended - self._before.ended)
        if counts.started < self._latest.started or counts.ended < self._latest.ended:
            # Slurm zeroes its counters every midnight.
            self.counts_by_listing = self._ledger.counters_were_reset = True
            return self._count_listed()
        return counts

    def _count_listed(self) -> Counts:
        states = [record.state for record in self.list_jobs().values()]
        return Counts(sum(state != PENDING for state in states), sum(state in ENDED for state in states))

    def _sample(self, counts: Counts) -> None:
        moment = now()
        interval = self._spec.interval_s
        self._next_sample = max((self._next_sample or moment) + interval, moment + interval / 2)
        running = max(0, counts.started - counts.ended)
        pending = max(0, self.accepted - running - counts.ended)
        waiting = max(0, pending - self.held)
        columns = {name: value for probe in self._ledger.probes for name, value in probe.sample().items()}
        self._ledger.samples.append(Sample(moment, pending, running, counts.ended, waiting, columns))

    def _sample_slowly(self) -> None:
        """A probe may be slow here, so this never runs on the thread that waits for a milestone."""
        probes = self._ledger.probes
        if self._ledger.samples and not (sample := self._ledger.samples[-1]).slow_columns:
            sample.slow_columns = {name: value for probe in probes for name, value in probe.sample_slowly().items()}

    def _watch(self) -> None:
        while not self._stopped.wait(min(PROGRESS_INTERVAL_S, max(0.01, self._next_sample - now()))):
            self._write_progress()
            if now() >= self._next_sample:
                try:
                    self.count()
                except CallFailed:  # A gap in the series is the truth.
                    self._next_sample = now() + self._spec.interval_s
            self._sample_slowly()

    def _write_progress(self) -> None:
        activity, total, done, unit = self._activity
        state = json.dumps({"activity": activity, "done": done(), "total": total, "unit": unit, "time": now()})
        # The file is written in place, since a rename would make ext4 flush to the disk that the scheduler is using.
        with contextlib.suppress(OSError):
            os.pwrite(self._progress_file, state.ljust(PROGRESS_BYTES).encode(), 0)
