"""Reads the nodes, their sets and their switches from a site's config. A test cluster's nodes have other names."""

import math
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

import hostlist

from ...base.errors import UsageError
from ...scenarios.machines import MOST_SLOTS, SiteNode
from . import syntax

MOST_NODES = 200_000
LAYOUT = ("Boards", "Sockets", "SocketsPerBoard", "CoresPerSocket", "ThreadsPerCore")
# These keys keep some of a node from its jobs.
RESERVING = ("CoreSpecCount", "CpuSpecList", "MemSpecLimit")


class SiteNodes:
    def __init__(self, lines: Iterable[syntax.Line]) -> None:
        self.by_name: dict[str, SiteNode] = {}
        self.dropped: dict[str, None] = {}  # These keys bear on scheduling, and are not kept.
        self._features: dict[str, list[str]] = {}
        self._sets: dict[str, tuple[str, dict[str, str]]] = {}
        inherited: dict[str, str] = {}
        for place, ((kind, names), *pairs) in lines:
            given = {key.lower(): value for key, value in pairs}
            if kind.lower() == "nodeset":
                self._sets[names] = place, given
            elif names.upper() == "DEFAULT":
                inherited |= given
            elif (inherited | given).get("state", "").upper() != "FUTURE":
                self._add(_expanded(names, place), inherited | given, place)

    def named(self, names: str, place: str) -> list[str]:
        """The names are those of a partition's Nodes: ALL, ranges and node sets."""
        if names.upper() == "ALL":
            return list(self.by_name)
        found: list[str] = []
        for name in _expanded(names, place):
            where, given = self._sets.get(name, (place, {"nodes": name}))
            found += _expanded(given.get("nodes", ""), where) + self._features.get(given.get("feature", ""), [])
        return [name for name in dict.fromkeys(found) if name in self.by_name]

    def _add(self, names: list[str], given: dict[str, str], place: str) -> None:
        counts = {key: count for key in (*LAYOUT, "Weight") if (count := syntax.number(given.get(key.lower(), "")))}
        cpus = syntax.number(given.get("cpus") or given.get("procs", "")) or math.prod(
            counts.get(key, 1) for key in LAYOUT
        )
        if cpus > MOST_SLOTS or len(self.by_name) + len(names) > MOST_NODES:
            raise UsageError(f"{place}: the limit is {MOST_NODES:,} nodes, of {MOST_SLOTS:,} CPUs each")
        features = syntax.plain(given.get("features") or given.get("feature", ""), place)
        words = [f"{key}={count}" for key, count in counts.items()] + ([f"Features={features}"] if features else [])
        kinds = re.findall(r"(?:^|,)gpu\b([^,(]*)", given.get("gres", ""))
        gpus = sum(syntax.number(kind.rpartition(":")[2]) or 1 for kind in kinds)
        self.dropped |= dict.fromkeys(key for key in RESERVING if key.lower() in given)
        if given.get("state", "").upper().startswith(("DOWN", "DRAIN", "FAIL")):
            self.dropped["State"] = None
        node = SiteNode("", cpus, syntax.number(given.get("realmemory", "")) or 1, gpus, described=" ".join(words))
        self.by_name |= {name: node._replace(name=name) for name in names}
        for feature in filter(None, features.split(",")):
            self._features.setdefault(feature, []).extend(names)


def renamed(names: Iterable[str], new_names: Mapping[str, str]) -> str:
    """The nodes that the test cluster does not have are left out."""
    return str(hostlist.collect_hostlist([new_names[name] for name in names if name in new_names]))


def topology(path: Path, new_names: Mapping[str, str]) -> str:
    """Returns the tree of switches, without those that have none of the test cluster's nodes below them."""
    switches = {}
    for place, pairs in syntax.lines(path):
        given = {key.lower(): value for key, value in pairs}
        if "switchname" not in given:
            raise UsageError(f"{place}: should describe a switch, with SwitchName")
        nodes = renamed(_expanded(given.get("nodes", ""), place), new_names)
        switches[given["switchname"]] = nodes, _expanded(given.get("switches", ""), place)
    kept = {name: f"Nodes={nodes}" for name, (nodes, _) in switches.items() if nodes}
    numbers = {name: f"s{number}" for number, name in enumerate(switches, 1)}
    used = set(kept)
    while above := {name for name, (_, below) in switches.items() if used.intersection(below)} - used:
        used |= above
    for name in used - kept.keys():
        kept[name] = "Switches=" + ",".join(numbers[each] for each in switches[name][1] if each in used)
    return "".join(f"SwitchName={numbers[name]} {kept[name]}\n" for name in switches if name in kept)


def _expanded(names: str, place: str) -> list[str]:
    try:
        return list(hostlist.expand_hostlist(names.replace(" ", "")))
    except hostlist.BadHostlist as error:
        raise UsageError(f"{place}: {names!r:.80} is not a list of nodes: {error}") from None
