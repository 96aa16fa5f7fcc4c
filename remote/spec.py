"""A trial as the driver receives it, in spec.json: everything sized, nothing left to decide."""

from __future__ import annotations

import json
import os
from dataclasses import dataclass, field, replace
from typing import Any


class TrialFailed(Exception):
    """The trial cannot count as a sample; the message says why."""


class HostLost(TrialFailed):
    """Which says nothing about the build."""


@dataclass(frozen=True)
class Node:
    name: str
    directory: str  # Where its jobs leave their stamps and output.
    units: int  # How much of the scenario's resource it has.
    cpus: int | None = None  # By default, its units.


@dataclass(frozen=True)
class JobClass:
    name: str
    count: int
    run_s: float
    cpus: int
    devices: int
    units: int  # How much of the scenario's resource one job takes.
    fitting: int  # How many such jobs the empty cluster holds.
    priority: int  # A rank, from 0 for the scenario's lowest.
    interval_s: float | None
    command: str | None
    per_node: bool
    nodes: int = 1  # A job has its CPUs, devices and memory on each of them.
    memory_mb: int | None = None
    time_limit_s: float | None = None
    submit_args: list[str] = field(default_factory=list)
    array: int | None = None  # The tasks of one submit call. They arrive together, and are alike.
    arrives_s: float | None = None  # After its phase begins, where one interval does not tell.
    # Each job's own values of some of the fields above, which then hold the largest.
    varied: dict[str, list[Any]] = field(default_factory=dict)

    def of_job(self, index: int) -> JobClass:
        """The class as one of its jobs has it."""
        if not self.varied:
            return self
        return replace(self, varied={}, **{key: values[index] for key, values in self.varied.items()})

    def arrival_s(self, index: int) -> float:
        return index // (self.array or 1) * (self.interval_s or 0) if self.arrives_s is None else self.arrives_s

    def submitted_with(self, index: int) -> int:
        """How many jobs the call that is made for this one submits. None is made for an array's later tasks."""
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
    queries: dict[str, float] = field(default_factory=dict)  # How many a second, by kind.


@dataclass(frozen=True)
class Daemon:
    name: str
    pid: int
    role: str  # The roles include "controller", "node" and "authentication".


@dataclass(frozen=True)
class DriverEndpoint:
    """Where the driver waits for the submit hosts, and what they must tell it."""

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
    figures: dict[str, str | None]  # The pattern of each declared one, or None for a KEY=NUMBER line.
    prometheus_url: str | None
    prometheus_series: list[str]
    in_turns: bool = False
    profiled: bool = False
    # Arrivals stop once more than a twentieth of the jobs are sure to have waited longer than this.
    most_wait_s: float | None = None
    driver_endpoint: DriverEndpoint | None = None
    speedup: float = 1  # By which a replayed log's times were divided.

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
