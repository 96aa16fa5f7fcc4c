"""What the nodes wrote down is put on the driver's clock.

sweeper copies each other host's files to gathered/N/ and writes the hosts' clock offsets to
gathered/offsets.json. The driver's own host is read in place.
"""

import glob
import json
import math
from collections.abc import Sequence

from ... import procfs, stamps
from ...clients.base import CANCELLED, Record
from ...clock import Gap, from_wall
from ...protocol import ROLES_FILE
from ...spec import Spec
from ..ledger import Job

# A job's own stamp further than this from the scheduler's comes from a clock that we do not know.
PLAUSIBLE_SKEW_S = 3


def files(spec: Spec, pattern: str) -> list[tuple[str, float]]:
    """Each matching file comes with its host's clock offset."""
    offsets = json.loads(procfs.read(spec.path("gathered/offsets.json")) or "{}")
    folders = [(spec.directory, 0.0), *((spec.path(f"gathered/{host}"), offset) for host, offset in offsets.items())]
    return [(path, offset) for at, offset in folders for path in glob.glob(f"{glob.escape(at)}/{pattern}")]


def cpu_by_role(spec: Spec, first_turn: int, last_turn: int) -> dict[str, float]:
    """The result is the seconds that each role took in those turns. It is empty unless every host noted them."""
    logs = [procfs.read(path).splitlines() for path, _ in files(spec, ROLES_FILE)]
    hosts = 1 + len(json.loads(procfs.read(spec.path("gathered/offsets.json")) or "{}"))
    if first_turn < 0 or len(logs) < hosts or any(len(lines) < last_turn + 2 for lines in logs):
        return {}
    before, after = ([json.loads(lines[turn]) for lines in logs] for turn in (first_turn, last_turn + 1))
    return {role: max(0, sum(new[role] - old[role] for old, new in zip(before, after))) for role in before[0]}


def apply_stamps(spec: Spec, jobs: list[Job], gaps: Sequence[Gap] = ()) -> None:
    by_id = {job.id: job for job in jobs}
    for path, offset in files(spec, "stamps.*"):
        for job_id, event, moment in stamps.parse(procfs.read(path)):
            job = by_id.get(job_id)
            if job and event == "start":
                job.starts += 1
                job.start = max(job.start or 0, from_wall(moment - offset, gaps))
            elif job:
                job.end = max(job.end or 0, from_wall(moment - offset, gaps))
    for job in jobs:
        if job.record and job.record.events:
            job.start, job.end = job.event("start"), job.event("end")
        elif job.record and spec.clock_speed == 1:  # A fast clock's times are finer than seconds, and not the wall's.
            job.record = _without_gaps(job.record, gaps)
        if job.record and job.record.state == CANCELLED:
            job.end = None  # The job's script may outlive the signal and leave a stamp, but it did not finish.
    if spec.shared and any(map(_implausible, jobs)):
        for job in jobs:
            job.start = job.end = None


def _without_gaps(record: Record, gaps: Sequence[Gap]) -> Record:
    submitted, started, ended = (
        moment and math.floor(from_wall(moment, gaps)) for moment in (record.submitted, record.started, record.ended)
    )
    return record._replace(submitted=submitted, started=started, ended=ended)


def _implausible(job: Job) -> bool:
    if job.start is None or job.record is None or job.record.started is None:
        return False
    return job.start < job.eligible or abs(job.start - job.record.started) > PLAUSIBLE_SKEW_S


def job_output(spec: Spec, job: Job) -> str:
    return "".join(procfs.read(path) for path, _ in files(spec, f"job.{job.id}.log"))
