"""The agent starts a cluster's processes, notices when they end, and ends all of them and nothing else.

Job steps detach from their daemon, so two things tie a process to its cluster. The agent adopts orphans,
which keeps everything its descendant. And it sets RLIMIT_LOCKS, which Linux ignores, to a tag: a random
number for the agent, plus the cluster's own. Every descendant inherits that and none rewrites it, as daemons
do with their environment, so the processes can still be found after the agent itself was killed.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import json
import os
import re
import resource
import signal
import socket
import subprocess
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Container, Iterable

from .. import linux, procfs
from ..protocol import DRIVER_TASK, Env
from .network import PrivateNetwork

RLIMIT_LOCKS = 10
GRACE_S = 0.3
KILL_PATIENCE_S = 10
SHUTDOWN_PATIENCE_S = 300
TAGS_PER_AGENT = 2**24
# Schedulers tick once a second. After this pause a tick is overdue, so the side that goes first meets its ticks
# at the same moments of its turn as the side that has waited for it.
REST_BEFORE_LONG_TURN_S = 1.05


class Group:
    """A group holds one cluster's processes. Those that the agent started itself are known by name."""

    def __init__(self, tag: int) -> None:
        self.tag = tag
        self.running: dict[str, int] = {}
        self.exited: dict[str, int] = {}
        self.daemons: set[str] = set()  # The other processes belong to a trial.
        self.ports: list[int] = []
        self.roles: dict[str, str] = {}
        self.adopted_cpu_s = 0.0  # The orphans that have ended, which are job steps, took this long.
        self.starters: dict[str, Callable[[], int]] = {}
        self.restarting: dict[str, float] = {}  # A daemon's whole CPU time is noted here once it has ended.
        self.has_news = self.is_paused = False
        self.awaiting_turn: socket.socket | None = None
        self.stage = 0
        self.rests_until = 0.0

    def cpu_by_role(self) -> dict[str, float]:
        """A node is charged with its steps. The process that starts clients is the harness's, so only they count."""
        used_s = {"node": self.adopted_cpu_s, "client": 0.0}
        for name, pid in list(self.running.items()):
            if (role := self.roles.get(name)) in used_s and name != DRIVER_TASK:  # The driver counts its own.
                used_s[role] += procfs.children_cpu_s(pid)
                if role == "node":
                    used_s[role] += procfs.cpu_s(pid) or 0
        return used_s

    def stopped(self) -> list[str]:
        """Only the driver's children are looked at, since a daemon or a user's script may stop its own on purpose."""
        return [
            name
            for name, pid in self.running.items()
            if procfs.is_stopped(pid) or (name == DRIVER_TASK and procfs.waits_for_stopped_child(pid))
        ]

    def send(self, number: int) -> None:
        _send(number, [-pid for pid in list(self.running.values())])


