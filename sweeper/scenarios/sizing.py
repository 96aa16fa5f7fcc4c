"""Fits a scenario to a tier and a cluster."""

import contextlib
import math
import sys
from dataclasses import dataclass
from typing import TypeVar

from ..base.errors import UsageError
from ..base.values import LARGEST_TIER
from ..remote import spec
from . import shapes
from .distributions import Distribution
from .model import JobClass, Resource, Scenario
from .replay import Replay

Number = TypeVar("Number", int, float)

DEVICES_PER_NODE = 8
# The driver keeps every job in memory. The margin is for classes that are sized by the cluster.
MOST_JOBS = 2 * LARGEST_TIER


class ClusterTooSmall(UsageError):
    pass


@dataclass(frozen=True)
class Node:
    name: str
    cpus: int
    memory_mb: int
    host: int | None  # A simulated node has no host.


@dataclass(frozen=True)
class Workload:
    """A workload is a scenario with every number filled in."""

    classes: list[spec.JobClass]
    phases: list[spec.Phase]
    node_units: list[int]
    timeout_s: float
    speedup: float = 1

    @property
    def jobs(self) -> int:
        return sum(job_class.count for job_class in self.classes)

    @property
    def uses_devices(self) -> bool:
        return any(job_class.devices for job_class in self.classes)

    @property
    def uses_memory(self) -> bool:
        return any(job_class.memory_mb for job_class in self.classes)

    @property
    def highest_priority(self) -> int:
        return max(job_class.priority for job_class in self.classes)


def unmet_requirement(scenario: Scenario, nodes: list[Node]) -> str | None:
    for needed, offered, what in (
        (scenario.requires.cpus, sum(node.cpus for node in nodes), "CPUs"),
        (scenario.requires.memory_mb, sum(node.memory_mb for node in nodes), "MiB of memory"),
    ):
        if nodes and offered < needed:
            return f"the scenario needs {needed:,} {what}, and the cluster has {offered:,}"
    return None


