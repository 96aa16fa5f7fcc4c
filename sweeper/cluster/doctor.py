"""Checks the hosts before anything is started on them."""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Literal

from tabulate import tabulate

from ..errors import ConnectionLost, SweeperError
from ..plan import Plan
from .builds import Build
from .fleet import Fleet, describe_lease
from .host import Host
from .session import NoPython

CHECKS = (
    "ssh",
    "python",
    "lease",
    "directory",
    "disk",
    "ports",
    "open files",
    "build",
    "neighbours",
    "network",
    "clock",
    "load",
)
# State, scripts and logs. Slurm takes about 16 KB a job.
DISK_MB_PER_JOB = 0.02
DISK_SPARE_MB = 50


@dataclass(frozen=True)
class Finding:
    host: str
    check: str
    value: str
    level: Literal["ok", "warning", "problem"] = "ok"
    advice: str = ""


class Doctor:
    def __init__(self, plan: Plan, fleet: Fleet) -> None:
        self.findings: list[Finding] = []
        self.versions: dict[str, str] = {}
        self._plan, self._fleet = plan, fleet

    def note_unreached(self, failures: dict[str, SweeperError]) -> None:
        for name, error in failures.items():
            self.findings.append(
                Finding(name, "python" if isinstance(error, NoPython) else "ssh", "failed", "problem", str(error))
            )

    def check_leases(self) -> None:
        for host, holder in zip(
            self._fleet.hosts, self._fleet.each(lambda host: host.session.call("lease_holder")), strict=True
        ):
            if holder:
                advice = f"{host.name} is {describe_lease(holder)}; wait for it with --wait SECONDS"
                self.findings.append(Finding(host.name, "lease", "taken", "problem", advice))
            else:
                self.findings.append(Finding(host.name, "lease", "free"))

    def examine(self) -> None:
        """Opens each host's directory and puts the builds in its cache, since they are tried there."""
        for findings in self._fleet.each(lambda host: list(self._examine_host(host))):
            self.findings += findings
        if self._fleet.hosts:
            self.findings += self._examine_together()

    def advice(self, level: str) -> list[str]:
        return [finding.advice for finding in self.findings if finding.level == level]

    def table(self) -> str:
        cells = {
            (each.host, each.check): each.value + {"ok": "", "warning": " (?)", "problem": " (!)"}[each.level]
            for each in self.findings
        }
        checks = [check for check in CHECKS if any(each.check == check for each in self.findings)]
        rows = [
            [target.name, *(cells.get((target.name, check), "-") for check in checks)] for target in self._fleet.targets
        ]
        return tabulate(rows, ["host", *checks], disable_numparse=True)

    def _examine_host(self, host: Host) -> Iterator[Finding]:
        settings, machine = self._plan.settings, host.machine

        def verdict(
            check: str, value: str, problem: object, advice: str, level: Literal["warning", "problem"] = "problem"
        ) -> Finding:
            return (
                Finding(host.name, check, value, level, f"{host.name}: {advice}")
                if problem
                else Finding(host.name, check, value)
            )

        yield Finding(host.name, "ssh", "ok")
        yield Finding(host.name, "python", machine.python_version)
        # The load average still holds the last sweep's work, so it only says when to look closer.
        busy = host.session.call("busy_cpus", seconds=0.2) if machine.load > machine.cpus / 4 else machine.load
        advice = (
            f"other work is using {busy:.1f} of its {machine.cpus} CPUs, which adds noise; "
            "stop it or choose another host"
        )
        yield verdict("load", f"{busy:.1f}/{machine.cpus}", busy > machine.cpus * 0.4, advice, "warning")
        needed_files = max(1024, 8 * settings.parallel)
        advice = (
            f"the open-file limit is {machine.open_files}; raise the hard limit (ulimit -Hn) to {needed_files} or more"
        )
        yield verdict("open files", str(machine.open_files), machine.open_files < needed_files, advice)
        if any(each.check == "lease" and each.host == host.name and each.level != "ok" for each in self.findings):
            return  # An upload now would spoil the holder's numbers.
        check = "directory"
        try:
            disk = host.open(settings.remote_dir)
            advice = f"{PurePosixPath(host.directory).parent} is mounted noexec; choose another with --remote-dir"
            yield verdict(check, "ok" if disk["executable"] else "noexec", not disk["executable"], advice)
            # While it is unpacked, a build is there twice.
            needed_mb = sum(2 * build.size_mb for build in self._plan.builds if not host.has(build))
            needed_mb += DISK_SPARE_MB + DISK_MB_PER_JOB * max(settings.tiers, default=0)
            advice = (
                f"{disk['free_mb']:,.0f} MB of disk are free and {needed_mb:,.0f} are needed; "
                "run `sweeper clean`, or choose another --remote-dir"
            )
            yield verdict("disk", f"{disk['free_mb'] / 1024:,.1f} GB", disk["free_mb"] < needed_mb, advice)
            if settings.existing or not disk["executable"] or disk["free_mb"] < needed_mb:
                return
            check = "ports"
            host.session.call(
                "free_ports", count=self._plan.scheduler.ports_per_host, low=settings.ports[0], high=settings.ports[1]
            )
            yield Finding(host.name, check, "ok")
            check = "build"
            flaw = next(filter(None, (self._build_flaw(host, build) for build in self._plan.builds)), None)
            yield verdict(check, "unfit" if flaw else machine.arch, flaw, str(flaw))
        except ConnectionLost as error:
            yield Finding(host.name, "ssh", "lost", "problem", str(error))
            return
        except SweeperError as error:
            remedy = {"directory": "; choose another with --remote-dir", "ports": "; widen --ports"}.get(check, "")
            yield Finding(host.name, check, "failed", "problem", f"{error}{remedy}")
        if self._plan.scheduler.rivals:
            found = host.session.call("processes_named", names=self._plan.scheduler.rivals)
            listed = ", ".join(f"{name} (pid {pid})" for pid, name in found.items())
            advice = (
                f"{listed} is running, and a second {self._plan.scheduler.name} would interfere with it; "
                "use another host"
            )
            yield verdict("neighbours", "found" if found else "none", found, advice)

    def _build_flaw(self, host: Host, build: Build) -> str | None:
        if foreign := build.architectures - {host.machine.arch}:
            return f"the build is for {min(foreign)} and the host is {host.machine.arch}; use a build made for it"
        folder = f"check-{build.sha256[:8]}"
        links, env = host.link(build, folder)
        host.session.call("write", files={}, links=links)
        place = f"{host.plain_directory}/{folder}"
        programs = [f"{place}/bin/{name}" for name in build.layout.programs]
        listing = ""
        with contextlib.suppress(SweeperError):  # A host may have no ldd.
            listing = host.session.call("run", argv=["ldd", *programs], env=env, timeout=60)[1]
        if lacking := re.search(r"(\S+) => not found|version `(\S+)' not found", listing):
            return (
                f"the build needs {lacking[1] or lacking[2]}, which the host lacks; install it, "
                "or add it to the build's lib folder"
            )
        for name, path in re.findall(r"^\s+(\S+) => (/.*) \(0x", listing, re.MULTILINE):
            if name in build.library_names and not path.startswith((place, links[f"{place}/build"])):
                return (
                    f"the build would load {path} in place of its own copy; "
                    "link it with RUNPATH (--enable-new-dtags), not RPATH"
                )
        if host.index == 0:
            versions: list[str] = []
            for program, *arguments in self._plan.scheduler.version_commands:
                status, output = host.session.call(
                    "run", argv=[f"{place}/bin/{program}", *arguments], env=env, timeout=30
                )
                versions += output.strip().splitlines()[:1] if status == 0 else []
            self.versions[build.sha256] = "; ".join(dict.fromkeys(versions))
        return None

    def _examine_together(self) -> Iterator[Finding]:
        hosts = self._fleet.hosts
        if any(host.session.lost for host in hosts):
            return
        offsets = self._fleet.clock_offsets()
        limit = self._plan.scheduler.most_clock_offset_s
        for host, offset in zip(hosts, offsets, strict=True):
            if limit and abs(offset) >= limit:
                advice = (
                    f"{host.name}: its clock is {offset:+.0f} s from that of {hosts[0].name}, "
                    f"and {self._plan.scheduler.name}'s "
                    f"credentials are refused past {limit / 60:g} minutes; set the clock (NTP)"
                )
                yield Finding(host.name, "clock", f"{offset:+.0f} s", "problem", advice)
            else:
                yield Finding(host.name, "clock", f"{offset:+.2f} s")
        if len(hosts) > 1 and not self.advice("problem"):
            yield from self._examine_network(hosts[0])

    def _examine_network(self, first: Host) -> Iterator[Finding]:
        low, high = self._plan.settings.ports
        (port,) = first.session.call("free_ports", count=1, low=low, high=high)
        remedy = (
            "name the address that the daemons should use with --address HOST=ADDRESS, or open --ports in the firewall"
        )
        try:
            first.session.call("listen", address=first.address, port=port)
        except SweeperError as error:
            yield Finding(first.name, "network", "failed", "problem", f"{error}; {remedy}")
            return
        reached = self._fleet.each(lambda host: host.session.call("accepts", address=first.address, port=port))
        first.session.call("listen", address=first.address, port=None)
        for host, ok in zip(self._fleet.hosts, reached, strict=True):
            advice = f"{host.name} cannot reach {first.name} at {first.address} port {port}; {remedy}"
            yield Finding(host.name, "network", host.address, "ok" if ok else "problem", advice)
