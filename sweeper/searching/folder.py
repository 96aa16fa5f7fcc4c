"""The output folder of a search, which holds a result folder for each of its sweeps."""

import contextlib
import json
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

from ..base.errors import UsageError
from ..planning.settings import Settings
from ..report import formats
from ..results import model, store
from ..running.output.folderlock import FolderLock
from ..running.output.outdir import REPORT_FILE
from ..running.progress import Progress
from .steps import STEPS

F = TypeVar("F", bound=formats.Found)


class Searched(NamedTuple, Generic[F]):
    folder: Path
    found: F
    stopped_by: BaseException | None  # For the caller to raise, once it has reported what is known.

    def found_or_raise(self) -> F:
        if self.stopped_by:
            raise self.stopped_by
        return self.found


class SearchFolder:
    def __init__(self, settings: Settings, command: str) -> None:
        self._command, self._resume = command, settings.resume
        if settings.resume and not (settings.out and (settings.out / store.SEARCH_FILE).exists()):
            raise UsageError("--resume needs --out, the folder of the search to go on with")
        self.path = settings.out or Path(model.DEFAULT_PARENT, datetime.now(UTC).strftime(f"%Y%m%d-%H%M%S-{command}"))
        self._require_unused()
        store.require_writable(self.path, "--out")

    @contextlib.contextmanager
    def owned(self, wait_s: float, progress: Progress) -> Iterator[None]:
        with contextlib.closing(FolderLock()) as lock:
            lock.wait_for(self.path, wait_s, progress.say)
            self._require_unused()
            yield

    def _require_unused(self) -> None:
        names = (store.SEARCH_FILE, store.RESULTS_FILE, REPORT_FILE, STEPS)
        if not self._resume and any((self.path / name).exists() for name in names):
            raise UsageError(f"--out: {self.path} already holds results; choose another folder, or pass --resume")

    def require_same(self, wanted: Mapping[str, object]) -> None:
        earlier = {}
        with contextlib.suppress(OSError, ValueError):
            earlier = json.loads((self.path / store.SEARCH_FILE).read_text())
        changed = sorted(name for name in {*wanted, *earlier} if wanted.get(name) != earlier.get(name))
        if self._resume and changed:
            raise UsageError(
                f"--resume: {self.path} was begun with a different {', '.join(changed)}; start a new search"
            )

    def begin(self, fingerprint: Mapping[str, object]) -> None:
        store.write_atomically(self.path / store.SEARCH_FILE, json.dumps(fingerprint).encode())

    def save(self, found: F, stopped_by: BaseException | None, progress: Progress) -> Searched[F]:
        for name, form in ((REPORT_FILE, "markdown"), (f"{self._command}.json", "json"), ("report.html", "html")):
            store.write_atomically(self.path / name, formats.render_found(found, form)[0].encode(errors="replace"))
        progress.say(f"results saved in {self.path}")
        return Searched(self.path, found, stopped_by)
