"""Reads the Standard Workload Format: comments after a semicolon, and 18 numbers a job. -1 is "not given"."""

import math
import re
from collections.abc import Sequence

from .entries import (
    LARGEST,
    NEVER_RAN,
    STEP,
    UNKNOWN_LENGTH,
    LoggedJob,
    Machine,
    NumberedEntries,
    NumberedLines,
    Unreadable,
)

FIELDS = 18
USED_FIELDS = {
    1: "submit time",
    2: "wait",
    3: "run time",
    4: "processors",
    7: "requested processors",
    8: "requested time",
    10: "status",
}
USER, GROUP = 11, 12
CANCELLED = 5
# These statuses mark one stretch of a job that was swapped out. The whole job has a line too.
PARTIAL_STATUSES = (2, 3, 4)


class Reader:
    clock_change = None
    has_a_window = False
    unused_columns: Sequence[str] = ()

    def __init__(self) -> None:
        self._header: dict[str, int] = {}

    @property
    def machine(self) -> Machine | None:
        cpus = self._header.get("procs") or self._header.get("nodes")
        return Machine(cpus, min(cpus, self._header.get("nodes") or cpus)) if cpus else None

    def entries(self, lines: NumberedLines) -> NumberedEntries:
        for number, line in lines:
            if not line.lstrip().startswith((";", "#")):
                try:
                    yield number, self._job(line, number)
                except Unreadable as problem:
                    yield number, problem
            elif found := re.match(r"\W+max(procs|nodes)\s*:\s*(\d{1,9})\b", line, re.IGNORECASE):
                self._header[found[1].lower()] = int(found[2])

    def _job(self, line: str, number: int) -> LoggedJob | str:
        fields = line.partition(";")[0].split()
        if len(fields) < FIELDS:
            raise Unreadable(f"a job of the Standard Workload Format has {FIELDS} fields, and this has {len(fields)}")
        submit_s, wait_s, run_s, given, asked, limit_s, status = (
            _number(fields[at], name) for at, name in USED_FIELDS.items()
        )
        cpus = math.ceil(given if given > 0 else asked)
        if status in PARTIAL_STATUSES:
            return STEP
        if cpus < 1 or (status == CANCELLED and run_s <= 0):
            return NEVER_RAN
        if run_s < 0:
            return UNKNOWN_LENGTH
        if submit_s < 0:
            raise Unreadable("its submit time is not given")
        job_id = f"line {number}" if fields[0] == "-1" else fields[0]
        user, group = ("" if fields[at] == "-1" else fields[at] for at in (USER, GROUP))
        return LoggedJob(job_id, submit_s, max(0, wait_s), run_s, cpus, None, max(0, limit_s) or None, user, group)


def _number(text: str, name: str) -> float:
    try:
        if abs(number := float(text)) <= LARGEST:
            return number
    except ValueError:
        pass
    raise Unreadable(f"its {name} is {text!r:.40}, where a number such as 1234.5 is needed")
