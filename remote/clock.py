"""A trial has one clock, which stands still while another cluster has its turn."""

import bisect
import contextlib
import threading
import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

_EPOCH = time.time() - time.monotonic()


class Gap(NamedTuple):
    """A gap's ends are wall-clock times."""

    began: float
    ended: float
    total_s: float  # The total includes the earlier gaps.


gaps = [Gap(0, 0, 0)]
_running = threading.Lock()


def now() -> float:
    """The time is wall-clock seconds less the gaps. It never steps, and during a gap the call waits for the end."""
    with _running:
        return _EPOCH + time.monotonic() - gaps[-1].total_s


def turn() -> int:
    """Turns are numbered from 0, which begins when the first gap ends."""
    return len(gaps) - 2


@contextlib.contextmanager
def stopped() -> Iterator[None]:
    with _running:
        began = _EPOCH + time.monotonic()
        yield
        ended = _EPOCH + time.monotonic()
        gaps.append(Gap(began, ended, gaps[-1].total_s + ended - began))


def from_wall(moment: float, gaps: Sequence[Gap]) -> float:
    """The result is what this clock showed when a job or a scheduler noted that wall-clock time."""
    latest = bisect.bisect(gaps, (moment,)) - 1
    return moment if latest < 0 else max(moment, gaps[latest].ended) - gaps[latest].total_s
