import os
import time

from ... import procfs
from ...clients import spawn
from ..ledger import Job, Ledger
from ..summary.block import Block
from .base import Probe
from .reference import Reference, typical_us


class HostCpu(Probe):
    """This probe tells who used the CPU of the driver's host during the trial's own turns, and how fast it was.

    The harness is the driver, its observing calls, and the agent that started it. The cluster's time also has the
    daemons, the clients, which the driver waits for, and the job steps, which a daemon waits for or the agent adopts.
    """

    harness_s = cluster_s = host_s = 0.0

    def start(self) -> None:
        self.resume()
        self._reference = Reference(self.spec)

    def pause(self) -> None:
        self._charge(1)

    def resume(self) -> None:
        self._charge(-1)

    def stop(self) -> None:
        self.pause()
        self._reference.stopped.set()

    def finish(self) -> dict[str, bytes]:
        readings = self._reference.readings()
        self.reference_us = typical_us(readings)
        self.harness_s += sum(task_s for task_s, _ in readings)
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


def _sets_the_pace(job: Job) -> bool:
    """A faster machine would not shorten the wait for a planned arrival, or for a job to run its time."""
    runs_to_its_end = (job.job_class.run_s or job.job_class.command) and not job.cancelled
    return bool(job.planned or runs_to_its_end)
