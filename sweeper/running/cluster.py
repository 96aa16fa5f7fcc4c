"""A cluster on the hosts: starts its daemons, runs commands beside them, and notices when one dies."""

import contextlib
import functools
import itertools
import os
import re
import shlex
import time
from collections.abc import Callable, Mapping
from pathlib import PurePosixPath
from typing import NamedTuple, Self, TypeAlias, TypeVar

from ..base import concurrency, interrupts
from ..base.errors import ConnectionLost, SweeperError
from ..hosts.fleet import Fleet
from ..hosts.host import Host
from ..planning.variants import Variant
from ..remote import protocol
from ..report.numbers import duration
from ..scenarios.sizing import Node, Workload
from ..schedulers.base import ClusterHost, ClusterSpec, Daemon, Deployment, Scheduler
from . import site
from .progress import Progress

R = TypeVar("R")
Poll: TypeAlias = protocol.Poll

START_TIMEOUT_S = 120
# A host that is silent for this long is tried from one of the others.
SUSPICIOUS_SILENCE_S = 4
TAIL_LINES = 20
FULL_DISK_MB = 1

_serial = itertools.count(1)


class TrialFailure(SweeperError):
    def __init__(self, reason: str, log_tail: str = "", host_fault: bool = False) -> None:
        super().__init__(reason)
        self.log_tail, self.host_fault = log_tail, host_fault


class Command(NamedTuple):
    """It runs on the first host or on all, in a folder of the cluster's. Its output goes to NAME.log there.

    Its timeout counts from its start, or from the latest change to the driver's progress file.
    """

    name: str
    argv: list[str]
    folder: str
    timeout_s: float
    env: Mapping[str, str] = {}
    everywhere: bool = False
    kind: protocol.ProcessKind = "task"
    title: str = ""  # For messages, if its name does not say enough.

    @property
    def described(self) -> str:
        return self.title or f"the {self.name} step"


