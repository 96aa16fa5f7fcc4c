"""This probe tells who used the CPU of the driver's host during the trial's own turns, and how fast that CPU was.

The harness is the driver, its observing calls, and the agent that started it. The cluster's time also has the
daemons, the clients, which the driver waits for, and the job steps, which a daemon waits for or the agent adopts.

A drain cannot be cut into short turns, so its two sides meet a shared machine at different speeds. A fixed task is
therefore timed now and then. Of the tasks that were tried, starting a program follows a scheduler's CPU time best;
arithmetic hardly follows it at all.
"""

from __future__ import annotations

import contextlib
import math
import os
import threading
import time

from ... import clock, procfs
from ...clients import spawn
from ..ledger import Job, Ledger
from ..summary.block import Block
from .base import Probe

PROGRAM = "/bin/true"
SHORTEST_INTERVAL_S = 0.04
# The interval grows with the trial, so that a long one pays for about this many readings each time it triples.
READINGS = 250
# Fewer readings would add more noise than they remove.
FEWEST_READINGS = 20


class HostCpu(Probe):
    harness_s = cluster_s = host_s = 0.0

    def start(self) -> None:
        self.resume()
        self._readings: list[tuple[float, float]] = []
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._time_task, daemon=True)
        if self.spec.in_turns:
            self._thread.start()

    def pause(self) -> None:
        self._charge(1)

    def resume(self) -> None:
        self._charge(-1)

    def stop(self) -> None:
        self.pause()
        self._stopped.set()

    def finish(self) -> dict[str, bytes]:
        if self._thread.is_alive():
            self._thread.join()
        self.reference_us = typical_us(self._readings)
        self.harness_s += sum(task_s for task_s, _ in self._readings)
        return {}

    def add_metrics(self, block: Block, ledger: Ledger, wall_s: float) -> None:
        available_s = wall_s * (os.cpu_count() or 1)
        block.add("HARNESS_CPU_S", self.harness_s)
        block.add_ratio("HARNESS_CPU_PCT", 100 * self.harness_s, self.host_s)
        block.add("HARNESS_BUSY_PCT", 100 * ledger.busiest_share or None)
        block.add("REFERENCE_CPU_US", self.reference_us)
        if self.reference_us or self.spec.most_wait_s:
            block.add_ratio("HOST_BUSY_PCT", 100 * self.host_s, available_s)
        if self.reference_us and not any(map(_sets_the_pace, ledger.jobs)):
            block.add_ratio("CPU_BOUND_PCT", 100 * max(0, self.cluster_s), available_s)

    def _charge(self, sign: int) -> None:
        agent = procfs.usage(os.getppid())
        self.harness_s += sign * (time.process_time() + spawn.observing_cpu_s + (agent.cpu_s if agent else 0))
        own = {os.getpid(), os.getppid(), *(daemon.pid for daemon in self.spec.daemons)}
        self.cluster_s += sign * sum(map(procfs.cpu_with_children_s, own))
        self.host_s += sign * procfs.host_busy_s()

    def _time_task(self) -> None:
        began, worked = clock.now(), self._controllers_cpu_s()
        with contextlib.suppress(OSError):
            while not self._stopped.wait(max(SHORTEST_INTERVAL_S, (clock.now() - began) / READINGS)):
                # The task has no environment, since the build's library path would be part of its cost.
                usage = os.wait4(os.posix_spawn(PROGRAM, [PROGRAM], {}), 0)[2]
                before, worked = worked, self._controllers_cpu_s()
                self._readings.append((usage.ru_utime + usage.ru_stime, worked - before))

    def _controllers_cpu_s(self) -> float:
        return sum(procfs.cpu_s(daemon.pid) or 0 for daemon in self.spec.controllers)


def typical_us(readings: list[tuple[float, float]]) -> float | None:
    """The mean is geometric, and weights each time by the controller's work since the one before."""
    usable = [(task_s, weight) for task_s, weight in readings if task_s > 0 and weight > 0]
    if len(usable) < FEWEST_READINGS:
        return None
    total = sum(weight for _, weight in usable)
    return 1e6 * math.exp(sum(math.log(task_s) * weight for task_s, weight in usable) / total)


def _sets_the_pace(job: Job) -> bool:
    """A faster machine would not shorten the wait for a planned arrival, or for a job to run its time."""
    runs_to_its_end = (job.job_class.run_s or job.job_class.command) and not job.cancelled
    return bool(job.planned or runs_to_its_end)
