"""Linux's perf samples by the CPU clock, since a virtual machine may have no hardware counters."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
from collections import Counter
from collections.abc import Iterable

from ..protocol import SYSTEM_PATH
from ..spec import Spec

# The period is short because a thread that lives for less may never be sampled.
SAMPLE_PERIOD_US = 200
# Unwinding by DWARF needs no frame pointers, but copies a piece of the stack at every sample.
MOST_JOBS_FOR_DWARF = 2000
FRAME = re.compile(r"\s+[0-9a-f]+ (.*) \(([/\[].*?)(?: \(deleted\))?\)")
# A compiler or linker adds these to a name, and they differ between two builds of one function.
# The hash of a Rust crate, in square brackets, is written without its leading zeros.
DECORATION = re.compile(
    r"(::h[0-9a-f]{16}|@.*|\.(?:llvm|constprop|isra|part|cold|lto_priv)(?:\.\d+)?)+$|(?<=\w)\[[0-9a-f]{1,16}\](?=::)"
)


class Perf:
    def __init__(self, spec: Spec) -> None:
        self._names = {daemon.pid: daemon.name for daemon in spec.controllers}
        self._data = spec.path("perf.data")
        # perf must not load the build's libraries, or leave files in the account's home.
        self._env = {"PATH": SYSTEM_PATH, "HOME": spec.directory, "LC_ALL": "C"}
        unwinding = "dwarf,4096" if sum(each.count for each in spec.classes) <= MOST_JOBS_FOR_DWARF else "fp"
        sampling = ["-e", "cpu-clock", "-c", str(SAMPLE_PERIOD_US * 1000)]
        sampling += ["--call-graph", unwinding, "--user-callchains"]
        argv = ["perf", "record", "-B", "-N", *sampling, "-p", ",".join(map(str, self._names)), "-o", self._data]
        # perf starts its command once it is sampling, and stops when that ends.
        self._recording = subprocess.Popen(
            [*argv, "--", "/bin/sh", "-c", "echo sampling; read -r _ || :"],
            env=self._env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,  # perf would take a pause between turns for the end of its command.
        )
        said = []
        for line in self._recording.stdout or ():
            if line == "sampling\n":
                return
            said.append(line)
        raise OSError(f"perf could not sample the controller: {' '.join(said)[:300]}")

    def stop(self) -> Counter[tuple[str, ...]]:
        self._recording.communicate()
        argv = ["perf", "script", "-i", self._data, "-F", "pid,ip,sym,dso", "--no-inline"]
        with subprocess.Popen(
            argv, env=self._env, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True, errors="replace"
        ) as script:
            stacks = parse(script.stdout or (), self._names)
        os.remove(self._data)
        if not stacks:
            raise OSError("perf took no samples")
        names = {name for stack in stacks for name in stack}
        demangled = self._demangled(names)
        plain = {name: DECORATION.sub("", demangled.get(name, name)) for name in names}
        folded: Counter[tuple[str, ...]] = Counter()
        for stack, microseconds in stacks.items():
            folded[tuple(plain[name] for name in stack)] += microseconds
        return folded

    def _demangled(self, names: set[str]) -> dict[str, str]:
        """perf itself demangles C++ and Rust's older scheme, but before 6.16 not Rust's newer one."""
        mangled = [name for name in names if name.startswith(("_R", "_Z"))]
        if not mangled or not shutil.which("c++filt", path=SYSTEM_PATH):
            return {}
        done = subprocess.run(["c++filt"], env=self._env, input="\n".join(mangled), capture_output=True, text=True)
        return dict(zip(mangled, done.stdout.splitlines()))


def parse(lines: Iterable[str], daemons: dict[int, str]) -> Counter[tuple[str, ...]]:
    """Each sample is a line with a process id, a line for each frame from the innermost out, and an empty line.

    Time in the kernel counts for the function that called it, which is the one that an author can change.
    """
    stacks: Counter[tuple[str, ...]] = Counter()
    daemon: str | None = None
    frames: list[str] = []
    for line in lines:
        if line.strip().isdigit():
            daemon, frames = daemons.get(int(line)), []  # A program that the daemon starts is not the daemon.
        elif found := FRAME.fullmatch(line.rstrip()):
            function, library = found.groups()
            name = f"[{os.path.basename(library).strip('[]')}]" if function == "[unknown]" else function
            if not library.startswith("[kernel") and name not in ("[unknown]", *frames[-1:]):
                frames.append(sys.intern(name))
        elif daemon and not line.strip():
            stacks[(daemon, *reversed(frames or ["[kernel]"]))] += SAMPLE_PERIOD_US
            daemon = None
    return stacks
