"""The driver receives a trial as spec.json, with everything sized and nothing left to decide."""

from __future__ import annotations

import json
import os
from dataclasses import dataclass, field, replace
from typing import Any


class TrialFailed(Exception):
    """The trial cannot count as a sample; the message says why."""


class HostLost(TrialFailed):
    """A host was lost, which says nothing about the build."""


@dataclass(frozen=True)
class Node:
    name: str
    directory: str  # The node's jobs leave their stamps and output here.
    units: int  # The node has this much of the scenario's resource.
    cpus: int | None = None  # By default a node has as many CPUs as units.


@dataclass(frozen=True)
class JobClass:
    name: str
    count: int
    run_s: float
    cpus: int
    devices: int
    units: int  # One job takes this much of the scenario's resource.
    fitting: int  # The empty cluster holds this many such jobs.
    priority: int  # The priority is a rank, from 0 for the scenario's lowest.
    interval_s: float | None
    command: str | None
    per_node: bool
    nodes: int = 1  # A job has its CPUs, devices and memory on each of them.
    memory_mb: int | None = None
    time_limit_s: float | None = None
    submit_args: list[str] = field(default_factory=list)
    array: int | None = None  # One call submits this many tasks, which arrive together and are alike.
    arrives_s: float | None = None  # A job arrives this long into its phase, where one interval does not tell.
    # These are for the jobs of a log. The user and the account are aliases.
    user: str = ""
    account: str = ""
    partition: str = ""
    qos: str = ""
    gpus: int = 0
    task_runs_s: list[float] | None = None  # An array's first task has the lengths of all, and the others have none.
    logged_start_s: float | None = None  # The job started this long into its phase, according to the log.
    is_carried: bool = False  # The job was running or queued before the tier's first one arrived.
    # Some of the fields above may have a value for each job here. The field itself then holds the largest.
    varied: dict[str, list[Any]] = field(default_factory=dict)

    def of_job(self, index: int) -> JobClass:
        if not self.varied:
            return self
        return replace(self, varied={}, **{key: values[index] for key, values in self.varied.items()})

    @property
    def is_an_array(self) -> bool:
        return bool(self.array) or self.task_runs_s is not None

    def arrival_s(self, index: int) -> float:
        return index // (self.array or 1) * (self.interval_s or 0) if self.arrives_s is None else self.arrives_s

    def submitted_with(self, index: int) -> int:
        """The call for this job submits this many jobs. No call is made for an array's later tasks."""
        if self.task_runs_s is not None:
            return len(self.task_runs_s)
        size = self.array or 1
        return 0 if index % size else min(size, self.count - index)


@dataclass(frozen=True)
class Milestone:
    name: str
    until: str
    timeout_s: float


@dataclass(frozen=True)
class Phase:
    name: str
    action: str
    held: bool
    classes: list[str]
    milestones: list[Milestone]
    queries: dict[str, float] = field(default_factory=dict)  # Each kind is asked this many times a second.
    # The rest is for a path.
    is_measured: bool = True
    times: int = 0  # The action is done this many times.
    of: str = ""  # A listing is of the "queue", the "nodes" or one "job".
    shapes: JobClass | None = None  # These jobs are placed, and never submitted.
    added_nodes: int = 0  # From this path on, the cluster has this many nodes that have no daemon.
    commands: dict[str, str] = field(default_factory=dict)  # A call has a shell command for each kind of client.


@dataclass(frozen=True)
class Daemon:
    name: str
    pid: int
    role: str  # The roles include "controller", "node" and "authentication".
    address: str = ""
    port: int | None = None


@dataclass(frozen=True)
class DriverEndpoint:
    """The driver waits here for the submit hosts, which must tell it the secret."""

    address: str
    port: int
    secret: str
    hosts: list[str]


@dataclass(frozen=True)
class Spec:
    directory: str
    client: dict[str, Any]
    job_name: str
    tier: int
    sleep_s: float
    parallel: int
    interval_s: float
    call_timeout_s: float
    shared: bool  # Other people's jobs may be on this cluster.
    nodes: list[Node]
    daemons: list[Daemon]
    classes: list[JobClass]
    phases: list[Phase]
    figures: dict[str, str | None]  # Each declared figure has a pattern, or None for a KEY=NUMBER line.
    prometheus_url: str | None
    prometheus_series: list[str]
    in_turns: bool = False
    profiled_phases: list[str] = field(default_factory=list)  # These follow each other.
    profiled_path: str | None = None
    # Arrivals stop once more than a twentieth of the jobs are sure to have waited longer than this.
    most_wait_s: float | None = None
    driver_endpoint: DriverEndpoint | None = None
    speedup: float = 1  # A replay runs this many times as fast as its site did.
    clock_speed: float = 1  # The controller's clock runs this many times as fast.
    kept_open: bool = False  # Submits start no program, where that can work.
    path_classes: list[JobClass] = field(default_factory=list)
    paths: list[Phase] = field(default_factory=list)

    @property
    def of_paths(self) -> Spec:
        """The paths are played as a trial of their own, on the cluster that the phases leave."""
        nodes = [replace(node, units=node.cpus or node.units) for node in self.nodes]
        name = f"{self.job_name}_path"
        own = replace(self, job_name=name, classes=self.path_classes, phases=self.paths, nodes=nodes)
        own = replace(own, profiled_phases=[self.profiled_path] if self.profiled_path else [])
        own = replace(own, parallel=self.client.get("parallel_in_paths", self.parallel))
        return replace(own, kept_open=True, driver_endpoint=None)  # The driver's own host makes all of their calls.

    @property
    def replays(self) -> bool:
        return any("logged_start_s" in each.varied for each in self.classes)

    @property
    def capacity(self) -> int:
        return sum(node.units for node in self.nodes)

    @property
    def controllers(self) -> list[Daemon]:
        return [daemon for daemon in self.daemons if daemon.role == "controller"]

    def path(self, name: str) -> str:
        return os.path.join(self.directory, name)


def load(path: str) -> Spec:
    with open(path, encoding="utf-8") as file:
        raw = json.load(file)
    raw["nodes"] = [Node(**node) for node in raw["nodes"]]
    raw["daemons"] = [Daemon(**daemon) for daemon in raw["daemons"]]
    for key in ("classes", "path_classes"):
        raw[key] = [JobClass(**job_class) for job_class in raw[key]]
    for key in ("phases", "paths"):
        raw[key] = list(map(_phase, raw[key]))
    raw["driver_endpoint"] = raw.get("driver_endpoint") and DriverEndpoint(**raw["driver_endpoint"])
    return Spec(**raw)


def _phase(raw: dict[str, Any]) -> Phase:
    milestones = [Milestone(**milestone) for milestone in raw["milestones"]]
    return Phase(**{**raw, "milestones": milestones, "shapes": raw["shapes"] and JobClass(**raw["shapes"])})
