from __future__ import annotations

import glob
import os
import time
from typing import NamedTuple

TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK")
HAS_LOADED_NO_PROGRAM = 0x40  # Linux calls this flag of a process PF_FORKNOEXEC.


class Usage(NamedTuple):
    cpu_s: float
    memory_mb: float
    peak_memory_mb: float


def read(path: str) -> str:
    """A file that cannot be read counts as empty, since a process may end at any moment."""
    try:
        with open(path, encoding="utf-8", errors="replace") as file:
            return file.read()
    except OSError:
        return ""


def pids() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdigit()]


def stat(pid: int) -> list[str]:
    return stat_in(f"/proc/{pid}")


def stat_in(folder: str) -> list[str]:
    """The fields begin with the state, since the name before it may hold spaces."""
    return read(f"{folder}/stat").rpartition(")")[2].split()


def children_of(parent: int) -> list[int]:
    return [pid for pid in pids() if stat(pid)[1:2] == [str(parent)]]


def is_stopped(pid: int) -> bool:
    return stat(pid)[:1] == ["T"]


def waits_for_stopped_child(pid: int) -> bool:
    """A thread that starts a program waits in state D until its child has loaded it, however long that takes."""
    waiting = [thread for thread in glob.glob(f"/proc/{pid}/task/*") if stat_in(thread)[:1] == ["D"]]
    children = [int(child) for thread in waiting for child in read(f"{thread}/children").split()]
    states = filter(None, map(stat, children))
    return any(state[0] == "T" and int(state[6]) & HAS_LOADED_NO_PROGRAM for state in states)


def field(path: str, label: str) -> str | None:
    for line in read(path).splitlines():
        name, _, value = line.partition(":")
        if name.strip() == label:
            return value.strip()
    return None


def cpu_s(pid: int) -> float | None:
    """The clock is the one that clock_getcpuclockid names. It counts nanoseconds, and threads that have ended."""
    try:
        return time.clock_gettime(~pid << 3 | 2)
    except OSError:
        return None


def children_cpu_s(pid: int) -> float:
    """Only children that the process has waited for count."""
    return sum(map(int, stat(pid)[13:15])) / TICKS_PER_SECOND


def cpu_with_children_s(pid: int) -> float:
    """A process that has ended gives 0."""
    return (cpu_s(pid) or 0) + children_cpu_s(pid)


def cpu_of_tree_s(pid: int) -> float:
    """Children that are still running count too, such as the helper that starts a controller's scripts."""
    children = " ".join(map(read, glob.glob(f"/proc/{pid}/task/*/children"))).split()
    return cpu_with_children_s(pid) + sum(cpu_of_tree_s(int(child)) for child in children)


def private_memory_kb(pid: int) -> int:
    """Pages of the program's own files are left out, since they come in with a path's first use."""
    return int((field(f"/proc/{pid}/status", "RssAnon") or "0").split()[0])


def usage(pid: int) -> Usage | None:
    now, peak = (field(f"/proc/{pid}/status", label) for label in ("VmRSS", "VmHWM"))
    used_s = cpu_s(pid)
    if used_s is None or now is None or peak is None:
        return None
    return Usage(used_s, int(now.split()[0]) / 1024, int(peak.split()[0]) / 1024)


def host_busy_s() -> float:
    """The seconds are those of all CPUs since the host booted."""
    user, nice, system, _idle, _iowait, irq, softirq = map(int, read("/proc/stat").split()[1:8])
    return (user + nice + system + irq + softirq) / TICKS_PER_SECOND
