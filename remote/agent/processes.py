"""Starts processes, notices when they end, and ends all of them and nothing else.

Job steps detach from their daemon, so two things tie a process to the sweep. The agent adopts
orphans, which keeps everything its descendant. And it sets RLIMIT_LOCKS, which Linux ignores, to a
random tag. Every descendant inherits that and none rewrites it, as daemons do with their
environment, so the processes can still be found after the agent itself was killed.
"""

from __future__ import annotations

import contextlib
import ctypes
import os
import resource
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterable

from .. import procfs

PR_SET_CHILD_SUBREAPER = 36
RLIMIT_LOCKS = 10
GRACE_S = 0.3
KILL_PATIENCE_S = 10


class Processes:
    def __init__(self) -> None:
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        self.tag = _set_tag()
        self.running: dict[str, int] = {}
        self.exited: dict[str, int] = {}
        self._changed = threading.Condition()
        threading.Thread(target=self._reap, daemon=True).start()

    def start(self, name: str, argv: list[str], env: dict[str, str], cwd: str, log: str) -> int:
        with self._changed, open(log, "ab") as output:
            process = subprocess.Popen(
                argv, env=env, cwd=cwd, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True
            )
            process.returncode = 0  # Keeps subprocess from racing _reap for the real status.
            self.exited.pop(name, None)
            self.running[name] = process.pid
            self._changed.notify_all()
            return process.pid

    def run(self, argv: list[str], env: dict[str, str], cwd: str, timeout: float) -> tuple[int | None, str]:
        """Status and output of a short command. The status is None if it had to be killed."""
        name = os.urandom(8).hex()
        with tempfile.TemporaryFile() as output:
            pid = self.start(name, argv, env, cwd, f"/proc/self/fd/{output.fileno()}")
            finished = self.wait(lambda: name in self.exited, timeout)
            if not finished:
                _send(signal.SIGKILL, [-pid])
                self.wait(lambda: name in self.exited, KILL_PATIENCE_S)
            status = self.exited.pop(name, None)
            return status if finished else None, output.read().decode(errors="replace")

    def wait(self, condition: Callable[[], bool], timeout: float) -> bool:
        with self._changed:
            return self._changed.wait_for(condition, timeout)

    def stop(self, names: Iterable[str]) -> None:
        """Ends the named processes with their process groups, politely at first."""
        with self._changed:
            groups = {name: -self.running[name] for name in names if name in self.running}
        for number in (signal.SIGTERM, signal.SIGKILL):
            _send(number, groups.values())
            self.wait(lambda: not groups.keys() & self.running.keys(), GRACE_S)

    def stop_all(self) -> list[int]:
        """Returns the processes that even SIGKILL did not end."""
        self.stop(list(self.running))
        survivors = kill_until_gone(_descendants)
        self.wait(lambda: not self.running, 1)
        self.exited.clear()
        return survivors

    def _reap(self) -> None:
        while True:
            try:
                pid, status = os.waitpid(-1, 0)
            except ChildProcessError:
                self.wait(lambda: bool(self.running), 1)
                continue
            with self._changed:
                for name in [name for name, known in self.running.items() if known == pid]:
                    del self.running[name]
                    self.exited[name] = os.waitstatus_to_exitcode(status)
                    self._changed.notify_all()


def kill_until_gone(find: Callable[[], list[int]]) -> list[int]:
    deadline = time.monotonic() + KILL_PATIENCE_S
    while (found := find()) and time.monotonic() < deadline:
        _send(signal.SIGKILL, found)
        time.sleep(0.005)
    return found


def tagged(tag: int) -> list[int]:
    return [pid for pid in _parents() if f" {tag} " in procfs.read(f"/proc/{pid}/limits")]


def named(names: list[str]) -> dict[str, str]:
    """Other people's processes with one of these names, by process id. For refusing a host only."""
    ours = set(_descendants())
    found = {str(pid): procfs.read(f"/proc/{pid}/comm").strip() for pid in _parents() if pid not in ours}
    return {pid: name for pid, name in found.items() if name in names}


def _parents() -> dict[int, int]:
    """The parent of each process that still runs."""
    stats = {pid: procfs.stat(pid) for pid in procfs.pids()}
    # A process whose main thread has ended reads as a zombie while its other threads go on.
    return {pid: int(stat[1]) for pid, stat in stats.items() if stat and (stat[0] != "Z" or stat[17] != "1")}


def _descendants() -> list[int]:
    children: dict[int, list[int]] = {}
    for pid, parent in _parents().items():
        children.setdefault(parent, []).append(pid)
    found = list(children.get(os.getpid(), []))
    for pid in found:
        found.extend(children.get(pid, []))
    return found


def _send(number: int, targets: Iterable[int]) -> None:
    for target in targets:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.kill(target, number)


def _set_tag() -> int | None:
    tag = 2**60 + int.from_bytes(os.urandom(7), "big")
    try:
        resource.setrlimit(RLIMIT_LOCKS, (tag, resource.getrlimit(RLIMIT_LOCKS)[1]))
    except (ValueError, OSError):
        return None
    return tag
