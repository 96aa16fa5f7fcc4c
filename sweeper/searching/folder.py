import contextlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

from ..base.errors import UsageError
from ..base.options import HostOptions
from ..planning.plan import Plan
from ..planning.settings import Settings
from ..report import formats
from ..results import store
from ..running.checks import preflight
from ..running.output import resuming
from ..running.output.ownership import NOTHING_TO_RESUME, REPORT_FILE, OwnedFolder
from ..running.progress import Progress
from .steps import STEPS, Steps

F = TypeVar("F", bound=formats.Found)


class Searched(NamedTuple, Generic[F]):
    folder: Path
    found: F
    stopped_by: BaseException | None  # The caller raises this, once it has reported what is known.

    def found_or_raise(self) -> F:
        if self.stopped_by:
            raise self.stopped_by
        return self.found


class SearchFolder(OwnedFolder):
    WORK = "search"
    SIGNS_OF_USE = (store.SEARCH_FILE, store.RESULTS_FILE, STEPS)

    def __init__(self, settings: Settings, command: str, progress: Progress) -> None:
        super().__init__(settings.out, settings.resume, f"-{command}")
        self._command, self._hosts, self._progress = command, settings.only(HostOptions), progress

    def as_begun(self, settings: Settings) -> Settings:
        """The search's own file has only hashes, so its first step says which scenario it began with."""
        first_step = min(self.path.glob(f"{STEPS}/*/{store.RESULTS_FILE}"), default=None) if self._resume else None
        return resuming.with_scenario_of(store.load(first_step) if first_step else None, settings)

    @contextlib.contextmanager
    def steps(self, plan: Plan, fingerprint: resuming.Fingerprint) -> Iterator[Steps]:
        """Leases the hosts, and begins or resumes the search that the fingerprint identifies."""
        if self._resume:
            resuming.require_same(self._earlier, fingerprint, self.path, self.WORK)
        with preflight.leased(plan, self._hosts, self._progress) as fleet:
            if not self._resume:
                self._claim(store.SEARCH_FILE, json.dumps(fingerprint).encode())
            yield Steps(self.path, plan, fleet, self._progress)

    def save(self, found: F, stopped_by: BaseException | None) -> Searched[F]:
        for name, form in ((REPORT_FILE, "markdown"), (f"{self._command}.json", "json"), ("report.html", "html")):
            store.write_atomically(self.path / name, formats.render_found(found, form)[0].encode(errors="replace"))
        self._progress.say(f"results saved in {self.path}")
        return Searched(self.path, found, stopped_by)

    def _load_earlier(self) -> None:
        try:
            self._earlier = json.loads((self.path / store.SEARCH_FILE).read_text())
        except (OSError, ValueError):
            raise UsageError(NOTHING_TO_RESUME.format(self.WORK)) from None