def size(
    scenario: Scenario,
    tier: int,
    nodes: list[Node],
    resource: Resource,
    sleep_s: float,
    timeout_s: float | None,
    replay: Replay | None = None,
) -> Workload:
    by_devices = resource == "devices"
    # A job that takes a device takes a CPU as well.
    node_units = [min(DEVICES_PER_NODE, node.cpus) if by_devices else node.cpus for node in nodes]
    ranks = sorted({each.priority for each in scenario.classes.values()})
    of_tier = _apportion(tier, {name: each.share for name, each in scenario.classes.items() if each.share})
    classes: list[spec.JobClass] = []
    taken = 0.0
    for name, each in scenario.classes.items():
        cpus = _cpus(name, each, nodes)
        units = 1 if by_devices else cpus
        fitting = sum(min(offered // units, node.cpus // cpus) for offered, node in zip(node_units, nodes, strict=True))
        count = len(nodes) if each.per_node else of_tier.get(name, 0)
        if each.capacity_share:
            # Rounding the running total keeps the classes from taking more than there is.
            slots = _floor(fitting * (taken + each.capacity_share)) - _floor(fitting * taken)
            taken += each.capacity_share
            if slots < 1:
                raise ClusterTooSmall(
                    f"class '{name}' gets none of the cluster's {fitting} slots; it needs a larger cluster"
                )
            count = max(count, slots * each.rounds)
        classes.append(
            spec.JobClass(
                name=name,
                count=count,
                run_s=_fixed(each.run_s, sleep_s),
                cpus=cpus,
                devices=int(by_devices),
                units=units * _fixed(each.nodes, 1),
                fitting=fitting,
                priority=ranks.index(each.priority),
                interval_s=_fixed(each.interval_s, 0.0) if each.is_scheduled else None,
                command=each.command,
                per_node=each.per_node,
                nodes=_fixed(each.nodes, 1),
                memory_mb=each.memory_mb,
                time_limit_s=_fixed(each.time_limit_s, 0.0) or None,
                submit_args=each.submit_args,
                array=each.array,
            )
        )
    if (jobs := sum(each.count for each in classes)) > MOST_JOBS:
        largest = max(classes, key=lambda each: each.count).name
        raise UsageError(f"class '{largest}' brings a trial to {jobs:,} jobs, and the limit is {MOST_JOBS:,}")
    classes = [_with_own_shapes(each, scenario, replay) for each in classes]
    if nodes:
        for job_class in classes:
            _require_room(job_class, nodes)
    timeout_s = timeout_s or _generous_timeout(scenario, classes, sum(node_units))
    phases = [
        spec.Phase(
            phase.name,
            phase.action,
            phase.held,
            scenario.classes_of(phase),
            [spec.Milestone(each.name, each.until, each.timeout_s or timeout_s) for each in phase.milestones],
            {kind: rate for kind, rate in phase.queries or scenario.queries if rate},
        )
        for phase in scenario.phases
    ]
    return Workload(classes, phases, node_units, timeout_s, replay.speedup if replay else 1)


def refuse_too_many_jobs(scenario: Scenario, tier: int, node_count: int, cpus: int, resource: Resource) -> None:
    """Sizes the scenario for the smallest cluster that the settings could give, before any host is asked."""
    with contextlib.suppress(ClusterTooSmall):
        size(scenario, tier, [Node("", cpus, sys.maxsize, None)] * node_count, resource, 0, None)


def _with_own_shapes(job_class: spec.JobClass, scenario: Scenario, replay: Replay | None) -> spec.JobClass:
    written = scenario.classes[job_class.name]
    if replay and written.from_trace:
        return shapes.with_columns(job_class, {key: each[: job_class.count] for key, each in replay.columns.items()})
    return shapes.drawn(job_class, written.distributions, scenario.seed)


def _fixed(value: Number | Distribution | None, otherwise: Number) -> Number:
    return otherwise if value is None or isinstance(value, Distribution) else value


def _floor(value: float) -> int:
    return math.floor(value + 1e-9)


def _cpus(name: str, job_class: JobClass, nodes: list[Node]) -> int:
    sizes = [node.cpus for node in nodes]
    cpus = max(_fixed(job_class.cpus, 1), _floor(min(sizes, default=0) * (job_class.node_share or 0)))
    if sizes and cpus > (offered := min(sizes) if job_class.per_node else max(sizes)):
        raise ClusterTooSmall(
            f"class '{name}' asks for {cpus} CPUs a job, which no node can hold: the limit is {offered}"
        )
    return cpus


def _require_room(job_class: spec.JobClass, nodes: list[Node]) -> None:
    for cpus, wanted in shapes.sizes(job_class):
        holding = sum(node.cpus >= cpus and node.memory_mb >= (job_class.memory_mb or 0) for node in nodes)
        if holding < wanted:
            memory = f" and {job_class.memory_mb:,} MiB" if job_class.memory_mb else ""
            or_max = ", or give the distribution a max" if job_class.varied else ""
            raise ClusterTooSmall(
                f"a job of class '{job_class.name}' asks for {cpus:,} CPUs{memory} on {wanted:,} of the nodes, and the "
                f"cluster has {holding} that large; raise --nodes or --slots{or_max}"
            )


def _apportion(tier: int, shares: dict[str, float]) -> dict[str, int]:
    """Divides the tier by largest remainders, so that shares that add up to 1 give exactly the tier."""
    counts = {name: _floor(tier * share) for name, share in shares.items()}
    left = max(round(tier * sum(shares.values())), bool(shares)) - sum(counts.values())
    for name in sorted(shares, key=lambda name: counts[name] - tier * shares[name])[:left]:
        counts[name] += 1
    return counts


def _generous_timeout(scenario: Scenario, classes: list[spec.JobClass], capacity: int) -> float:
    cancelled = {name for phase in scenario.phases if phase.action == "cancel" for name in scenario.classes_of(phase)}
    ending = [each for each in classes if each.name not in cancelled]
    running_s = sum(each.run_s + shapes.work_s(each) / max(1, capacity) for each in ending)
    arriving_s = max(each.arrival_s(each.count) for each in classes)
    return math.ceil(600 + 2 * sum(each.count for each in classes) + 3 * running_s + arriving_s)
