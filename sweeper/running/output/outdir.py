"""A sweep's results are saved in its output folder after every trial, so a stop loses nothing."""

import contextlib
import shutil
from pathlib import Path

from ...analysis.judging import Judgement
from ...base.errors import SweeperError
from ...planning.plan import Plan
from ...planning.settings import Settings
from ...report import formats
from ...results import store
from ...results.model import Results, Trial, stored_in
from ...results.redaction import Redactor
from . import resuming
from .ownership import REPORT_FILE, OwnedFolder


class OutDir(OwnedFolder):
    WORK = "sweep"
    SIGNS_OF_USE = (store.RESULTS_FILE, store.SEARCH_FILE)

    def __init__(self, path: Path | None, resume: bool, redactor: Redactor) -> None:
        super().__init__(path, resume)
        self.results = Results(trials=[])
        self.has_begun = False
        self._redactor = redactor
        self._earlier: Results | None = None

    def as_begun(self, settings: Settings) -> Settings:
        return resuming.with_scenario_of(self._earlier, settings)

    def require_same_plan(self, plan: Plan) -> None:
        if self._earlier:
            resuming.require_same_plan(self._earlier, plan, self.path)

    def begin(self, results: Results) -> None:
        if self._earlier:
            results = resuming.continued(self._earlier, results, self.path)
        else:
            self._claim(store.RESULTS_FILE, self.results.model_dump_json().encode())
        self._save(results)
        self.has_begun = True

    def give_up(self) -> None:
        """Frees the folder of a sweep that was refused before its first trial, so that --out can name it again."""
        if not self._earlier:
            with contextlib.suppress(OSError):
                (self.path / store.RESULTS_FILE).unlink()
        self.has_begun = False

    def warn(self, warnings: list[str]) -> None:
        if not set(warnings) <= set(self.results.warnings):
            merged = list(dict.fromkeys(self.results.warnings + warnings))
            self._save(self.results.model_copy(update={"warnings": merged}))

    def supersede(self, what_it_showed: str) -> None:
        self._save(self.results.model_copy(update={"superseded": what_it_showed}))

    def add(self, trials: list[Trial], files: list[dict[str, bytes]]) -> list[Trial]:
        """The numbers of a whole round are saved first: they are small, and the logs may be what fills the disk."""
        existing = [path.name.partition("-")[0] for path in self.path.glob("trials/*")]
        last = max((int(name) for name in existing if name.isdigit()), default=0)
        roles, saved = {build.label: build.role for build in self.results.builds}, []
        for number, (trial, own) in enumerate(zip(trials, files, strict=True), last + 1):
            suffix = "-profiled" if trial.profile else ""
            directory = f"trials/{number:03}-{roles.get(trial.build) or 'tier'}-{trial.tier}{suffix}"
            saved.append(trial.model_copy(update={"directory": directory if own else None}))
        kind = "profiled" if saved[0].profile else "trials"
        self._save(self.results.model_copy(update={kind: getattr(self.results, kind) + saved}))
        for trial, own in zip(saved, files, strict=True):
            try:
                self.add_files(trial, own)
            except SweeperError:
                shutil.rmtree(self.path / str(trial.directory), ignore_errors=True)  # This leaves room for the report.
                raise
        return saved

    def add_files(self, saved: Trial, files: dict[str, bytes]) -> None:
        if not saved.directory:
            return
        for name, data in files.items():
            path = self.path / saved.directory / name
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
            except OSError as error:
                raise SweeperError(f"cannot create {path.parent}: {error.strerror}") from error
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

    def _load_earlier(self) -> None:
        self._earlier = store.load(self.path)

    def _save(self, results: Results) -> None:
        self.results = stored_in(results, self.path)
        store.save(self._redactor.results(results), self.path)
