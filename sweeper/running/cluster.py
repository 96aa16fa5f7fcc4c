"""A cluster on the hosts: starts its daemons, runs commands beside them, and notices when one dies."""

import contextlib
import functools
import itertools
import re
import shlex
import time
from collections.abc import Callable, Mapping
from pathlib import PurePosixPath
from typing import Any, TypeVar

from ..base import concurrency, interrupts
from ..base.errors import SweeperError
from ..hosts.fleet import Fleet
from ..hosts.host import Host
from ..planning.plan import Plan
from ..planning.variants import Variant
from ..scenarios.sizing import Workload
from ..schedulers.base import ClusterHost, ClusterSpec, Daemon, Deployment
from .progress import Progress

R = TypeVar("R")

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


class Cluster:
    def __init__(self, plan: Plan, fleet: Fleet, variant: Variant, progress: Progress) -> None:
        self.deployment = Deployment(None, {})
        self.pids: dict[str, int] = {}  # Of the first host's daemons.
        self.folder = f"cluster-{next(_serial)}"
        self._plan, self._fleet, self._variant, self._progress = plan, fleet, variant, progress
        self._parts: list[ClusterHost] = []
        self._started: list[Daemon] = []
        self._seen: dict[int, list[str]] = {}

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

    def each(self, task: Callable[[Host], R]) -> list[R]:
        return self._fleet.each(task, self._look_for_vanished)

    def start(self, workload: Workload, jobs: int, lifetime_s: float, version: str) -> None:
        plan, build = self._plan, self._variant.build
        prepared = self.each(self._prepare)
        self._parts = [part for part, _ in prepared]
        if build:
            nodes = plan.scheduler.nodes([part.machine for part in self._parts])
            spec = ClusterSpec(
                self._parts, nodes, build.layout, version, self._variant.settings, workload, jobs, lifetime_s
            )
            self.deployment = plan.scheduler.deploy(spec)
        else:
            self.deployment = plan.scheduler.attach(self._parts[0].machine)
        self.each(lambda host: self._write(host, prepared[host.index][1]))
        for stage in self.deployment.stages:
            interrupts.check()
            self._started += stage
            self.each(functools.partial(self._start_stage, stage))
        if self.deployment.ready_command:
            self._await_ready_command(self.deployment.ready_command)

    def run(
        self,
        name: str,
        argv: list[str],
        folder: str,
        timeout_s: float | None,
        env: Mapping[str, str],
        everywhere: bool = False,
    ) -> None:
        """Runs a command to a good end, on the first host or on all. Its output goes to NAME.log in `folder`."""
        hosts = self._fleet.hosts if everywhere else self._fleet.hosts[:1]
        task = f"task-{name}"

        def start(host: Host) -> None:
            place = self.path(host, folder)
            self._seen[host.index] = [seen for seen in self._seen.get(host.index, []) if seen != task]
            host.session.call(
                "start", name=task, argv=argv, env=self.env(host) | dict(env), cwd=place, log=f"{place}/{name}.log"
            )

        concurrency.each(start, hosts, self._look_for_vanished)
        began = time.monotonic()
        waiting = list(hosts)
        while waiting:
            polls = self._poll(folder, waiting[0])
            self._progress.show_driver(polls[0]["progress"] if name == "measure" else "")
            for host in list(waiting):
                status = polls[host.index]["exited"].get(task)
                late = timeout_s is not None and time.monotonic() - began > timeout_s
                if status or (status is None and late):
                    if status:
                        self._poll(folder, None)  # A daemon's death would be the better explanation.
                    raise self._command_failure(host, name, folder, status, timeout_s or 0)
                if status == 0:
                    waiting.remove(host)

    def files(self, host: Host) -> dict[str, bytes]:
        """The daemons' logs and the rendered configs."""
        return self.masked(host.session.fetch(self.path(host), ["*.log", *self.deployment.configs]))

    def masked(self, files: dict[str, bytes]) -> dict[str, bytes]:
        for secret in self.deployment.secrets:
            files = {name: data.replace(secret.encode(), b"(secret)") for name, data in files.items()}
        return files

    def tail(self, host: Host, name: str) -> str:
        with contextlib.suppress(SweeperError):
            text = b"".join(self.masked(host.session.fetch(self.path(host), [name])).values()).decode(errors="replace")
            return "\n".join(line[:400] for line in text.strip().splitlines()[-TAIL_LINES:])
        return ""

    def controller_tail(self) -> str:
        names = [daemon.name for daemon in self._started if daemon.controller and not daemon.finishes]
        routine, logs = self.deployment.routine_log, {}
        for name in names:
            lines = self.tail(self._fleet.hosts[0], f"{name}.log").splitlines()
            telling = [line for line in lines if not (routine and re.search(routine, line))]
            logs[name] = "\n".join(telling[-max(3, TAIL_LINES // 2 // len(names)) :])
        return "\n".join(f"==> {name}.log <==\n{text}" for name, text in logs.items() if text)

    def _prepare(self, host: Host) -> tuple[ClusterHost, dict[str, str]]:
        ports: list[int] = []
        if self._variant.build:
            links, env = host.link(self._variant.build, self.folder)
            # Hosts that are one machine under several names must not be handed the same port.
            low, high = self._fleet.options.ports
            share = (high - low + 1) // sum(each.machine.id == host.machine.id for each in self._fleet.hosts)
            low += share * sum(each.machine.id == host.machine.id for each in self._fleet.hosts[: host.index])
            ports = host.session.call(
                "free_ports", count=self._plan.scheduler.ports_per_host, low=low, high=low + share - 1
            )
        else:
            own = {
                name: value for name, value in host.machine.environment.items() if name in ("PATH", "LD_LIBRARY_PATH")
            }
            links, env = {}, host.machine.base_environment() | own
        return ClusterHost(
            host.machine, host.address, ports, f"{host.directory}/{self.folder}", self.path(host), env
        ), links

    def _write(self, host: Host, links: dict[str, str]) -> None:
        deployment = self.deployment
        files = dict(deployment.files[host.index]) if deployment.files else {}
        files["env.sh"] = "".join(f"export {name}={shlex.quote(value)}\n" for name, value in self.env(host).items())
        folders = [self.path(host, name) for name in ("", *deployment.folders)]
        host.session.call(
            "write", files={self.path(host, name): text for name, text in files.items()}, folders=folders, links=links
        )
        if deployment.fixed_paths:
            host.session.call("promise", commands=[], fixed_paths=deployment.fixed_paths)

    def _start_stage(self, stage: list[Daemon], host: Host) -> None:
        daemons = [daemon for daemon in stage if daemon.host == host.index]
        for daemon in daemons:
            env = self._parts[host.index].env | dict(daemon.env)
            log = self.path(host, f"{daemon.name}.log")
            pid = host.session.call(
                "start", name=self._process(daemon), argv=daemon.argv, env=env, cwd=self.path(host), log=log
            )
            if host.index == 0 and not daemon.finishes:
                self.pids[daemon.name] = pid
        deadline = time.monotonic() + START_TIMEOUT_S
        for daemon in daemons:
            while not self._is_up(host, daemon):
                interrupts.check()
                if time.monotonic() > deadline:
                    reason = f"{daemon.name} on {host.name} did not come up within {START_TIMEOUT_S} s"
                    raise TrialFailure(reason, self.tail(host, f"{daemon.name}.log"))

    def _is_up(self, host: Host, daemon: Daemon) -> bool:
        name = self._process(daemon)
        if daemon.finishes:
            return bool(self._poll_host(host, "", wait=1)["exited"].get(name) == 0)
        address = "127.0.0.1" if self._plan.scheduler.most_hosts == 1 else host.address
        if host.session.call("is_up", name=name, path=daemon.up_path, address=address, port=daemon.port, wait=1):
            return True
        self._poll_host(host, "", wait=0)
        return False

    def _await_ready_command(self, argv: list[str]) -> None:
        first, deadline = self._fleet.hosts[0], time.monotonic() + START_TIMEOUT_S
        while True:
            status, output = first.session.call("run", argv=argv, env=self.env(first), timeout=10)
            self._poll("", None)
            if status == 0:
                return
            if time.monotonic() > deadline:
                raise TrialFailure(f"the ready command still failed after {START_TIMEOUT_S} s", output[-2000:])
            interrupts.sleep(0.1)

    def _process(self, daemon: Daemon) -> str:
        return f"{self.folder}/{daemon.name}"

    def _poll(self, folder: str, awaited: Host | None) -> list[dict[str, Any]]:
        interrupts.check()
        wait = min(1.0, self._plan.load.interval)
        return self.each(lambda host: self._poll_host(host, folder, wait if host is awaited else 0))

    def _poll_host(self, host: Host, folder: str, wait: float) -> dict[str, Any]:
        daemons = [each for each in self._started if each.host == host.index]
        sampled = [self._process(each) for each in daemons if folder and host.index]
        seen = self._seen.get(host.index, [])
        poll: dict[str, Any] = host.session.call(
            "poll", wait=wait, seen=seen, folder=self.path(host, folder), sampled=sampled
        )
        self._seen[host.index] = list(poll["exited"])
        if poll["free_mb"] < FULL_DISK_MB:
            raise TrialFailure(
                f"the disk is full on {host.name}, at {PurePosixPath(host.directory).parent}", host_fault=True
            )
        for daemon in daemons:
            status = poll["exited"].get(self._process(daemon))
            if status or (status == 0 and not daemon.finishes):
                raise TrialFailure(
                    f"{daemon.name} on {host.name} {_ending(status)}", self.tail(host, f"{daemon.name}.log")
                )
        return poll

    def _command_failure(
        self, host: Host, name: str, folder: str, status: int | None, timeout_s: float
    ) -> TrialFailure:
        tail = self.tail(host, f"{folder}/{name}.log")
        *output, last = tail.splitlines() or [""]
        if status and last.startswith("ERROR: ") and name != "script":
            return TrialFailure(last.removeprefix("ERROR: "), "\n".join([*output, self.controller_tail()]).strip())
        outcome = f"did not finish within {timeout_s:g} s" if status is None else _ending(status)
        return TrialFailure(f"the {name} step on {host.name} {outcome}", tail)

    def _look_for_vanished(self) -> None:
        """A silent host that the others cannot reach either is gone. If they can, only SSH is down, so wait."""
        hosts = self._fleet.hosts
        witness = next((host for host in hosts if not host.session.lost and host.session.silent_s < 2), None)
        for host in hosts:
            daemon = next((each for each in self._started if each.host == host.index and each.port), None)
            if not witness or not daemon or host.session.silent_s < SUSPICIOUS_SILENCE_S:
                continue
            if not witness.session.call("accepts", address=host.address, port=daemon.port):
                host.session.close(wait=False)
                reason = (
                    f"{host.name} has vanished: it is silent over SSH, "
                    f"and {witness.name} cannot reach its {daemon.name}"
                )
                raise TrialFailure(reason, self.controller_tail(), host_fault=True)


def _ending(status: int) -> str:
    return f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
