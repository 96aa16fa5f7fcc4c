"""Reads a site's job log, a line at a time, and keeps only the jobs that will be replayed."""

import itertools
import re
from array import array
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from ...base.errors import UsageError
from ...base.textfile import read_lines
from . import columns, sacct, swf
from .entries import COPY, FREE_TEXT, UNREADABLE, LoggedJob, Machine, NumberedEntries, NumberedLines, Unreadable

MOST_LINES = 10_000_000
# sacct's header may come after a prompt or a title.
LINES_BEFORE_HEADER = 20
# With more unreadable lines than this, it is the file that is wrong, and not a line or two that were torn.
MOST_UNREADABLE_SHARE = 0.1
MOST_NAMED_LINES = 3


@dataclass
class Trace:
    jobs: list[LoggedJob] = field(default_factory=list)  # These are the earliest jobs, in the order of submission.
    usable: int = 0
    left_out: Counter[str] = field(default_factory=Counter)
    problems: list[str] = field(default_factory=list)  # These describe the first unreadable lines.
    machine: Machine | None = None  # Not every log describes its machine.


def read(path: Path, wanted: int) -> Trace:
    if next(itertools.islice(read_lines(path), MOST_LINES, None), None) is not None:  # Parsing would be far slower.
        raise UsageError(f"{path}: it has more than {MOST_LINES:,} lines, the most that sweeper reads")
    trace = Trace()
    lines = ((number, line) for number, line in enumerate(read_lines(path), 1) if line.strip())
    reader, rest = _reader_and_rest(path, lines)
    trace.jobs = _earliest(_jobs(path, reader.entries(rest), trace), wanted)
    trace.machine = reader.machine
    unreadable = trace.left_out[UNREADABLE]
    entries = trace.usable + trace.left_out.total() - trace.left_out[FREE_TEXT]
    if unreadable > MOST_UNREADABLE_SHARE * entries:
        raise UsageError(f"{trace.problems[0]} ({unreadable:,} of its {entries:,} lines cannot be read)")
    if not entries:
        raise UsageError(f"{path}: there is no job in it")
    # The hour before the clock goes back is told twice, so an hour's jobs may belong among the tier's.
    if (change := reader.clock_change) and trace.jobs and change.before_s <= trace.jobs[-1].submit_s + sacct.HOUR_S:
        raise UsageError(
            f"{path}:{change.line}: this job's times show a change of the clock, as for summer time, and they name no "
            f"time zone, so arrivals would be an hour off; {columns.REMEDY}"
        )
    if trace.usable < wanted:
        left_out = "".join(f"; {reason}: {count:,}" for reason, count in trace.left_out.items())
        raise UsageError(
            f"{path}: a tier of {wanted:,} jobs is more than the {trace.usable:,} that can be replayed{left_out}"
        )
    return trace


def _reader_and_rest(path: Path, lines: NumberedLines) -> tuple[swf.Reader | sacct.Reader, NumberedLines]:
    opening = list(itertools.islice(lines, LINES_BEFORE_HEADER))
    content = [(at, *each) for at, each in enumerate(opening) if not re.search(r"^[;#]|sacct ", each[1])]
    for at, number, line in content:
        if columns.is_header(line):
            try:
                return sacct.Reader(line), itertools.chain(opening[at + 1 :], lines)
            except Unreadable as error:
                raise UsageError(f"{path}:{number}: {error}") from None
    for _, number, line in content:
        if line.count("|") > 2:
            raise UsageError(f"{path}:{number}: it has no header with a JobID column; {columns.REMEDY}")
        if re.fullmatch(r"-{3,}( +-{3,})+ *", line):
            raise UsageError(f"{path}:{number}: its columns are padded, and may be cut; {columns.REMEDY}")
    return swf.Reader(), itertools.chain(opening, lines)


def _jobs(path: Path, entries: NumberedEntries, trace: Trace) -> Iterator[LoggedJob]:
    """Yields every job, copies too, and counts the entries in `trace`."""
    import numpy  # It is slow to import, and few commands read a log.

    identities = array("q")  # This takes 8 bytes a job, where a set would take ten times as many.
    for number, entry in entries:
        if isinstance(entry, LoggedJob):
            identities.append(hash(entry.identity))
            yield entry
        elif isinstance(entry, Unreadable):
            trace.left_out[UNREADABLE] += 1
            if len(trace.problems) < MOST_NAMED_LINES:
                trace.problems.append(f"{path}:{number}: {entry}")
        else:
            trace.left_out[entry] += 1
    ordered = numpy.frombuffer(identities, numpy.int64)
    ordered.sort()
    if copies := int(numpy.count_nonzero(ordered[1:] == ordered[:-1])):
        trace.left_out[COPY] = copies
    trace.usable = len(identities) - copies


def _earliest(jobs: Iterator[LoggedJob], wanted: int) -> list[LoggedJob]:
    """Of a job's copies the longest counts, since another may have been exported while the job still ran."""
    kept: dict[tuple[str, float, float], LoggedJob] = {}

    def first() -> list[LoggedJob]:
        return sorted(kept.values(), key=lambda job: job.submit_s)[:wanted]

    for job in jobs:
        if job.run_s >= kept.get(job.identity, job).run_s:
            kept[job.identity] = job
        if len(kept) > 2 * wanted:
            kept = {each.identity: each for each in first()}
    return first()
