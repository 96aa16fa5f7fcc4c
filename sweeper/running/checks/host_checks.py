from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Literal

from ...base.errors import ConnectionLost, SweeperError
from ...hosts.fleet import Fleet
from ...hosts.host import Host
from ...planning.plan import Plan
from ...remote import protocol
from ..clusters import existing

# A job's state, script and logs take about 16 KB with Slurm.
DISK_MB_PER_JOB = 0.02
DISK_SPARE_MB = 50
BUSY_SHARE = 0.4

Level = Literal["ok", "warning", "problem"]
Step = tuple[str, Callable[[], tuple[str, str | None]], str]  # These are the arguments of `_attempt`.


@dataclass(frozen=True)
class Finding:
    host: str
    check: str
    value: str
    level: Level = "ok"
    advice: str = ""


class HostChecks(ABC):
    def __init__(self, plan: Plan, host: Host, fleet: Fleet) -> None:
        self.versions: dict[str, str] = {}  # Each build's version is under its hash.
        self.survey: protocol.Survey | None = None
        self._plan, self._host, self._fleet, self._options = plan, host, fleet, fleet.options
        hosts = len(fleet.options.hosts) or 1
        self._nodes = plan.scheduler.options.nodes_on(host.index, hosts)
        self._needs = plan.scheduler.needs(host.index, hosts, max(plan.tiers, default=0))

    def findings(self, may_write: bool) -> Iterator[Finding]:
        """If it may write, it opens the host's directory and puts the builds in its cache, to try them there."""
        yield Finding(self._host.name, "ssh", self._host.target.describe_client())
        yield Finding(self._host.name, "python", self._host.machine.python_version)
        yield from (self._attempt("load", self._load, level="warning"), self._attempt("open files", self._open_files))
        if not may_write:
            return
        # Each of these needs the one before it.
        steps = [("directory", self._directory, "; choose another with --remote-dir"), ("disk", self._disk, "")]
        for step in [*steps, *self._own_steps()]:
            yield (finding := self._attempt(*step))
            if finding.level != "ok":
                return

    @abstractmethod
    def _own_steps(self) -> list[Step]: ...

    def _attempt(
        self, check: str, measure: Callable[[], tuple[str, str | None]], remedy: str = "", level: Level = "problem"
    ) -> Finding:
        """`measure` gives the table's cell and, if something is wrong, what to do."""
        name = self._host.name
        try:
            value, advice = measure()
        except SweeperError as error:
            remedy = "" if isinstance(error, ConnectionLost) else remedy
            return Finding(name, check, "failed", "problem", f"{error}{remedy}")
        if advice:
            return Finding(name, check, value, level, f"{name}: {advice}{remedy}")
        return Finding(name, check, value)

    def _load(self) -> tuple[str, str | None]:
        machine = self._host.machine
        # The load average still holds the last sweep's work, so it only says when to look closer.
        busy = self._host.agent.busy_cpus(0.2) if machine.load > machine.cpus / 4 else machine.load
        advice = (
            f"other work is using over {BUSY_SHARE:.0%} of its CPUs, which adds noise; stop it or choose another host"
        )
        return f"{busy:.1f}/{machine.cpus}", advice if busy > machine.cpus * BUSY_SHARE else None

    def _open_files(self) -> tuple[str, str | None]:
        limit, needed = self._host.machine.open_files, max(1024, 8 * self._plan.load.parallel, self._needs.open_files)
        advice = f"the open-file limit is {limit}; raise the hard limit (ulimit -Hn) to {needed} or more"
        return str(limit), advice if limit < needed else None

    def _directory(self) -> tuple[str, str | None]:
        if self._host.open(self._options.remote_dir, self._fleet.is_private):
            return "ok", None
        return "noexec", f"{PurePosixPath(self._host.directory).parent} is mounted noexec"

    def _disk(self) -> tuple[str, str | None]:
        free_mb = self._host.agent.free_mb()
        # While it is unpacked, a build is there twice.
        needed_mb = sum(2 * build.size_mb for build in self._plan.builds if not self._host.has(build))
        needed_mb += DISK_SPARE_MB + DISK_MB_PER_JOB * max(self._plan.tiers, default=0)
        advice = (
            f"{free_mb:,.0f} MB of disk are free and {needed_mb:,.0f} are needed; run `sweeper clean`, "
            "or choose another --remote-dir"
        )
        return f"{free_mb / 1024:,.1f} GB", advice if free_mb < needed_mb else None


class LoginNodeChecks(HostChecks):
    def findings(self, may_write: bool) -> Iterator[Finding]:
        yield from super().findings(may_write)
        if self.survey and (sleeping := self.survey.sleeping_nodes):
            advice = f"{sleeping} of the cluster's nodes are powered down or booting, and their boot is in the figures"
            yield self._attempt("nodes", lambda: (f"{sleeping} asleep", advice), level="warning")

    def _own_steps(self) -> list[Step]:
        return [("cluster", self._cluster, "")]

    def _cluster(self) -> tuple[str, str | None]:
        self.survey = existing.survey(existing.attach(self._plan.scheduler, self._host), self._host)
        return "ok" if self._options.redact_hosts else self.survey.name, None
