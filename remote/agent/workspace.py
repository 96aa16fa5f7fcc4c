"""The sweep's directory on a host, with a record of what must be undone there."""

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
from .processes import Group, Processes, kill_until_gone, tagged

MARKER = ".sweeper"
PREFIX = "sweeper-run-"
COMMAND_TIMEOUT_S = 600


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
        self._commands: list[dict[str, Any]] = []
        self._fixed_paths: dict[str, list[str]] = {}  # What each pattern matched before our daemons ran.
        self._ending_trial = threading.Lock()
        self._made_root = not os.path.lexists(root)
        os.makedirs(root, mode=0o700, exist_ok=True)
        _require_safe(root)
        self.path = tempfile.mkdtemp(prefix=PREFIX, dir=root)
        try:
            self._marker = open(os.path.join(self.path, MARKER), "w")  # noqa: SIM115
            fcntl.flock(self._marker, fcntl.LOCK_EX)
            self._save()
        except OSError:
            remove_tree(self.path)
            raise
        # Config formats and socket addresses cannot hold every path; this name is short and plain.
        self.alias = f"/proc/{os.getpid()}/fd/{os.open(self.path, os.O_RDONLY)}"

    def run_after_trial(self, command: dict[str, Any]) -> None:
        self._commands.append(command)
        self._save()

    def remove_at_end(self, patterns: list[str]) -> None:
        self._fixed_paths = {pattern: glob.glob(pattern) for pattern in patterns} | self._fixed_paths

    def end_trial(self, cluster: str) -> list[str]:
        """Returns what went wrong. The driver is stopped first, so that it submits no job after the cancelling."""
        group, failures = self._processes.groups[cluster], []
        with self._ending_trial:  # An agent that is ending waits here, and does not kill the commands half done.
            self._processes.stop(group, spared=group.daemons)
            for command in [each for each in self._commands if each["cluster"] == cluster]:
                failures += _run_command(command, group, self._processes)
                self._commands.remove(command)
                with contextlib.suppress(OSError):
                    self._save()
        return failures

    def end_cluster(self, cluster: str) -> list[str]:
        problems, path = self.end_trial(cluster), os.path.join(self.path, cluster)
        problems += [f"process {pid} survived SIGKILL" for pid in self._processes.end(cluster)]
        if not self._processes.groups:  # Until then, another cluster may be using them.
            _remove_fixed_paths(self._fixed_paths)
            self._fixed_paths = {}
        remove_tree(path)
        return problems + [f"{path} could not be removed"] * os.path.exists(path)

    def close(self) -> None:
        for cluster in {*self._processes.groups, *(command["cluster"] for command in self._commands)}:
            self.end_cluster(cluster)
        remove_tree(self.path)
        if self._made_root:
            with contextlib.suppress(OSError):
                os.rmdir(self.root)

    def _save(self) -> None:
        self._marker.seek(0)
        json.dump({"host": host_id(), "tag": self._processes.tag, "commands": self._commands}, self._marker)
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
    for command in undo["commands"]:
        _run_command(command, processes.groups["abandoned"], processes)
    processes.end("abandoned")
    return True


def _run_command(command: dict[str, Any], group: Group, processes: Processes) -> list[str]:
    try:
        status, output = processes.run(group, command["argv"], command["env"], command["cwd"], COMMAND_TIMEOUT_S)
    except OSError as error:
        status, output = 127, str(error)
    outcome = "timed out" if status is None else f"exited with {status}"
    return [] if status == 0 else [f"{command['name']} {outcome}: {output.strip()[-500:]}"]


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
