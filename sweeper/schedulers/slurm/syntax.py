import glob
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ...base.errors import UsageError
from ...base.textfile import read_text

MOST_INCLUDES = 1000
# Slurm takes += and the like for a plain = in this file.
PAIR = re.compile(r'\s*([\w.]+)\s*[-+*/]?=\s*(?:"([^"]*)"|(\S*))(?=\s|$)', re.ASCII)
BEFORE_COMMENT = re.compile(r"(?:\\.?|[^\\#])*")
PLAIN_VALUE = re.compile(r"[\w,=:./+-]*", re.ASCII)
TRUE, FALSE = ("yes", "up", "true", "1"), ("no", "down", "false", "0")


class Line(NamedTuple):
    place: str
    pairs: list[tuple[str, str]]


def lines(path: Path) -> Iterator[Line]:
    """Yields the file's lines that hold settings, with those of the files that it includes."""
    return _Reader(path).lines(path)


def plain(value: str, place: str) -> str:
    """Returns the value in a form that needs no quotes, so that it cannot bring another key into a config."""
    value = ",".join(each.strip() for each in value.split(","))
    if not PLAIN_VALUE.fullmatch(value):
        raise UsageError(f"{place}: {value!r:.80} is not a value that this key can have")
    return value


def boolean(value: str, place: str) -> bool:
    if value.lower() not in TRUE + FALSE:
        raise UsageError(f"{place}: {value!r:.80} should be YES or NO")
    return value.lower() in TRUE


def number(value: str) -> int:
    """Slurm reads numbers as C does, and a K after one as 1,024. Anything else, such as UNLIMITED, gives 0."""
    digits = value.lower().removesuffix("k")
    unit = 1 if digits == value.lower() else 1024
    for form, base in ((r"0x[\da-f]{1,16}", 16), (r"0[0-7]{0,22}", 8), (r"[1-9]\d{0,19}", 10)):
        if re.fullmatch(form, digits):
            return int(digits, base) * unit
    return 0


def seconds(value: str) -> int:
    """Slurm's times are MINUTES[:SECONDS], HOURS:MINUTES:SECONDS or DAYS-HOURS[:MINUTES[:SECONDS]]. Others give 0."""
    if not re.fullmatch(r"(\d{1,5}-)?\d{1,9}(:\d\d?){0,2}", value):
        return 0
    days, has_days, rest = value.rpartition("-")
    parts = list(map(int, rest.split(":")))
    units = (3600, 60, 1) if has_days or len(parts) == 3 else (60, 1)
    return int(days or 0) * 86400 + sum(part * unit for part, unit in zip(parts, units, strict=False))


class _Reader:
    def __init__(self, main: Path) -> None:
        self._main, self._cluster = main, "*"
        self._begun: list[Path] = []

    def lines(self, path: Path) -> Iterator[Line]:
        if len(self._begun) > MOST_INCLUDES or self._begun.count(path.resolve()) > 10:
            raise UsageError(f"{path}: it is included again and again")
        self._begun.append(path.resolve())
        for place, line in _whole_lines(path):
            if found := re.fullmatch(r"include\s+([^=\s].*)", line, re.IGNORECASE):
                for each in self._included(found[1].strip('"'), place):
                    yield from self.lines(each)
                continue
            pairs = _pairs(line, place)
            self._cluster = next((value.lower() for key, value in pairs if key.lower() == "clustername"), self._cluster)
            yield Line(place, pairs)

    def _included(self, name: str, place: str) -> list[Path]:
        """The main file's folder may be a copy of the site's, so the end of an absolute path is tried there first."""
        folder, wanted = self._main.parent, Path(name.replace("%c", self._cluster))
        ends = [Path(*wanted.parts[at:]) for at in range(1, len(wanted.parts))] if wanted.is_absolute() else []
        for pattern in (*ends, wanted):
            found = [folder / each for each in sorted(glob.glob(str(pattern), root_dir=folder))]
            if found and (pattern == wanted or self._main not in found):
                return found
        raise UsageError(f"{place}: cannot find {name}, which it includes; copy that file into {folder}")


def _whole_lines(path: Path) -> Iterator[tuple[str, str]]:
    """A backslash makes the next character plain, and at the end of a line it joins the next line on."""
    carried = ""
    for at, text in enumerate([*read_text(path).split("\n"), ""], 1):
        uncommented = BEFORE_COMMENT.findall(text)[0].rstrip()
        line = carried + re.sub(r"\\(.?)", r"\1", uncommented)
        backslashes = len(uncommented) - len(uncommented.rstrip("\\"))
        carried = line if backslashes % 2 else ""
        if not carried and line.strip():
            yield f"{path}:{at}", line.strip()


def _pairs(line: str, place: str) -> list[tuple[str, str]]:
    pairs, at = [], 0
    while at < len(line):
        if not (found := PAIR.match(line, at)):
            raise UsageError(f"{place}: should be KEY=VALUE pairs, as in slurm.conf, and is {line!r:.80}")
        pairs.append((found[1], found[2] or found[3] or ""))
        at = found.end()
    return pairs
