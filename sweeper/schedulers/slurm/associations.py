"""Reads a site's accounts and QOS: what `sacctmgr dump` writes, and what `sacctmgr -P show qos` prints."""

import itertools
import re
from dataclasses import dataclass, field
from pathlib import Path

from ...base.errors import UsageError
from ...base.textfile import read_lines

MOST_LINES = 200_000
ROOT = "root"
ENTRY = re.compile(
    r"(Cluster|Parent|Account|User|QOS)\s*-\s*(?:'([^']*)'|\"([^\"]*)\"|([^:'\"]+))(:.*)?", re.IGNORECASE
)
# A kind of GPU has a colon in it too.
OPTION = re.compile(r":(\w+)=(?:'([^']*)'|\"([^\"]*)\"|((?:gres/\w+:|[^:])*))")
COMMANDS = "`sacctmgr dump CLUSTER file=accounts.txt` and `sacctmgr -P show qos >>accounts.txt`"


@dataclass
class Options:
    place: str = ""
    given: dict[str, str] = field(default_factory=dict)  # The keys are in lower case.


@dataclass
class Associations:
    """The names are in lower case, as Slurm keeps them."""

    accounts: dict[str, tuple[str, Options]] = field(default_factory=dict)  # Each has its parent, which comes first.
    users: dict[tuple[str, str], Options] = field(default_factory=dict)  # The keys are an account and a user.
    qos: dict[str, Options] = field(default_factory=dict)
    has_partitions: bool = False  # Some association is for one partition only.
    of_cluster: Options = field(default_factory=Options)


def read(path: Path) -> Associations:
    if next(itertools.islice(read_lines(path), MOST_LINES, None), None) is not None:
        raise UsageError(f"{path}: it has more than {MOST_LINES:,} lines, the most that sweeper reads")
    found, parent, columns = Associations(), ROOT, list[str]()
    for number, line in enumerate(map(str.strip, read_lines(path)), 1):
        place, cells = f"{path}:{number}", [cell.strip() for cell in line.split("|")]
        if not line or line.startswith("#"):
            continue
        is_a_row = len(cells) == len(columns)  # A QOS may have a name such as user-high.
        if not is_a_row and (entry := ENTRY.fullmatch(line)):
            kind, name = entry[1].lower(), (entry[2] or entry[3] or entry[4] or "").strip().lower()
            given = {key.lower(): "".join(value).strip() for key, *value in OPTION.findall(entry[5] or "")}
            if kind == "parent" and name != ROOT and name not in found.accounts:
                raise UsageError(f"{place}: no earlier line describes this parent account")
            parent = name if kind == "parent" else parent
            _add(found, kind, name, parent, Options(place, given))
        elif cells[0].lower() == "name" and len(cells) > 1:
            columns = [cell.lower() for cell in cells]
        elif is_a_row:
            _add(found, "qos", cells[0].lower(), parent, Options(place, dict(zip(columns[1:], cells[1:], strict=True))))
        else:
            raise UsageError(f"{place}: this is no association and no whole QOS; write the file with {COMMANDS}")
    if not (found.accounts or found.users or found.qos):
        raise UsageError(f"{path}: there is no account, user or QOS in it; write it with {COMMANDS}")
    return found


def _add(found: Associations, kind: str, name: str, parent: str, options: Options) -> None:
    """Of a user's associations, the one for all partitions counts, or else the first."""
    if kind == "account" and name != ROOT:
        found.accounts.setdefault(name, (parent, options))
    elif kind == "user":
        found.has_partitions |= "partition" in options.given
        if (parent, name) not in found.users or "partition" not in options.given:
            found.users[parent, name] = options
    elif kind == "qos":
        found.qos.setdefault(name, options)
    elif kind == "cluster":
        found.of_cluster = options
