"""Finds the cells in a record of `sacct -P`, which escapes neither its delimiter nor a newline in free text."""

import csv
import itertools
import re

from .entries import Unreadable

# These columns hold no free text, seconds since the epoch need no time zone, and counts are not rounded to 1.02K.
COMMAND = (
    "env SLURM_TIME_FORMAT=%s sacct -a -X -P --noconvert -S now-7days "
    "-o JobID,User,Account,Partition,QOS,Submit,Eligible,Start,End,Elapsed,NCPUS,NNodes,ReqTRES,Timelimit,State"
)
REMEDY = f"write the log with `{COMMAND}`"
DELIMITERS = "|\t,;"
MOMENT = r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(Z|[+-]\d\d:?\d\d)?|\d{9,10}"
OPTIONAL_MOMENT = f"{MOMENT}|Unknown|None|"
DURATION = r"(?:(?:(\d{1,5})-)?(\d{1,7}):)?(\d\d?):(\d\d)"
COUNT = r"\d{1,9}(\.0|(\.\d+)?[KM])?"
NAME = r"(?!#).*"
NO_LIMIT = "UNLIMITED|Partition_Limit|INVALID|"
# Each thing that is read has the columns that can give it, the best first, and the form of their values.
READ = {
    "id": dict.fromkeys(("JobID", "JobIDRaw"), r"\d\S*"),
    "submit": {"Submit": MOMENT},
    "start": {"Start": OPTIONAL_MOMENT},
    "end": {"End": OPTIONAL_MOMENT},
    "elapsed": {"Elapsed": f"{DURATION}|INVALID", "ElapsedRaw": r"\d{1,10}"},
    "suspended": {"Suspended": f"{DURATION}|INVALID|"},
    "cpus": dict.fromkeys(("NCPUS", "AllocCPUS", "ReqCPUS"), COUNT),
    "nodes": dict.fromkeys(("NNodes", "AllocNodes", "ReqNodes"), COUNT),
    "limit": {"Timelimit": f"{DURATION}|{NO_LIMIT}", "TimelimitRaw": rf"\d{{1,9}}|{NO_LIMIT}"},
    "state": {"State": r"[A-Z_]{2,}\+?( by \d+)?"},
}
# A job can be replayed without these, so one that cannot be told from free text is taken to be empty.
OPTIONAL = {
    "eligible": {"Eligible": OPTIONAL_MOMENT},
    **{title.lower(): {title: NAME} for title in ("User", "Account", "Partition", "QOS")},
    "tres": dict.fromkeys(("ReqTRES", "AllocTRES"), r"(\w\S*=\S+)?"),
    "memory": {"ReqMem": r"(\d[\d.]{0,20}[KMGTP]?[cn?]?)?"},
}
READ |= OPTIONAL
# These columns are not read, but their forms help to tell where free text ends.
LANDMARKS = {
    **dict.fromkeys(("CPUTime", "SystemCPU", "TotalCPU", "UserCPU"), rf"{DURATION}(\.\d+)?|INVALID"),
    **dict.fromkeys(("ExitCode", "DerivedExitCode"), r"(\d+:\d+)?"),
    **dict.fromkeys(("AssocID", "CPUTimeRAW", "GID", "Priority", "UID"), r"\d*"),
    **dict.fromkeys(("Cluster", "Group"), NAME),
    "": "",  # `sacct -p` ends each line with a delimiter.
}
# Any other column is taken for free text, since each release of Slurm adds some.
FORMS = {name.lower(): re.compile(form) for each in (*READ.values(), LANDMARKS) for name, form in each.items()}
# These columns bear on when a job can start, and a replay does without them.
NOT_HONOURED = re.compile(r"Constraints|Licenses|Reservation")
# In a wide export, these are the columns worth naming as a cause.
TYPED_BY_USERS = re.compile(r"JobName|SubmitLine|WorkDir|\w*Comment|Constraints|Container|Extra|Licenses|Std\w+|WCKey")


def is_header(line: str) -> bool:
    return bool(re.search(rf'(^|[{DELIMITERS}])\s*"?jobid(raw)?"?\s*([{DELIMITERS}]|$)', line, re.IGNORECASE))


