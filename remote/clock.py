"""The one clock of a trial."""

import time

_EPOCH = time.time() - time.monotonic()


def now() -> float:
    """Wall-clock seconds, comparable with the jobs' own stamps, that never step."""
    return _EPOCH + time.monotonic()
