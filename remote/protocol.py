"""This module defines what a host's agent answers, and how messages are sent. The requests are in agent/requests.py.

A message is a line of JSON, followed by the raw content of any bytes in it. An empty line is a heartbeat.
Replies begin with FRAME, so that nothing a login script prints is taken for one. Before its reply, the agent may
send notices for the user, and sweeper may send STOP_HOOKS.
"""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

FRAME = b"\x1esweeper "
STOP_HOOKS = b"stop hooks\n"
USAGE_FILE = "daemon-usage.jsonl"  # The file is in a trial's folder, where the user's commands write too.
ROLES_FILE = "role-cpu.jsonl"  # This has a line for each turn's start, with the CPU seconds of each role until then.
PROBE_FILES = "probe-files"  # The files in this subfolder of a trial's are stored beside its tables.
# A profiled trial has these files in its folder.
IS_SAMPLING, DRIVERS_WINDOW, PROFILED_WINDOW = "is-sampling", "drivers-window.json", "profiled-window.json"
CPU_STACKS, WAIT_STACKS, WAIT_SAMPLE_S = "cpu.stacks", "waits.stacks", "wait-sample-s"
SYSTEM_CODE = " [system]"  # A frame's name ends so if its code is not the build's own.
DRIVER_TASK = "task/measure"
SIZE_KEY = "\0size"  # No path or variable has this name.
SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

Env = dict[str, str]
ProcessKind = Literal["daemon", "task", "task in turns"]


class Machine(NamedTuple):
    id: str
    hostname: str
    hostname_address: str | None
    has_ipv4: bool
    has_mount_namespaces: bool
    ssh_address: str | None
    user: str
    uid: int
    kernel: str
    arch: str
    cpu_model: str
    cpus: int
    memory_mb: int
    load: float
    open_files: int
    python: str
    python_version: str
    environment: dict[str, str]
    has_network_namespaces: bool = False

    def __repr__(self) -> str:
        """The environment is left out, since it may hold secrets."""
        return f"Machine({self.hostname!r})"

    def base_environment(self) -> dict[str, str]:
        """Nothing is taken from the account, so that its locale, time zone and variables change no number."""
        names = {"HOME": self.environment.get("HOME", "/"), "USER": self.user, "LOGNAME": self.user}
        return {"PATH": SYSTEM_PATH, "LC_ALL": "C", "TZ": "UTC", **names}


class Holder(NamedTuple):
    who: str
    since: float | None
    kept_until: float | None


class Directory(NamedTuple):
    path: str
    alias: str  # The alias is a short name that needs no quoting.
    executable: bool


class Poll(NamedTuple):
    exited: dict[str, int]  # Each of the cluster's processes that has ended has its status here.
    stopped: list[str]  # Something other than the end of a turn has stopped these processes.
    paused_at: int | None  # A cluster that waits for its turn has reached this stage of its load.
    progress: str
    free_mb: float


class Sampling(NamedTuple):
    programs: dict[str, str]  # Each of these process ids has its program's name, which is empty for sweeper's own.
    period_us: int
    by_dwarf: bool  # Otherwise stacks are unwound by frame pointers.
    build: str  # The build's own files are in this folder.
    scheduler: str


class Window(NamedTuple):
    """A window is the part of a trial that is profiled. Its ends are wall-clock times."""

    began: float
    ended: float
    observers: list[int]  # These processes were sweeper's own calls to the scheduler.


class Undone(NamedTuple):
    removed: list[str]
    warnings: list[str]
    problems: list[str]  # A problem is something that could not be cleaned.

    def note_removal(self, path: str, is_gone: bool) -> None:
        if is_gone:
            self.removed.append(path)
        else:
            self.problems.append(f"{path} could not be removed")


class Cleaned(NamedTuple):
    undone: Undone
    ended_kept: bool
    busy: Holder | None


class Survey(NamedTuple):
    """A survey describes a cluster that was already running."""

    name: str
    sleeping_nodes: int  # A sleeping node is powered down or booting.
    room: int | None  # The cluster takes this many more jobs, if it has a limit.


def encode(message: dict[str, Any]) -> bytes:
    contents = []

    def as_table(value: bytes) -> dict[str, int]:
        contents.append(value)
        return {SIZE_KEY: len(value)}

    return json.dumps(message, default=as_table).encode() + b"\n" + b"".join(contents)


def decode(line: bytes, read: Callable[[int], bytes]) -> Any:
    return json.loads(line, object_hook=lambda table: read(table[SIZE_KEY]) if SIZE_KEY in table else table)
