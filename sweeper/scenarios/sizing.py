"""Fits a scenario to a tier and a cluster."""

import contextlib
import math
import sys
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import TypeVar

from ..base.errors import UsageError
from ..base.values import LARGEST_TIER
from ..remote import spec
from ..results.metrics import path_name
from . import shapes
from .distributions import Distribution
from .model import JobClass, Milestone, Resource, Scenario
from .replay import Replay

Number = TypeVar("Number", int, float)

DEVICES_PER_NODE = 8
ADDED_NODE_CPUS = 64
CHANGE_THE_CLUSTER = ("submit", "release", "cancel", "restart")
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
    gpus: int = 0
    described: str = ""  # The scheduler's config says this much more of it.


@dataclass(frozen=True)
class Workload:
    """A workload is a scenario with every number filled in."""

    classes: list[spec.JobClass]
    phases: list[spec.Phase]
    node_units: list[int]
    timeout_s: float
    speedup: float = 1
    path_classes: list[spec.JobClass] = field(default_factory=list)
    paths: list[spec.Phase] = field(default_factory=list)
    path_settings: dict[str, dict[str, dict[str, str]]] = field(default_factory=dict)  # By path, then by scheduler.

    def with_only(self, subjects: Collection[str] | None) -> "Workload":
        """Keeps the paths of these metrics' subjects, those that set the scene for them, and those that clear it."""
        if subjects is None:
            return self
        wanted = set(map(path_name, subjects))
        end = max((at + 1 for at, path in enumerate(self.paths) if path.name in wanted), default=0)
        kept = [
            path
            for path in self.paths[:end]
            if path.name in wanted or path.action in CHANGE_THE_CLUSTER or not path.is_measured
        ]
        submitted = {path.name for path in kept if path.action == "submit"}
        for path in self.paths[end:]:
            if path.action in ("release", "cancel") and (
                classes := [each for each in path.classes if each in submitted]
            ):
                kept.append(replace(path, classes=classes, is_measured=False))
        return replace(self, paths=kept, path_classes=[each for each in self.path_classes if each.name in submitted])

    @property
    def jobs_with_paths(self) -> int:
        return self.jobs + sum(job_class.count for job_class in self.path_classes)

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
    classes = _sized(scenario.classes, tier, nodes, node_units, by_devices, sleep_s, scenario.seed, replay)
    path_classes, paths = _paths(scenario, nodes, timeout_s)
    replay_s = max(replay.length_s, *replay.columns["logged_start_s"]) if replay else 0
    timeout_s = timeout_s or _generous_timeout(scenario, classes, sum(node_units)) + 3 * replay_s
    phases = [
        spec.Phase(
            phase.name,
            phase.action,
            phase.held,
            scenario.classes_of(phase),
            _milestones(phase.milestones, timeout_s),
            {kind: rate for kind, rate in phase.queries or scenario.queries if rate},
        )
        for phase in scenario.phases
    ]
    speedup, settings = replay.speedup if replay else 1, {path.name: path.settings for path in scenario.paths}
    return Workload(classes, phases, node_units, timeout_s, speedup, path_classes, paths, settings)


def _paths(
    scenario: Scenario, nodes: list[Node], timeout_s: float | None
) -> tuple[list[spec.JobClass], list[spec.Phase]]:
    classes: list[spec.JobClass] = []
    paths, added_nodes = [], 0
    for path in scenario.paths:
        shapes = None
        if path.action == "restart":
            added_nodes = path.add_nodes
        if path.jobs:
            offered = nodes
            if path.action == "place" and added_nodes:
                offered = [Node("", ADDED_NODE_CPUS, sys.maxsize, None)] * added_nodes
            cpus = [node.cpus for node in offered]
            (jobs,) = _sized({path.name: path.jobs}, 0, offered, cpus, False, 0, scenario.seed, None)
            if path.action == "place":
                shapes = jobs
            else:
                classes.append(jobs)
        milestones = _milestones(path.milestones, timeout_s or 600 + 2 * sum(each.count for each in classes))
        paths.append(
            spec.Phase(
                path.name,
                path.action,
                path.held,
                path.own_classes,
                milestones,
                is_measured=path.measured,
                times=shapes.count if shapes else path.times or 1,
                of=path.of or "",
                shapes=shapes,
                added_nodes=added_nodes,
                commands=path.command,
            )
        )
    return classes, paths


def _milestones(written: list[Milestone], timeout_s: float) -> list[spec.Milestone]:
    return [spec.Milestone(each.name, each.until, each.timeout_s or timeout_s) for each in written]


def _sized(
    written: dict[str, JobClass],
    tier: int,
    nodes: list[Node],
    node_units: list[int],
    by_devices: bool,
    sleep_s: float,
    seed: int,
    replay: Replay | None,
) -> list[spec.JobClass]:
    ranks = sorted({each.priority for each in written.values()})
    of_tier = _apportion(tier, {name: each.share for name, each in written.items() if each.share})
    classes: list[spec.JobClass] = []
    taken = 0.0
    for name, each in written.items():
        cpus = _cpus(name, each, nodes)
        units = 1 if by_devices else cpus
        fitting = sum(min(offered // units, node.cpus // cpus) for offered, node in zip(node_units, nodes, strict=True))
        count = len(nodes) if each.per_node else each.count or of_tier.get(name, 0)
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
    classes = [_with_own_shapes(each, written[each.name], seed, replay) for each in classes]
    if nodes:
        for job_class in classes:
            if not written[job_class.name].from_trace:  # A log's jobs have been cut to fit.
                _require_room(job_class, nodes)
    return classes


def refuse_too_many_jobs(scenario: Scenario, tier: int, node_count: int, cpus: int, resource: Resource) -> None:
    """Sizes the scenario for the smallest cluster that the settings could give, before any host is asked."""
    with contextlib.suppress(ClusterTooSmall):
        size(scenario, tier, [Node("", cpus, sys.maxsize, None)] * node_count, resource, 0, None)


def _with_own_shapes(job_class: spec.JobClass, written: JobClass, seed: int, replay: Replay | None) -> spec.JobClass:
    if replay and written.from_trace:
        count = replay.carried + job_class.count
        return shapes.with_columns(replace(job_class, count=count), shapes.first_of(replay.columns, count))
    return shapes.drawn(job_class, written.distributions, seed)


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
