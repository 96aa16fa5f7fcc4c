"""Ctrl-C and SIGTERM take effect at chosen points, so that they never land inside a clean-up."""

import contextlib
import signal
import threading
import time
from collections.abc import Callable, Iterator

SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
# A terminal and a wrapper such as make or timeout may each pass on the same key press.
SAME_REQUEST_S = 2

_requested = threading.Event()


class Interrupted(KeyboardInterrupt):
    """Python overrides the exit code if a plain KeyboardInterrupt passes through an `exec`, as in an import."""


def is_requested() -> bool:
    return _requested.is_set()


def check() -> None:
    if is_requested():
        raise KeyboardInterrupt


def sleep(seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while (left := deadline - time.monotonic()) > 0:
        time.sleep(min(left, 0.2))
        check()


def immediate() -> contextlib.AbstractContextManager[None]:
    """In this context, each of the signals raises KeyboardInterrupt at once."""

    def stop(*_: object) -> None:
        raise Interrupted

    return _handled_by(stop)


@contextlib.contextmanager
def deferred() -> Iterator[None]:
    """In this context, a signal raises KeyboardInterrupt at the next `check`. A second one does so at once."""
    first = 0.0

    def note(*_: object) -> None:
        nonlocal first
        first = first or time.monotonic()
        if time.monotonic() - first > SAME_REQUEST_S:
            raise Interrupted
        _requested.set()

    try:
        with _handled_by(note):
            yield
        check()
    finally:
        _requested.clear()


@contextlib.contextmanager
def _handled_by(handler: Callable[..., object]) -> Iterator[None]:
    with contextlib.ExitStack() as undo:
        if threading.current_thread() is threading.main_thread():
            for number in SIGNALS:
                if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup ignores SIGHUP.
                    previous = signal.signal(number, handler)
                    undo.callback(signal.signal, number, previous)
        yield
