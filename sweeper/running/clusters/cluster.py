import contextlib
import os
import secrets
import shlex
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, TypeVar

from ...base import concurrency, interrupts
from ...base.errors import ConnectionLost, SweeperError
from ...hosts.fleet import Fleet
from ...hosts.host import Host
from ...planning.plan import Plan
from ...planning.variants import Variant
from ...remote import protocol, spec
from ...report.numbers import duration
from ...scenarios.sizing import Node, Workload
from ...schedulers.deployment import Daemon, Deployment
from ..progress import Progress
from .logs import Logs

if TYPE_CHECKING:
    from ..loads.driver import Driver

R = TypeVar("R")

# A host that is silent for this long is tried from one of the others.
SUSPICIOUS_SILENCE_S = 4
FULL_DISK_MB = 1


class TrialFailure(SweeperError):
    def __init__(self, reason: str, log_tail: str = "", host_fault: bool = False) -> None:
        super().__init__(reason)
        self.log_tail, self.host_fault = log_tail, host_fault


class Cluster(ABC):
    """A cluster ends only its own processes and removes only its own folder, so several can share hosts."""

    outlives_a_trial = False

    def __init__(self, plan: Plan, variant: Variant, fleet: Fleet, progress: Progress) -> None:
        self.plan, self.variant, self.fleet, self.progress = plan, variant, fleet, progress
        # The name is in every job's environment, so its length must not depend on the variant or the round.
        self.folder = f"cluster-{secrets.token_hex(4)}"
        self.deployment = Deployment(None, {})
        self.nodes: list[Node] = []
        self.started: list[Daemon] = []
        self.watched: list[spec.Daemon] = []  # The driver watches these, which are on its own host.
        self.driver_port = 0  # Submit hosts reach the driver at this port.
        self.settle_s = 0.0  # The hosts need this long to be quiet after its start.
        self.is_up = self.is_profiled = self._has_ended = False

    def path(self, host: Host, name: str = "") -> str:
        return f"{host.short_path}/{self.folder}/{name}".rstrip("/")

    @abstractmethod
    def install(self) -> None:
        """Puts on the hosts what it needs to start."""

    @abstractmethod
    def start(self, tier: int, workloads: Mapping[int, Workload], version: str) -> None:
        """Makes it ready for a trial at this tier. `workloads` are those of all of the sweep's tiers."""

    @abstractmethod
    def admit(self, driver: "Driver", is_first: bool) -> None:
        """Returns once it can take a trial's jobs, and has arranged that none outlives the trial."""

    def env(self, host: Host) -> dict[str, str]:
        """Returns what a command needs to use the cluster from this host."""
        return host.machine.base_environment() | self.deployment.env

    @property
    def logs(self) -> Logs:
        return Logs(self.deployment, self.started, self.fleet, self.path)

    def each(self, task: Callable[[Host], R], hosts: list[Host] | None = None) -> list[R]:
        return concurrency.each(task, self.fleet.hosts if hosts is None else hosts, self._look_for_vanished)

    def end_trial(self) -> None:
        """Ends all but the daemons, and runs the commands that were to follow the trial."""
        self._clean_up(lambda host: host.agent.end_trial(self.folder))

    def end(self) -> None:
        if not self._has_ended:
            self.is_up, self._has_ended = False, True
            self._clean_up(lambda host: host.agent.end_cluster(self.folder))

    def keep(self, seconds: float) -> None:
        """Leaves it up, with the lease, for this long after sweeper has gone."""
        self.fleet.each(lambda host: host.agent.keep(seconds))
        self.fleet.kept = True
        first = self.fleet.hosts[0]
        login = f"ssh -p {first.target.port} {first.target.user}@{first.target.name_without_port}"
        steps = [login if self.fleet.options.hosts else None, first.network_entry]
        steps.append(f". {shlex.quote(self.path(first, 'env.sh'))}")
        self.progress.say(
            f"The cluster stays up for {duration(seconds)}, or until `sweeper clean`. "
            f"To reach it: {', then '.join(filter(None, steps))}"
        )

    def poll(self, folder: str, awaited: Host | None) -> list[protocol.Poll]:
        """Asks every host, lingering on the `awaited` one. Raises if a daemon has died or a disk is full."""
        interrupts.check()
        poll_s = min(1, self.plan.load.interval)
        return self.each(lambda host: self._poll_host(host, folder, poll_s if host is awaited else 0))

    def pause(self) -> None:
        self.each(lambda host: host.agent.pause(self.folder))

    def resume(self, folder: str) -> None:
        """The first host is resumed last, since its driver then goes on at once."""
        for hosts in (self.fleet.hosts[1:], self.fleet.hosts[:1]):
            self.each(lambda host: host.agent.resume(self.folder, self.path(host, folder)), hosts)

    def _clean_up(self, request: Callable[[Host], list[str]]) -> None:
        def clean_up(host: Host) -> None:
            with contextlib.suppress(ConnectionLost):  # Its agent cleans up by itself.
                for problem in request(host):
                    self.progress.warn(f"{host.name}: {problem}")

        if not self.fleet.kept:
            self.fleet.each_with_hooks(clean_up)

    def _write(self, host: Host, files: Mapping[str, str], folders: Sequence[str]) -> None:
        """Writes the cluster's files on a host, with an env.sh for those who use it by hand."""
        exports = "".join(f"export {name}={shlex.quote(value)}\n" for name, value in self.env(host).items())
        contents = {self.path(host, name): os.fsencode(text) for name, text in {**files, "env.sh": exports}.items()}
        host.agent.write(contents, [self.path(host, name) for name in folders], {})

    def _poll_host(self, host: Host, folder: str, wait: float) -> protocol.Poll:
        daemons = [each for each in self.started if each.place.at == host.index]
        # The driver samples the daemons of its own host, and a host's further nodes are not sampled.
        sampled = [each.name for each in daemons if folder and host.index and not each.place.rank]
        poll = host.agent.poll(self.folder, wait, self.path(host, folder), sampled)
        if poll.free_mb < FULL_DISK_MB:
            raise TrialFailure(
                f"the disk is full on {host.name}, at {PurePosixPath(host.directory).parent}", host_fault=True
            )
        for daemon in daemons:
            status = poll.exited.get(daemon.name)
            if status or (status == 0 and not daemon.place.service.finishes):
                raise TrialFailure(
                    f"{daemon.name} on {host.name} {ending(status)}", self.logs.tail(host, f"{daemon.name}.log")
                )
        return poll

    def _look_for_vanished(self) -> None:
        """A silent host that the others cannot reach either is gone. If they can, only SSH is down, so wait."""
        hosts = self.fleet.hosts
        witness = next((host for host in hosts if not host.session.lost and host.session.silent_s < 2), None)
        for host in hosts:
            daemon = next((each for each in self.started if each.place.at == host.index and each.port), None)
            if not witness or not daemon or not daemon.port or host.session.silent_s < SUSPICIOUS_SILENCE_S:
                continue
            if not witness.agent.accepts(host.address, daemon.port):
                host.session.close(wait=False)
                reason = (
                    f"{host.name} has vanished: it is silent over SSH, "
                    f"and {witness.name} cannot reach its {daemon.name}"
                )
                raise TrialFailure(reason, self.logs.controller_tail(), host_fault=True)


def ending(status: int) -> str:
    return f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
