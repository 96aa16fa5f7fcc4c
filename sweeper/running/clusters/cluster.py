"""A cluster on the hosts: starts its daemons, notices when one dies, and ends them."""

import contextlib
import functools
import os
import secrets
import shlex
import time
from collections.abc import Callable
from pathlib import PurePosixPath
from typing import Self, TypeVar

from ...base import concurrency, interrupts
from ...base.errors import ConnectionLost, SweeperError
from ...hosts.fleet import Fleet
from ...hosts.host import Host
from ...planning.variants import Variant
from ...remote import protocol
from ...report.numbers import duration
from ...scenarios.sizing import Node, Workload
from ...schedulers.base import ClusterHost, ClusterSpec, Daemon, Deployment, Scheduler
from ..progress import Progress
from . import login
from .logs import Logs

R = TypeVar("R")

START_TIMEOUT_S = 120
# A host that is silent for this long is tried from one of the others.
SUSPICIOUS_SILENCE_S = 4
FULL_DISK_MB = 1


class TrialFailure(SweeperError):
    def __init__(self, reason: str, log_tail: str = "", host_fault: bool = False) -> None:
        super().__init__(reason)
        self.log_tail, self.host_fault = log_tail, host_fault


class Cluster:
    """Leaving its `with` block ends its own processes and removes its own folder, so several can share hosts."""

    def __init__(self, scheduler: Scheduler, variant: Variant, fleet: Fleet, progress: Progress, poll_s: float) -> None:
        self.variant = variant
        # The name is in every job's environment, so its length must not depend on the variant or the round.
        self.folder = f"cluster-{secrets.token_hex(4)}"
        self.deployment = Deployment(None, {})
        self.nodes: list[Node] = []
        self.pids: dict[str, int] = {}  # Of the first host's daemons.
        self.is_up = self._has_ended = False
        self._scheduler, self.fleet, self.progress, self._poll_s = scheduler, fleet, progress, poll_s
        self._parts: list[ClusterHost] = []
        self._started: list[Daemon] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.end()

    def path(self, host: Host, name: str = "") -> str:
        return f"{host.short_path}/{self.folder}/{name}".rstrip("/")

    def env(self, host: Host) -> dict[str, str]:
        """What a command needs to use the cluster from this host."""
        if not self._parts:
            return host.machine.base_environment()
        part = self._parts[host.index]
        own = {
            name: text.replace(self._parts[0].short_path, part.short_path) for name, text in self.deployment.env.items()
        }
        return part.env | own

    @property
    def meeting_port(self) -> int:
        """Where submit hosts reach the driver. It is the first host's last port, which no daemon then takes."""
        return self._parts[0].ports[-1]

    @property
    def logs(self) -> Logs:
        return Logs(self.deployment, self.fleet, self.path)

    def each(self, task: Callable[[Host], R], hosts: list[Host] | None = None) -> list[R]:
        return concurrency.each(task, self.fleet.hosts if hosts is None else hosts, self._look_for_vanished)

    def install(self) -> None:
        self._parts = self.each(self._install_on)

    def start(self, workload: Workload, jobs: int, lifetime_s: float, version: str) -> None:
        """`jobs` and `lifetime_s` are for all the trials that it will serve."""
        if build := self.variant.build:
            self.nodes = self._scheduler.nodes([host.machine for host in self.fleet.node_hosts])
            settings = self.variant.settings
            spec = ClusterSpec(self._parts, self.nodes, build.layout, version, settings, workload, jobs, lifetime_s)
            self.deployment = self._scheduler.deploy(spec)
        else:
            self.deployment = login.attach(self._scheduler, self.fleet.hosts[0])
        self.each(self._write_files)
        for stage in self.deployment.stages:
            interrupts.check()
            self._started += stage
            self.each(functools.partial(self._start_stage, stage))
        if self.deployment.ready_command:
            self._await_ready_command(self.deployment.ready_command)
        self.is_up = True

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
        return self.each(lambda host: self._poll_host(host, folder, self._poll_s if host is awaited else 0))

    def pause(self) -> None:
        self.each(lambda host: host.agent.pause(self.folder))

    def resume(self) -> None:
        """The first host last, since its driver then goes on at once."""
        for hosts in (self.fleet.hosts[1:], self.fleet.hosts[:1]):
            self.each(lambda host: host.agent.resume(self.folder), hosts)

    def _clean_up(self, request: Callable[[Host], list[str]]) -> None:
        def clean_up(host: Host) -> None:
            with contextlib.suppress(ConnectionLost):  # Its agent cleans up by itself.
                for problem in request(host):
                    self.progress.warn(f"{host.name}: {problem}")

        if not self.fleet.kept:
            self.fleet.each_with_hooks(clean_up)

    def _install_on(self, host: Host) -> ClusterHost:
        ports: list[int] = []
        if self.variant.build:
            env = host.install(self.variant.build, self.folder)
            count = self._scheduler.needs(host.index, len(self.fleet.node_hosts), 0).ports
            ports = host.agent.reserve_ports(self.folder, count, *self.fleet.port_range(host))
        else:
            env = host.machine.base_environment()
        return ClusterHost(host.machine, host.address, ports, f"{host.directory}/{self.folder}", self.path(host), env)

    def _write_files(self, host: Host) -> None:
        deployment = self.deployment
        files = dict(deployment.files[host.index]) if deployment.files else {}
        files["env.sh"] = "".join(f"export {name}={shlex.quote(value)}\n" for name, value in self.env(host).items())
        contents = {self.path(host, name): os.fsencode(text) for name, text in files.items()}
        host.agent.write(contents, [self.path(host, name) for name in deployment.folders], {})
        if deployment.fixed_paths:
            host.agent.remove_at_end(list(deployment.fixed_paths))

    def _start_stage(self, stage: list[Daemon], host: Host) -> None:
        daemons = [daemon for daemon in stage if daemon.host == host.index]
        for daemon in daemons:
            env = self._parts[host.index].env | dict(daemon.env)
            pid = host.agent.start(self.folder, daemon.name, daemon.argv, env, self.path(host), "daemon")
            if host.index == 0 and daemon.is_sampled and not daemon.finishes:
                self.pids[daemon.name] = pid
        deadline = time.monotonic() + START_TIMEOUT_S
        for daemon in daemons:
            while not self._is_up(host, daemon):
                interrupts.check()
                if time.monotonic() > deadline:
                    reason = f"{daemon.name} on {host.name} did not come up within {START_TIMEOUT_S} s"
                    raise TrialFailure(reason, self.logs.tail(host, f"{daemon.name}.log"))

    def _is_up(self, host: Host, daemon: Daemon) -> bool:
        if daemon.finishes:
            return self._poll_host(host, "", wait=1).exited.get(daemon.name) == 0
        address = "127.0.0.1" if self._scheduler.most_hosts == 1 else host.address
        if host.agent.is_up(self.folder, daemon.name, daemon.up_path, address, daemon.port):
            return True
        self._poll_host(host, "", wait=0)
        return False

    def _await_ready_command(self, argv: list[str]) -> None:
        first, deadline = self.fleet.hosts[0], time.monotonic() + START_TIMEOUT_S
        while True:
            status, output = first.agent.run(self.folder, argv, self.env(first), 10)
            self.poll("", None)
            if status == 0:
                return
            if time.monotonic() > deadline:
                raise TrialFailure(f"the ready command still failed after {START_TIMEOUT_S} s", output[-2000:])
            interrupts.sleep(0.1)

    def _poll_host(self, host: Host, folder: str, wait: float) -> protocol.Poll:
        daemons = [each for each in self._started if each.host == host.index]
        # The driver samples its own host's.
        sampled = [each.name for each in daemons if folder and host.index and each.is_sampled]
        poll = host.agent.poll(self.folder, wait, self.path(host, folder), sampled)
        if poll.free_mb < FULL_DISK_MB:
            raise TrialFailure(
                f"the disk is full on {host.name}, at {PurePosixPath(host.directory).parent}", host_fault=True
            )
        for daemon in daemons:
            status = poll.exited.get(daemon.name)
            if status or (status == 0 and not daemon.finishes):
                raise TrialFailure(
                    f"{daemon.name} on {host.name} {ending(status)}", self.logs.tail(host, f"{daemon.name}.log")
                )
        return poll

    def _look_for_vanished(self) -> None:
        """A silent host that the others cannot reach either is gone. If they can, only SSH is down, so wait."""
        hosts = self.fleet.hosts
        witness = next((host for host in hosts if not host.session.lost and host.session.silent_s < 2), None)
        for host in hosts:
            daemon = next((each for each in self._started if each.host == host.index and each.port), None)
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
