"""From settings to a sweep. The commands and the Python API all come through here."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ..analysis import judging
from ..analysis.rules import Rules
from ..base.errors import SweeperError
from ..base.options import HostOptions
from ..planning import plan as plans
from ..planning.settings import Settings
from ..results.model import Results
from . import preflight
from .outdir import OutDir
from .progress import Progress
from .sweep import Sweep


class Finished(NamedTuple):
    folder: Path
    results: Results
    judgement: judging.Judgement
    stopped_by: BaseException | None  # For the caller to raise, once it has reported the trials that finished.


def run(settings: Settings, progress: Progress, command: str | None = None) -> Finished:
    out = OutDir(settings.out, settings.resume, progress.redactor)
    with out.owned(settings.wait, progress.say):
        return _run_into(out, settings, progress, command)


def _run_into(out: OutDir, settings: Settings, progress: Progress, command: str | None) -> Finished:
    hosts = settings.only(HostOptions)
    stopped_by: BaseException | None = None
    with planned(settings, progress) as plan:
        out.require_same_plan(plan)
        if plan.mode == "existing" and not settings.yes:
            preflight.confirm_existing(plan, hosts)
        try:
            with preflight.leased(plan, hosts, progress) as fleet:
                Sweep(plan, fleet, out, progress).run(command)
        except (SweeperError, KeyboardInterrupt) as error:
            if not out.has_begun:
                raise
            stopped_by = error
    results = progress.redactor.results(out.results)
    judgement = judging.of_results(results, settings.only(Rules))
    try:
        out.save_report(judgement)
        progress.say(f"results saved in {out.path}")
    except SweeperError as error:
        stopped_by = stopped_by or error
    return Finished(out.path, results, judgement, stopped_by)


@contextlib.contextmanager
def planned(settings: Settings, progress: Progress) -> Iterator[plans.Plan]:
    with tempfile.TemporaryDirectory(prefix="sweeper-") as scratch:
        yield plans.make(settings, Path(scratch), progress.say)


@contextlib.contextmanager
def progress_for(hosts: HostOptions, quiet: bool = False) -> Iterator[Progress]:
    """Errors are redacted too: in a workflow, stderr is a public log."""
    with contextlib.closing(Progress(quiet)) as progress:
        preflight.hide_names(hosts, progress.redactor)
        try:
            yield progress
        except SweeperError as error:
            error.args = (progress.redactor.text(str(error)),)
            raise
