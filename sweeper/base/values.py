"""Each kind of value that a setting can have is read alike from a flag, a variable and TOML."""

import os
import re
import shlex
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path
from typing import Annotated, NamedTuple, TypeVar

import hostlist
from pydantic import AfterValidator, BeforeValidator

T = TypeVar("T")

LARGEST_TIER = 1_000_000
MOST_HOSTS = 4096


class HostName(NamedTuple):
    name: str
    user: str | None = None
    port: int | None = None

    def __str__(self) -> str:
        if not self.port:
            return self.name
        return f"[{self.name}]:{self.port}" if ":" in self.name else f"{self.name}:{self.port}"


def _items(value: object) -> list[object]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _words(value: object) -> list[str]:
    return [word for item in _items(value) for word in re.split(r"[,\s]+", str(item)) if word]


def _selector(text: str) -> str:
    label = r'\s*\w+="(?:[^"\\]|\\.)*"\s*'
    if not re.fullmatch(rf"\s*[a-zA-Z_:][\w:]*\s*(?:\{{(?:{label},)*(?:{label}|\s*)\}}\s*)?", text):
        raise ValueError(f"""'{text}' should be a name, or name{{label="value"}} in single quotes for the shell""")
    return text


def parse_tiers(value: object) -> list[int]:
    tiers = set()
    for word in _words(value):
        found = re.fullmatch(r"(-?\d+(?:_\d+)*(?:\.\d+(?=[km]))?)([km]?)", word, re.IGNORECASE | re.ASCII)
        if not found:
            raise ValueError(f"'{word}' is not a job count; write tiers as in 100,1000,10k")
        if re.fullmatch(r"0\d\d", word):
            raise ValueError(f"'{word}' looks like the end of a thousands separator; write 10000, 10_000 or 10k")
        count = Decimal(found[1]) * {"": 1, "k": 1000, "m": 1_000_000}[found[2].lower()]
        if not 1 <= count <= LARGEST_TIER or count % 1:
            raise ValueError(f"a tier is a whole number from 1 to {LARGEST_TIER:,}, not {word}")
        tiers.add(int(count))
    if not tiers:
        raise ValueError("no tier is given; write tiers as in 100,1000,10k")
    return sorted(tiers)


def parse_hosts(value: object) -> list[HostName]:
    words = [word for item in _items(value) for word in re.findall(r"(?:\[[^\[\]]*\]|[^,\s])+", str(item))]
    hosts = [host for word in words for host in _expand_host(word)]
    if not 1 <= len(hosts) <= MOST_HOSTS:
        raise ValueError(f"name from 1 to {MOST_HOSTS} hosts")
    if len(set(hosts)) < len(hosts):
        raise ValueError(f"{next(host for host in hosts if hosts.count(host) > 1)} is named twice")
    return hosts


def _expand_host(word: str) -> list[HostName]:
    user, _, rest = word.rpartition("@")
    ipv6 = re.fullmatch(r"\[([0-9a-fA-F.]*:[\w:.%]*)\](?::(\d+))?|([0-9a-fA-F]*:[0-9a-fA-F]*:[\w:.%]*)", rest)
    if ipv6:
        names, port = [ipv6[1] or ipv6[3]], ipv6[2] or ""
    else:
        pattern, _, port = rest.partition(":")
        try:
            names = hostlist.expand_hostlist(pattern)
        except hostlist.BadHostlist as error:
            raise ValueError(f"'{word}' is not a host or a range of hosts: {error}") from None
    plain = names and all(re.fullmatch(r"(?!-)([\w:%+-]{1,63}(\.|$))+", name, re.ASCII) for name in names)
    if (
        not plain
        or not re.fullmatch(r"(\w[\w.@\\$-]*)?", user)
        or (port and not (port.isdecimal() and 0 < int(port) < 65536))
    ):
        raise ValueError(f"'{word}' is not a host; write node1, user@node1:2222 or node[01-08]")
    return [HostName(name, user or None, int(port) if port else None) for name in names]


def parse_pairs(value: object) -> dict[str, str]:
    """Reads KEY=VALUE texts, or a TOML table whose nested keys are joined with dots."""
    if isinstance(value, dict):
        pairs = {}
        for key, each in value.items():
            if isinstance(each, dict):
                pairs.update({f"{key}.{inner}": text for inner, text in parse_pairs(each).items()})
            elif isinstance(each, list):
                raise ValueError(f"{key} should be one value, not a list")
            else:
                pairs[key] = str(each).lower() if isinstance(each, bool) else str(each)
    else:
        texts = shlex.split(value) if isinstance(value, str) else list(map(str, _items(value)))
        if bare := [text for text in texts if "=" not in text]:
            raise ValueError(f"{bare[0]!r} should be KEY=VALUE")
        _refuse_repeats([text.partition("=")[0].strip() for text in texts], "; give its whole value once")
        pairs = {key.strip(): each for key, _, each in (text.partition("=") for text in texts)}
    for key, each in pairs.items():
        if not re.fullmatch(r"[\w.:-]+", key, re.ASCII):
            raise ValueError(f"{key!r} is not a key")
        if not each.isprintable():
            raise ValueError(f"the value of {key} should be one line of text")
    return pairs


