import hashlib
import ipaddress
import re
from collections.abc import Iterable
from typing import TypeVar

from .model import Record, Results

R = TypeVar("R", bound=Record)

METRIC_LINE = re.compile(r"[A-Z][A-Z0-9_]*( +min/p50/p95/p99/max)?=(-?\d+(\.\d+)?(/|$))+")
# A command line's list of hosts is hidden whole, since a range such as node[01-08] matches no single name.
HOST_LIST = re.compile(
    r"'(--(?:submit-)?hosts=)[^']*'|(--(?:submit-)?hosts[= ]|SWEEPER_(?:SUBMIT_)?HOSTS=)(?:'[^']*'|\S+)"
)
# These give themselves away by their form, so they are hidden even if no host or user is known by them.
ADDRESS = re.compile(r"(?<![\w.-])(\d{1,3}(\.\d{1,3}){3}(?!\.?\w)|[23f][0-9a-f]{3}:[0-9a-f:]*:[0-9a-f]+)")
HOME_FOLDER = re.compile(r"(/(?:home\d*|[Uu]sers)/)[\w.@-]+")
LOGIN = re.compile(r"(?<![\w.:-])[a-z_][\w.-]*@[a-z0-9][\w.-]*")


class Redactor:
    """A redactor changes nothing until it has been asked to learn."""

    def __init__(self) -> None:
        self._replacements: dict[str, str] = {}
        self._host_numbers: dict[str, int] = {}
        self._pattern: re.Pattern[str] | None = None
        self._is_in_use = False

    @property
    def names(self) -> list[str]:
        return sorted(self._replacements)

    def learn(self, replacement: str, names: Iterable[str | None]) -> None:
        self._is_in_use = True
        for name in filter(None, names):
            short_name = name if _is_address(name) else name.partition(".")[0]
            for form in (name, short_name):
                if form and not form.isdigit():
                    self._replacements.setdefault(form.lower(), replacement)
        if self._replacements:
            longest_first = "|".join(map(re.escape, sorted(self._replacements, key=len, reverse=True)))
            # A colour code ends in a letter, and may stand right before a name in a daemon's log.
            start = r"(?:(?<![a-z0-9])|(?<=\[\dm)|(?<=\d\dm))"
            self._pattern = re.compile(rf"{start}(?:{longest_first})(?![a-z0-9])", re.IGNORECASE | re.ASCII)

    def learn_hosts(self, results: Results) -> None:
        for host in results.hosts:
            number = self._host_numbers.setdefault(host.name.lower(), len(self._host_numbers) + 1)
            self.learn(f"host-{number}", [host.name, host.hostname, host.address])
            self.learn("user", [host.user])
        if cluster := results.setup.cluster:
            self.learn(cluster_alias(cluster), [cluster])

    def text(self, text: str) -> str:
        if self._pattern is None:
            return text
        return self._pattern.sub(lambda found: self._replacements.get(found[0].lower(), "redacted"), text)

    def file(self, name: str, data: bytes) -> bytes:
        """A host named "controller" must not rename a column or a metric."""
        if self._pattern is None:
            return data
        lines = data.decode(errors="surrogateescape").split("\n")
        header = lines[:1] if name.endswith(".csv") else []
        rest = (line if METRIC_LINE.fullmatch(line) else self.text(line) for line in lines[len(header) :])
        return "\n".join([*header, *rest]).encode(errors="surrogateescape")

    def prose(self, text: str) -> str:
        """Hides, besides the names that were learnt, whatever looks like an address, a login or a home folder."""
        if not self._is_in_use:
            return text
        text = ADDRESS.sub("address", self.text(text))
        return HOME_FOLDER.sub(r"\1user", LOGIN.sub("user@host", text))

    def results(self, results: Results) -> Results:
        """Changes free text only: a user named "ok" or "slurm" must not change a status, a label or a scheduler."""
        if not self._is_in_use:
            return results
        self.learn("redacted", results.private_names)
        command = results.command and HOST_LIST.sub(lambda found: f"{found[1] or found[2]}HOSTS", results.command)
        setup, cluster = self._fields(results.setup, "path_units"), results.setup.cluster
        changes = {
            "command": command and self.prose(command),
            "warnings": list(map(self.prose, results.warnings)),
            "notes": list(map(self.prose, results.notes)),
            "setup": setup.model_copy(update={"cluster": cluster and cluster_alias(cluster)}),
            "trials": [self._fields(trial, "reason", "log_tail") for trial in results.trials],
            "builds": [self._fields(build, "source", "settings") for build in results.builds],
            "hosts": [self._fields(host, "name", "hostname", "user", "address") for host in results.hosts],
            "private_names": [],
        }
        return results.model_copy(update=changes)

    def _fields(self, record: R, *names: str) -> R:
        def hide(value: str | dict[str, str]) -> object:
            return self.prose(value) if isinstance(value, str) else {key: self.prose(value[key]) for key in value}

        return record.model_copy(update={name: hide(getattr(record, name)) for name in names if getattr(record, name)})


def cluster_alias(name: str) -> str:
    """An alias hides a cluster's name and still tells two clusters apart. An alias is its own alias."""
    if re.fullmatch(r"cluster-[0-9a-f]{8}", name):
        return name
    return f"cluster-{hashlib.sha256(name.encode()).hexdigest()[:8]}"


def _is_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True