class Cluster:
    """Leaving its `with` block ends its own processes and removes its own folder, so several can share hosts."""

    def __init__(self, scheduler: Scheduler, variant: Variant, fleet: Fleet, progress: Progress, poll_s: float) -> None:
        self.variant = variant
        self.folder = f"cluster-{next(_serial)}"
        self.deployment = Deployment(None, {})
        self.nodes: list[Node] = []
        self.pids: dict[str, int] = {}  # Of the first host's daemons.
        self.is_up = self._has_ended = False
        self._scheduler, self._fleet, self._progress, self._poll_s = scheduler, fleet, progress, poll_s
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

    def each(self, task: Callable[[Host], R]) -> list[R]:
        return self._fleet.each(task, self._look_for_vanished)

    def install(self) -> None:
        self._parts = self.each(self._install_on)

    def start(self, workload: Workload, jobs: int, lifetime_s: float, version: str) -> None:
        """`jobs` and `lifetime_s` are for all the trials that it will serve."""
        if build := self.variant.build:
            self.nodes = self._scheduler.nodes([host.machine for host in self._fleet.node_hosts])
            settings = self.variant.settings
            spec = ClusterSpec(self._parts, self.nodes, build.layout, version, settings, workload, jobs, lifetime_s)
            self.deployment = self._scheduler.deploy(spec)
        else:
            self.deployment = site.attach(self._scheduler, self._fleet.hosts[0])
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
        self._fleet.each(lambda host: host.agent.keep(seconds))
        self._fleet.kept = True
        first = self._fleet.hosts[0]
        login = f"ssh -p {first.target.port} {first.target.user}@{first.target.name_without_port}, then "
        self._progress.say(
            f"The cluster stays up for {duration(seconds)}, or until `sweeper clean`. "
            f"To reach it: {login if self._fleet.options.hosts else ''}. {shlex.quote(self.path(first, 'env.sh'))}"
        )

    def run(self, command: Command) -> None:
        self.launch(command)
        self.wait(command)

    def launch(self, command: Command) -> None:
        def start(host: Host) -> None:
            env, place = self.env(host) | dict(command.env), self.path(host, command.folder)
            host.agent.start(self.folder, f"task/{command.name}", command.argv, env, place, command.kind)

        concurrency.each(start, self._hosts_of(command), self._look_for_vanished)

    def wait(self, command: Command) -> bool:
        """Returns True when it has come to a good end, and False when only its turn has."""
        began, waiting, report = time.monotonic(), self._hosts_of(command), ""
        while waiting:
            polls = self._poll(command.folder, waiting[0])
            self._progress.show_driver(self.variant.label, polls[0].progress if command.name == "measure" else "")
            if polls[0].progress != report:
                began, report = time.monotonic(), polls[0].progress
            self._require_none_stopped(command, polls)
            for host in list(waiting):
                status = polls[host.index].exited.get(f"task/{command.name}")
                late = time.monotonic() - began > command.timeout_s
                if status or (status is None and late):
                    if status:
                        self._poll(command.folder, None)  # A daemon's death would be the better explanation.
                    raise self._command_failure(host, command, status)
                if status == 0:
                    waiting.remove(host)
            if waiting and polls[0].is_paused:
                return False
        return True

    def pause(self) -> None:
        self.each(lambda host: host.agent.pause(self.folder))

    def resume(self) -> None:
        """The first host last, since its driver then goes on at once."""
        for hosts in (self._fleet.hosts[1:], self._fleet.hosts[:1]):
            concurrency.each(lambda host: host.agent.resume(self.folder), hosts, self._look_for_vanished)

    def files(self, host: Host) -> dict[str, bytes]:
        """The daemons' logs and the rendered configs. Most of a host's further nodes have nothing to say."""
        files = self.masked(host.fetch(self.path(host), ["*.log", *self.deployment.configs]))
        further = {f"{daemon.name}.log" for daemon in self._started if not daemon.is_sampled}
        return {name: data for name, data in files.items() if data or name not in further}

    def masked(self, files: dict[str, bytes]) -> dict[str, bytes]:
        for secret in self.deployment.secrets:
            files = {name: data.replace(secret.encode(), b"(secret)") for name, data in files.items()}
        return files

    def tail(self, host: Host, name: str) -> str:
        with contextlib.suppress(SweeperError):
            text = b"".join(self.masked(host.fetch(self.path(host), [name])).values()).decode(errors="replace")
            return "\n".join(line[:400] for line in text.strip().splitlines()[-TAIL_LINES:])
        return ""

    def controller_tail(self) -> str:
        names = [daemon.name for daemon in self._started if daemon.controller and not daemon.finishes]
        routine, logs = self.deployment.routine_log, {}
        for name in names:
            lines = self.tail(self._fleet.hosts[0], f"{name}.log").splitlines()
            unusual = [line for line in lines if not (routine and re.search(routine, line))]
            logs[name] = "\n".join(unusual[-max(3, TAIL_LINES // 2 // len(names)) :])
        return "\n".join(f"==> {name}.log <==\n{text}" for name, text in logs.items() if text)

    def _clean_up(self, request: Callable[[Host], list[str]]) -> None:
        def clean_up(host: Host) -> None:
            with contextlib.suppress(ConnectionLost):  # Its agent cleans up by itself.
                for problem in request(host):
                    self._progress.warn(f"{host.name}: {problem}")

        if not self._fleet.kept:
            self._fleet.each_with_hooks(clean_up)

    def _install_on(self, host: Host) -> ClusterHost:
        ports: list[int] = []
        if self.variant.build:
            env = host.install(self.variant.build, self.folder)
            count = self._scheduler.needs(host.index, len(self._fleet.node_hosts), 0).ports
            ports = host.agent.reserve_ports(self.folder, count, *self._fleet.port_range(host))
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
                    raise TrialFailure(reason, self.tail(host, f"{daemon.name}.log"))

    def _is_up(self, host: Host, daemon: Daemon) -> bool:
        if daemon.finishes:
            return self._poll_host(host, "", wait=1).exited.get(daemon.name) == 0
        address = "127.0.0.1" if self._scheduler.most_hosts == 1 else host.address
        if host.agent.is_up(self.folder, daemon.name, daemon.up_path, address, daemon.port):
            return True
        self._poll_host(host, "", wait=0)
        return False

    def _await_ready_command(self, argv: list[str]) -> None:
        first, deadline = self._fleet.hosts[0], time.monotonic() + START_TIMEOUT_S
        while True:
            status, output = first.agent.run(self.folder, argv, self.env(first), 10)
            self._poll("", None)
            if status == 0:
                return
            if time.monotonic() > deadline:
                raise TrialFailure(f"the ready command still failed after {START_TIMEOUT_S} s", output[-2000:])
            interrupts.sleep(0.1)

    def _poll(self, folder: str, awaited: Host | None) -> list[Poll]:
        interrupts.check()
        return self.each(lambda host: self._poll_host(host, folder, self._poll_s if host is awaited else 0))

    def _poll_host(self, host: Host, folder: str, wait: float) -> Poll:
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
                    f"{daemon.name} on {host.name} {_ending(status)}", self.tail(host, f"{daemon.name}.log")
                )
        return poll

    def _require_none_stopped(self, command: Command, polls: list[Poll]) -> None:
        """A stop would be measured as the scheduler's slowness. A script may stop a daemon on purpose."""
        for host, poll in zip(self._fleet.hosts, polls, strict=True):
            for name in poll.stopped:
                is_command = name == f"task/{command.name}"
                if is_command or command.name != "script":
                    what = command.described if is_command else name
                    raise TrialFailure(f"{what} on {host.name} was stopped by a signal", host_fault=True)

    def _hosts_of(self, command: Command) -> list[Host]:
        return self._fleet.hosts[: None if command.everywhere else 1]

    def _command_failure(self, host: Host, command: Command, status: int | None) -> TrialFailure:
        name = command.name
        tail = self.tail(host, f"{command.folder}/{name}.log")
        *output, last = tail.splitlines() or [""]
        if status and (found := re.fullmatch("(HOST )?ERROR: (.*)", last)) and name != "script":
            return TrialFailure(found[2], "\n".join([*output, self.controller_tail()]).strip(), bool(found[1]))
        outcome = f"did not finish within {command.timeout_s:g} s" if status is None else _ending(status)
        return TrialFailure(f"{command.described} on {host.name} {outcome}", tail)

    def _look_for_vanished(self) -> None:
        """A silent host that the others cannot reach either is gone. If they can, only SSH is down, so wait."""
        hosts = self._fleet.hosts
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
                raise TrialFailure(reason, self.controller_tail(), host_fault=True)


def _ending(status: int) -> str:
    return f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
