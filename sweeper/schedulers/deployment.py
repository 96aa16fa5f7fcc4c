"""A cluster is a list of services. Each has a role, and runs as one daemon in each of its places."""

import functools
import itertools
import secrets
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeAlias

from ..remote import protocol
from ..scenarios.sizing import Node, Workload
from .programs import Layout, Packaged

Machine: TypeAlias = protocol.Machine
Role = Literal["controller", "node", "authentication", "accounting", "setup"]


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
class Daemon:
    """A daemon is up once its `up_path` exists and its `port` accepts."""

    place: "Place"
    argv: list[str]
    env: Mapping[str, str] = field(default_factory=dict)
    port: int | None = None
    up_path: str | None = None
    files: Mapping[str, str] = field(default_factory=dict)  # These are written in the cluster's folder on its host.
    folders: Sequence[str] = ()
    leaves: Sequence[str] = ()  # It needs these paths outside the folder only to start. {pid} stands for its id.
    long_task: str = ""  # Starting it may take minutes, and is shown in these words.

    @property
    def name(self) -> str:
        return self.place.service.name + self.place.suffix


@dataclass(frozen=True)
class Service:
    name: str
    role: Role
    daemon: Callable[["Place"], Daemon | None]  # It returns None if this cluster needs none.
    on: Literal["the first host", "each node", "each node and submit host"] = "the first host"
    ports: int = 0  # Each of its daemons takes this many.
    finishes: bool = False  # It is a step that must succeed, and does not stay up.
    package: Packaged | None = None  # This is added to a build that lacks it.
    configs: Sequence[str] = ()  # These of its daemons' files are kept with the results.
    settings: Callable[["ClusterSpec"], Mapping[str, str]] | None = None  # It needs these in the scheduler's config.

    def count_on(self, host: int, nodes: int) -> int:
        """Returns how many of its daemons run on a host that has so many nodes."""
        if self.on == "the first host":
            return 1 if host == 0 else 0
        return nodes if self.on == "each node" else max(1, nodes)


class Place(NamedTuple):
    """One daemon of a service runs in each place."""

    cluster: "ClusterSpec"
    service: Service
    at: int  # This is its host's index.
    rank: int  # So many daemons of the service come before it on that host.
    ports: list[int]

    @property
    def host(self) -> ClusterHost:
        return self.cluster.hosts[self.at]

    @property
    def node(self) -> Node:
        return self.cluster.nodes_by_host[self.at][self.rank]

    @property
    def suffix(self) -> str:
        """This tells the names and files of a host's further daemons from those of its first."""
        return f"-{self.node.name}" if self.rank else ""


@dataclass(frozen=True)
class ClusterSpec:
    services: Sequence[Service]
    hosts: list[ClusterHost]
    nodes: list[Node]
    layout: Layout
    version: str
    chosen: Mapping[str, str]  # These are the variant's settings.
    workload: Workload
    jobs: int  # The cluster will see this many in its life.
    lifetime_s: float
    is_profiled: bool = False
    secret: str = field(default_factory=lambda: secrets.token_hex(64), repr=False)  # Its daemons share this key.

    @functools.cached_property
    def settings(self) -> dict[str, str]:
        """The variant's settings are laid over those that the services need."""
        layers = [service.settings(self) for service in self.services if service.settings]
        return {key: value for layer in [*layers, self.chosen] for key, value in layer.items()}

    @functools.cached_property
    def nodes_by_host(self) -> dict[int | None, list[Node]]:
        grouped = defaultdict(list)
        for node in self.nodes:
            grouped[node.host].append(node)
        return grouped

    @functools.cached_property
    def places(self) -> dict[str, list[Place]]:
        """Each service's places are under its name. A host's ports are handed out in the order of the services."""
        places: dict[str, list[Place]] = {service.name: [] for service in self.services}
        for at, host in enumerate(self.hosts):
            free = iter(host.ports)
            for service in self.services:
                for rank in range(service.count_on(at, len(self.nodes_by_host[at]))):
                    ports = list(itertools.islice(free, service.ports))
                    places[service.name].append(Place(self, service, at, rank, ports))
        return places

    def ports_of(self, service: str) -> list[int]:
        """Returns the ports of a service that runs on the first host."""
        return self.places[service][0].ports

    @functools.cached_property
    def daemons(self) -> list[Daemon]:
        """The daemons are in the order of their services."""
        made = (place.service.daemon(place) for places in self.places.values() for place in places)
        return [daemon for daemon in made if daemon]


@dataclass(frozen=True)
class Deployment:
    """A deployment says what a cluster has beside its daemons, and how it is reached."""

    client: dict[str, Any] | None  # These are the remote client's "kind" and options.
    env: dict[str, str]  # The client tools need these variables.
    files: list[dict[str, str]] = field(default_factory=list)  # There is one table for each host.
    configs: tuple[str, ...] = ()  # These files are kept with the results.
    ready_command: list[str] | None = None  # A scheduler with no client is up once this succeeds.
    secrets: tuple[str, ...] = ()  # These are masked in all that is kept.
    fixed_paths: tuple[str, ...] = ()  # The daemons create paths of these patterns outside the cluster's folder.
    routine_log: str | None = None  # A healthy controller logs lines of this pattern too.
    prometheus_url: str | None = None
