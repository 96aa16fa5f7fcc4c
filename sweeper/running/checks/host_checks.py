"""The checks of one host."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Literal

from ...base.errors import ConnectionLost, SweeperError
from ...builds import linking
from ...builds.contents import Build
from ...hosts.fleet import Fleet
from ...hosts.host import Host
from ...planning.plan import Plan
from ...remote import protocol
from ..clusters import login

# State, scripts and logs. Slurm takes about 16 KB a job.
DISK_MB_PER_JOB = 0.02
DISK_SPARE_MB = 50
BUSY_SHARE = 0.4
USABLE_MEMORY_SHARE = 0.8
CANNOT_RUN = 126  # A shell's statuses from here on mean that a program did not start, or crashed.
CHECK_FOLDER = "check"

Level = Literal["ok", "warning", "problem"]


@dataclass(frozen=True)
class Finding:
    host: str
    check: str
    value: str
    level: Level = "ok"
    advice: str = ""


class Examination:
    def __init__(self, plan: Plan, host: Host, fleet: Fleet) -> None:
        self.versions: dict[str, str] = {}  # Of the builds, by hash.
        self.survey: protocol.Survey | None = None  # Of a running cluster.
        self._ldd_failure: str | None = None
        self._plan, self._host, self._fleet, self._options = plan, host, fleet, fleet.options
        hosts = len(fleet.options.hosts) or 1
        self._nodes = plan.scheduler.options.nodes_on(host.index, hosts)
        self._needs = plan.scheduler.needs(host.index, hosts, max(plan.tiers, default=0))

    def findings(self, may_write: bool) -> Iterator[Finding]:
        """If it may write, it opens the host's directory and puts the builds in its cache, to try them there."""
        yield Finding(self._host.name, "ssh", self._host.target.describe_client())
        yield Finding(self._host.name, "python", self._host.machine.python_version)
        yield from (self._attempt("load", self._load, level="warning"), self._attempt("open files", self._open_files))
        if self._plan.mode != "existing" and (caution := self._plan.scheduler.caution(self._host.machine)):
            yield self._attempt("slots", lambda: (str(self._host.machine.cpus), caution), level="warning")
        if self._plan.scheduler.node_daemon and self._nodes > 1:
            yield self._attempt("nodes", self._room_for_nodes, "; lower --nodes, or add hosts")
        if self._plan.scheduler.conflicting_processes and self._plan.mode != "existing":
            yield self._attempt("neighbours", self._neighbours)
        advice = self._plan.scheduler.check_network(self._host.machine, self._host.address)
        if advice and self._plan.mode != "existing":
            yield self._attempt("ports", lambda: ("no network", advice))
            return
        # Each of these needs the one before it.
        steps = [("directory", self._directory, "; choose another with --remote-dir"), ("disk", self._disk, "")]
        if self._plan.mode != "existing":
            steps += [("ports", self._ports, "; widen --ports"), ("build", self._builds, "")]
        else:
            steps += [("cluster", self._cluster, "")]
        for step in steps if may_write else []:
            yield (finding := self._attempt(*step))
            if finding.level != "ok":
                return
        if failure := self._ldd_failure:
            advice = f"the build's libraries were not checked, so it may load the system's: {failure}"
            yield self._attempt("libraries", lambda: ("unchecked", advice), level="warning")
        if self.survey and (sleeping := self.survey.sleeping_nodes):
            advice = f"{sleeping} of the cluster's nodes are powered down or booting, and their boot is in the figures"
            yield self._attempt("nodes", lambda: (f"{sleeping} asleep", advice), level="warning")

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
            f"other work is using {busy:.1f} of its {machine.cpus} CPUs, which adds noise; "
            "stop it or choose another host"
        )
        return f"{busy:.1f}/{machine.cpus}", advice if busy > machine.cpus * BUSY_SHARE else None

    def _open_files(self) -> tuple[str, str | None]:
        limit, needed = self._host.machine.open_files, max(1024, 8 * self._plan.load.parallel, self._needs.open_files)
        advice = f"the open-file limit is {limit}; raise the hard limit (ulimit -Hn) to {needed} or more"
        return str(limit), advice if limit < needed else None

    def _room_for_nodes(self) -> tuple[str, str | None]:
        machine, needed_mb = self._host.machine, self._needs.memory_mb
        if needed_mb > machine.memory_mb * USABLE_MEMORY_SHARE:
            lack = f"{self._nodes:,} nodes need about {needed_mb:,.0f} MiB of memory, and it has {machine.memory_mb:,}"
            return str(self._nodes), lack
        return str(self._nodes), self._plan.scheduler.check_nodes(machine)

    def _neighbours(self) -> tuple[str, str | None]:
        found = self._host.agent.processes_named(list(self._plan.scheduler.conflicting_processes))
        listed = ", ".join(f"{name} (pid {pid})" for pid, name in found.items())
        advice = f"a second {self._plan.scheduler.name} would interfere with {listed}; use another host"
        return ("found", advice) if found else ("none", None)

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

    def _cluster(self) -> tuple[str, str | None]:
        self.survey = login.survey(login.attach(self._plan.scheduler, self._host), self._host)
        return "ok" if self._options.redact_hosts else self.survey.name, None

    def _ports(self) -> tuple[str, str | None]:
        self._host.agent.free_ports(self._needs.ports, *self._fleet.port_range(self._host))
        return "ok", None

    def _builds(self) -> tuple[str, str | None]:
        flaw = next(filter(None, map(self._build_flaw, self._plan.builds)), None)
        return "unfit" if flaw else self._host.machine.arch, flaw

    def _build_flaw(self, build: Build) -> str | None:
        host = self._host
        if foreign := build.architectures - {host.machine.arch}:
            return f"the build is for {min(foreign)} and the host is {host.machine.arch}; use a build made for it"
        try:
            return self._try_build(build, host.install(build, CHECK_FOLDER))
        finally:
            host.agent.end_cluster(CHECK_FOLDER)

    def _try_build(self, build: Build, env: dict[str, str]) -> str | None:
        host = self._host
        place = f"{host.short_path}/{CHECK_FOLDER}"
        programs = [f"{place}/bin/{name}" for name in build.layout.programs]
        status, listing = self._run(["ldd", *programs], env)
        if status not in (0, 1) or not listing:  # 1 is for a script or a static program.
            self._ldd_failure = f"ldd failed ({listing.strip()[-200:] or 'no output'})"
        if lacking := re.search(r"(\S+) => not found|version `(\S+)' not found", listing):
            return (
                f"the build needs {lacking[1] or lacking[2]}, which the host lacks; install it, "
                "or add it to the build's lib folder"
            )
        own_places = (place, host.agent.find_build(build.sha256)[0])
        for name, path in linking.libraries(listing):
            if name in build.library_names and not path.startswith(own_places):
                return (
                    f"the build would load {path} in place of its own copy; "
                    "link it by name, not by path, and run `sweeper clean --older-than 0`"
                )
        if host.index == 0:
            versions: list[str] = []
            for program, *arguments in self._plan.scheduler.version_commands:
                status, output = self._run([f"{place}/bin/{program}", *arguments], env)
                if status is not None and status >= CANNOT_RUN:
                    return f"the build's {program} does not run there: {output.strip()[-200:] or f'status {status}'}"
                versions += output.strip().splitlines()[:1] if status == 0 else []
            self.versions[build.sha256] = "; ".join(dict.fromkeys(versions))
            return self._plan.scheduler.check_version(self.versions[build.sha256], self._plan.resource)
        return None

    def _run(self, argv: list[str], env: dict[str, str]) -> tuple[int | None, str]:
        """Through a shell, which makes a status of every way to fail."""
        return self._host.agent.run(CHECK_FOLDER, ["/bin/sh", "-c", '"$@"; exit', "sh", *argv], env, 60)
