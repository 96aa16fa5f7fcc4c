"""Reads a site's job log, a line at a time, and keeps only the jobs that will be replayed."""

import itertools
import math
import re
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from ...base.errors import UsageError
from ...base.textfile import read_lines
from . import columns, sacct, swf
from .entries import COPY, FREE_TEXT, UNREADABLE, LoggedJob, Machine, NumberedEntries, NumberedLines, Unreadable

if TYPE_CHECKING:
    from numpy import float64
    from numpy.typing import NDArray

MOST_LINES = 10_000_000
# sacct's header may come after a prompt or a title.
LINES_BEFORE_HEADER = 20
# With more unreadable lines than this, it is the file that is wrong, and not a line or two that were torn.
MOST_UNREADABLE_SHARE = 0.1
MOST_NAMED_LINES = 3


@dataclass
class Trace:
    jobs: list[LoggedJob] = field(default_factory=list)  # These are the stretch's, in the order of submission.
    carried: list[LoggedJob] = field(default_factory=list)  # These were running or queued when the stretch began.
    usable: int = 0
    left_out: Counter[str] = field(default_factory=Counter)
    problems: list[str] = field(default_factory=list)  # These describe the first unreadable lines.
    machine: Machine | None = None  # Not every log describes its machine.
    unused_columns: Sequence[str] = ()


def read(path: Path, wanted: int, begin_s: float | None = None) -> Trace:
    """The stretch is so many jobs from `begin_s` on, or else those that were submitted in the shortest time."""
    if next(itertools.islice(read_lines(path), MOST_LINES, None), None) is not None:  # Parsing would be far slower.
        raise UsageError(f"{path}: it has more than {MOST_LINES:,} lines, the most that sweeper reads")
    trace, (reader, rest) = Trace(), _reader_and_rest(path)
    submits_s, first_end_s = _survey(path, reader.entries(rest), trace)
    trace.machine, trace.unused_columns = reader.machine, reader.unused_columns
    unreadable = trace.left_out[UNREADABLE]
    entries = trace.usable + trace.left_out.total() - trace.left_out[FREE_TEXT]
    if unreadable > MOST_UNREADABLE_SHARE * entries:
        raise UsageError(f"{trace.problems[0]} ({unreadable:,} of its {entries:,} lines cannot be read)")
    if not entries:
        raise UsageError(f"{path}: there is no job in it")
    if trace.usable < wanted:
        left_out = "".join(f"; {reason}: {count:,}" for reason, count in trace.left_out.items())
        raise UsageError(
            f"{path}: a tier of {wanted:,} jobs is more than the {trace.usable:,} that can be replayed{left_out}"
        )
    if begin_s is None:
        begin_s = _busiest(submits_s, wanted, first_end_s if reader.has_a_window else -math.inf)
    again, rest = _reader_and_rest(path)
    jobs = (entry for _, entry in again.entries(rest) if isinstance(entry, LoggedJob))
    trace.jobs, trace.carried = _stretch(jobs, begin_s, wanted)
    if len(trace.jobs) < wanted:
        raise UsageError(f"{path}: a tier of {wanted:,} jobs is more than the {len(trace.jobs):,} that follow --from")
    # The hour before the clock goes back is told twice, so an hour's jobs may belong among the tier's.
    if (change := reader.clock_change) and change.before_s <= trace.jobs[-1].submit_s + sacct.HOUR_S:
        raise UsageError(
            f"{path}:{change.line}: this job's times show a change of the clock, as for summer time, and they name no "
            f"time zone, so arrivals would be an hour off; {columns.REMEDY}"
        )
    return trace


def _reader_and_rest(path: Path) -> tuple[swf.Reader | sacct.Reader, NumberedLines]:
    lines = ((number, line) for number, line in enumerate(read_lines(path), 1) if line.strip())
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
    if content and all(re.match(r"\s*[A-Za-z]", line) for _, _, line in content):
        raise UsageError(f"{path}:{content[0][1]}: it is neither the output of sacct -P nor an SWF log")
    return swf.Reader(), itertools.chain(opening, lines)


def _survey(path: Path, entries: NumberedEntries, trace: Trace) -> tuple["NDArray[float64]", float]:
    """Counts the entries in `trace`. Returns the jobs' times of submission, in order, and the earliest end."""
    import numpy  # It is slow to import, and few commands read a log.

    pairs, first_end_s = array("d"), math.inf  # This takes 16 bytes a job, where a set would take ten times as many.
    for number, entry in entries:
        if isinstance(entry, LoggedJob):
            pairs.extend((entry.submit_s, hash(entry.identity)))
            first_end_s = min(first_end_s, entry.end_s)
        elif isinstance(entry, Unreadable):
            trace.left_out[UNREADABLE] += 1
            if len(trace.problems) < MOST_NAMED_LINES:
                trace.problems.append(f"{path}:{number}: {entry}")
        else:
            trace.left_out[entry] += 1
    ordered = numpy.frombuffer(pairs, numpy.complex128)  # Complex numbers are sorted as pairs are.
    ordered.sort()
    is_new = numpy.ones(len(ordered), bool)
    is_new[1:] = ordered[1:] != ordered[:-1]
    submits_s = ordered.real[is_new]
    trace.usable = len(submits_s)
    if copies := len(ordered) - trace.usable:
        trace.left_out[COPY] = copies
    return submits_s, first_end_s


def _busiest(submits_s: "NDArray[float64]", wanted: int, window_s: float) -> float:
    """Before an export's window only the jobs that lasted into it are listed, so that part is used only if needed."""
    last = len(submits_s) - wanted
    first = min(int(submits_s.searchsorted(window_s)), last)
    spans_s = submits_s[first + wanted - 1 :] - submits_s[first : last + 1]
    return float(submits_s[first + spans_s.argmin()])


def _stretch(jobs: Iterator[LoggedJob], begin_s: float, wanted: int) -> tuple[list[LoggedJob], list[LoggedJob]]:
    """Of a job's copies the longest counts, since another may have been exported while the job still ran."""
    later: dict[object, LoggedJob] = {}
    earlier: dict[object, LoggedJob] = {}
    for job in jobs:
        kept = later if job.submit_s >= begin_s else earlier
        if job.end_s >= begin_s and job.run_s >= kept.get(job.identity, job).run_s:
            kept[job.identity] = job
        if len(later) > 2 * wanted:
            later = {each.identity: each for each in _in_order(later.values())[:wanted]}
    stretch = _in_order(later.values())[:wanted]
    return stretch, _in_order(job for job in earlier.values() if stretch and job.end_s > stretch[0].submit_s)


def _in_order(jobs: Iterable[LoggedJob]) -> list[LoggedJob]:
    return sorted(jobs, key=lambda job: job.submit_s)
