"""What `sacct -P` prints: a line of column names, and a line for each job and each of its steps."""

import csv
import re
from datetime import UTC, datetime

from .entries import NEVER_RAN, STEP, UNKNOWN_LENGTH, LoggedJob, Unreadable

COMMAND = "sacct -a -X -P -S START -o JobID,Submit,Start,End,Elapsed,NCPUS,NNodes,Timelimit,State"
DELIMITERS = "|\t,;"
MOMENT = r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d|\d{9,10}"
DURATION = r"(?:(\d{1,5})-)?(?:(\d{1,7}):)?(\d\d?):(\d\d)(?:\.\d+)?"
COUNT = r"\d{1,9}(\.\d+)?[KM]?"
NO_LIMIT = "UNLIMITED|Partition_Limit|INVALID"
# For each thing that is read: the columns that can give it, the best first, and the form of their values.
COLUMNS = {
    "id": {"JobID": r"\d\S*", "JobIDRaw": r"\d\S*"},
    "submit": {"Submit": MOMENT},
    "start": {"Start": f"{MOMENT}|Unknown|None"},
    "end": {"End": f"{MOMENT}|Unknown|None"},
    "elapsed": {"Elapsed": f"{DURATION}|INVALID", "ElapsedRaw": r"\d{1,10}"},
    "cpus": dict.fromkeys(("NCPUS", "AllocCPUS", "ReqCPUS"), COUNT),
    "nodes": dict.fromkeys(("NNodes", "AllocNodes", "ReqNodes"), COUNT),
    "limit": {"Timelimit": f"{DURATION}|{NO_LIMIT}", "TimelimitRaw": rf"\d{{1,9}}|{NO_LIMIT}"},
    "state": {"State": r"[A-Z_]{2,}\+?( by \d+)?"},
}
# sacct does not escape its delimiter, which users can put in these.
FREE_TEXT = {"jobname", "constraints", "comment", "admincomment", "systemcomment", "workdir", "submitline", "extra"}
UNFINISHED = ("RUNNING", "SUSPENDED", "PENDING")


def is_header(line: str) -> bool:
    return bool(re.search(rf'(^|[{DELIMITERS}])\s*"?jobid(raw)?"?\s*([{DELIMITERS}]|$)', line, re.IGNORECASE))


class Reader:
    machine = None

    def __init__(self, header: str) -> None:
        self._header, self._delimiter = header, max(DELIMITERS, key=header.count)
        names = [name.lower() for name in self._split(header)]
        self._width = len(names)
        chosen = {key: next((name for name in each if name.lower() in names), None) for key, each in COLUMNS.items()}
        needed = ["submit", "cpus", *["elapsed"] * (not (chosen["start"] and chosen["end"]))]
        if lacking := [next(iter(COLUMNS[key])) for key in needed if not chosen[key]]:
            raise Unreadable(f"it has no column {' or '.join(lacking)}; write the log with `{COMMAND}`")
        self._names = {key: name for key, name in chosen.items() if name}
        self._forms = {key: re.compile(COLUMNS[key][name]) for key, name in self._names.items()}
        # The columns that are read, by how many of free text come before them.
        self._stretches: dict[int, dict[str, int]] = {}
        for at, key in sorted((names.index(name.lower()), key) for key, name in self._names.items()):
            self._stretches.setdefault(sum(name in FREE_TEXT for name in names[:at]), {})[key] = at

    def entry(self, line: str) -> LoggedJob | str | None:
        """A job, or why it is left out, or None for a line that is no job's."""
        if line == self._header or line.startswith("#") or not line.strip(DELIMITERS + " "):
            return None
        cells = self._cells(self._split(line))
        if re.fullmatch(r"\d[\d_+]*\.[\w+.]+", cells["id"]):
            return STEP
        for key, text in cells.items():
            if not self._forms[key].fullmatch(text) and (text or key not in ("limit", "start", "end")):
                raise Unreadable(f"its {self._names[key]} is not in the form that sacct gives it: {text!r:.40}")
        return self._job(cells)

    def _split(self, line: str) -> list[str]:
        """A spreadsheet quotes its cells, and sacct does not."""
        is_quoted = '"' in line and (self._delimiter != "|" or line.startswith('"'))
        try:
            fields = next(csv.reader([line], delimiter=self._delimiter)) if is_quoted else line.split(self._delimiter)
        except csv.Error as error:
            raise Unreadable(str(error)) from None
        return [field.strip() for field in fields]

    def _cells(self, fields: list[str]) -> dict[str, str]:
        """Where free text holds delimiters, the columns after it lie as far to the right as gives them their form."""
        extra, shift = len(fields) - self._width, 0
        cells: dict[str, str] = {}
        if extra < 0:
            raise Unreadable(f"it has {len(fields)} fields, and the header has {self._width}")
        for texts_before, columns in self._stretches.items():
            fitting = (
                each
                for each in range(shift, extra + 1 if texts_before and extra else 0)
                if all(self._forms[key].fullmatch(fields[at + each]) for key, at in columns.items())
            )
            shift = next(fitting, shift)
            cells |= {key: fields[at + shift] for key, at in columns.items()}
        return cells

    def _job(self, cells: dict[str, str]) -> LoggedJob | str:
        submit_s, start_s, end_s = (_moment(cells.get(key, "")) for key in ("submit", "start", "end"))
        state, cpus = cells.get("state", ""), _count(cells["cpus"])
        run_s = _seconds(cells["elapsed"], 1) if "elapsed" in cells else start_s and end_s and end_s - start_s
        if (
            not cpus
            or state == "PENDING"
            or ("start" in cells and not start_s)
            or (state.startswith("CA") and not run_s)
        ):
            return NEVER_RAN
        if run_s is None or run_s < 0 or state in UNFINISHED or ("end" in cells and not end_s):
            return UNKNOWN_LENGTH
        assert submit_s is not None
        wait_s = max(0, (start_s or submit_s) - submit_s)
        nodes, limit_s = _count(cells.get("nodes", "0")), _seconds(cells.get("limit", ""), 60)
        return LoggedJob(submit_s, wait_s, run_s, cpus, nodes or None, limit_s or None)


def _moment(text: str) -> float | None:
    """sacct names no time zone, and only differences matter."""
    if not text[:1].isdigit():
        return None
    try:
        return float(text) if text.isdigit() else datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()
    except ValueError:
        raise Unreadable(f"{text} is not a date") from None


def _seconds(text: str, bare_unit_s: int) -> float | None:
    if found := re.fullmatch(DURATION, text):
        return sum(int(part or 0) * unit for part, unit in zip(found.groups(), (86400, 3600, 60, 1), strict=True))
    return int(text) * bare_unit_s if text.isdigit() else None


def _count(text: str) -> int:
    return round(float(text.rstrip("KM")) * {"K": 2**10, "M": 2**20}.get(text[-1], 1))
