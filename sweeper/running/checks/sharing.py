from functools import partial

from ...base.errors import SweeperError
from ...hosts.fleet import Fleet
from ...hosts.host import Host
from ...planning.plan import Plan
from ...schedulers.abilities import UsesFixedPaths
from ..progress import Progress
from .deployment_checks import USABLE_MEMORY_SHARE
from .host_checks import DISK_MB_PER_JOB, DISK_SPARE_MB


def clusters_at_once(plan: Plan, fleet: Fleet, progress: Progress) -> int:
    count, obstacle = len(plan.variants), None
    while count > 1 and (lack := next(filter(None, fleet.each(partial(_lack_of_room, plan, fleet, count))), None)):
        count, obstacle = count - 1, lack
    if obstacle:
        way = "apart, not in turns" if count == 1 else f"in groups of {count}, each with the baseline"
        progress.say(f"The trials run {way}: {obstacle}")
    return count


def _lack_of_room(plan: Plan, fleet: Fleet, count: int, host: Host) -> str | None:
    jobs, scheduler = max(plan.tiers), plan.scheduler
    needs = scheduler.needs(host.index, len(fleet.node_hosts), jobs)
    try:
        host.agent.free_ports(count * needs.ports, *fleet.port_range(host))
    except SweeperError:
        return f"{host.name} has too few free --ports for {count} clusters"
    if host.agent.free_mb() < DISK_SPARE_MB + count * jobs * DISK_MB_PER_JOB:
        return f"{host.name} has too little disk for {count} clusters"
    if count * needs.memory_mb > host.machine.memory_mb * USABLE_MEMORY_SHARE:
        return f"{host.name} has too little memory for {count} clusters"
    return scheduler.obstacle_to_sharing(host.machine) if isinstance(scheduler, UsesFixedPaths) else None
