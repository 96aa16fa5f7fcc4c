"""The driver gives way to another cluster's driver at moments when its own cluster has nothing to do.

A scheduler's timers run on while its cluster is paused. If a job were waiting for one, or running, the pause
would do that waiting for free. So a turn ends only when every job is held or has ended.
"""

import os
from collections.abc import Iterator

from ... import clock
from ...protocol import BEFORE_LONG_TURN, BEFORE_SHORT_TURN
from ...spec import Spec, TrialFailed
from ..ledger import Job, Ledger
from .observer import Observer
from .queries import Queries

# The machine's speed holds for about a second. A much shorter turn would be mostly starting and stopping.
TURN_S = 0.1
AGENT = 0  # The driver's input is a socket. A byte ends its turn, and a byte in answer begins the next.


class Turns:
    def __init__(self, spec: Spec, observer: Observer, queries: Queries, ledger: Ledger) -> None:
        self._spec, self._observer, self._queries, self._ledger = spec, observer, queries, ledger

    @property
    def can_give_way(self) -> bool:
        return self._spec.in_turns and self._observer.is_at_rest

    def one_turn_of(self, jobs: Iterator[Job]) -> Iterator[Job]:
        """A turn has at least enough jobs to keep every submitter busy."""
        ends = clock.now() + TURN_S
        for count, job in enumerate(jobs, 1):
            yield job
            if count >= self._spec.parallel and clock.now() > ends:
                return

    def give_way(self, next_is_long: bool = False) -> None:
        if not self.can_give_way:
            return
        with self._queries.none_under_way(), self._observer.polling, clock.stopped():
            for probe in reversed(self._ledger.probes):
                probe.pause()
            os.write(AGENT, BEFORE_LONG_TURN if next_is_long else BEFORE_SHORT_TURN)
            if not os.read(AGENT, 1):
                raise TrialFailed("the agent ended while the driver waited for its turn")
            for probe in self._ledger.probes:
                probe.resume()