class Columns:
    def __init__(self, header: str) -> None:
        self.delimiter = max(DELIMITERS, key=header.count)
        self._titles = self._split(header)
        names = [title.lower() for title in self._titles]
        self._places: dict[str, int] = {}
        for key, choices in READ.items():
            if present := [name.lower() for name in choices if name.lower() in names]:
                self._places[key] = names.index(present[0])
        needed = ["id", "submit", "cpus"]
        if not {"start", "end"} <= self._places.keys():
            needed.append("elapsed")
        if lacking := [next(iter(READ[key])) for key in needed if key not in self._places]:
            raise Unreadable(f"it has no column {' or '.join(lacking)}; {REMEDY}")
        self._forms = {at: FORMS[name] for at, name in enumerate(names) if name in FORMS}
        self._texts = [title for at, title in enumerate(self._titles) if at not in self._forms]
        # A stretch is a run of columns with no free text between them, so all of it shifts alike.
        runs = itertools.groupby(range(len(names)), self._forms.__contains__)
        self._stretches = [list(run) for has_form, run in runs if has_form]
        self.unused = [title for title in self._titles if NOT_HONOURED.fullmatch(title)]
        self.has_text = bool(self._texts)
        self._has_text_at_an_end = names[0] not in FORMS or (names[-1] or names[-2]) not in FORMS

    def is_whole(self, line: str) -> bool:
        return line.count(self.delimiter) >= len(self._titles) - 1

    def begins_record(self, line: str) -> bool:
        fields, first = line.split(self.delimiter), self._stretches[0]
        if self.is_whole(line):
            return True
        return first[0] == 0 and len(fields) > 1 and self._fits(fields, first[: len(fields) - 1], 0)

    def may_be_text(self, line: str) -> bool:
        """Free text in the first or last column can fill lines of its own. A line of many fields is a torn record."""
        has_few_fields = line.count(self.delimiter) < len(self._titles) / 2
        return self._has_text_at_an_end and has_few_fields and not self.begins_record(line)

    def cells(self, record: str) -> dict[str, str]:
        """Returns the text of each thing that is read, unless the record can be read in no way or in several."""
        fields = self._split(record)
        if len(fields) < len(self._titles):
            raise self._miscounted(fields)
        if len(fields) > len(self._titles):
            fields = self._realigned(fields)
        for key, at in self._places.items():
            if not self._forms[at].fullmatch(fields[at]):
                problem = f"its {self._titles[at]} is not in the form that sacct gives it: {fields[at]!r:.40}"
                if key in ("submit", "eligible", "start", "end"):
                    problem += f". SLURM_TIME_FORMAT changes that form; {REMEDY}"
                raise Unreadable(problem)
        return {key: fields[at] for key, at in self._places.items()}

    def _split(self, record: str) -> list[str]:
        """A spreadsheet quotes its cells, and sacct does not."""
        is_quoted = '"' in record and (self.delimiter != "|" or (record.startswith('"') and record.endswith('"')))
        try:
            fields = next(csv.reader([record], delimiter=self.delimiter)) if is_quoted else record.split(self.delimiter)
        except csv.Error as error:
            raise Unreadable(str(error)) from None
        return [field.strip() for field in fields]

    def _realigned(self, fields: list[str]) -> list[str]:
        """Returns one field for each column, with the free text left empty."""
        extra = len(fields) - len(self._titles)
        shifts: list[list[int]] = []
        # No stretch is shifted less than the one before it, and one at an end of the record stays at that end.
        for stretch in self._stretches:
            least = shifts[-1][0] if shifts else 0
            if stretch[-1] == len(self._titles) - 1:
                least = extra
            most = 0 if stretch[0] == 0 else extra
            shifts.append([shift for shift in range(least, most + 1) if self._fits(fields, stretch, shift)])
            if not shifts[-1]:
                raise self._miscounted(fields)
        aligned, most = [""] * len(self._titles), extra
        for stretch, fitting in zip(reversed(self._stretches), reversed(shifts), strict=True):
            possible = [shift for shift in fitting if shift <= most]
            most = possible[-1]
            for at in stretch:
                aligned[at] = fields[at + most]
                if any(fields[at + shift] != aligned[at] for shift in possible):
                    if any(place == at and key not in OPTIONAL for key, place in self._places.items()):
                        raise Unreadable(f"its {self._titles[at]} cannot be told from the free text{self._cause()}")
                    aligned[at] = ""
        return aligned

    def _fits(self, fields: list[str], stretch: list[int], shift: int) -> bool:
        return all(self._forms[at].fullmatch(fields[at + shift]) for at in stretch)

    def _miscounted(self, fields: list[str]) -> Unreadable:
        return Unreadable(f"it has {len(fields)} fields, and the header has {len(self._titles)}{self._cause()}")

    def _cause(self) -> str:
        if not self._texts:
            return ""
        named = list(filter(TYPED_BY_USERS.fullmatch, self._texts)) or self._texts
        return f". sacct does not escape {self.delimiter!r} or a newline in {', '.join(named):.200}; {REMEDY}"
