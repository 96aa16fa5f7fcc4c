"""Reads a site's job log, a line at a time, and keeps only the jobs that will be replayed."""

import heapq
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from ...base.errors import UsageError
from ...base.textfile import read_lines
from . import sacct, swf
from .entries import UNREADABLE, LoggedJob, Machine, Unreadable

MOST_LINES = 10_000_000
# sacct's header may come after a prompt or a title.
LINES_BEFORE_HEADER = 20
# With more than this, it is the file that is wrong, and not a line or two that were torn.
MOST_UNREADABLE_SHARE = 0.1
MOST_NAMED_LINES = 3


@dataclass
class Trace:
    jobs: list[LoggedJob] = field(default_factory=list)  # The earliest, in the order of their submission.
    usable: int = 0
    left_out: Counter[str] = field(default_factory=Counter)
    problems: list[str] = field(default_factory=list)  # Of the first unreadable lines, with their places.
    machine: Machine | None = None  # If the log says.


def read(path: Path, wanted: int) -> Trace:
    if next(itertools.islice(read_lines(path), MOST_LINES, None), None) is not None:  # Far quicker than parsing them.
        raise UsageError(f"{path}: it has more than {MOST_LINES:,} lines, the most that sweeper reads")
    trace = Trace()
    reader, lines = _reader(path, enumerate(read_lines(path), 1))
    trace.jobs = heapq.nsmallest(wanted, _jobs(path, lines, reader, trace), key=lambda job: job.submit_s)
    trace.machine = reader.machine
    unreadable, entries = trace.left_out[UNREADABLE], trace.usable + trace.left_out.total()
    if unreadable > MOST_UNREADABLE_SHARE * entries:
        raise UsageError(f"{trace.problems[0]} ({unreadable:,} of its {entries:,} lines cannot be read)")
    if not entries:
        raise UsageError(f"{path}: there is no job in it")
    if trace.usable < wanted:
        left_out = "".join(f"; {reason}: {count:,}" for reason, count in trace.left_out.items())
        raise UsageError(
            f"{path}: a tier of {wanted:,} jobs is more than the {trace.usable:,} that can be replayed{left_out}"
        )
    return trace


def _reader(
    path: Path, lines: Iterator[tuple[int, str]]
) -> tuple[swf.Reader | sacct.Reader, Iterator[tuple[int, str]]]:
    """And the lines that are left for it."""
    opening = list(itertools.islice((each for each in lines if each[1].strip()), LINES_BEFORE_HEADER))
    content = [(at, *each) for at, each in enumerate(opening) if not re.search(r"^[;#]|sacct ", each[1])]
    for at, number, line in content:
        if sacct.is_header(line):
            try:
                return sacct.Reader(line), itertools.chain(opening[at + 1 :], lines)
            except Unreadable as error:
                raise UsageError(f"{path}:{number}: {error}") from None
    for _, number, line in content:
        if line.count("|") > 2 or re.fullmatch(r"-{3,}( +-{3,})+ *", line):
            problem = (
                "it has no header with a JobID column" if "|" in line else "its columns are padded, and may be cut"
            )
            raise UsageError(f"{path}:{number}: {problem}; write the log with `{sacct.COMMAND}`")
    return swf.Reader(), itertools.chain(opening, lines)


def _jobs(
    path: Path, lines: Iterator[tuple[int, str]], reader: swf.Reader | sacct.Reader, trace: Trace
) -> Iterator[LoggedJob]:
    for number, line in lines:
        try:
            entry = reader.entry(line) if line.strip() else None
        except Unreadable as error:
            entry = UNREADABLE
            trace.problems += [f"{path}:{number}: {error}"] * (len(trace.problems) < MOST_NAMED_LINES)
        if isinstance(entry, LoggedJob):
            trace.usable += 1
            yield entry
        elif entry:
            trace.left_out[entry] += 1
