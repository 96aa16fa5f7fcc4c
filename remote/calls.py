import threading
import time
from collections.abc import Callable, Iterator
from typing import TypeVar

from .clients.base import CallFailed

T = TypeVar("T")

ATTEMPTS = 3
MOST_ARRIVALS_IN_FLIGHT = 400


def in_parallel(call: Callable[[T], object], items: Iterator[T], workers: int) -> None:
    """The first error stops the remaining calls, and is raised."""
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


def persist(call: Callable[[], T]) -> T:
    """A failed call is tried again, so it must be harmless to repeat."""
    for _ in range(ATTEMPTS - 1):
        try:
            return call()
        except CallFailed:
            time.sleep(0.2)
    return call()
