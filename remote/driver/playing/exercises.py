"""These actions are for paths. Each does a fixed amount of one kind of work, and returns how many units that was."""

from __future__ import annotations

import socket
import time
from collections.abc import Callable
from dataclasses import replace

from ...clients import spawn
from ...clients.base import ENDED, RUNNING, CallFailed, Client, Timer
from ...clock import now
from ...spec import Daemon, Phase, TrialFailed
from ..ledger import Job, Ledger, PathCost
from . import agent
from .observer import Observer
from .turns import Turns

TURNS = 8  # Calls are divided among this many turns.
PASS_PATIENCE_S, START_PATIENCE_S, RECOVERY_PATIENCE_S = 120, 300, 10


class Exercises:
    def __init__(self, client: Client, observer: Observer, ledger: Ledger, turns: Turns) -> None:
        self._spec, self._client, self._observer, self._ledger, self._turns = (
            client.spec,
            client,
            observer,
            ledger,
            turns,
        )
        self.ended_controllers_cpu_s = 0.0
        self.by_action: dict[str, Callable[[Phase, list[Job], PathCost], int]] = {
            "list": self._list,
            "update": self._update,
            "steps": self._steps,
            "place": self._place,
            "schedule": self._schedule,
            "restart": self._restart,
            "call": self._call,
        }

    def _list(self, path: Phase, jobs: list[Job], _: PathCost) -> int:
        if path.of == "nodes":
            return self._repeat(path, lambda _: self._client.summarize_nodes())
        return self._repeat(path, lambda at: self._client.query(path.of, _spread(jobs, at, path) if jobs else ""))

    def _update(self, path: Phase, jobs: list[Job], _: PathCost) -> int:
        return self._repeat(path, lambda at: self._client.update(_spread(jobs, at, path), f"update{at}"))

    def _steps(self, path: Phase, jobs: list[Job], _: PathCost) -> int:
        records = self._observer.records
        running = [job for job in jobs if job.id in records and records[job.id].state == RUNNING]
        if not running:
            raise TrialFailed(f"path '{path.name}' has no running job in which to start its steps")
        return self._repeat(path, lambda at: self._client.run_step(running[at % len(running)].id))

    def _place(self, path: Phase, jobs: list[Job], _: PathCost) -> int:
        shapes = path.shapes
        assert shapes
        return self._repeat(path, lambda at: self._client.try_placing(shapes.of_job(at), bool(path.added_nodes)))

    def _call(self, path: Phase, jobs: list[Job], _: PathCost) -> int:
        argv = ["/bin/sh", "-ec", path.commands[self._spec.client["kind"]]]
        return self._repeat(path, lambda _: spawn.call(argv, self._spec.call_timeout_s))

    def _repeat(self, path: Phase, call: Callable[[int], object]) -> int:
        """One call is made at a time, so that its wait shows in the wall time."""
        at, a_turn = 0, -(-path.times // TURNS)
        self._observer.announce(path.name, path.times, lambda: at, "calls")
        for at in range(path.times):
            if at and not at % a_turn:
                self._turns.give_way()
            call(at)
        return path.times

    def settle_passes(self, path: Phase, jobs: list[Job]) -> None:
        """A pass that was under way in a pause has the pause in its length, so one of each kind is let by first."""
        self._observer.announce(path.name, 0, int)
        deadline = now() + PASS_PATIENCE_S
        while lacking := self._client.not_ready():  # After a restart, a pass tries no node that has not yet reported.
            if now() > deadline:
                raise TrialFailed(f"before the path '{path.name}', {lacking}")
            time.sleep(0.1)
        self._kinds = self._client.kinds_of_pass()
        self._passes = self._after_a_pass(jobs[0], self._timers(), "settle")

    def _schedule(self, path: Phase, jobs: list[Job], cost: PathCost) -> int:
        before = after = self._passes
        for at in range(path.times):
            after = self._after_a_pass(jobs[0], after, f"pass{at}")
        for kind, timer in after.items():
            cost.passes[kind] = Timer(timer.calls - before[kind].calls, timer.total_us - before[kind].total_us)
        return path.times

    def _timers(self) -> dict[str, Timer]:
        counters = self._client.counters()
        found = {"main": counters.cycle, "backfill": counters.backfill.cycle if counters.backfill else None}
        return {kind: found[kind] or Timer(0, 0) for kind in self._kinds}

    def _after_a_pass(self, job: Job, before: dict[str, Timer], mark: str) -> dict[str, Timer]:
        """A scheduler skips its pass if nothing has changed, so a job is changed."""
        deadline = now() + PASS_PATIENCE_S
        self._client.update(job.id, mark)
        while now() < deadline:
            time.sleep(0.1)
            after = self._timers()
            if all(after[kind].calls > before[kind].calls for kind in after):
                return after
        raise TrialFailed(f"the scheduler made no pass over its queue in {PASS_PATIENCE_S} s")

    def _restart(self, path: Phase, jobs: list[Job], _: PathCost) -> int:
        """No turn ends between two restarts, so that a timer which a stop waits for is at the same point in each."""
        self._observer.announce(path.name, 0, int)
        if not agent.is_there():
            raise TrialFailed("only sweeper's agent can restart the controller")
        self._client.reconfigure(path.name)
        for _restart in range(path.times):
            for old in self._spec.controllers:
                if not (answer := agent.ask(restart=old.name)):
                    raise TrialFailed(f"{old.name} did not end well when it was told to")
                self.ended_controllers_cpu_s += answer["cpu_s"]
                self._spec.daemons[self._spec.daemons.index(old)] = replace(old, pid=answer["pid"])
                self._await_answer(old)
        return path.times

    def _await_answer(self, daemon: Daemon) -> None:
        """The port is tried first, since a client that is refused may sleep for a second before it tries again."""
        deadline = now() + START_PATIENCE_S
        while True:
            try:
                socket.create_connection((daemon.address, daemon.port or 0), 1).close()
                self._client.counts()
                return
            except (OSError, CallFailed) as error:
                if now() > deadline:
                    raise TrialFailed(f"{daemon.name} did not come back from its restart: {error}") from error
                time.sleep(0.005)

    def require_all_jobs(self) -> None:
        """A controller may answer before it has read all of its state, so it is given a little time."""
        wanted, deadline = {job.id for job in self._ledger.jobs if self.is_queued(job)}, now() + RECOVERY_PATIENCE_S
        while wanted and (
            lost := wanted - {key for key, job in self._client.records().items() if job.state not in ENDED}
        ):
            if now() > deadline:
                raise TrialFailed(
                    f"after the controller's restart, {len(lost):,} of {len(wanted):,} jobs are missing from its "
                    f"queue, such as job {min(lost)}"
                )
            time.sleep(0.5)

    def is_queued(self, job: Job) -> bool:
        """A job that may have run to its end does not count."""
        is_held = self._ledger.held_classes.get(job.job_class.name, False)
        return bool(job.id) and not job.cancelled and (is_held or job.job_class.run_s > START_PATIENCE_S)


def _spread(jobs: list[Job], at: int, path: Phase) -> str:
    """The calls go to jobs from all depths of the queue."""
    return jobs[at * len(jobs) // path.times].id
