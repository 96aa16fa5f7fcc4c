"""Runs a client program at the least cost that Python allows: this is inside every measured window."""

from __future__ import annotations

import os
import select
import signal
import time

from .base import CallFailed

_ENVIRONMENT = dict(os.environb)
_NO_INPUT = os.open(os.devnull, os.O_RDONLY)

# CPU seconds of the calls made only to observe, which are the harness's cost and not the scheduler's.
observing_cpu_s = 0.0


def call(argv: list[str], timeout: float, observing: bool = False) -> str:
    """The program's output, errors included. argv[0] is a full path."""
    global observing_cpu_s
    name = os.path.basename(argv[0])
    reader, writer = os.pipe()
    try:
        wiring = [(os.POSIX_SPAWN_DUP2, source, target) for target, source in enumerate((_NO_INPUT, writer, writer))]
        try:
            pid = os.posix_spawn(argv[0], argv, _ENVIRONMENT, file_actions=wiring)
        except OSError as error:
            raise CallFailed(f"{name} could not be started: {error}") from error
        finally:
            os.close(writer)
        output = _read_all(reader, time.monotonic() + timeout)
    finally:
        os.close(reader)
    if output is None:
        os.kill(pid, signal.SIGKILL)
    _, status, usage = os.wait4(pid, 0)
    if observing:
        observing_cpu_s += usage.ru_utime + usage.ru_stime
    if output is None:
        raise CallFailed(f"{name} gave no answer within {timeout:g} s")
    if status:
        raise CallFailed(f"{name} exited with {os.waitstatus_to_exitcode(status)}: {output.strip()[-400:]}")
    return output


def _read_all(reader: int, deadline: float) -> str | None:
    poller = select.poll()
    poller.register(reader, select.POLLIN)
    chunks: list[bytes] = []
    while poller.poll(max(0, deadline - time.monotonic()) * 1000):
        chunk = os.read(reader, 1 << 16)
        if not chunk:
            return b"".join(chunks).decode(errors="replace")
        chunks.append(chunk)
    return None
