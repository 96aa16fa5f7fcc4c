"""These abilities are optional. A scheduler has one by having its members."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Literal, NamedTuple, Protocol, runtime_checkable

from ..scenarios.aliases import Aliases
from ..scenarios.machines import SiteNode
from ..scenarios.model import Resource
from ..scenarios.replay import Replay
from .deployment import Deployment, Machine
from .programs import Layout, Packaged


class SiteConfig(NamedTuple):
    """A site's config file gives these settings. Its other keys are replaced or dropped."""

    settings: dict[str, str]
    replaced: list[str]
    dropped: list[str]
    plumbing: Collection[str] = ()  # These of the replaced keys only say where things are, and bear on no result.

    @property
    def not_honoured(self) -> list[str]:
        return [key for key in self.replaced + self.dropped if key not in self.plumbing]


class SiteSurvey(NamedTuple):
    """A survey has what must be known of a site's config before its log can be fitted."""

    nodes: Sequence[SiteNode] = ()
    partitions: Collection[str] = ()
    uses_accounting: bool = False
    with_whole_nodes: Collection[str] = ()  # These partitions give a job whole nodes.
    switches: str = ""
    longest_s: Mapping[str, int] = {}  # These partitions allow no longer a time limit.


class Site(NamedTuple):
    configs: Sequence[Path] = ()  # The baseline's is the first.
    replay: Replay | None = None
    has_accounting: bool = False
    associations: Path | None = None
    aliases: Aliases | None = None
    files: Mapping[str, str] = {}  # These are shipped under their names.


class Running(NamedTuple):
    """A running variant's `answers` are what its scheduler's `settings_commands` printed."""

    label: str
    settings: Mapping[str, str]
    sha256: str
    layout: Layout
    answers: list[str]


class NoEffect(NamedTuple):
    reason: str
    is_ignored: bool = True  # Otherwise the value is taken, and is the one that the other side has anyway.


class HostFacts(NamedTuple):
    machine: Machine
    address: str
    first: Machine
    clock_offset_s: float  # Its clock is this far ahead of the first host's.


class Objection(NamedTuple):
    """An objection fills one cell of the doctor's table, and says what to do."""

    check: str
    value: str
    advice: str
    level: Literal["warning", "problem"] = "problem"


@runtime_checkable
class Attaches(Protocol):
    client_program: str  # This is on the PATH of an account that can use a running cluster.

    def attach(self, account: Mapping[str, str]) -> Deployment:
        """Returns how to reach a cluster that is already running, given the account's own variables."""


@runtime_checkable
class ReadsSiteConfig(Protocol):
    def read_site_config(self, path: Path) -> SiteConfig: ...


@runtime_checkable
class HasTimers(Protocol):
    def timers(self, settings: Mapping[str, str]) -> dict[str, int]:
        """Returns the settings, in whole seconds, that should shrink with a replay's times."""

    def unit_of_timer_s(self, key: str) -> int:
        """The setting is written as a whole number of so many seconds."""


@runtime_checkable
class HostsSites(Protocol):
    """The scheduler can have a site's own nodes, accounts and files, and a fast clock."""

    fast_clock: Packaged
    fastest_clock: float

    def survey_site(self, path: Path, with_nodes: bool) -> SiteSurvey: ...

    def adopt(self, site: Site) -> list[str]:
        """Its clusters, and the configs that it reads, are those of this site from now on. Returns notes on that."""


@runtime_checkable
class ChecksEffect(Protocol):
    settings_commands: Sequence[list[str]]  # These print the settings that a running cluster has in force.

    def without_effect(self, key: str, one: Running, other: Running) -> NoEffect | None:
        """Says why the two sides' different values of this key make no difference, if they make none."""


@runtime_checkable
class WarnsOfSettings(Protocol):
    def side_effect(self, chosen: Mapping[str, str]) -> str | None:
        """Says what these settings change beside what they name."""


@runtime_checkable
class ChecksBuilds(Protocol):
    def lacking(self, layout: Layout, resource: Resource) -> str | None:
        """Names what the build lacks beyond its programs."""


@runtime_checkable
class ChecksVersions(Protocol):
    def too_old(self, version: str, resource: Resource) -> str | None:
        """Says why a build that reports this version will not do."""


@runtime_checkable
class ChecksHosts(Protocol):
    def objections(self, host: HostFacts) -> Iterator[Objection]: ...


@runtime_checkable
class UsesFixedPaths(Protocol):
    conflicting_processes: tuple[str, ...]  # It cannot share a host with these.

    def obstacle_to_sharing(self, machine: Machine) -> str | None:
        """Says why two of its nodes could not run on that machine."""


@runtime_checkable
class Unauthenticated(Protocol):
    danger: str  # This says what anyone who reaches its ports can do.
