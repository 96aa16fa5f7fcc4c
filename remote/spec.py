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
    # Some of the fields above may have a value for each job here. The field itself then holds the largest.
    varied: dict[str, list[Any]] = field(default_factory=dict)

    def of_job(self, index: int) -> JobClass:
        if not self.varied:
            return self
        return replace(self, varied={}, **{key: values[index] for key, values in self.varied.items()})

    def arrival_s(self, index: int) -> float:
        return index // (self.array or 1) * (self.interval_s or 0) if self.arrives_s is None else self.arrives_s

    def submitted_with(self, index: int) -> int:
        """The call for this job submits this many jobs. No call is made for an array's later tasks."""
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


@dataclass(frozen=True)
class Daemon:
    name: str
    pid: int
    role: str  # The roles include "controller", "node" and "authentication".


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
    profiled: bool = False
    # Arrivals stop once more than a twentieth of the jobs are sure to have waited longer than this.
    most_wait_s: float | None = None
    driver_endpoint: DriverEndpoint | None = None
    speedup: float = 1  # A replayed log's times were divided by this.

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
    raw["classes"] = [JobClass(**job_class) for job_class in raw["classes"]]
    raw["phases"] = [
        Phase(**{**phase, "milestones": [Milestone(**milestone) for milestone in phase["milestones"]]})
        for phase in raw["phases"]
    ]
    raw["driver_endpoint"] = raw.get("driver_endpoint") and DriverEndpoint(**raw["driver_endpoint"])
    return Spec(**raw)
