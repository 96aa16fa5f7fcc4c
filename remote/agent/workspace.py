"""The sweep's directory on a host, and the promise to undo what was done there."""

from __future__ import annotations

import contextlib
import fcntl
import glob
import json
import os
import shutil
import stat
import tempfile
import threading
from typing import IO, Any

from . import Refused
from .facts import host_id
from .processes import Processes, kill_until_gone, tagged

MARKER = ".sweeper"
PREFIX = "sweeper-run-"


def resolve_root(requested: str | None) -> str:
    return os.path.abspath(os.path.join(os.path.expanduser("~"), os.path.expanduser(requested or default_root())))


def default_root() -> str:
    return f"/var/tmp/sweeper-{os.getuid()}"


class Workspace:
    """A private directory whose marker file lists what must be undone. The marker stays locked while
    its agent lives, so that a later agent can tell an abandoned workspace from a busy one."""

    def __init__(self, root: str, processes: Processes) -> None:
        self.root = root
        self._processes = processes
        self._running_promised = threading.Lock()
        self._made_root = not os.path.lexists(root)
        os.makedirs(root, mode=0o700, exist_ok=True)
        _require_safe(root)
        self.path = tempfile.mkdtemp(prefix=PREFIX, dir=root)
        try:
            self._marker = open(os.path.join(self.path, MARKER), "w")  # noqa: SIM115
            fcntl.flock(self._marker, fcntl.LOCK_EX)
            self._undo: dict[str, Any] = {"host": host_id(), "tag": processes.tag, "commands": [], "fixed_paths": {}}
            self._save()
        except OSError:
            remove_tree(self.path)
            raise
        # Config formats and socket addresses cannot hold every path; this name is short and plain.
        self.alias = f"/proc/{os.getpid()}/fd/{os.open(self.path, os.O_RDONLY)}"

    def promise(self, commands: list[dict[str, Any]], fixed_paths: list[str]) -> None:
        """Notes commands to run at the end, and patterns of fixed paths that a daemon will create."""
        self._undo["commands"] += commands
        for pattern in fixed_paths:
            self._undo["fixed_paths"].setdefault(pattern, glob.glob(pattern))
        self._save()

    def run_promised(self) -> list[str]:
        """Runs the noted commands, once, and describes those that failed."""
        with self._running_promised:  # An agent that is ending waits here, and does not kill them half done.
            failures = _run_commands(self._undo["commands"], self._processes)
        with contextlib.suppress(OSError):
            self._save()
        return failures

    def empty(self) -> list[str]:
        """Ends every process and removes every cluster. Returns what went wrong."""
        problems = self.run_promised()
        problems += [f"process {pid} survived SIGKILL" for pid in self._processes.stop_all()]
        _remove_fixed_paths(self._undo["fixed_paths"])
        self._undo["fixed_paths"] = {}
        for path in glob.glob(os.path.join(glob.escape(self.path), "cluster-*")):
            remove_tree(path)
            if os.path.exists(path):
                problems.append(f"{path} could not be removed")
        with contextlib.suppress(OSError):
            self._save()
        return problems

    def close(self) -> None:
        self.empty()
        remove_tree(self.path)
        if self._made_root:
            with contextlib.suppress(OSError):
                os.rmdir(self.root)

    def _save(self) -> None:
        self._marker.seek(0)
        json.dump(self._undo, self._marker)
        self._marker.truncate()
        self._marker.flush()


def remove_abandoned(root: str, processes: Processes) -> list[str]:
    """Finishes the work of agents that were killed outright. Returns their directories."""
    removed = []
    for marker in glob.glob(os.path.join(glob.escape(root), PREFIX + "*", MARKER)):
        with contextlib.suppress(OSError, ValueError), open(marker, "r+") as file:
            if _undo_abandoned(file, processes):
                remove_tree(os.path.dirname(marker))
                removed.append(os.path.dirname(marker))
    return removed


def remove_tree(path: str) -> None:
    shutil.rmtree(path, ignore_errors=True)
    if os.path.isdir(path) and not os.path.islink(path):  # A job may have left read-only folders.
        for parent, folders, _ in os.walk(path):
            for folder in (os.path.join(parent, name) for name in folders):
                if not os.path.islink(folder):
                    with contextlib.suppress(OSError):
                        os.chmod(folder, 0o700)
        shutil.rmtree(path, ignore_errors=True)


def _undo_abandoned(marker: IO[str], processes: Processes) -> bool:
    if os.fstat(marker.fileno()).st_uid != os.getuid():
        return False
    fcntl.flock(marker, fcntl.LOCK_EX | fcntl.LOCK_NB)
    undo = json.load(marker)
    if undo["host"] != host_id():  # The directory is on a shared file system.
        return False
    if undo["tag"]:
        kill_until_gone(lambda: tagged(undo["tag"]))
    # Fixed paths are left alone here: since that agent died, someone else may have made such paths.
    _run_commands(undo["commands"], processes)
    return True


def _run_commands(commands: list[dict[str, Any]], processes: Processes) -> list[str]:
    failures = []
    while commands:
        command = commands.pop(0)
        try:
            status, output = processes.run(command["argv"], command["env"], command["cwd"], command["timeout"])
        except OSError as error:
            status, output = 127, str(error)
        if status != 0:
            outcome = "timed out" if status is None else f"exited with {status}"
            failures.append(f"{command['name']} {outcome}: {output.strip()[-500:]}")
    return failures


def _remove_fixed_paths(there_before: dict[str, list[str]]) -> None:
    for pattern, old in there_before.items():
        for path in set(glob.glob(pattern)) - set(old):
            with contextlib.suppress(OSError):
                if os.lstat(path).st_uid == os.getuid():
                    remove_tree(path)


def _require_safe(root: str) -> None:
    """Whoever can rename our directories can swap the binaries that we run."""
    for info in (os.lstat(root), os.stat(root)):
        if info.st_uid not in (0, os.getuid()):
            raise Refused(f"{root} belongs to another user")
    if info.st_mode & stat.S_IWOTH and not info.st_mode & stat.S_ISVTX:
        raise Refused(f"{root} can be changed by every user")
