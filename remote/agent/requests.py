"""What sweeper can ask of a host: each public method of Host is a request."""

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
from . import Refused, builds, facts, lease, processes, workspace

LOG_LIMIT_BYTES = 16 << 20


class Host:
    def __init__(self, sources: dict[str, str], end: Callable[[], None]) -> None:
        self.kept_until = 0.0
        self._sources = sources
        self._processes = processes.Processes()
        self._lease = lease.Lease(end)
        self._workspace: workspace.Workspace | None = None
        self._listener: socket.socket | None = None

    @property
    def _opened(self) -> workspace.Workspace:
        if self._workspace is None:
            raise Refused("no directory is open")
        return self._workspace

    def describe(self) -> dict[str, Any]:
        return facts.describe()

    def clock(self) -> float:
        return time.time()

    def load(self) -> float:
        return os.getloadavg()[0]

    def busy_cpus(self, seconds: float) -> float:
        before = procfs.host_busy_s()
        time.sleep(seconds)
        return (procfs.host_busy_s() - before) / seconds

    def lease_holder(self) -> dict[str, Any] | None:
        return lease.current_holder()

    def take_lease(self, holder: dict[str, Any]) -> dict[str, Any] | None:
        """None once this sweep holds the host, else who does."""
        other = self._lease.take(holder)
        if other is None or other.get("sweep") != holder["sweep"]:
            return other
        if other.get("position") != holder["position"]:  # One machine under two SSH names.
            return None
        lease.current_holder(release=True)  # Our own agent from before the connection dropped.
        return self._lease.take(holder)

    def open(self, root: str | None) -> dict[str, Any]:
        root = workspace.resolve_root(root)
        self._workspace = opened = workspace.Workspace(root, self._processes)
        workspace.remove_abandoned(root, self._processes)
        self.write({os.path.join(opened.path, name): text for name, text in self._sources.items()})
        return {
            "directory": opened.path,
            "alias": opened.alias,
            "free_mb": facts.free_mb(root),
            "executable": not os.statvfs(root).f_flag & os.ST_NOEXEC,
        }

    def find_build(self, digest: str) -> dict[str, Any]:
        path = builds.location(self._opened.root, digest)
        return {"path": path, "cached": builds.is_cached(path)}

    def append_upload(self, payload: bytes, at: int) -> None:
        with open(os.path.join(self._opened.path, "upload.tar"), "ab" if at else "wb") as file:
            file.write(payload)

    def install_upload(self, archive_sha256: str, path: str) -> None:
        builds.install(os.path.join(self._opened.path, "upload.tar"), archive_sha256, path)

    def free_ports(self, count: int, low: int, high: int) -> list[int]:
        return facts.free_ports(count, low, high)

    def listen(self, address: str, port: int | None) -> None:
        """Opens a port for another host to try, or with no port closes it again."""
        if self._listener:
            self._listener.close()
        family = socket.AF_INET6 if ":" in address else socket.AF_INET
        self._listener = socket.create_server((address, port), family=family) if port else None

    def accepts(self, address: str, port: int) -> bool:
        return facts.accepts(address, port, 3)

    def processes_named(self, names: list[str]) -> dict[str, str]:
        return processes.named(names)

    def write(
        self, files: dict[str, str], folders: list[str] | None = None, links: dict[str, str] | None = None
    ) -> None:
        for folder in {*(folders or []), *map(os.path.dirname, [*files, *(links or {})])}:
            os.makedirs(folder, exist_ok=True)
        for path, text in files.items():
            with open(path, "w", encoding="utf-8", errors="surrogateescape", newline="") as file:
                file.write(text)
            if text.startswith("#!"):
                os.chmod(path, 0o700)
        for path, target in (links or {}).items():
            os.symlink(target, path)

    def fetch(self, folder: str, patterns: list[str]) -> tuple[dict[str, int], bytes]:
        """The size of each matching file, and their contents joined. Of a huge log, the end."""
        contents = {}
        for pattern in patterns:
            for path in sorted(glob.glob(os.path.join(glob.escape(folder), pattern))):
                with contextlib.suppress(OSError), open(path, "rb") as file:
                    if path.endswith(".log"):
                        file.seek(max(0, os.path.getsize(path) - LOG_LIMIT_BYTES))
                    contents[os.path.relpath(path, folder)] = file.read()
        return {name: len(data) for name, data in contents.items()}, zlib.compress(b"".join(contents.values()), 1)

    def run(self, argv: list[str], env: dict[str, str], timeout: float) -> tuple[int | None, str]:
        return self._processes.run(argv, env, self._opened.path, timeout)

    def start(self, name: str, argv: list[str], env: dict[str, str], cwd: str, log: str) -> int:
        return self._processes.start(name, argv, env, cwd, log)

    def is_up(self, name: str, path: str | None, address: str, port: int | None, wait: float) -> bool:
        """Waits briefly for a daemon's file or port, and no longer than the daemon lives."""
        deadline = time.monotonic() + wait
        while name in self._processes.running and time.monotonic() < deadline:
            if (path is None or os.path.exists(path)) and (port is None or facts.accepts(address, port, 1)):
                return True
            time.sleep(0.01)
        return False

    def poll(self, wait: float, seen: list[str], folder: str, sampled: list[str]) -> dict[str, Any]:
        """Waits for a process to end that is not among those `seen`, and reports on the trial."""
        self._processes.wait(lambda: bool(self._processes.exited.keys() - set(seen)), wait)
        usage = {name: procfs.usage(self._processes.running.get(name, 0)) for name in sampled}
        if usage:
            with contextlib.suppress(OSError), open(os.path.join(folder, "usage"), "a") as file:
                print(json.dumps([time.time(), usage]), file=file)
        return {
            "exited": dict(self._processes.exited),
            "progress": procfs.read(os.path.join(folder, "progress")),
            "free_mb": facts.free_mb(self._opened.path),
        }

    def promise(self, commands: list[dict[str, Any]], fixed_paths: list[str]) -> None:
        self._opened.promise(commands, fixed_paths)

    def end_trial(self) -> list[str]:
        """Stops the trial's own commands and runs what was promised. The cluster stays up."""
        self._stop_tasks()
        return self._opened.run_promised()

    def teardown(self) -> list[str]:
        self._stop_tasks()
        return self._opened.empty()

    def keep(self, seconds: float) -> None:
        """Stays, with the cluster and the lease, for this long after sweeper has gone."""
        self._stop_tasks()
        self.kept_until = time.monotonic() + seconds
        self._lease.holder["kept_until"] = time.time() + seconds

    def clean(self, root: str | None, days: float, end_kept: bool) -> dict[str, Any]:
        root = workspace.resolve_root(root)
        holder = lease.current_holder()
        ended = None
        if end_kept and holder and "kept_until" in holder:
            lease.current_holder(release=True)
            ended, holder = holder, lease.current_holder()
        removed = workspace.remove_abandoned(root, self._processes)
        if holder is None:  # A running sweep may be using any of the builds.
            removed += builds.remove_unused(root, days)
        if root == workspace.default_root():
            with contextlib.suppress(OSError):
                os.rmdir(root)
        return {"removed": removed, "ended": None if holder else ended, "busy": holder}

    def close(self) -> None:
        self._stop_tasks()
        if self._workspace:
            self._workspace.close()

    def _stop_tasks(self) -> None:
        """They go first: a driver must have stopped submitting before its jobs are cancelled."""
        self._processes.stop([name for name in list(self._processes.running) if name.startswith("task-")])
