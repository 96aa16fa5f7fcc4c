"""Finds the path or the phases in which the controller's memory grew. That needs no profile."""

from collections.abc import Iterator

from ...results import metrics
from ..comparing.verdicts import Change
from .cause import Cause
from .leads import MOST_OF_IT, SOME_PCT, Figures, runs_of

KEPT, OF_THE_FIRST_PHASE = "CONTROLLER_KEPT_PER_JOB_KB", "CONTROLLER_MEMORY_PER_JOB_KB"
ALIKE_FACTOR = 2  # Two growths that are within this factor of each other are taken to have one cause.


def cause_of(gate: Change, figures: Figures) -> Cause:
    """Only the phases show whether the memory came back, so they are preferred to a path that grew alike."""
    known = Cause(kind="memory", metric=gate.metric, tier=gate.tier, role="controller")
    loss_kb = figures.growth(gate.metric) * (1024 if gate.metric.endswith("_MB") else 1)
    if path := metrics.path_of(gate.metric):
        loss_kb /= figures.units_of(metrics.parse(gate.metric))
        in_the_path = known.model_copy(update={"path": path, "added_kb": loss_kb, "share_pct": 100})
        in_phases = (cause_of(each, figures) for each in _gates_of_the_jobs_that_grew_by(loss_kb, figures))
        return next((cause for cause in in_phases if cause.explains_much), in_the_path)
    if gate.metric.endswith("_MB"):
        loss_kb /= figures.jobs
    phases = [phase.name for phase in figures.timeline]
    return _in_phases(known, loss_kb, phases[:1] if gate.metric == OF_THE_FIRST_PHASE else phases, figures)


def _gates_of_the_jobs_that_grew_by(wanted_kb: float, figures: Figures) -> Iterator[Change]:
    for gate in (figures.changes[name] for name in (KEPT, OF_THE_FIRST_PHASE) if name in figures.changes):
        is_alike = wanted_kb / ALIKE_FACTOR < figures.growth(gate.metric) < wanted_kb * ALIKE_FACTOR
        if is_alike and (gate.verdict == "regressed" or gate.suspect):
            yield gate


def _in_phases(known: Cause, loss_kb: float, phases: list[str], figures: Figures) -> Cause:
    """Luck moves much memory between two phases of equal builds. So a run of phases is held against the gate's loss."""
    grown_kb = {run: sum(figures.growth(f"PHASE_{name.upper()}_MEMORY_KB") for name in run) for run in runs_of(phases)}
    most_kb = min(loss_kb, max(grown_kb.values(), default=0))
    if 100 * most_kb < SOME_PCT * loss_kb:
        return known.model_copy(update={"kind": "unknown"})
    enough = (run for run in grown_kb if grown_kb[run] >= MOST_OF_IT * most_kb)
    run = min(enough, key=lambda run: (len(run), abs(grown_kb[run] - loss_kb)))
    added_kb = min(loss_kb, grown_kb[run])
    found = {"phases": list(run), "added_kb": added_kb, "kept_kb": figures.growth(KEPT)}
    return known.model_copy(update={**found, "share_pct": 100 * (added_kb / loss_kb)})
