"""What sweeper needs to know about a scheduler. Nothing here, or in a scheduler, touches a host."""

import itertools
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple, TypeAlias

from ..analysis.slots import FEWEST_SLOTS, enough_slots
from ..base.errors import UsageError
from ..remote import protocol
from ..scenarios.model import Resource, Scenario
from ..scenarios.sizing import Node, Workload

Machine: TypeAlias = protocol.Machine
SYSTEM_PATH = protocol.SYSTEM_PATH
FILES_PER_NODE = 4  # The controller may talk to every node at once.


@dataclass(frozen=True)
class Layout:
    """Where things are within a build."""

    files: tuple[str, ...]
    programs: Mapping[str, str]
    library_folders: tuple[str, ...]
    read: Callable[[str], str]
    mentions: Callable[[str], bool]  # Whether some program or library of the build has this word in it, in any case.

    def folder_of(self, file_name: str) -> str | None:
        return next((str(path.parent) for path in map(PurePosixPath, self.files) if path.name == file_name), None)


@dataclass(frozen=True)
class ClusterHost:
    """One host's part in one cluster. Its `bin` folder links to the build's programs."""

    machine: Machine
    address: str
    ports: list[int]
    directory: str  # The cluster's own folder on this host.
    short_path: str  # The same folder, by a path that needs no quoting and fits a socket's address.
    env: dict[str, str]

    def path(self, name: str) -> str:
        return f"{self.short_path}/{name}"

    def program(self, name: str) -> str:
        return self.path(f"bin/{name}")

    def endpoint(self, port: int) -> str:
        return f"[{self.address}]:{port}" if ":" in self.address else f"{self.address}:{port}"


@dataclass(frozen=True)
class ClusterSpec:
    """All that a deployment is made from. The controller goes on the first host."""

    hosts: list[ClusterHost]
    nodes: list[Node]
    layout: Layout
    version: str
    settings: Mapping[str, str]
    workload: Workload
    jobs: int  # How many the cluster will see in its life.
    lifetime_s: float

    def placed_nodes(self) -> list[tuple[Node, ClusterHost, int]]:
        """Each real node with its host, and its place among that host's nodes."""
        places: dict[int | None, itertools.count[int]] = defaultdict(itertools.count)
        return [(node, self.hosts[node.host or 0], next(places[node.host])) for node in self.nodes]


@dataclass(frozen=True)
class Daemon:
    """A process that must stay up; or, if `finishes`, a step that must succeed."""

    name: str
    host: int
    argv: list[str]
    env: Mapping[str, str] = field(default_factory=dict)
    controller: bool = False
    finishes: bool = False
    up_path: str | None = None
    port: int | None = None
    is_sampled: bool = True  # For the time series.


@dataclass(frozen=True)
class Deployment:
    client: dict[str, Any] | None  # The remote client's "kind" and options.
    env: dict[str, str]  # What the client tools need.
    files: list[dict[str, str]] = field(default_factory=list)  # For each host.
    configs: tuple[str, ...] = ()  # Those of the files that are kept with the results.
    folders: tuple[str, ...] = ()
    stages: list[list[Daemon]] = field(default_factory=list)  # Each is up before the next starts.
    ready_command: list[str] | None = None  # For a scheduler with no client.
    secrets: tuple[str, ...] = ()  # Masked in all that is kept.
    fixed_paths: tuple[str, ...] = ()  # Patterns of fixed paths that the daemons create.
    routine_log: str | None = None  # A pattern for lines that a healthy controller logs too.
    prometheus_url: str | None = None


@dataclass(frozen=True)
class Packaged:
    """Programs that can be had from this machine or from its distribution's packages."""

    title: str
    packages: tuple[str, ...]
    programs: Mapping[str, tuple[str, ...]]  # With the file names that each may have.
    plugins: tuple[str, ...] = ()  # Their folder is taken whole; the libraries that these need, too.


@dataclass(frozen=True)
class SchedulerOptions:
    config: Path = Path("sweeper.toml")
    descriptions: Mapping[str, dict[str, Any]] = field(default_factory=dict)  # That file's [schedulers] table.
    slots: int | None = None
    nodes: int | None = None
    is_local: bool = False  # No hosts were named.
    has_submit_hosts: bool = False
    existing: bool = False
    has_script: bool = False
    scenario: str = ""
    capacity: Resource | None = None
    runs_commands: bool = False  # Its jobs do real work, and do not only sleep.
    plain_sleep_s: float | None = None  # How long each job sleeps, if all are plain ones that need not compete.
    submit_arguments: Sequence[str] = ()  # For schedulers with Slurm's command line.

    def nodes_on(self, host: int, hosts: int) -> int:
        """Where they do not divide evenly, the controller's host has fewer. Those that only submit come last."""
        return ((self.nodes or hosts) + host) // hosts if host < hosts else 0

    def hosts_of_nodes(self, hosts: int) -> list[int]:
        if self.nodes and self.nodes < hosts:
            raise UsageError(f"--nodes {self.nodes} would leave some of the {hosts} hosts without a node")
        return [host for host in range(hosts) for _ in range(self.nodes_on(host, hosts))]


class SiteConfig(NamedTuple):
    """What is taken from a site's own config file, and the names of what is not."""

    settings: dict[str, str]
    replaced: list[str]
    dropped: list[str]


class Running(NamedTuple):
    """A variant whose cluster is up, with what its `settings_commands` printed."""

    label: str
    settings: Mapping[str, str]
    layout: Layout
    answers: list[str]


class Needs(NamedTuple):
    ports: int
    memory_mb: float
    open_files: int


