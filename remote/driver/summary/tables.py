"""Times in a trial's tables are seconds since the scenario began."""

import csv
import json
from collections.abc import Iterable, Iterator

from ...spec import Spec
from ..ledger import Columns, Ledger
from . import gathered, replay
from .timeline import Span

JOB_COLUMNS = "id class node state planned_s submitted_s accepted_s released_s start_s end_s wait_s".split()  # noqa: SIM905
OWNER_COLUMNS, REPLAY_COLUMNS = ["user", "account", "partition", "qos"], ["units", "run_s", "logged_start_s"]


def salvage(spec: Spec, ledger: Ledger) -> None:
    """What is not known of a failed trial's jobs is left empty."""
    gathered.apply_stamps(spec, ledger.jobs, ledger.gaps)
    first_submit = min((job.planned or job.submitted for job in ledger.jobs if job.submitted), default=None)
    if first_submit:
        _write_tables(spec, ledger, ledger.phases[0].began if ledger.phases else first_submit)


def _write_tables(spec: Spec, ledger: Ledger, zero: float) -> None:
    own = OWNER_COLUMNS + (REPLAY_COLUMNS if spec.replays else [])
    _write_csv(spec.path("jobs.csv"), JOB_COLUMNS + own, _job_rows(ledger, zero, own, spec.replays))
    rows = list(_series_rows(ledger, zero))
    columns = list(dict.fromkeys(column for row in rows for column in row))
    _write_csv(spec.path("series.csv"), columns, ([row.get(column) for column in columns] for row in rows))


def write(spec: Spec, ledger: Ledger, spans: list[Span]) -> None:
    zero, actions = spans[0].began, {phase.name: phase.action for phase in spec.phases}
    _write_tables(spec, ledger, zero)
    phases = [
        {
            "name": span.name,
            "action": actions[span.name],
            "began_s": round(span.began - zero, 3),
            "ended_s": round(span.ended - zero, 3),
            "milestones": {name: round(moment - zero, 3) for name, moment in span.milestones.items()},
        }
        for span in spans
    ]
    with open(spec.path("timeline.json"), "w") as file:
        json.dump(phases, file)


def _write_csv(path: str, columns: list[str], rows: Iterable[list[object]]) -> None:
    with open(path, "w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(columns)
        writer.writerows([round(cell, 4) if isinstance(cell, float) else cell for cell in row] for row in rows)


def _job_rows(ledger: Ledger, zero: float, of_class: list[str], replays: bool) -> Iterator[list[object]]:
    for job in ledger.jobs:
        start = replay.start_of(job) if replays else job.start
        times = (job.planned, job.submitted, job.accepted, job.released, start, job.end)
        yield [
            job.id,
            job.job_class.name,
            job.record.node if job.record else None,
            job.record.native_state if job.record else None,
            *(moment - zero if moment else None for moment in times),
            None if start is None else max(0.0, start - job.eligible),
            *(getattr(job.job_class, name) for name in of_class),
        ]


def _series_rows(ledger: Ledger, zero: float) -> Iterator[Columns]:
    for probe in ledger.probes:
        probe.add_columns(ledger)
    for sample in ledger.samples:
        counts = {"pending": sample.pending, "running": sample.running, "finished": sample.finished}
        yield {"time_s": max(0.0, sample.time - zero), **counts, **sample.columns, **sample.slow_columns}
