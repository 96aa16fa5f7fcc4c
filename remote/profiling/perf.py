"""Linux's perf samples by the CPU clock, since a virtual machine may have no hardware counters."""

from __future__ import annotations

import os
import re
import struct
import subprocess
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO

from ..protocol import SYSTEM_PATH, Sampling, Window
from . import frames

DATA, MENDED = "perf.data", "perf.mended"
# linux/perf_event.h defines a record's header and these numbers. The flag has the same bit in both kinds of record.
RECORD, RECORD_COMM, RECORD_FORK, BY_EXEC = struct.Struct("IHH"), 3, 7, 1 << 13
STREAM_HEADER_BYTES = 16
FRAME = re.compile(r"\s+([0-9a-f]+) (.*) \(([/\[].*?)(?: \(deleted\))?\)")
FORK = re.compile(r"PERF_RECORD_FORK\((\d+):\d+\):\((\d+):")
EXEC = re.compile(r"PERF_RECORD_COMM exec: (.*):(\d+)/\d+$")


class Perf:
    """perf follows the processes that it is given, and all that they start."""

    def __init__(self, sampling: Sampling) -> None:
        self._sampling = sampling
        # perf must not load the build's libraries, or leave files in the account's home.
        self._env = {"PATH": SYSTEM_PATH, "HOME": os.getcwd(), "LC_ALL": "C"}
        argv = ["perf", "record", "-B", "-N", "-k", "monotonic", "-o", "-", "-p", ",".join(sampling.programs)]
        argv += ["-e", "cpu-clock", "-c", str(sampling.period_us * 1000)]
        argv += ["--call-graph", "dwarf,8192" if sampling.by_dwarf else "fp", "--user-callchains"]
        # perf starts its command once it is sampling, and stops when that ends.
        with open(DATA, "wb") as data:
            self._recording = subprocess.Popen(
                [*argv, "--", "/bin/sh", "-c", "echo sampling >&2; read -r _ || :"],
                env=self._env,
                stdin=subprocess.PIPE,
                stdout=data,
                stderr=subprocess.PIPE,
                text=True,
                start_new_session=True,  # perf would take a pause between turns for the end of its command.
            )
        said = []
        for line in self._recording.stderr or ():
            if line == "sampling\n":
                return
            said.append(line)
        raise OSError(f"perf could not sample: {' '.join(said)[:300]}")

    def stop(self, window: Window) -> frames.Stacks:
        self._recording.communicate()
        boot = time.time() - time.monotonic()
        with open(DATA, "rb") as recorded, open(MENDED, "wb") as mended:
            os.remove(DATA)
            mended.writelines(_with_a_new_process_at_each_exec(recorded))
        argv = ["perf", "script", "-i", "-", "-F", "pid,ip,sym,dso", "--no-inline", "--show-task-events"]
        argv += ["--time", f"{window.began - boot:.6f},{window.ended - boot:.6f}"]
        streams: dict[str, Any] = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "errors": "replace"}
        with open(MENDED, "rb") as data, subprocess.Popen(argv, env=self._env, stdin=data, **streams) as script:
            os.remove(MENDED)
            stacks = parse(script.stdout or (), self._sampling, set(window.observers))
        if script.returncode:
            raise OSError(f"perf script exited with {script.returncode}")
        return stacks


def _with_a_new_process_at_each_exec(recorded: BinaryIO) -> Iterator[bytes]:
    """perf keeps a process's old mappings after an exec, and cannot unwind a library that it then sees twice.

    That loses the callers in up to half of the clients and job steps. A made-up fork makes perf forget the old ones.
    """
    yield recorded.read(STREAM_HEADER_BYTES)
    while len(header := recorded.read(RECORD.size)) == RECORD.size:
        kind, flags, size = RECORD.unpack(header)
        body = recorded.read(size - RECORD.size)
        if kind == RECORD_COMM and flags & BY_EXEC:
            # The body has the process and thread ids, a name that is padded to 8 bytes, and what orders the records.
            order = body[body.index(b"\0", 8) // 8 * 8 + 8 :]
            fork = 4 * body[:4] + bytes(8) + order
            yield RECORD.pack(RECORD_FORK, BY_EXEC, RECORD.size + len(fork)) + fork
        yield header + body


def parse(lines: Iterable[str], sampling: Sampling, observers: set[int]) -> frames.Stacks:
    """Each sample is a line with a process id, a line for each frame from the innermost out, and an empty line.

    Time in the kernel counts for the function that called it, which is the one that an author can change.
    """
    stacks: frames.Stacks = Counter()
    programs = {int(pid): name for pid, name in sampling.programs.items()}
    pid: int | None = None
    seen: list[frames.Frame] = []
    for line in map(str.rstrip, lines):
        if line.strip().isdigit():
            pid, seen = int(line), []
        elif found := FORK.search(line):
            child, parent = map(int, found.groups())
            programs[child] = programs.get(parent, "")
            if parent in observers:
                observers.add(child)
        elif found := EXEC.search(line):
            programs[int(found[2])] = found[1]
        elif found := FRAME.fullmatch(line):
            offset, symbol, file = found.groups()
            if not file.startswith(("[kernel", "[unknown")):
                seen.append(frames.Frame(None if symbol == "[unknown]" else symbol, file, int(offset, 16)))
        elif pid and not line:
            if programs.get(pid) and pid not in observers:
                stacks[(programs[pid], *frames.names(seen, sampling))] += sampling.period_us
            pid = None
    return stacks
