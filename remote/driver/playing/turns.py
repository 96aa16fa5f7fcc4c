"""The driver gives way to another cluster's driver at moments when its own cluster has nothing to do.

A scheduler's timers run on while its cluster is paused. If a job were waiting for one, or running, the pause
would do that waiting for free. So a turn ends only when every job is held or has ended.
No path times a wait for a timer, so a path may give way whatever its jobs are doing.
"""

from collections.abc import Iterator

from ... import clock
from ...spec import Spec
from ..ledger import Job
from ..probes.base import Probe
from . import agent
from .observer import Observer
from .queries import Queries

# The machine's speed holds for about a second. A much shorter turn would be mostly starting and stopping.
TURN_S = 0.1


class Turns:
    def __init__(self, spec: Spec, observer: Observer, queries: Queries) -> None:
        self._spec, self._observer, self._queries = spec, observer, queries
        self.stage = 0  # The phases are stage 0, and each path is a later one.
        self.running_probes: list[Probe] = []

    @property
    def can_give_way(self) -> bool:
        return self._spec.in_turns and (self.stage > 0 or self._observer.is_at_rest)

    def one_turn_of(self, jobs: Iterator[Job]) -> Iterator[Job]:
        """A turn has at least enough jobs to keep every submitter busy."""
        ends = clock.now() + TURN_S
        for count, job in enumerate(jobs, 1):
            yield job
            if count >= self._spec.parallel and clock.now() > ends:
                return

    def give_way(self, next_is_long: bool = False) -> None:
        if self.can_give_way:
            self.end_turn(next_is_long)

    def end_turn(self, next_is_long: bool = False) -> None:
        """Even a trial that is alone ends its turn round what it measures, since every host then notes its CPU time."""
        if not agent.is_there():
            return
        with self._queries.none_under_way(), self._observer.polling, clock.stopped():
            for probe in reversed(self.running_probes):
                probe.pause()
            agent.ask(stage=self.stage, rests=next_is_long and self._spec.in_turns)
            for probe in self.running_probes:
                probe.resume()
