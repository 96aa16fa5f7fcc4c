from __future__ import annotations

from collections.abc import Mapping

from ...clients.base import PENDING, RUNNING, Record
from ...spec import JobClass, Spec
from ..ledger import Job


def starts_until_full(spec: Spec, awaited: list[Job], everyone: list[Job], records: Mapping[str, Record]) -> int:
    """At least this many more awaited jobs must start before no waiting job fits on any node."""
    running = [(job, records[job.id]) for job in everyone if job.id in records and records[job.id].state == RUNNING]
    waiting = [job for job in awaited if job.id not in records or records[job.id].state == PENDING]
    # A submit argument or a scheduler's setting can give a class's jobs more CPUs than it asked for.
    given = {job.job_class.name: record.cpus for job, record in running if record.cpus}

    def cpus_of(job_class: JobClass) -> int:
        return given.get(job_class.name, job_class.cpus)

    free = {node.name: _Free(node.cpus or node.units, node.units) for node in spec.nodes}
    for job, record in running:
        node = free.get(record.node) or max(free.values(), key=lambda each: each.cpus)
        node.cpus -= record.cpus or job.job_class.cpus
        node.devices -= job.job_class.devices
    nodes = list(free.values())
    room = {
        job_class.name: [node.room_for(cpus_of(job_class), job_class.devices) for node in nodes]
        for job_class in spec.classes
    }
    if any(job.job_class.per_node and room[job.job_class.name][job.index] for job in waiting):
        return 1
    unpinned = [job.job_class.name for job in waiting if not job.job_class.per_node]
    totals = [sum(room[name]) for name in set(unpinned)]
    # The largest jobs would fill the cluster soonest.
    return min(len(unpinned), max(1, min(totals))) if any(totals) else 0


class _Free:
    def __init__(self, cpus: int, devices: int) -> None:
        self.cpus, self.devices = cpus, devices

    def room_for(self, cpus: int, devices: int) -> int:
        by_cpus = self.cpus // cpus
        return max(0, min(by_cpus, self.devices // devices) if devices else by_cpus)
