import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future, wait
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def attempt_each(
    task: Callable[[T], R], items: Iterable[T], meanwhile: Callable[[], None] = lambda: None
) -> list[Future[R]]:
    """Calls `meanwhile` until all tasks end. They run in daemon threads, so a hung host cannot block an exit."""

    def run(future: Future[R], item: T) -> None:
        try:
            future.set_result(task(item))
        except BaseException as error:
            future.set_exception(error)

    futures: list[Future[R]] = []
    for item in items:
        futures.append(Future())
        threading.Thread(target=run, args=(futures[-1], item), daemon=True).start()
    while wait(futures, timeout=0.5).not_done:
        meanwhile()
    return futures


def each(task: Callable[[T], R], items: Iterable[T], meanwhile: Callable[[], None] = lambda: None) -> list[R]:
    return [future.result() for future in attempt_each(task, items, meanwhile)]
