import re
import time
from collections.abc import Mapping
from typing import NamedTuple

from ...hosts.host import Host
from ...remote import protocol
from .cluster import Cluster, TrialFailure, ending


class Command(NamedTuple):
    """A command runs on the first host or on all, in a folder of the cluster's. Its output goes to NAME.log there.

    Its timeout counts from its start, or from the latest change to the driver's progress file.
    """

    name: str
    argv: list[str]
    folder: str
    timeout_s: float
    env: Mapping[str, str] = {}
    everywhere: bool = False
    kind: protocol.ProcessKind = "task"
    title: str = ""  # Messages use this, if its name does not say enough.
    is_script: bool = False  # The user's script may stop a daemon on purpose, and words its errors in its own way.

    @property
    def described(self) -> str:
        return self.title or f"the {self.name} step"


def run(cluster: Cluster, command: Command) -> None:
    launch(cluster, command)
    wait(cluster, command)


def launch(cluster: Cluster, command: Command) -> None:
    def start(host: Host) -> None:
        env, place = cluster.env(host) | dict(command.env), cluster.path(host, command.folder)
        host.agent.start(cluster.folder, f"task/{command.name}", command.argv, env, place, command.kind)

    cluster.each(start, _hosts_of(cluster, command))


def wait(cluster: Cluster, command: Command) -> int | None:
    """Returns None when it has come to a good end, and the stage that it has reached when only its turn has."""
    began, waiting, report = time.monotonic(), list(_hosts_of(cluster, command)), ""
    while waiting:
        polls = cluster.poll(command.folder, waiting[0])
        cluster.progress.show_driver(cluster.variant.label, polls[0].progress if command.name == "measure" else "")
        if polls[0].progress != report:
            began, report = time.monotonic(), polls[0].progress
        _require_none_stopped(cluster, command, polls)
        for host in list(waiting):
            status = polls[host.index].exited.get(f"task/{command.name}")
            late = time.monotonic() - began > command.timeout_s
            if status or (status is None and late):
                if status:
                    cluster.poll(command.folder, None)  # A daemon's death would be the better explanation.
                raise failure(cluster, host, command, status)
            if status == 0:
                waiting.remove(host)
        if waiting and polls[0].paused_at is not None:
            return polls[0].paused_at
    return None


def _require_none_stopped(cluster: Cluster, command: Command, polls: list[protocol.Poll]) -> None:
    """A stop would be measured as the scheduler's slowness."""
    for host, poll in zip(cluster.fleet.hosts, polls, strict=True):
        for name in poll.stopped:
            is_command = name == f"task/{command.name}"
            if is_command or not command.is_script:
                what = command.described if is_command else name
                raise TrialFailure(f"{what} on {host.name} was stopped by a signal", host_fault=True)


def _hosts_of(cluster: Cluster, command: Command) -> list[Host]:
    return cluster.fleet.hosts if command.everywhere else cluster.fleet.hosts[:1]


def failure(cluster: Cluster, host: Host, command: Command, status: int | None) -> TrialFailure:
    name = command.name
    tail = cluster.logs.tail(host, f"{command.folder}/{name}.log")
    *output, last = tail.splitlines() or [""]
    if status and (found := re.fullmatch("(HOST )?ERROR: (.*)", last)) and not command.is_script:
        return TrialFailure(found[2], "\n".join([*output, cluster.logs.controller_tail()]).strip(), bool(found[1]))
    outcome = f"did not finish within {command.timeout_s:g} s" if status is None else ending(status)
    return TrialFailure(f"{command.described} on {host.name} {outcome}", tail)