class Processes:
    def __init__(self) -> None:
        linux.adopt_orphans()
        self.tag = 2**60 + int.from_bytes(os.urandom(4), "big") * TAGS_PER_AGENT
        _set_tag(self.tag)
        tags = itertools.count(self.tag + 1)
        self.groups: dict[str, Group] = defaultdict(lambda: Group(next(tags)))
        self.network: PrivateNetwork | None = None  # Once there is a network, every process starts in it.
        self._changed = threading.Condition()
        threading.Thread(target=self._reap, daemon=True).start()

    def start(
        self, group: Group, name: str, argv: list[str], env: Env, cwd: str, log: str, takes_turns: bool = False
    ) -> int:
        with self._changed, open(log, "ab") as output, contextlib.ExitStack() as undo:
            _set_tag(group.tag)
            undo.callback(_set_tag, self.tag)
            stdin = subprocess.DEVNULL
            if takes_turns:
                ours, theirs = socket.socketpair()
                stdin = undo.enter_context(theirs).fileno()
                threading.Thread(target=self._serve, args=(group, ours), daemon=True).start()
            process = subprocess.Popen(
                argv,
                env=env,
                cwd=cwd,
                stdin=stdin,
                stdout=output,
                stderr=output,
                start_new_session=True,
                preexec_fn=self.network.join if self.network else None,
            )
            process.returncode = 0  # This keeps subprocess from racing _reap for the real status.
            group.exited.pop(name, None)
            group.running[name] = process.pid
            if name in group.daemons:
                group.starters[name] = functools.partial(self.start, group, name, argv, env, cwd, log)
            self._changed.notify_all()
            return process.pid

    def run(
        self, group: Group, argv: list[str], env: Env, cwd: str, timeout: float, goes_on: Callable[[], bool]
    ) -> tuple[int | None, str]:
        """The result is the status, which is None after a kill, and the output. `goes_on` is asked each second."""
        name, deadline = os.urandom(8).hex(), time.monotonic() + timeout
        with tempfile.TemporaryFile() as output:
            pid = self.start(group, name, argv, env, cwd, f"/proc/self/fd/{output.fileno()}")
            while not (finished := self.wait(lambda: name in group.exited, min(1, deadline - time.monotonic()))):
                if time.monotonic() >= deadline or not goes_on():
                    _send(signal.SIGKILL, [-pid])
                    self.wait(lambda: name in group.exited, KILL_PATIENCE_S)
                    break
            status = group.exited.pop(name, None)
            return status if finished else None, output.read().decode(errors="replace")

    def wait(self, condition: Callable[[], bool], timeout: float) -> bool:
        with self._changed:
            return self._changed.wait_for(condition, timeout)

    def pause(self, group: Group) -> None:
        """A cluster is paused so that what it does while idle costs its own turns, and not another cluster's."""
        with self._changed:
            group.send(signal.SIGSTOP)
            group.is_paused = group.has_news = True
            self._changed.notify_all()

    def resume(self, group: Group) -> None:
        time.sleep(max(0, group.rests_until - time.monotonic()))
        with self._changed, contextlib.suppress(OSError):
            group.send(signal.SIGCONT)
            driver, group.awaiting_turn = group.awaiting_turn, None
            group.is_paused = group.has_news = False
            if driver:
                driver.send(b"{}\n")

    def roles_of(self, cluster: str, known: dict[int, str | None]) -> dict[int, str] | None:
        """The result has the cluster's processes, without sweeper's own. `known` remembers them between calls."""
        if not (group := self.groups.get(cluster)):
            return None
        named = {pid: name for name, pid in list(group.running.items())}

        def role_of(pid: int) -> str | None:
            if pid in named:
                return group.roles.get(named[pid])
            if pid not in known:
                parent = int((procfs.stat(pid) or ["", "0"])[1])
                is_ours = parent and _tag_of(pid) == group.tag
                known[pid] = None if not is_ours else "node" if parent == os.getpid() else role_of(parent)
            return known[pid]

        ours = {pid for pid, name in named.items() if name not in group.daemons}
        return {pid: role for pid in procfs.pids() if pid not in ours and (role := role_of(pid))}

    def stopped_by_others(self, group: Group) -> list[str]:
        with self._changed:
            return [] if group.is_paused else group.stopped()

    def stop(self, group: Group, spared: Container[str] = (), grace_s: float = GRACE_S) -> None:
        """Each named process is ended with its process group, politely at first."""
        with self._changed:
            group.restarting.clear()
            leaders = {name: -pid for name, pid in group.running.items() if name not in spared}
        for number in (signal.SIGTERM, signal.SIGKILL):
            _send(number, leaders.values())
            group.send(signal.SIGCONT)
            self.wait(lambda: not leaders.keys() & group.running.keys(), grace_s)

    def end(self, cluster: str) -> list[int]:
        """The result lists the survivors of SIGKILL. The last cluster takes along any process that lost its tag."""
        group = self.groups[cluster]
        self.stop(group)
        self.groups.pop(cluster, None)
        return kill_until_gone(lambda: _with_descendants(tagged(group.tag, 1)) if self.groups else descendants())

    def _serve(self, group: Group, driver: socket.socket) -> None:
        """A driver asks for the end of its turn, or for a daemon's restart, in a line of JSON."""
        with contextlib.suppress(OSError), driver, driver.makefile("rb") as lines:
            for request in map(json.loads, lines):
                if "restart" in request:
                    driver.sendall(json.dumps(self._restart(group, request["restart"])).encode() + b"\n")
                    continue
                group.awaiting_turn, group.stage = driver, request["stage"]
                group.rests_until = time.monotonic() + (REST_BEFORE_LONG_TURN_S if request["rests"] else 0)
                self.pause(group)

    def _restart(self, group: Group, name: str) -> dict[str, float]:
        """The result has the new process's id and the old one's CPU time. It is empty if the old one did not end well.

        Stopping the group calls the restart off, so that nothing is started in a cluster that has ended.
        """
        with self._changed:
            if name not in group.running:
                return {}
            group.restarting[name] = 0
            _send(signal.SIGTERM, [group.running[name]])
            self._changed.wait_for(lambda: name not in group.running, SHUTDOWN_PATIENCE_S)
            cpu_s = group.restarting.pop(name, None)
            if cpu_s is None or name in group.running or name in group.exited:
                return {}
            return {"pid": group.starters[name](), "cpu_s": cpu_s}

    def _reap(self) -> None:
        while True:
            try:
                ended = os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOWAIT)
                assert ended
                tag = _tag_of(ended.si_pid)
                pid, status, usage = os.wait4(ended.si_pid, 0)
            except ChildProcessError:
                self.wait(lambda: any(group.running for group in list(self.groups.values())), 1)
                continue
            with self._changed:
                self._note_end(pid, tag, os.waitstatus_to_exitcode(status), usage.ru_utime + usage.ru_stime)
                self._changed.notify_all()

    def _note_end(self, pid: int, tag: int | None, status: int, cpu_s: float) -> None:
        groups = list(self.groups.values())
        for group in groups:
            for name in [name for name, known in group.running.items() if known == pid]:
                del group.running[name]
                if name in group.restarting and status in (0, -signal.SIGTERM):
                    group.restarting[name] = cpu_s
                else:
                    group.exited[name], group.has_news = status, True
                return
        # An orphan with no tag belongs to the cluster whose turn it is.
        owners = [group for group in groups if group.tag == tag]
        for group in owners or [group for group in groups if not group.is_paused]:
            group.adopted_cpu_s += cpu_s


