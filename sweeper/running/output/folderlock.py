"""The kernel's lock on a folder. It ends with its process, and leaves no file."""

import contextlib
import fcntl
import os
import time
from pathlib import Path

from ...base import Say, interrupts
from ...base.errors import SweeperError

RETRY_INTERVAL_S = 0.2


class FolderLock:
    def __init__(self) -> None:
        self._descriptor: int | None = None
        self._made: list[Path] = []

    def take(self, folder: Path) -> bool:
        """Makes the folder if need be. False if another holds it."""
        if self._descriptor is not None:
            return True
        missing = [each for each in (folder, *folder.parents) if not each.exists()]
        try:
            folder.mkdir(parents=True, exist_ok=True)
            descriptor = os.open(folder, os.O_RDONLY)
        except OSError as error:
            raise SweeperError(f"cannot create {folder}: {error.strerror}") from error
        # Its last holder may have removed it, as empty, since it was opened.
        if _lock(descriptor) and folder.exists() and os.path.samestat(os.fstat(descriptor), folder.stat()):
            self._descriptor, self._made = descriptor, missing
            return True
        os.close(descriptor)
        return False

    def wait_for(self, folder: Path, wait_s: float, say: Say) -> None:
        deadline = time.monotonic() + wait_s
        if wait_s and not self.take(folder):
            say(f"waiting for the sweep that is writing to {folder}")
        while not self.take(folder):
            if time.monotonic() >= deadline:
                raise SweeperError(f"--out: another sweep is writing to {folder}; --wait SECONDS waits for it")
            interrupts.sleep(RETRY_INTERVAL_S)

    def close(self) -> None:
        """Removes the folders that it made if they are empty, so that a refused command leaves nothing."""
        if self._descriptor is not None:
            with contextlib.suppress(OSError):
                for folder in self._made:
                    folder.rmdir()
            os.close(self._descriptor)
            self._descriptor = None


def _lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:  # Some cluster file systems have no locks, and must still take results.
        return not isinstance(error, BlockingIOError)
    return True
