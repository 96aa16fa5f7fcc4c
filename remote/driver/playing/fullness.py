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
    free_cpus = {node.name: node.cpus or node.units for node in spec.nodes}
    free_devices = {node.name: node.units for node in spec.nodes}
    for job, record in running:
        node = record.node if record.node in free_cpus else max(free_cpus, key=free_cpus.__getitem__)
        free_cpus[node] -= record.cpus or job.job_class.cpus
        free_devices[node] -= job.job_class.devices

    def room_on(node: str, job_class: JobClass) -> int:
        by_cpus = free_cpus[node] // given.get(job_class.name, job_class.cpus)
        return max(0, min(by_cpus, free_devices[node] // job_class.devices) if job_class.devices else by_cpus)

    room = {job_class.name: [room_on(node, job_class) for node in free_cpus] for job_class in spec.classes}
    if any(job.job_class.per_node and room[job.job_class.name][job.index] for job in waiting):
        return 1
    unpinned = [job.job_class.name for job in waiting if not job.job_class.per_node]
    totals = [sum(room[name]) for name in set(unpinned)]
    # The largest jobs would fill the cluster soonest.
    return min(len(unpinned), max(1, min(totals))) if any(totals) else 0
