"""A sweep or a search owns its output folder: it keeps others out, and overwrites nobody's results."""

import abc
import contextlib
import fcntl
import itertools
import os
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from ...base import Say, interrupts
from ...base.errors import SweeperError, UsageError
from ...results import store
from ...results.model import DEFAULT_PARENT

REPORT_FILE = "report.md"
NOTHING_TO_RESUME = "--resume needs --out, the folder of the {} to go on with"
RETRY_INTERVAL_S = 0.2


class OwnedFolder(abc.ABC):
    WORK: str  # Messages call the owner by this word.
    SIGNS_OF_USE: tuple[str, ...]  # A folder that holds any of these names already holds results.

    def __init__(self, path: Path | None, resume: bool, default_suffix: str = "") -> None:
        if resume and not path:
            raise UsageError(NOTHING_TO_RESUME.format(self.WORK))
        self.path = path or Path(DEFAULT_PARENT, datetime.now(UTC).strftime("%Y%m%d-%H%M%S") + default_suffix)
        self._is_named, self._resume = path is not None, resume
        self._lock = FolderLock()
        store.require_writable(self.path, "--out")
        if not resume:
            self.read()  # Waiting for the folder would not empty it.

    def read(self) -> None:
        """Loads the work that is to be resumed, or refuses a folder that new work would overwrite."""
        if self._resume:
            self._load_earlier()
        elif self._is_named and any((self.path / name).exists() for name in self.SIGNS_OF_USE):
            raise UsageError(f"--out: {self.path} already holds results; choose another folder, or pass --resume")
        elif self._is_named and (self.path / REPORT_FILE).exists():
            raise UsageError(f"--out: {self.path} already holds a {REPORT_FILE}; choose another folder")

    @contextlib.contextmanager
    def owned(self, wait_s: float, say: Say) -> Iterator[None]:
        """Keeps others out, and only then reads. A folder that the user did not name is locked when it is claimed."""
        with contextlib.closing(self._lock):
            if self._is_named:
                self._lock.wait_for(self.path, wait_s, say)
                self.read()
            yield

    @abc.abstractmethod
    def _load_earlier(self) -> None: ...

    def _claim(self, first_file: str, data: bytes) -> None:
        """Another sweep may have taken the name since it was chosen, even from a machine that the lock misses."""
        stem = self.path.name
        for number in itertools.count(2):
            if self._lock.take(self.path):
                with contextlib.suppress(FileExistsError):
                    (self.path / first_file).touch(exist_ok=False)
                    store.write_atomically(self.path / first_file, data)
                    return
            if self._is_named:
                raise UsageError(f"--out: another sweep has just begun in {self.path}")
            self._lock.close()
            self.path = self.path.with_name(f"{stem}-{number}")


class FolderLock:
    """The kernel's lock on a folder ends with its process, and leaves no file."""

    def __init__(self) -> None:
        self._descriptor: int | None = None
        self._made: list[Path] = []

    def take(self, folder: Path) -> bool:
        """Locks the folder, which it makes if need be. Returns False if another process holds the lock."""
        if self._descriptor is not None:
            return True
        missing = [each for each in (folder, *folder.parents) if not each.exists()]
        try:
            folder.mkdir(parents=True, exist_ok=True)
            descriptor = os.open(folder, os.O_RDONLY)
        except OSError as error:
            raise SweeperError(f"cannot create {folder}: {error.strerror}") from error
        # The folder's last holder may have removed it, as empty, since it was opened.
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
