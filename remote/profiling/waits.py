"""Finds where threads wait, by reading their system calls and stacks from /proc. It stops none, and needs no root.

The agent takes the samples, since Yama lets only a process's ancestors read them. They are unwound later, elsewhere.
"""

from __future__ import annotations

import contextlib
import itertools
import os
import pickle
import random
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from typing import BinaryIO, NamedTuple

from .. import procfs
from ..protocol import SYSTEM_CODE, Sampling, Window
from . import frames

SAMPLES = "waits.samples"
STACK_BYTES = 8192
SHORTEST_INTERVAL_S = 0.005
# The interval grows with the time that has passed, so that a long trial's samples stay few.
ROUNDS = 400
# These are x86-64's numbers for nanosleep and clock_nanosleep, the calls that sync a file, and futex and flock.
KINDS = {35: "sleep", 230: "sleep"} | dict.fromkeys((26, 74, 75, 162, 277, 306), "disk") | {202: "lock", 73: "lock"}
# A wait that a signal has interrupted goes on as restart_syscall. A wait for a thread to end is a futex, and so is a
# sleep that another thread may cut short. So these functions of libc tell the kind where the system call does not.
KINDS_BY_FUNCTION = dict.fromkeys(("clockjoin", "pthread_join", "cond_timedwait", "cond_clockwait"), "peer")
KINDS_BY_FUNCTION |= {"futex": "lock", "nanosleep": "sleep"}
# poll, select, pselect and ppoll only sleep if the argument at this position, a count of files, is 0.
FILE_COUNT_AT = {7: 1, 23: 0, 270: 0, 271: 1}


class Waiting(NamedTuple):
    pid: int
    kind: str
    role: str
    program: str
    maps: str
    pc: int
    sp: int
    stack: bytes


class Sampler:
    def __init__(self, folder: str, roles: Callable[[], dict[int, str] | None]) -> None:
        """`roles` gives the processes to sample. It gives None once their cluster has ended."""
        self._roles, self._path = roles, os.path.join(folder, SAMPLES)
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._sample, daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stopped.set()
        self._thread.join()

    def _sample(self) -> None:
        """Each round is a record. A thread that has not moved is written once, and known by a number after that."""
        began, busy_s = time.monotonic(), 0.0
        numbers: dict[int, int] = {}
        with contextlib.suppress(OSError), open(self._path, "wb") as file:
            while not self._stopped.wait(
                random.uniform(0.5, 1.5) * max(SHORTEST_INTERVAL_S, 2 * busy_s, (time.monotonic() - began) / ROUNDS)
            ):
                if (roles := self._roles()) is None:
                    return
                moment, before = time.time(), time.thread_time()
                seen = [each for pid, role in roles.items() for each in _waiting_in(pid, role)]
                new = list({each: None for each in seen if hash(each) not in numbers})
                numbers |= {hash(each): number for number, each in enumerate(new, len(numbers))}
                pickle.dump((moment, new, [numbers[hash(each)] for each in seen]), file)
                busy_s = time.thread_time() - before


def _waiting_in(pid: int, role: str) -> Iterator[Waiting]:
    program = maps = ""
    with contextlib.suppress(OSError), open(f"/proc/{pid}/mem", "rb", 0) as memory:
        for thread in os.listdir(f"/proc/{pid}/task"):
            folder = f"/proc/{pid}/task/{thread}"
            call = procfs.read(f"{folder}/syscall")
            if len(fields := call.split()) != 9:  # The thread runs, or is in no system call.
                continue
            number, *arguments, sp, pc = (int(field, 0) for field in fields)
            try:
                stack = os.pread(memory.fileno(), STACK_BYTES, sp)
            except OSError:
                continue
            state = procfs.stat_in(folder)[:1]
            # A paused thread waits for nothing, and the stack of one that has moved on is not that of its wait.
            if state not in (["S"], ["D"]) or procfs.read(f"{folder}/syscall") != call:
                continue
            if not program:
                program = procfs.read(f"/proc/{pid}/comm").strip()
                maps = "".join(line for line in procfs.read(f"/proc/{pid}/maps").splitlines(True) if " /" in line)
            is_a_sleep = number in FILE_COUNT_AT and not arguments[FILE_COUNT_AT[number]]
            kind = KINDS.get(number) or ("sleep" if is_a_sleep else "peer")
            yield Waiting(pid, kind, role, program, maps, pc, sp, stack)


def unwound(window: Window, sampling: Sampling) -> tuple[frames.Stacks, float]:
    """Returns the stacks, and the seconds that one sample stands for.

    Each stack begins with the kind of wait, the role and the program. It has the time of all threads that waited.
    """
    from . import unwinding  # A host's Python may have been built without ctypes.

    if os.uname().machine != "x86_64":
        raise OSError("waits are sampled only on x86-64")
    with open(SAMPLES, "rb") as file:
        waited_s, sample_s = within(window, file)
    os.remove(SAMPLES)
    if not waited_s:
        raise OSError("no thread's stack could be read; kernel.yama.ptrace_scope must be 1 or less")
    by_image = defaultdict(list)
    for each in waited_s:
        if each.pid not in window.observers:
            by_image[each.maps].append(each)
    library, stacks = unwinding.load(), frames.Stacks()
    for maps, waits in by_image.items():
        if f" {sampling.build}/" not in maps:  # The program is a job's, and no part of the build.
            continue
        with contextlib.closing(unwinding.Image(library, maps)) as image:
            for each in waits:
                names = frames.names(image.unwind(each.pc, each.sp, each.stack), sampling)
                stacks[(kind_of(each.kind, names), each.role, each.program, *names)] += round(1e6 * waited_s[each])
    return stacks, sample_s


def kind_of(by_system_call: str, names: list[str]) -> str:
    called = " ".join(itertools.takewhile(lambda name: name.endswith(SYSTEM_CODE), reversed(names)))
    return next((kind for function, kind in KINDS_BY_FUNCTION.items() if function in called), by_system_call)


def within(window: Window, file: BinaryIO) -> tuple[dict[Waiting, float], float]:
    """Returns how long each wait took, and the length of the round in which a typical moment lay.

    Each round stands for the time since the one before.
    """
    known: list[Waiting] = []
    waited_s: dict[int, float] = defaultdict(float)
    earlier, squares = window.began, 0.0
    with contextlib.suppress(EOFError):
        while True:
            moment, new, numbers = pickle.load(file)
            if moment > window.ended:
                break
            known += new
            if moment > window.began:
                for number, threads in Counter(numbers).items():
                    waited_s[number] += threads * (moment - earlier)
                earlier, squares = moment, squares + (moment - earlier) ** 2
    return {known[number]: seconds for number, seconds in waited_s.items()}, squares / (earlier - window.began or 1)
