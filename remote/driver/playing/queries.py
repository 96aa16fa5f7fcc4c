"""Background queries at set rates stand for people who ask the scheduler while it works."""

from __future__ import annotations

import contextlib
import random
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait

from ...calls import MOST_ARRIVALS_IN_FLIGHT
from ...clients.base import CallFailed
from ...clock import now
from ..ledger import Job, Ledger, Query

# A job that was accepted is looked for among this many.
JOBS_TRIED = 20


class Queries:
    def __init__(self, query: Callable[[str, str], None], ledger: Ledger) -> None:
        self._query, self._ledger = query, ledger
        self._due: dict[str, float] = {}
        self._rates: dict[str, float] = {}
        self._under_way: list[Future[None]] = []
        self._changed = threading.Condition()
        self._pool = ThreadPoolExecutor(MOST_ARRIVALS_IN_FLIGHT)
        self._random = random.Random(0)
        threading.Thread(target=self._keep_asking, daemon=True).start()

    def ask_at(self, rates: dict[str, float]) -> None:
        """A rate is the number of queries a second of one kind."""
        with self._changed:
            self._rates, self._due = rates, {kind: self._due.get(kind) or now() for kind in rates}
            self._changed.notify()

    def wait_for_answers(self) -> None:
        self._pool.shutdown()

    @contextlib.contextmanager
    def none_under_way(self) -> Iterator[None]:
        """A query would time out during a pause."""
        with self._changed:
            wait(self._under_way)
            yield

    def _keep_asking(self) -> None:
        with self._changed:
            while True:
                for kind, planned in self._due.items():
                    if planned <= now():
                        self._due[kind] += 1 / self._rates[kind]
                        self._begin(kind, planned)
                self._changed.wait(min(self._due.values()) - now() if self._due else None)

    def _begin(self, kind: str, planned: float) -> None:
        job = self._some_job()
        if job or kind != "job":
            self._under_way = [each for each in self._under_way if not each.done()]
            self._under_way.append(self._pool.submit(self._ask, kind, job.id if job else "", planned))

    def _some_job(self) -> Job | None:
        jobs = self._ledger.jobs
        return next((job for job in [*self._random.choices(jobs, k=JOBS_TRIED), jobs[0]] if job.id), None)

    def _ask(self, kind: str, job_id: str, planned: float) -> None:
        failure = None
        try:
            self._query(kind, job_id)
        except CallFailed as error:
            failure = str(error)
        self._ledger.queries.append(Query(kind, now() - planned, failure))
