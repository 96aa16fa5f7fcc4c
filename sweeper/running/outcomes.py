"""From results to what is reported, and to the exit code."""

from collections.abc import Sequence
from pathlib import Path

from ..analysis import comparison, history, limits, pooling
from ..base.errors import GATE_FAILED, NOT_MEASURED, SweeperError, UsageError
from ..planning.gating import gating_of, metric_kinds
from ..planning.settings import Settings
from ..report.document import Outcome
from ..results import model, store
from ..results.model import Results
from ..results.redaction import Redactor


def of_results(results: Results, settings: Settings) -> Outcome:
    """One sweep, of one build or two."""
    sides = [model.side(results, "baseline"), model.side(results, "candidate")]
    if model.has_two_sides(results) and set(model.tiers(sides[0])) & set(model.tiers(sides[1])):
        return of_pair(sides[0], sides[1], settings)
    (results,) = prepared([results], settings)
    if len(labels := model.labels(results)) > 1:  # Stopped before both had run; their trials must not be mixed.
        results = model.of_build(results, results.trials[0].build if results.trials else labels[0])
        notes = ["There is no comparison: the two builds have no tier in common."]
        return Outcome([results], None, _breaches(sides[1], settings), notes)
    return Outcome([results], None, _breaches(results, settings))


def of_pair(
    baseline: Results, candidate: Results, settings: Settings, notes: Sequence[str] = (), pooled: Sequence[Results] = ()
) -> Outcome:
    """`pooled` are the sweeps that went into the two, whose hosts their warnings may name."""
    baseline, candidate, *_ = prepared([baseline, candidate, *pooled], settings)
    if model.labels(baseline) == model.labels(candidate):
        baseline, candidate = _relabelled(baseline, "baseline"), _relabelled(candidate, "candidate")
    gating = gating_of(settings, baseline.metric_kinds | candidate.metric_kinds, candidate.gating)
    compared = comparison.compare(baseline, candidate, gating)
    return Outcome([baseline, candidate], compared, _breaches(candidate, settings), list(notes))


def of_paths(baselines: Sequence[Path], candidates: Sequence[Path], settings: Settings) -> Outcome:
    candidates_read = {str(path): store.load(path) for path in _distinct(candidates)}
    candidate = pooling.pool(candidates_read, "candidate")
    notes, sweeps = [], {}
    for path in _distinct(baselines):
        if path.is_dir() and not (path / store.RESULTS_FILE).exists():
            runs, _ = load_runs([path])
            run = history.latest_match(runs, candidate)
            if run is None:
                raise SweeperError(
                    f"no run in {path} has the candidate's hosts, scenario, load and scheduler settings, "
                    "and a tier of it; name one run to compare with it all the same"
                )
            later = " It ran after the candidate." if candidate.started and run.started > candidate.started else ""
            notes.append(
                f"The baseline is the latest matching run, {run.name} of {run.started:%Y-%m-%d %H:%M} UTC.{later}"
            )
            sweeps[str(path)] = run.results
        else:
            sweeps[str(path)] = store.load(path)
    pooled = [*sweeps.values(), *candidates_read.values()]
    return of_pair(pooling.pool(sweeps, "baseline"), candidate, settings, notes, pooled)


def load_runs(folders: Sequence[Path]) -> tuple[list[history.Run], list[str]]:
    """The runs below these folders, and what was wrong with those that could not be read."""
    runs, problems = {}, []
    for folder in folders:
        found = store.find_runs(folder)
        if not found:
            raise UsageError(f"{folder}: there is no {store.RESULTS_FILE} in it or below it")
        for path in found:
            try:
                name = path.relative_to(folder) if len(folders) == 1 and path != folder else path
                runs[path.resolve()] = history.Run(str(name), store.load(path))
            except UsageError as error:
                problems.append(f"Left out: {error}")
    return history.without_copies(list(runs.values())), problems


def exit_code(outcome: Outcome, settings: Settings, just_ran: bool = False) -> int:
    compared = outcome.comparison
    verdict = compared.verdict if compared else None
    failed = any(trial.status == "failed" for side in outcome.sides for trial in side.trials)
    if verdict == "regressed" and (settings.fail_on_regression or settings.strict):
        return GATE_FAILED
    if just_ran and failed:
        return NOT_MEASURED
    if outcome.breaches or (settings.strict and verdict == "inconclusive"):
        return GATE_FAILED
    if compared and (compared.breakages or not all(map(model.ok_trials, outcome.sides))):
        skipped = all(trial.status == "skipped" for side in outcome.sides for trial in side.trials)
        return 0 if skipped else NOT_MEASURED
    return 0


def _distinct(paths: Sequence[Path]) -> list[Path]:
    """The same file twice is not two samples."""
    return list({path.resolve(): path for path in paths}.values())


def prepared(sweeps: Sequence[Results], settings: Settings) -> list[Results]:
    """With the user's own metrics declared, and redacted together so that different hosts stay different."""
    redactor, kinds = Redactor(), metric_kinds(settings)
    if settings.redact_hosts:
        for each in sweeps:
            redactor.learn_hosts(each)
    return [redactor.results(each.model_copy(update={"metric_kinds": each.metric_kinds | kinds})) for each in sweeps]


def _relabelled(results: Results, role: str) -> Results:
    def renamed(label: str) -> str:
        return f"{label} ({role})"

    trials = [trial.model_copy(update={"build": renamed(trial.build)}) for trial in results.trials]
    builds = [build.model_copy(update={"label": renamed(build.label)}) for build in results.builds]
    return results.model_copy(update={"trials": trials, "builds": builds})


def _breaches(results: Results, settings: Settings) -> list[limits.Breach] | None:
    return limits.check(results, limits.load(settings.limits)) if settings.limits else None
