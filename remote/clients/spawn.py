"""Client programs are run at the least cost that Python allows, since this is inside every measured window."""

from __future__ import annotations

import os
import select
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator

from ..calls import T
from .base import CallFailed, Outcome

_ENVIRONMENT = dict(os.environb)
_NO_INPUT = os.open(os.devnull, os.O_RDONLY)

# The CPU time of calls that only observe is the harness's cost, and not the scheduler's.
observing_cpu_s = 0.0
client_cpu_s = 0.0  # This is the CPU time of all other calls.
observers: deque[int] = deque(maxlen=20_000)  # A profile leaves out these processes, the latest that only observed.
_tally = threading.Lock()


def call(argv: list[str], timeout: float, observing: bool = False, env: dict[bytes, bytes] | None = None) -> str:
    """The result includes the program's errors. argv[0] is a full path, and `env` adds to our own variables."""
    outcomes: list[Outcome] = []
    call_each(iter([(None, argv)]), lambda _, outcome: outcomes.append(outcome), 1, timeout, env, observing)
    if isinstance(outcomes[0], CallFailed):
        raise outcomes[0]
    return outcomes[0]


def call_each(
    commands: Iterator[tuple[T, list[str]]],
    answered: Callable[[T, Outcome], None],
    at_once: int,
    timeout: float,
    env: dict[bytes, bytes] | None = None,
    observing: bool = False,
) -> None:
    """One thread keeps `at_once` programs running, since a thread each would cost a tenth of the submit rate."""
    poller, environment = select.poll(), _ENVIRONMENT | (env or {})
    running: dict[int, tuple[T, _Program]] = {}  # The keys are pipes, oldest first.
    while True:
        while len(running) < at_once and (command := next(commands, None)):
            try:
                program = _Program(command[1], timeout, environment)
            except CallFailed as error:
                answered(command[0], error)
                continue
            if observing:
                observers.append(program.pid)
            running[program.pipe] = command[0], program
            poller.register(program.pipe, select.POLLIN)
        if not running:
            return
        _, oldest = next(iter(running.values()))
        ready = poller.poll(max(0, oldest.deadline - time.monotonic()) * 1000)
        over = [pipe for pipe, events in ready if running[pipe][1].read(closed=bool(events & select.POLLHUP))]
        if oldest.pipe not in over and time.monotonic() >= oldest.deadline:
            over.append(oldest.pipe)
        for pipe in over:
            item, program = running.pop(pipe)
            poller.unregister(pipe)
            outcome, used_s = program.finish()
            _charge(used_s, observing)
            answered(item, outcome)


def _charge(cpu_s: float, observing: bool) -> None:
    global observing_cpu_s, client_cpu_s
    with _tally:
        if observing:
            observing_cpu_s += cpu_s
        else:
            client_cpu_s += cpu_s


class _Program:
    def __init__(self, argv: list[str], timeout: float, environment: dict[bytes, bytes]) -> None:
        self.deadline = time.monotonic() + timeout
        self.pipe, writer = os.pipe()
        self._name, self._timeout = os.path.basename(argv[0]), timeout
        self._chunks: list[bytes] = []
        self._answered = False
        wiring = [(os.POSIX_SPAWN_DUP2, source, target) for target, source in enumerate((_NO_INPUT, writer, writer))]
        try:
            self.pid = os.posix_spawn(argv[0], argv, environment, file_actions=wiring)
        except OSError as error:
            os.close(self.pipe)
            raise CallFailed(f"{self._name} could not be started: {error}") from error
        finally:
            os.close(writer)

    def read(self, closed: bool) -> bool:
        """The result tells whether the output has ended."""
        while chunk := os.read(self.pipe, 1 << 16):
            self._chunks.append(chunk)
            if not closed:
                return False
        self._answered = True
        return True

    def finish(self) -> tuple[Outcome, float]:
        os.close(self.pipe)
        if not self._answered:
            os.kill(self.pid, signal.SIGKILL)
        _, status, usage = os.wait4(self.pid, 0)
        output = b"".join(self._chunks).decode(errors="replace")
        outcome: Outcome = output
        if not self._answered:
            outcome = CallFailed(f"{self._name} gave no answer within {self._timeout:g} s")
        elif status:
            code = os.waitstatus_to_exitcode(status)
            outcome = CallFailed(f"{self._name} exited with {code}: {output.strip()[-400:]}")
        return outcome, usage.ru_utime + usage.ru_stime