class Scheduler(ABC):
    name: str
    programs: Mapping[str, tuple[str, ...]]  # The first tells a build of this scheduler.
    optional_programs: Mapping[str, tuple[str, ...]] = {}
    version_commands: Sequence[list[str]] = ()
    settings_commands: Sequence[list[str]] = ()  # They print the settings that a running cluster has in force.
    ports_per_host = 0  # With one node on it.
    node_daemon: str | None = None  # Its name, if a host can run several. Each further one takes a port,
    memory_mb_per_node = 0.0  # and this much.
    usual_nodes_per_host = 1  # The most that sweeper chooses by itself.
    memory_mb = 100.0  # About what a cluster takes on its first host,
    memory_mb_per_job = 0.02  # and how much more for each job.
    slot_turnover_s = 1.0  # About how long a job of no length keeps its slot from the next.
    serves_prometheus = False
    needs_perf = True  # To be profiled.
    most_hosts: int | None = None
    default_build: Packaged | None = None
    companion: Packaged | None = None  # Added to a build that lacks it.
    fill_resource: Resource = "cpus"
    most_clock_offset_s: float | None = None
    conflicting_processes: tuple[str, ...] = ()  # Processes that it cannot share a host with.
    security_warning: str | None = None  # Set if anyone who reaches it can run commands.
    template_files: Sequence[str] = ()  # The user's own, relative to sweeper.toml.
    client_program: str | None = None  # On the PATH of an account that can use a running cluster.
    script: Path | None = None  # Measures it, if it has no client.

    def __init__(self, options: SchedulerOptions) -> None:
        self.options = options

    def check(self, scenario: Scenario, chosen: Mapping[str, str]) -> None:
        """Refuses, by name, what this scheduler cannot do with these settings."""
        if self.options.nodes and not self.node_daemon:
            raise UsageError(f"--nodes cannot be used with {self.name}, whose nodes are the hosts")

    def resource_for(self, scenario: Scenario) -> Resource:
        """What its jobs ask for."""
        fills = any(each.capacity_share for each in scenario.classes.values())
        return self.options.capacity or scenario.capacity or (self.fill_resource if fills else "cpus")

    def slots_of(self, machine: Machine) -> int:
        """By default, plain jobs get more slots than the host's CPUs can keep full, so that slots are not the limit."""
        options = self.options
        if options.slots:
            return options.slots
        if options.runs_commands:
            return FEWEST_SLOTS if options.is_local else machine.cpus
        if options.plain_sleep_s is None or options.nodes:
            return max(FEWEST_SLOTS, machine.cpus)
        return max(machine.cpus, enough_slots(machine.cpus, self.slot_turnover_s + options.plain_sleep_s))

    def needs(self, host: int, hosts: int, jobs: int) -> Needs:
        """What one cluster takes of that host."""
        further = max(0, self.options.nodes_on(host, hosts) - 1) if self.node_daemon else 0
        of_driver = self.options.has_submit_hosts and host == 0
        of_controller = (jobs * self.memory_mb_per_job) * (host == 0)
        files = FILES_PER_NODE * (self.options.nodes or hosts) if self.node_daemon else 0
        return Needs(
            self.ports_per_host + further + of_driver,
            self.memory_mb + further * self.memory_mb_per_node + of_controller,
            files,
        )

    def check_settings(self, chosen: Mapping[str, str]) -> str | None:
        """A warning, if they change more than they say."""
        return None

    def without_effect(self, key: str, one: Running, other: Running) -> str | None:
        """Says why the two sides' different values of this key make no difference, if they make none."""
        return None

    def check_build(self, layout: Layout, resource: Resource) -> str | None:
        """What the build lacks beyond its programs."""
        return None

    def check_version(self, version: str, resource: Resource) -> str | None:
        """Why a build that says this of itself is too old."""
        return None

    def check_network(self, machine: Machine, address: str) -> str | None:
        """What to do, if the daemons could not talk to each other there."""
        return None

    def check_account(self, machine: Machine, first: Machine) -> str | None:
        """What to do, if its daemons would not accept those of the first host."""
        return None

    def caution(self, machine: Machine) -> str | None:
        """What the user asked for, or would expect, and does not get there."""
        return None

    def check_nodes(self, machine: Machine) -> str | None:
        """Why several of its nodes could not run there."""
        return None

    def check_sharing(self, machine: Machine) -> str | None:
        """Why two of its clusters could not be up there together."""
        return None

    def read_site_config(self, path: Path) -> SiteConfig:
        raise UsageError(f"--scheduler-config cannot be used with {self.name}; give its settings with --set")

    def timers(self, settings: Mapping[str, str]) -> dict[str, int]:
        """The settings, in whole seconds, that should shrink with a replay's times."""
        return {}

    def combined(self, layers: Sequence[Mapping[str, str]]) -> dict[str, str]:
        """A variant's settings, from those given in several places. A later layer beats an earlier one."""
        return {key: value for layer in layers for key, value in layer.items()}

    def defaults(self, chosen: Mapping[str, str]) -> dict[str, str]:
        """The settings that bear on speed and that the user did not choose."""
        return {}

    @abstractmethod
    def nodes(self, machines: list[Machine]) -> list[Node]: ...

    @abstractmethod
    def deploy(self, cluster: ClusterSpec) -> Deployment: ...

    def attach(self, account: Mapping[str, str]) -> Deployment:
        """How to reach a cluster that is already running, given the account's own variables."""
        raise NotImplementedError

    @property
    def can_attach(self) -> bool:
        return type(self).attach is not Scheduler.attach