def kill_until_gone(find: Callable[[], list[int]]) -> list[int]:
    deadline = time.monotonic() + KILL_PATIENCE_S
    while (found := find()) and time.monotonic() < deadline:
        _send(signal.SIGKILL, found)
        time.sleep(0.005)
    return found


def tagged(first: int, count: int = TAGS_PER_AGENT) -> list[int]:
    tags = {pid: _tag_of(pid) for pid in _parents() if pid != os.getpid()}
    return [pid for pid, tag in tags.items() if tag is not None and 0 <= tag - first < count]


def _tag_of(pid: int) -> int | None:
    found = re.search(r"Max file locks\s+(\d+)", procfs.read(f"/proc/{pid}/limits"))
    return int(found[1]) if found else None


def named(names: list[str]) -> dict[str, str]:
    """Other people's processes are found by name only in order to refuse a host. The keys are process ids."""
    ours = set(descendants())
    found = {str(pid): procfs.read(f"/proc/{pid}/comm").strip() for pid in _parents() if pid not in ours}
    return {pid: name for pid, name in found.items() if name in names}


def _parents() -> dict[int, int]:
    stats = {pid: procfs.stat(pid) for pid in procfs.pids()}
    # A process whose main thread has ended reads as a zombie while its other threads go on.
    return {pid: int(stat[1]) for pid, stat in stats.items() if stat and (stat[0] != "Z" or stat[17] != "1")}


def descendants() -> list[int]:
    return _with_descendants([os.getpid()])[1:]


def _with_descendants(roots: list[int]) -> list[int]:
    children: dict[int, list[int]] = {}
    for pid, parent in _parents().items():
        children.setdefault(parent, []).append(pid)
    found = list(roots)
    for pid in found:
        found.extend(children.pop(pid, []))
    return found


def _send(number: int, targets: Iterable[int]) -> None:
    for target in targets:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.kill(target, number)


def _set_tag(tag: int) -> None:
    with contextlib.suppress(ValueError, OSError):  # A lower hard limit leaves only descent to go by.
        resource.setrlimit(RLIMIT_LOCKS, (tag, resource.getrlimit(RLIMIT_LOCKS)[1]))
