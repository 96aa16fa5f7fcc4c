"""The folder that a sweep's results go to. It is saved after every trial, so a stop loses nothing."""

import contextlib
import itertools
import shutil
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from ...analysis.judging import Judgement
from ...base import Say
from ...base.errors import SweeperError, UsageError
from ...planning.plan import Plan
from ...report import formats
from ...results import store
from ...results.model import DEFAULT_PARENT, Results, Trial, stored_in
from ...results.redaction import Redactor
from . import resuming
from .folderlock import FolderLock

REPORT_FILE = "report.md"


class OutDir:
    def __init__(self, path: Path | None, resume: bool, redactor: Redactor) -> None:
        if resume and not path:
            raise UsageError("--resume needs --out, the folder of the sweep to go on with")
        self.path = path or Path(DEFAULT_PARENT, datetime.now(UTC).strftime("%Y%m%d-%H%M%S"))
        self._is_named = path is not None
        self.results = Results(trials=[])
        self.has_begun = False
        self._redactor = redactor
        self._resume = resume
        self._earlier: Results | None = None
        self._lock = FolderLock()
        store.require_writable(self.path, "--out")
        if not resume:
            self.read()  # Waiting for the folder would not empty it.

    def read(self) -> None:
        """Loads the sweep to go on with, or refuses a folder that a new one would overwrite."""
        if self._resume:
            self._earlier = store.load(self.path)
        elif self._is_named and (self.path / store.RESULTS_FILE).exists():
            raise UsageError(f"--out: {self.path} already holds results; choose another folder, or pass --resume")
        elif self._is_named and (self.path / REPORT_FILE).exists():
            raise UsageError(f"--out: {self.path} already holds a {REPORT_FILE}; choose another folder")

    @contextlib.contextmanager
    def owned(self, wait_s: float, say: Say) -> Iterator[None]:
        """Keeps other sweeps out, and only then reads. A folder with no name yet is taken when the sweep begins."""
        with contextlib.closing(self._lock):
            if self._is_named:
                self._lock.wait_for(self.path, wait_s, say)
                self.read()
            yield

    def require_same_plan(self, plan: Plan) -> None:
        if self._earlier:
            resuming.require_same_plan(self._earlier, plan, self.path)

    def begin(self, results: Results) -> None:
        if self._earlier:
            results = resuming.continued(self._earlier, results, self.path)
        else:
            self._claim()
        self._save(results)
        self.has_begun = True

    def give_up(self) -> None:
        """For a sweep that was refused before its first trial: the same --out can be used again."""
        if not self._earlier:
            with contextlib.suppress(OSError):
                (self.path / store.RESULTS_FILE).unlink()
        self.has_begun = False

    def warn(self, warnings: list[str]) -> None:
        if not set(warnings) <= set(self.results.warnings):
            self._save(
                self.results.model_copy(update={"warnings": list(dict.fromkeys(self.results.warnings + warnings))})
            )

    def supersede(self, what_it_showed: str) -> None:
        self._save(self.results.model_copy(update={"superseded": what_it_showed}))

    def add(self, trials: list[Trial], files: list[dict[str, bytes]]) -> list[Trial]:
        """The numbers of a whole round are saved first: they are small, and the logs may be what fills the disk."""
        existing = [path.name.partition("-")[0] for path in self.path.glob("trials/*")]
        last = max((int(name) for name in existing if name.isdigit()), default=0)
        roles, saved = {build.label: build.role for build in self.results.builds}, []
        for number, (trial, own) in enumerate(zip(trials, files, strict=True), last + 1):
            directory = f"trials/{number:03}-{roles.get(trial.build) or 'tier'}-{trial.tier}" + "-profiled" * bool(
                trial.profile
            )
            saved.append(trial.model_copy(update={"directory": directory if own else None}))
        kind = "profiled" if saved[0].profile else "trials"
        self._save(self.results.model_copy(update={kind: getattr(self.results, kind) + saved}))
        for trial, own in zip(saved, files, strict=True):
            try:
                self.add_files(trial, own)
            except SweeperError:
                shutil.rmtree(self.path / str(trial.directory), ignore_errors=True)  # Leaves room for the report.
                raise
        return saved

    def add_files(self, saved: Trial, files: dict[str, bytes]) -> None:
        for name, data in files.items() if saved.directory else ():
            path = self.path / str(saved.directory) / name
            self._make(path.parent)
            store.write_atomically(path, self._redactor.file(name, data))

    def add_teardown(self, count: int, seconds: float) -> None:
        """Shares the time among the last `count` trials, which were saved before their clusters were removed."""
        trials = list(self.results.trials)
        trials[-count:] = [
            trial.model_copy(update={"duration_s": round((trial.duration_s or 0) + seconds / count, 3)})
            for trial in trials[-count:]
        ]
        self._save(self.results.model_copy(update={"trials": trials}))

    def save_report(self, judgement: Judgement) -> None:
        store.write_atomically(self.path / REPORT_FILE, formats.render(judgement, "markdown")[0].encode())

    def _claim(self) -> None:
        """Another sweep may have taken the name since it was chosen, even from a machine that the lock misses."""
        stem = self.path.name
        for number in itertools.count(2):
            if self._lock.take(self.path):
                with contextlib.suppress(FileExistsError), (self.path / store.RESULTS_FILE).open("x") as file:
                    file.write(self.results.model_dump_json())
                    return
            if self._is_named:
                raise UsageError(f"--out: another sweep has just begun in {self.path}")
            self._lock.close()
            self.path = self.path.with_name(f"{stem}-{number}")

    def _save(self, results: Results) -> None:
        self.results = stored_in(results, self.path)
        store.save(self._redactor.results(results), self.path)

    def _make(self, folder: Path) -> None:
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise SweeperError(f"cannot create {folder}: {error.strerror}") from error
