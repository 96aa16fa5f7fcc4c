from __future__ import annotations

import contextlib
import glob
import json
import os
import socket
import time
import zlib
from collections.abc import Callable
from typing import Any

from .. import procfs
from ..protocol import DRIVER_TASK, ROLES_FILE, USAGE_FILE, Cleaned, Directory, Env, Holder, Machine, Poll, ProcessKind
from . import Refused, builds, commands, facts, lease, network, processes, workspace

LOG_LIMIT_BYTES = 16 << 20
WHOLE_LOG_LIMIT_BYTES = 512 << 20


class Agent:
    """sweeper calls these methods through a stub, so their arguments are plain JSON values or bytes.

    `cluster` is the name of a folder in the open directory, and owns what is started under it.
    """

    def __init__(self, sources: dict[str, str], end: Callable[[], None], say: Callable[[str], None]) -> None:
        self.kept_until = 0.0
        self._sources, self._say = sources, say
        self._processes = processes.Processes()
        self.runner = commands.Runner(self._processes, say)
        self._lease = lease.Lease(end)
        self._workspace: workspace.Workspace | None = None
        self._listener: socket.socket | None = None
        self._stops_sampling: dict[str, Callable[[], None]] = {}

    @property
    def _opened(self) -> workspace.Workspace:
        if self._workspace is None:
            raise Refused("no directory is open")
        return self._workspace

    def describe(self) -> Machine:
        return facts.describe()

    def clock(self) -> float:
        return time.time()

    def load(self) -> float:
        return os.getloadavg()[0]

    def busy_cpus(self, seconds: float) -> float:
        before = procfs.host_busy_s()
        time.sleep(seconds)
        return (procfs.host_busy_s() - before) / seconds

    def lease_holder(self) -> Holder | None:
        return _holder(lease.current_holder())

    def take_lease(self, sweep: str, position: int, who: str) -> Holder | None:
        """The result is None once this sweep holds the host. `position` is the host's among the sweep's."""
        ours = {"sweep": sweep, "position": position, "who": who, "since": time.time()}
        other = self._lease.take(ours)
        if other is None or other.get("sweep") != sweep:
            return _holder(other)
        if other.get("position") != position:  # The sweep has one machine under two SSH names.
            return None
        lease.current_holder(release=True)  # The holder is our own agent, from before the connection dropped.
        return _holder(self._lease.take(ours))

    def open(self, root: str | None) -> Directory:
        if self._workspace is None:
            self._workspace = made = workspace.Workspace(workspace.resolve_root(root), self._processes, self.runner)
            undone = workspace.remove_abandoned(made.root, self._processes, self.runner, with_hooks=False)
            for note in undone.warnings + undone.problems:
                self._say(note)
            self.write({f"{made.path}/{name}": text.encode() for name, text in self._sources.items()}, [], {})
        opened = self._workspace
        return Directory(opened.path, opened.alias, not os.statvfs(opened.root).f_flag & os.ST_NOEXEC)

    def isolate(self) -> str:
        """All later processes start in a private network. The result is the command that enters it."""
        self._processes.network = self._processes.network or network.PrivateNetwork()
        return self._processes.network.entry_command

    def free_mb(self) -> float:
        disk = os.statvfs(self._opened.path)
        out_of_inodes = disk.f_files > 0 and disk.f_favail == 0
        return 0 if out_of_inodes else disk.f_bavail * disk.f_frsize / 2**20

    def find_build(self, digest: str) -> tuple[str, bool]:
        """The result is the build's place in the cache, and whether it is there."""
        path = os.path.join(self._opened.root, builds.PREFIX + digest[:32])
        return path, builds.is_cached(path)

    def append_upload(self, chunk: bytes, at: int) -> None:
        with open(os.path.join(self._opened.path, "upload.tar"), "ab" if at else "wb") as file:
            file.write(chunk)

    def install_upload(self, archive_sha256: str, path: str) -> None:
        builds.install(os.path.join(self._opened.path, "upload.tar"), archive_sha256, path)

    def free_ports(self, count: int, low: int, high: int) -> list[int]:
        taken = [port for group in list(self._processes.groups.values()) for port in group.ports]
        return facts.free_ports(count, low, high, taken)

    def reserve_ports(self, cluster: str, count: int, low: int, high: int) -> list[int]:
        """No other cluster gets these ports, whether or not a daemon listens on them yet."""
        ports = self._processes.groups[cluster].ports = self.free_ports(count, low, high)
        return ports

    def listen(self, address: str, port: int | None) -> None:
        """The port is opened for another host to try. A call with no port closes it again."""
        if self._listener:
            self._listener.close()
        family = socket.AF_INET6 if ":" in address else socket.AF_INET
        self._listener = socket.create_server((address, port), family=family) if port else None

    def accepts(self, address: str, port: int) -> bool:
        return facts.accepts(address, port, 3)

    def processes_named(self, names: list[str]) -> dict[str, str]:
        return processes.named(names)

    def write(self, files: dict[str, bytes], folders: list[str], links: dict[str, str]) -> None:
        for folder in {*folders, *map(os.path.dirname, [*files, *links])}:
            os.makedirs(folder, exist_ok=True)
        for path, data in files.items():
            with open(path, "wb") as file:
                file.write(data)
            if data.startswith(b"#!"):
                os.chmod(path, 0o700)
        for path, target in links.items():
            os.symlink(target, path)

    def fetch(self, folder: str, patterns: list[str], whole: bool) -> dict[str, bytes]:
        """Each matching file is sent compressed. Of a huge log only the end is sent, unless it is wanted `whole`."""
        contents = {}
        for pattern in patterns:
            for path in sorted(glob.glob(os.path.join(glob.escape(folder), pattern))):
                with contextlib.suppress(OSError), open(path, "rb") as file:
                    name, size, note = os.path.relpath(path, folder), os.path.getsize(path), b""
                    if name.endswith(".log") and whole and size > WHOLE_LOG_LIMIT_BYTES:
                        raise Refused(f"{name} is too long to read: the limit is {WHOLE_LOG_LIMIT_BYTES >> 20} MiB")
                    if name.endswith(".log") and not whole and size > LOG_LIMIT_BYTES:
                        note = f"(the first {file.seek(size - LOG_LIMIT_BYTES):,} bytes are left out)\n".encode()
                    contents[name] = zlib.compress(note + file.read(), 1)
        return contents

    def run(self, cluster: str, argv: list[str], env: Env, timeout: float) -> tuple[int | None, str]:
        return self._processes.run(self._processes.groups[cluster], argv, env, self._opened.path, timeout, lambda: True)

    def start(
        self, cluster: str, name: str, argv: list[str], env: Env, cwd: str, kind: ProcessKind, role: str = ""
    ) -> int:
        """The output goes to a log in `cwd`, named by the last part of `name`. Only a daemon outlives a trial."""
        group = self._processes.groups[cluster]
        group.roles[name] = "client" if name == DRIVER_TASK else role
        if kind == "daemon":
            group.daemons.add(name)
        log = f"{cwd}/{os.path.basename(name)}.log"
        return self._processes.start(group, name, argv, env, cwd, log, takes_turns=kind == "task in turns")

    def programs(self, cluster: str, role: str, with_later_ones: bool) -> dict[str, str]:
        """The result is as a Sampling wants it. A daemon that is started later is a child of the agent's."""
        group = self._processes.groups[cluster]
        found = {
            str(pid): procfs.read(f"/proc/{pid}/comm").strip() if name in group.daemons else ""
            for name, pid in list(group.running.items())
            if group.roles.get(name) == role
        }
        return found | {str(os.getpid()): ""} if found and with_later_ones else found

    def sample_waits(self, cluster: str, folder: str | None) -> None:
        """The samples go to a file in the folder. A call with no folder ends the sampling."""
        from ..profiling.waits import Sampler  # Only a profiled trial pays for the import.

        if stop := self._stops_sampling.pop(cluster, None):
            stop()
        if folder:
            known: dict[int, str | None] = {}
            self._stops_sampling[cluster] = Sampler(folder, lambda: self._processes.roles_of(cluster, known)).stop

    def stop_tasks(self, cluster: str, grace_s: float) -> None:
        group = self._processes.groups[cluster]
        self._processes.stop(group, group.daemons, grace_s)

    def pause(self, cluster: str) -> None:
        self._processes.pause(self._processes.groups[cluster])

    def resume(self, cluster: str, folder: str) -> None:
        """A task that waits for its next turn begins it too. What each role has used is noted in the trial's folder."""
        group = self._processes.groups[cluster]
        with contextlib.suppress(OSError), open(os.path.join(folder, ROLES_FILE), "a") as file:
            print(json.dumps(group.cpu_by_role()), file=file)
        self._processes.resume(group)

    def is_up(self, cluster: str, name: str, path: str | None, address: str, port: int | None) -> bool:
        """The wait for a daemon's file or port lasts a second, and no longer than the daemon lives."""
        deadline = time.monotonic() + 1
        while (pid := self._processes.groups[cluster].running.get(name)) and time.monotonic() < deadline:
            if (path is None or os.path.exists(path)) and (port is None or self._listens(pid, address, port)):
                return True
            time.sleep(0.01)
        return False

    def _listens(self, pid: int, address: str, port: int) -> bool:
        return network.is_listening(pid, port) if self._processes.network else facts.accepts(address, port, 1)

    def poll(self, cluster: str, wait: float, folder: str, sampled: list[str]) -> Poll:
        """A poll waits for a process or a turn to end, and notes the `sampled` daemons' usage in the trial's folder."""
        group = self._processes.groups[cluster]
        self._processes.wait(lambda: group.has_news, wait)
        group.has_news = False
        if usage := {name: procfs.usage(group.running.get(name, 0)) for name in sampled}:
            with contextlib.suppress(OSError), open(os.path.join(folder, USAGE_FILE), "a") as file:
                print(json.dumps([time.time(), usage]), file=file)
        stopped, progress = self._processes.stopped_by_others(group), procfs.read(os.path.join(folder, "progress"))
        paused_at = group.stage if group.is_paused else None
        return Poll(dict(group.exited), stopped, paused_at, progress, self.free_mb())

    def run_after_trial(
        self, cluster: str, title: str, argv: list[str], env: Env, cwd: str, hook_timeout_s: float | None = None
    ) -> None:
        """The agent runs the command itself, so that it runs even if sweeper is killed. A user's hook has a timeout."""
        command = {"cluster": cluster, "name": title, "argv": argv, "env": env, "cwd": cwd}
        self._opened.run_after_trial({**command, "hook_timeout_s": hook_timeout_s})

    def remove_at_end(self, patterns: list[str], are_ours: bool = False) -> None:
        """The patterns match a daemon's paths outside the directory. Those already there stay, unless they are ours."""
        self._opened.remove_at_end(patterns, are_ours)

    def remove(self, paths: list[str]) -> None:
        for path in paths:
            with contextlib.suppress(FileNotFoundError):
                os.remove(path)

    def end_trial(self, cluster: str) -> list[str]:
        return self._opened.end_trial(cluster)

    def end_cluster(self, cluster: str) -> list[str]:
        return self._opened.end_cluster(cluster)

    def keep(self, seconds: float) -> None:
        """The agent stays, with the clusters and the lease, for this long after sweeper has gone."""
        for group in list(self._processes.groups.values()):
            self._processes.stop(group, spared=group.daemons)
        self.kept_until = time.monotonic() + seconds
        self._lease.holder["kept_until"] = time.time() + seconds

    def clean(self, root: str | None, days: float, end_kept: bool) -> Cleaned:
        root = workspace.resolve_root(root)
        told = lease.lasting_holder()
        holder = _holder(told)
        if ending := bool(end_kept and holder and holder.kept_until):
            lease.current_holder(release=True)
            holder = self.lease_holder()
        undone = workspace.remove_abandoned(root, self._processes, self.runner, with_hooks=True)
        if holder and told and (ending or told.get("is_ending") or holder.who == lease.SILENT):
            undone.problems.append(f"its lease is still held by {holder.who}; its cluster may be up too")
        if holder is None:  # A running sweep may be using any of the builds.
            builds.remove_unused(root, days, undone)
        if root == workspace.DEFAULT_ROOT:
            with contextlib.suppress(OSError):
                os.rmdir(root)
        return Cleaned(undone, ending and not holder, holder)

    def announce_end(self) -> None:
        self._lease.holder["is_ending"] = True

    def close(self) -> None:
        if self._workspace:
            self._workspace.close()


def _holder(told: dict[str, Any] | None) -> Holder | None:
    """Any user's process may be the holder, so what it tells is checked."""
    if told is None:
        return None
    since, kept_until = (told[key] if isinstance(told.get(key), float) else None for key in ("since", "kept_until"))
    return Holder(str(told.get("who")), since, kept_until)
