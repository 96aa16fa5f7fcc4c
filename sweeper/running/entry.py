"""Runs the sweep that settings describe. The commands and the Python API all come through here."""

import contextlib
import shlex
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ..analysis import judging
from ..analysis.comparing.comparison import Comparison
from ..analysis.rules import Rules
from ..base.errors import SweeperError
from ..base.options import HostOptions
from ..builds.references import is_pr_base
from ..planning import plan as plans
from ..planning.settings import Settings
from ..report.documents import answer
from ..results import store
from ..results.model import Results
from .checks import preflight
from .output.outdir import OutDir
from .progress import Progress
from .sweep import Sweep


class Finished(NamedTuple):
    folder: Path
    results: Results
    judgement: judging.Judgement
    stopped_by: BaseException | None  # The caller raises this, once it has reported the trials that finished.


def run(settings: Settings, progress: Progress, command: str | None = None) -> Finished:
    out = OutDir(settings.out, settings.resume, progress.redactor)
    with out.owned(settings.wait, progress.say):
        settings = out.as_begun(settings)
        first = _run_into(out, settings, progress, command)
        if first.stopped_by or not _may_blame_a_pr_wrongly(first.judgement):
            return first
        try:
            return _settle_against_base(out, first, settings, progress, command)
        except SweeperError as error:
            progress.warn(f"The regression was not settled against the PR's base: {error}")
            out.warn(progress.warnings)
            return _finish(out, progress.redactor.results(out.results), settings, progress, None)
        except KeyboardInterrupt as interrupt:
            return first._replace(stopped_by=interrupt)


def _may_blame_a_pr_wrongly(judgement: judging.Judgement) -> bool:
    """A baseline that is another PR was chosen for its own sake, and several variants have no one base."""
    compared = judgement.comparison
    if not compared or compared.verdict != "regressed" or len(judgement.sides) > 2:
        return False
    return answer.includes_other_commits(compared) and not compared.baseline_results.builds[0].ci_run


def _settle_against_base(
    out: OutDir, first: Finished, settings: Settings, progress: Progress, command: str | None
) -> Finished:
    """Runs a second sweep in a folder within the first. Its verdict stands only if it ends and decides."""
    assert first.judgement.comparison
    if not is_pr_base("base"):
        raise SweeperError("a file or folder here is named base")
    shown = "".join(answer.headline(first.judgement.comparison))
    progress.say(f"{shown}. Comparing the PR with its base")
    if command and not settings.out:  # The report's advice on how to resume repeats the command.
        command += f" --out {shlex.quote(str(out.path))}"
    pr, folder = out.results.builds[1], out.path / store.AGAINST_BASE
    against_base = settings.model_copy(update={"baseline": "base", "candidate": f"{pr.label}={pr.source}"})
    inner = OutDir(folder, settings.resume and (folder / store.RESULTS_FILE).exists(), progress.redactor)
    with inner.owned(settings.wait, progress.say):
        second = _run_into(inner, against_base, progress, command)
    if second.stopped_by:
        raise second.stopped_by
    compared = second.judgement.comparison
    failure = next((trial for trial in second.results.trials if trial.status == "failed"), None)
    if failure and not (compared and compared.verdict == "regressed"):
        raise SweeperError(f"{failure.build} failed at tier {failure.tier:,}: {failure.reason}")
    if not compared or not _settles(compared, first.judgement.comparison):
        raise SweeperError(f"that comparison, in {folder.name}/, was inconclusive")
    out.supersede(f"The PR was compared with its base because of a first sweep, which said: {shown}.")
    return _finish(out, store.load_deciding(out.path), settings, progress, None)


def _settles(second: Comparison, first: Comparison) -> bool:
    """A second comparison that could not decide a gate which regressed in the first must not turn that into a pass."""
    decided = {(gate.tier, gate.metric) for gate in second.gates if gate.verdict in ("unchanged", "improved")}
    regressed = {(gate.tier, gate.metric) for gate in first.gates if gate.verdict == "regressed"}
    return second.verdict == "regressed" or regressed <= decided


def _run_into(out: OutDir, settings: Settings, progress: Progress, command: str | None) -> Finished:
    hosts = settings.only(HostOptions)
    stopped_by: BaseException | None = None
    with planned(settings, progress) as plan:
        out.require_same_plan(plan)
        if not plan.deploys and not settings.yes:
            preflight.confirm_existing(plan, hosts)
        try:
            with preflight.leased(plan, hosts, progress) as fleet:
                Sweep(plan, fleet, out, progress).run(command)
        except (SweeperError, KeyboardInterrupt) as error:
            if not out.has_begun:
                raise
            stopped_by = error
    return _finish(out, progress.redactor.results(out.results), settings, progress, stopped_by)


def _finish(
    out: OutDir, results: Results, settings: Settings, progress: Progress, stopped_by: BaseException | None
) -> Finished:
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
