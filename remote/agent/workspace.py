from __future__ import annotations

import contextlib
import glob
import os
import shutil
import stat
import tempfile
import threading

from ..protocol import Undone
from . import Refused
from .commands import Command, Runner, is_hook
from .marker import MARKER, Marker
from .processes import Processes, kill_until_gone, tagged

PREFIX = "sweeper-run-"
DEFAULT_ROOT = f"/var/tmp/sweeper-{os.getuid()}"


def resolve_root(requested: str | None) -> str:
    return os.path.abspath(os.path.join(os.path.expanduser("~"), os.path.expanduser(requested or DEFAULT_ROOT)))


class Workspace:
    """A workspace is the sweep's private directory on a host. Its marker file records what must be undone there."""

    def __init__(self, root: str, processes: Processes, runner: Runner) -> None:
        self.root = root
        self._processes, self._runner = processes, runner
        self._fixed_paths: dict[str, list[str]] = {}  # Each pattern has the paths that it matched before us.
        self._due: list[Command] = []  # The marker also keeps the failed commands, for a later agent.
        self._ending_trial = threading.Lock()
        self._made_root = not os.path.lexists(root)
        os.makedirs(root, mode=0o700, exist_ok=True)
        _require_safe(root)
        self.path = tempfile.mkdtemp(prefix=PREFIX, dir=root)
        try:
            self._marker = Marker.create(open(os.path.join(self.path, MARKER), "w"), processes.tag)  # noqa: SIM115
        except OSError:
            remove_tree(self.path)
            raise
        # Config formats and socket addresses cannot hold every path; this name is short and plain.
        self.alias = f"/proc/{os.getpid()}/fd/{os.open(self.path, os.O_RDONLY)}"

    def run_after_trial(self, command: Command) -> None:
        self._due.append(command)
        self._marker.commands.append(command)
        self._marker.save()

    def remove_at_end(self, patterns: list[str], are_ours: bool) -> None:
        self._fixed_paths = {
            pattern: [] if are_ours else glob.glob(pattern) for pattern in patterns
        } | self._fixed_paths

    def end_trial(self, cluster: str) -> list[str]:
        """The driver is stopped first, so that it submits no job after the cancelling. The result lists failures."""
        group, failures = self._processes.groups[cluster], []
        with self._ending_trial:  # An agent that is ending waits here, and does not kill the commands half done.
            self._processes.stop(group, spared=group.daemons)
            for command in [each for each in self._due if each["cluster"] == cluster]:
                self._due.remove(command)
                failures += self._marker.run(command, self._runner, group)
        return failures

    def end_cluster(self, cluster: str) -> list[str]:
        problems, path = self.end_trial(cluster), os.path.join(self.path, cluster)
        problems += map(_survived, self._processes.end(cluster))
        if not self._processes.groups:  # Until the last cluster ends, another may be using these paths.
            _remove_fixed_paths(self._fixed_paths)
            self._fixed_paths = {}
        if any(command["cluster"] == cluster for command in self._marker.commands):
            return problems  # A command that failed needs the folder when it is tried again.
        remove_tree(path)
        return [*problems, f"{path} could not be removed"] if os.path.exists(path) else problems

    def close(self) -> None:
        for cluster in {*self._processes.groups, *(command["cluster"] for command in self._due)}:
            self.end_cluster(cluster)
        if not self._marker.commands:
            _remove_workspace(self.path)
        if self._made_root:
            with contextlib.suppress(OSError):
                os.rmdir(self.root)


def remove_abandoned(root: str, processes: Processes, runner: Runner, with_hooks: bool) -> Undone:
    """An agent finishes the work that earlier ones left. A directory stays for as long as it has commands to run."""
    undone = Undone([], [], [])
    for path in glob.glob(os.path.join(glob.escape(root), PREFIX + "*", MARKER)):
        with contextlib.suppress(OSError), open(path, "r+") as file:
            if os.fstat(file.fileno()).st_uid == os.getuid() and (marker := Marker.adopt(file)):
                _undo(marker, processes, runner, with_hooks, undone)
                if not marker.commands:
                    undone.note_removal(os.path.dirname(path), _remove_workspace(os.path.dirname(path)))
    return undone


def remove_tree(path: str) -> None:
    shutil.rmtree(path, ignore_errors=True)
    if os.path.isdir(path) and not os.path.islink(path):  # A job may have left read-only folders.
        for parent, folders, _ in os.walk(path):
            for folder in (os.path.join(parent, name) for name in folders):
                if not os.path.islink(folder):
                    with contextlib.suppress(OSError):
                        os.chmod(folder, 0o700)
        shutil.rmtree(path, ignore_errors=True)


def _remove_workspace(path: str) -> bool:
    """The marker goes last, so that a later agent can finish the job. The result tells whether everything went."""
    with contextlib.suppress(OSError):
        for entry in list(os.scandir(path)):
            if entry.is_dir(follow_symlinks=False):
                remove_tree(entry.path)
            elif entry.name != MARKER:
                os.unlink(entry.path)
        if os.listdir(path) == [MARKER]:
            remove_tree(path)
    return not os.path.lexists(path)


def _undo(marker: Marker, processes: Processes, runner: Runner, with_hooks: bool, undone: Undone) -> None:
    """Fixed paths are left alone: since that agent died, someone else may have made such paths."""
    if marker.tag:
        undone.problems.extend(map(_survived, kill_until_gone(lambda: tagged(marker.tag))))
    for command in list(marker.commands):
        if is_hook(command) and not with_hooks:
            undone.warnings.append(f"a sweep that was killed has yet to run {command['name']}; `sweeper clean` runs it")
        else:
            failures = marker.run(command, runner, processes.groups["abandoned"])
            (undone.warnings if is_hook(command) else undone.problems).extend(failures)
    undone.problems.extend(map(_survived, processes.end("abandoned")))


def _survived(pid: int) -> str:
    return f"process {pid} survived SIGKILL"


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
