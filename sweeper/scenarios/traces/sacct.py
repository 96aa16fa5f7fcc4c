"""Reads what `sacct -P` prints: a line of column names, and a record for each job and each of its steps."""

import contextlib
import math
import re
from datetime import UTC, datetime
from typing import NamedTuple

from .columns import DELIMITERS, DURATION, REMEDY, Columns, is_header
from .entries import (
    FREE_TEXT,
    NEVER_RAN,
    STEP,
    UNKNOWN_LENGTH,
    Entry,
    LoggedJob,
    NumberedEntries,
    NumberedLines,
    Unreadable,
)

UNFINISHED = ("RUNNING", "SUSPENDED", "PENDING")
HOUR_S = 3600
MOST_RECORD_CHARACTERS = 2**16


class ClockChange(NamedTuple):
    """Summer time began or ended between two local times of one job."""

    before_s: float
    after_s: float
    line: int


class Reader:
    machine = None
    has_a_window = True  # sacct lists the jobs that had not yet ended when its window began.

    def __init__(self, header: str) -> None:
        self._columns = Columns(header)
        self._has_local_times: bool | None = None
        self.clock_change: ClockChange | None = None  # This is the earliest change that the log shows.

    @property
    def unused_columns(self) -> list[str]:
        return self._columns.unused

    def entries(self, lines: NumberedLines) -> NumberedEntries:
        """A line that is no record by itself is held, since a newline in free text may have cut the record there."""
        held, held_number = "", 0
        for number, line in lines:
            if held and self._may_go_on(held) and not self._columns.is_whole(line):
                joined = f"{held}\n{line}"
                if self._columns.delimiter in line and (cells := self._cells(joined)):
                    yield held_number, self._entry(cells, held_number)
                    held = ""
                    continue
                if not self._columns.begins_record(line):
                    held = joined
                    continue
            yield from self._given_up(held, held_number)
            held = ""
            if cells := self._cells(line):
                yield number, self._entry(cells, number)
            elif not self._takes_as_header(line) and not line.startswith("#") and line.strip(DELIMITERS + " "):
                held, held_number = line, number
        yield from self._given_up(held, held_number)

    def _cells(self, record: str) -> dict[str, str] | None:
        try:
            return self._columns.cells(record)
        except Unreadable:
            return None

    def _may_go_on(self, held: str) -> bool:
        return self._columns.has_text and len(held) < MOST_RECORD_CHARACTERS

    def _takes_as_header(self, line: str) -> bool:
        """Exports that were joined may each have columns of their own."""
        if is_header(line):
            with contextlib.suppress(Unreadable):
                self._columns = Columns(line)
                return True
        return False

    def _given_up(self, held: str, number: int) -> NumberedEntries:
        if not held:
            return
        lines = held.split("\n")
        if all(map(self._columns.may_be_text, lines)):
            yield from ((number, FREE_TEXT) for _ in lines)
            return
        try:
            self._columns.cells(held)
        except Unreadable as problem:
            yield from ((number + at, problem) for at in range(len(lines)))

    def _entry(self, cells: dict[str, str], number: int) -> Entry:
        if re.fullmatch(r"\d[\d_+]*\.[\w+.]+", cells["id"]):
            return STEP
        try:
            return self._job(cells, number)
        except Unreadable as problem:
            return problem

    def _job(self, cells: dict[str, str], number: int) -> LoggedJob | str:
        submit_s, start_s, end_s = (_moment(cells.get(key, "")) for key in ("submit", "start", "end"))
        assert submit_s is not None
        state, cpus = cells.get("state", ""), _count(cells["cpus"])
        run_s = _seconds(cells["elapsed"], 1) if "elapsed" in cells else start_s and end_s and end_s - start_s
        # The surplus is how much further apart Start and End are than the job's durations explain.
        surplus_s = 0.0
        if start_s and end_s and run_s and "elapsed" in cells:
            surplus_s = end_s - start_s - run_s - (_seconds(cells.get("suspended", ""), 1) or 0)
        is_local = self._is_local(cells["submit"])
        if is_local and start_s and (times := _times_around_clock_change(submit_s, start_s, end_s, surplus_s)):
            if not self.clock_change or times[1] < self.clock_change.after_s:
                self.clock_change = ClockChange(*times, number)
        elif surplus_s < -60:
            raise Unreadable(f"its Start and End are closer than its Elapsed, as with some SLURM_TIME_FORMAT; {REMEDY}")
        has_no_start = state == "PENDING" or ("start" in cells and not start_s)
        if not cpus or has_no_start or (state.startswith("CA") and not run_s):
            return NEVER_RAN
        # A job that still ran at the export counts with the length that it had by then, since it took up its nodes.
        is_unfinished = state in UNFINISHED or ("end" in cells and not end_s)
        if run_s is None or run_s < 0 or (is_unfinished and not (start_s and run_s)):
            return UNKNOWN_LENGTH
        submit_s = max(submit_s, min(_moment(cells.get("eligible", "")) or 0, start_s or math.inf))
        wait_s = max(0, (start_s or submit_s) - submit_s)
        nodes, limit_s = _count(cells.get("nodes", "0")), _seconds(cells.get("limit", ""), 60)
        user, account, partition, qos = (cells.get(key, "") for key in ("user", "account", "partition", "qos"))
        tres = dict(each.partition("=")[::2] for each in cells.get("tres", "").split(","))
        memory_mb = _memory_mb(tres.get("mem") or cells.get("memory", ""), cpus, nodes or 1)
        typed = [int(count) for name, count in tres.items() if name.startswith("gres/gpu:") and count.isdecimal()]
        gpus = int(tres["gres/gpu"]) if tres.get("gres/gpu", "").isdecimal() else sum(typed)
        about = user, account, partition.partition(",")[0], qos, memory_mb, gpus
        return LoggedJob(cells["id"], submit_s, wait_s, run_s, cpus, nodes or None, limit_s or None, *about)

    def _is_local(self, moment: str) -> bool:
        """A local time cannot be set against one that is the same everywhere, so a log must keep to one kind."""
        is_local = len(moment) == len("YYYY-MM-DDTHH:MM:SS")
        if self._has_local_times is None:
            self._has_local_times = is_local
        if is_local != self._has_local_times:
            raise Unreadable(f"its times have another SLURM_TIME_FORMAT than those of the first job; {REMEDY}")
        return is_local


