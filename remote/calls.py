"""Ways to make many client calls."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from .clients.base import CallFailed
from .clock import now

T = TypeVar("T")

ATTEMPTS = 3
MOST_ARRIVALS_IN_FLIGHT = 400


def in_parallel(call: Callable[[T], object], items: Iterator[T], workers: int) -> None:
    """Keeps `workers` calls under way. The first error stops the rest, and is raised."""
    taking = threading.Lock()
    errors: list[Exception] = []

    def work() -> None:
        try:
            while not errors:
                with taking:
                    item = next(items, None)
                if item is None:
                    return
                call(item)
        except Exception as error:
            errors.append(error)

    threads = [threading.Thread(target=work, daemon=True) for _ in range(workers)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    if errors:
        raise errors[0]


def on_schedule(call: Callable[[T], object], arrivals: Iterator[tuple[float, T]]) -> None:
    """Makes each call at its time, whether or not the earlier ones have returned."""
    with ThreadPoolExecutor(MOST_ARRIVALS_IN_FLIGHT) as pool:
        calls = []
        for moment, item in arrivals:
            time.sleep(max(0, moment - now()))
            calls.append(pool.submit(call, item))
    for each in calls:
        each.result()


def persist(call: Callable[[], T]) -> T:
    """Tries again after a failure. Only for calls that are harmless to repeat."""
    for _ in range(ATTEMPTS - 1):
        try:
            return call()
        except CallFailed:
            time.sleep(0.2)
    return call()
