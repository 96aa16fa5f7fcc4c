from typing import NamedTuple

from ...spec import TrialFailed
from ..ledger import Job, Ledger, PlayedPhase, Reached


class Span(NamedTuple):
    name: str
    began: float
    ended: float
    milestones: dict[str, float]


def spans(ledger: Ledger) -> list[Span]:
    result = []
    for phase in ledger.phases:
        jobs = [job for job in ledger.jobs if job.job_class.name in phase.classes]
        milestones = {reached.name: _moment(reached, jobs, phase) for reached in phase.milestones}
        result.append(Span(phase.name, phase.began, max([phase.acted, *milestones.values()]), milestones))
    named = {name for span in result for name in span.milestones}
    for name, moment in _events_of_all(ledger.jobs).items():
        if name not in named:
            began = [span for span in result if span.began <= moment] or result[:1]
            began[-1].milestones[name] = moment
    return result


def _moment(reached: Reached, jobs: list[Job], phase: PlayedPhase) -> float:
    """The jobs' own times place a milestone between two polls. Without them, it lies in the middle."""
    if reached.until == "finished":
        own = list(filter(None, (job.end or job.event("deleted") for job in jobs)))
    else:
        own = [job.start for job in jobs if job.start is not None]
    if 0 < reached.jobs <= len(own):
        moment = sorted(own)[reached.jobs - 1]
        # If no poll found the milestone lacking, it may have been reached before its phase began.
        if moment >= reached.after or reached.after == phase.began:
            return min(moment, reached.by)
    if reached.noticed_late:
        raise TrialFailed(f"the scheduler's counters missed jobs, so the time of milestone '{reached.name}' is unknown")
    return (max(reached.after, phase.acted) + reached.by) / 2


def _events_of_all(jobs: list[Job]) -> dict[str, float]:
    """Each of the scheduler's own stages that all jobs passed gets the time at which the last one did."""
    events = [job.record.events or {} for job in jobs if job.record]
    names = [name for name in events[0] if name not in ("start", "end")] if events else []
    return {name: max(each[name] for each in events) for name in names if all(name in each for each in events)}
