"""A fixed task is timed now and then, to tell how fast the machine was while the controller worked.

A drain cannot be cut into short turns, so its two sides meet a shared machine at different speeds. Of the tasks
that were tried, starting a program follows a scheduler's CPU time best; arithmetic hardly follows it at all.
"""

from __future__ import annotations

import contextlib
import math
import os
import threading

from ... import clock, procfs
from ...spec import Spec

PROGRAM = "/bin/true"
SHORTEST_INTERVAL_S = 0.04
# The interval grows with the trial, so that a long one pays for about this many readings each time it triples.
READINGS = 250
# Fewer readings would add more noise than they remove.
FEWEST_READINGS = 20


class Reference:
    def __init__(self, spec: Spec) -> None:
        self._controllers = [daemon.pid for daemon in spec.controllers]
        self._readings: list[tuple[float, float]] = []
        self.stopped = threading.Event()
        self._thread = threading.Thread(target=self._read, daemon=True)
        if spec.in_turns:
            self._thread.start()

    def readings(self) -> list[tuple[float, float]]:
        if self._thread.is_alive():
            self._thread.join()
        return self._readings

    def _read(self) -> None:
        began, worked = clock.now(), self._controllers_cpu_s()
        with contextlib.suppress(OSError):
            while not self.stopped.wait(max(SHORTEST_INTERVAL_S, (clock.now() - began) / READINGS)):
                # The task has no environment, since the build's library path would be part of its cost.
                usage = os.wait4(os.posix_spawn(PROGRAM, [PROGRAM], {}), 0)[2]
                before, worked = worked, self._controllers_cpu_s()
                self._readings.append((usage.ru_utime + usage.ru_stime, worked - before))

    def _controllers_cpu_s(self) -> float:
        return sum(procfs.cpu_s(pid) or 0 for pid in self._controllers)


def typical_us(readings: list[tuple[float, float]]) -> float | None:
    """The mean is geometric, and weights each time by the controller's work since the one before."""
    usable = [(task_s, weight) for task_s, weight in readings if task_s > 0 and weight > 0]
    if len(usable) < FEWEST_READINGS:
        return None
    total = sum(weight for _, weight in usable)
    return 1e6 * math.exp(sum(math.log(task_s) * weight for task_s, weight in usable) / total)