def parse_varied(value: object) -> dict[str, list[str]]:
    """Reads KEY=VALUE texts in which a key comes several times, or a TOML table of lists."""
    if isinstance(value, dict):
        items = list(_flattened(value))
    else:
        items = list(shlex.split(value) if isinstance(value, str) else _items(value))
    varied: dict[str, list[str]] = {}
    for item in items:
        for key, text in parse_pairs(item if isinstance(item, dict) else [item]).items():
            varied.setdefault(key, []).append(text)
    _refuse_repeats([key.lower() for key in varied], ", in different cases")
    for key, texts in varied.items():
        _refuse_repeats([f"{key}={text}" for text in texts])
        if len(texts) < 2:
            raise ValueError(f"{key} has one value, so nothing varies; give it another, or use --set")
    return varied


def _flattened(table: dict[str, object], prefix: str = "") -> Iterator[object]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield from ({prefix + key: each} for each in _items(value) or [[]])


def parse_thresholds(value: object) -> dict[str, float]:
    """Returns percentages by metric. The default stands under the empty name."""
    words = [f"{key}={each}" for key, each in value.items()] if isinstance(value, dict) else _words(value)
    thresholds = {}
    for word in words:
        metric, _, percent = word.rpartition("=")
        if not re.fullmatch(r"\d+(\.\d+)?%?", percent) or not float(percent.rstrip("%")):
            raise ValueError(f"'{word}' should be a percentage above zero, as in 10 or E2E_TPUT_JPS=5")
        metric = "" if metric == "default" else metric.upper()
        if metric in thresholds:
            raise ValueError(f"{metric or 'the default'} is given twice; write a fraction as in 2.5")
        thresholds[metric] = float(percent.rstrip("%"))
    return thresholds


def parse_port_range(value: object) -> tuple[int, int]:
    found = re.fullmatch(r"(\d+)-(\d+)", str(value))
    if not found or not 1024 <= int(found[1]) <= int(found[2]) <= 65535:
        raise ValueError(f"{str(value)!r} should be a range between 1024 and 65535, as in 20000-20100")
    return int(found[1]), int(found[2])


def parse_duration(value: object) -> float:
    """Returns the time in seconds."""
    number = r"(\d{1,6}(?:\.\d+)?)"
    if found := re.fullmatch(f"(?:{number}h)?(?:{number}m)?(?:{number}s)?", str(value), re.ASCII):
        hours, minutes, seconds = map(float, found.groups("0"))
        if total_s := 3600 * hours + 60 * minutes + seconds:
            return total_s
    raise ValueError(f"'{value}' should be a time above zero with its unit, as in 90s, 15m or 2h")


def upper_case_keys(table: dict[str, T]) -> dict[str, T]:
    _refuse_repeats([key.upper() for key in table])
    return {key.upper(): each for key, each in table.items()}


def _refuse_repeats(keys: list[str], advice: str = "") -> None:
    if repeated := [key for key, count in Counter(keys).items() if count > 1]:
        raise ValueError(f"{repeated[0]} is given twice{advice}")


def local_path(text: str | Path) -> Path:
    """Unlike Path.expanduser, this leaves ~nobody-known as it is."""
    return Path(text if "\0" in str(text) else os.path.expanduser(text))


def _existing_file(path: Path) -> Path:
    if not os.path.isfile(path) and path != Path("/dev/null"):
        raise ValueError(f"{path} is not a file")
    return path


Tiers = Annotated[list[int], BeforeValidator(parse_tiers)]
Hosts = Annotated[list[HostName], BeforeValidator(parse_hosts)]
SchedulerSettings = Annotated[dict[str, str], BeforeValidator(parse_pairs)]
Varied = Annotated[dict[str, list[str]], BeforeValidator(parse_varied)]
Thresholds = Annotated[dict[str, float], BeforeValidator(parse_thresholds)]
Duration = Annotated[float, BeforeValidator(parse_duration)]
PortRange = Annotated[tuple[int, int], BeforeValidator(parse_port_range)]
MetricNames = Annotated[list[str], BeforeValidator(lambda value: [word.upper() for word in _words(value)])]
Arguments = Annotated[list[str], BeforeValidator(lambda value: shlex.split(value) if isinstance(value, str) else value)]
Selectors = Annotated[list[Annotated[str, AfterValidator(_selector)]], BeforeValidator(_items)]
LocalPath = Annotated[Path, AfterValidator(local_path)]
ExistingFile = Annotated[LocalPath, AfterValidator(_existing_file)]


def _moment(value: object) -> object:
    """A time with no zone is taken as UTC, as a log's is."""
    if isinstance(value, date | str) and "-" in (text := str(value)):
        try:
            moment = datetime.fromisoformat(text)
        except ValueError:
            raise ValueError(
                f"{text!r:.40} should be a time such as 2026-03-02T08:00, or a number of seconds"
            ) from None
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return value


Moment = Annotated[float, BeforeValidator(_moment)]
