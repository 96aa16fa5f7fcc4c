from collections.abc import Iterator, Mapping

from tabulate import tabulate

from ...base import concurrency
from ...base.errors import SweeperError
from ...hosts.fleet import Fleet
from ...hosts.host import Host
from ...hosts.session import NoPython
from ...planning.plan import Plan
from ...remote import protocol
from ...report.numbers import counted
from ...schedulers.abilities import ChecksHosts, HostFacts
from .. import profiling
from .deployment_checks import DeploymentChecks
from .host_checks import Finding, Level, LoginNodeChecks

CHECKS = (
    "ssh",
    "python",
    "lease",
    "directory",
    "disk",
    "ports",
    "open files",
    "build",
    "libraries",
    "cluster",
    "nodes",
    "slots",
    "neighbours",
    "account",
    "network",
    "clock",
    "load",
    "plan",
    "perf",
)
NETWORK_REMEDY = (
    "name the address that the daemons should use with --address HOST=ADDRESS, or open --ports in the firewall"
)


def _on_other_hosts(first: Finding, rest: list[Finding]) -> str:
    others = sum(each.advice != first.advice for each in rest)
    return f" (likewise on {counted(others, 'more host')})" if others else ""


class Doctor:
    def __init__(self, plan: Plan, fleet: Fleet, unreached: Mapping[str, SweeperError] = {}) -> None:
        self.findings: list[Finding] = []
        self.versions: dict[str, str] = {}
        self.survey: protocol.Survey | None = None  # Only an existing cluster is surveyed.
        self._plan, self._fleet = plan, fleet
        for name, error in unreached.items():
            check = "python" if isinstance(error, NoPython) else "ssh"
            self.findings.append(Finding(name, check, "failed", "problem", str(error)))

    def note_refusal(self, reason: str) -> None:
        self.findings.append(Finding(self._fleet.hosts[0].name, "plan", "refused", "problem", reason))

    def check_leases(self) -> None:
        holders = self._fleet.each(lambda host: host.agent.lease_holder())
        for host, holder in zip(self._fleet.hosts, holders, strict=True):
            if holder:
                advice = f"{host.name} is {self._fleet.describe_lease(holder)}; wait for it with --wait SECONDS"
                self.findings.append(Finding(host.name, "lease", "taken", "problem", advice))
            else:
                self.findings.append(Finding(host.name, "lease", "free"))

    def examine(self) -> None:
        # An upload to a host that another sweep holds would spoil its numbers.
        leased = {each.host for each in self.findings if each.check == "lease" and each.level != "ok"}
        kind = DeploymentChecks if self._plan.deploys else LoginNodeChecks
        checks = {host.index: kind(self._plan, host, self._fleet) for host in self._fleet.hosts}
        found = self._fleet.each(lambda host: list(checks[host.index].findings(may_write=host.name not in leased)))
        for of_host, findings in zip(checks.values(), found, strict=True):
            self.findings += findings
            self.versions |= of_host.versions
            self.survey = of_host.survey
        if self._fleet.hosts:
            self.findings += self._examine_together()

    def check_profiling(self) -> list[str]:
        """Returns advice if perf cannot run. That stops no sweep, since a verdict needs no profile."""
        first = next((host for host in self._fleet.hosts[:1] if host.directory and not host.session.lost), None)
        if not first or not self._plan.deploys or not self._plan.scheduler.needs_perf:
            return []
        obstacle = profiling.obstacle(self._plan, first)
        self.findings.append(Finding(first.name, "perf", "no" if obstacle else "ok"))
        return [f"A regression will get no profile: {obstacle}"] if obstacle else []

    def advice(self, level: str) -> list[str]:
        """A warning that several hosts get is given once, since the table has each host's own figure."""
        alike: dict[str, list[Finding]] = {}
        for finding in (each for each in self.findings if each.level == level):
            is_of_its_host = level == "warning" and finding.advice.startswith(f"{finding.host}: ")
            alike.setdefault(finding.check if is_of_its_host else finding.advice, []).append(finding)
        return [first.advice + _on_other_hosts(first, rest) for first, *rest in alike.values()]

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

    def _examine_together(self) -> Iterator[Finding]:
        hosts = self._fleet.hosts
        if any(host.session.lost for host in hosts):
            return
        scheduler = self._plan.scheduler
        for host, offset_s in zip(hosts, self._fleet.clock_offsets(), strict=True):
            yield Finding(host.name, "clock", f"{offset_s:+.2f} s")
            if self._plan.deploys and isinstance(scheduler, ChecksHosts):
                for each in scheduler.objections(HostFacts(host.machine, host.address, hosts[0].machine, offset_s)):
                    yield Finding(host.name, each.check, each.value, each.level, f"{host.name}: {each.advice}")
        if len(hosts) > 1 and not self.advice("problem"):
            yield from self._examine_network(hosts[0], hosts[1:])

    def _examine_network(self, first: Host, others: list[Host]) -> Iterator[Finding]:
        """The nodes call the controller, and it calls them."""
        obstacles = self._obstacles(first, self._fleet.hosts)
        if not any(obstacles):
            obstacles[1:] = concurrency.each(lambda host: self._obstacles(host, [first])[0], others)
        for host, obstacle in zip(self._fleet.hosts, obstacles, strict=True):
            level: Level = "problem" if obstacle else "ok"
            yield Finding(host.name, "network", host.address, level, f"{obstacle}; {NETWORK_REMEDY}")

    def _obstacles(self, listener: Host, callers: list[Host]) -> list[str | None]:
        """Says for each caller why it cannot reach a port of the listener's."""
        (port,) = listener.agent.free_ports(1, *self._fleet.options.ports)
        try:
            listener.agent.listen(listener.address, port)
        except SweeperError as error:
            return [str(error)] * len(callers)
        reached = concurrency.each(lambda host: host.agent.accepts(listener.address, port), callers)
        listener.agent.listen(listener.address, None)
        return [
            None if ok else f"{host.name} cannot reach {listener.name} at {listener.address} port {port}"
            for host, ok in zip(callers, reached, strict=True)
        ]
