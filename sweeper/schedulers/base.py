"""Every scheduler has this core, and may add what abilities.py lists. No scheduler touches a host."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..scenarios.model import Path, Resource, Scenario
from ..scenarios.sizing import Node
from .deployment import ClusterSpec, Deployment, Machine, Service
from .options import SchedulerOptions
from .programs import Layout, Packaged

FILES_PER_NODE = 4  # The controller may talk to every node at once.


class Footprint(NamedTuple):
    memory_mb: float = 100
    memory_mb_per_job: float = 0.02
    memory_mb_per_node: float = 0
    usual_nodes_per_host: int = 1  # sweeper chooses no more than this by itself.


class Needs(NamedTuple):
    ports: int
    memory_mb: float
    open_files: int


class Scheduler(ABC):
    name: str
    programs: Mapping[str, tuple[str, ...]]  # The first of these tells a build of this scheduler.
    services: Sequence[Service]  # Each is up before the next starts.
    optional_programs: Mapping[str, tuple[str, ...]] = {}
    version_commands: Sequence[list[str]] = ()
    template_files: Sequence[str] = ()  # These are the user's own, relative to sweeper.toml.
    footprint = Footprint()
    most_hosts: int | None = None
    fill_resource: Resource = "cpus"
    default_build: Packaged | None = None
    prometheus_pages: Sequence[str] = ()
    needs_perf = True  # Otherwise it profiles itself.
    serves_polls: Sequence[str] = ()  # A function with one of these in its name answers sweeper's own polls.

    def __init__(self, options: SchedulerOptions) -> None:
        self.options = options

    @abstractmethod
    def check(self, scenario: Scenario, chosen: Mapping[str, str]) -> None:
        """Refuses, by name, what this scheduler cannot do with these settings."""

    @abstractmethod
    def nodes(self, machines: list[Machine]) -> list[Node]: ...

    @abstractmethod
    def deploy(self, cluster: ClusterSpec) -> Deployment: ...

    def obstacle_to(self, path: Path, layouts: Sequence[Layout]) -> str | None:
        """Says why the path cannot be played on all of these builds."""
        return f"sweeper cannot do that on {self.name}"

    def defaults(self, chosen: Mapping[str, str]) -> dict[str, str]:
        """Returns the settings that bear on speed and that the user did not choose."""
        return {}

    def combined(self, layers: Sequence[Mapping[str, str]]) -> dict[str, str]:
        """Returns a variant's settings from those given in several places. A later layer beats an earlier one."""
        return {key: value for layer in layers for key, value in layer.items()}

    @property
    def all_programs(self) -> Mapping[str, tuple[str, ...]]:
        found = {**self.programs, **self.optional_programs}
        for service in self.services:
            if service.package:
                found.update(service.package.programs)
        return found

    @property
    def has_node_daemons(self) -> bool:
        return any(service.on == "each node" for service in self.services)

    def resource_for(self, scenario: Scenario) -> Resource:
        """Returns what the scenario's jobs ask for."""
        fills = any(each.capacity_share for each in scenario.classes.values())
        return self.options.capacity or scenario.capacity or (self.fill_resource if fills else "cpus")

    def needs(self, host: int, hosts: int, jobs: int) -> Needs:
        """Returns what one cluster takes of that host."""
        options, nodes = self.options, self.options.nodes_on(host, hosts)
        ports = sum(service.ports * service.count_on(host, nodes) for service in self.services)
        memory_mb = self.footprint.memory_mb + max(0, nodes - 1) * self.footprint.memory_mb_per_node
        if host == 0:
            ports += 1 if options.has_submit_hosts else 0  # The driver listens for them.
            memory_mb += jobs * self.footprint.memory_mb_per_job
        return Needs(ports, memory_mb, FILES_PER_NODE * (options.nodes or hosts) if self.has_node_daemons else 0)
