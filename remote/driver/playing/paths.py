"""After the phases, each path loads one part of the scheduler, and is charged only with what that cost."""

from __future__ import annotations

from typing import NamedTuple

from ... import clock, procfs
from ...clients import spawn
from ...clients.base import CallFailed, Client
from ...spec import Phase, Spec, TrialFailed
from ..ledger import Job, Ledger, PathCost
from .engine import Engine
from .exercises import Exercises


class Reading(NamedTuple):
    time: float
    controller_cpu_s: float
    client_cpu_s: float
    memory_kb: int


class Paths(Engine):
    """Only a wait for a pass polls the cluster while a path acts. Milestones are reached afterwards, by listing."""

    def __init__(self, spec: Spec, client: Client) -> None:
        super().__init__(spec, client)
        self._observer.counts_by_listing = True
        self._exercises = Exercises(client, self._observer, self._ledger, self._turns)

    def play(self) -> Ledger:
        self._observer.report_progress()
        for path in self._spec.phases:
            self._turns.stage += 1
            self._turns.end_turn()
            try:
                self._play(path, [job for job in self._ledger.jobs if job.job_class.name in path.classes])
            except CallFailed as error:
                raise TrialFailed(f"in the path '{path.name}', {error}") from error
        self._turns.end_turn()
        self._await_accounting()
        self._account()
        return self.known_so_far()

    def _play(self, phase: Phase, jobs: list[Job]) -> None:
        exercises = self._exercises
        if phase.action == "schedule":
            exercises.settle_passes(phase, jobs)
        with self._window.around(phase.name):
            cost, before = PathCost(phase, first_turn=clock.turn()), self._read()
            if exercise := exercises.by_action.get(phase.action):
                cost.units = exercise(phase, jobs, cost)
            else:
                self._actions.fire(phase, jobs)
                cost.units = len(jobs)
            after = self._read()
        cost.wall_s, cost.controller_cpu_s, cost.client_cpu_s, cost.memory_kb = (
            later - earlier for earlier, later in zip(before, after)
        )
        cost.last_turn = clock.turn()
        if phase.action == "restart":
            exercises.require_all_jobs()
        self._reach_milestones(phase, jobs, before.time, after.time)
        self._ledger.costs.append(cost)
        self._ledger.peak_in_queue = max(self._ledger.peak_in_queue, sum(map(exercises.is_queued, self._ledger.jobs)))
        print(f"{phase.name}: {cost.units} units, {clock.now() - before.time:.3f} s", flush=True)

    def _read(self) -> Reading:
        pids = [daemon.pid for daemon in self._spec.controllers]
        controllers_s = self._exercises.ended_controllers_cpu_s + sum(map(procfs.cpu_of_tree_s, pids))
        return Reading(clock.now(), controllers_s, spawn.client_cpu_s, sum(map(procfs.private_memory_kb, pids)))