def _times_around_clock_change(
    submit_s: float, start_s: float, end_s: float | None, surplus_s: float
) -> tuple[float, float] | None:
    """A change shows as a run that is an hour off, or as times in the wrong order between 23:00 and 04:00."""
    if end_s and abs(surplus_s) == HOUR_S:
        return start_s, end_s
    for before_s, after_s in ((submit_s, start_s), (start_s, end_s or start_s)):
        if 0 < before_s - after_s <= HOUR_S and (before_s + HOUR_S) % (24 * HOUR_S) < 5 * HOUR_S:
            return before_s, after_s
    return None


def _moment(text: str) -> float | None:
    """A time with no zone is taken as UTC, since only differences matter."""
    if not text[:1].isdigit():
        return None
    if text.isdigit():
        return float(text)
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise Unreadable(f"{text} is not a date") from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _seconds(text: str, bare_unit_s: int) -> float | None:
    if found := re.fullmatch(DURATION, text):
        return sum(int(part or 0) * unit for part, unit in zip(found.groups(), (86400, 3600, 60, 1), strict=True))
    return int(text) * bare_unit_s if text.isdigit() else None


def _count(text: str) -> int:
    return round(float(text.rstrip("KM")) * {"K": 2**10, "M": 2**20}.get(text[-1], 1))


def _memory_mb(text: str, cpus: int, nodes: int) -> int:
    """Before 21.08, a last letter says whether the figure is for each CPU or for each node."""
    if not (found := re.fullmatch(r"(\d{1,15}(?:\.\d+)?)([KMGTP]?)([cn]?)", text)):
        return 0
    unit_mb = 1024.0 ** ("KMGTP".index(found[2] or "M") - 1)
    return math.ceil(float(found[1]) * unit_mb * {"c": cpus, "n": nodes}.get(found[3], 1))
