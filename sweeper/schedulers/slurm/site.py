"""A site's own slurm.conf, less all that belongs to the real site.

Only keys that are known to be harmless are kept, so that no key, however new, can name a real host or program.
"""

import glob
import re
import shlex
from collections.abc import Iterator
from pathlib import Path

from ...base.errors import UsageError
from ...base.textfile import read_text
from ..base import SiteConfig

MOST_INCLUDES = 1000
KEPT = (
    "SchedulerType SchedulerParameters SchedulerTimeSlice SelectType SelectTypeParameters DependencyParameters "
    "PriorityType PriorityCalcPeriod PriorityDecayHalfLife PriorityFavorSmall PriorityFlags PriorityMaxAge "
    "PriorityWeightAge PriorityWeightJobSize PriorityWeightPartition "
    "PreemptType PreemptMode PreemptExemptTime PreemptParameters "
    "DefMemPerCPU DefMemPerNode MaxMemPerCPU MaxMemPerNode EnforcePartLimits OverTimeLimit JobRequeue "
    "MaxArraySize MaxStepCount MaxTasksPerNode MaxBatchRequeue "
    "BatchStartTimeout CompleteWait EpilogMsgTime KillWait MessageTimeout TCPTimeout TreeWidth SlurmctldParameters"
)
KEPT_OF_PARTITIONS = (
    "DefaultTime MaxTime OverTimeLimit GraceTime PriorityTier PriorityJobFactor PreemptMode OverSubscribe LLN "
    "ExclusiveUser SelectTypeParameters DefMemPerCPU DefMemPerNode MaxMemPerCPU MaxMemPerNode"
)
KEPT_OF_CONTROLLER = re.compile(r"(rl_|conmgr_|enable_rpc_queue)\w*(=\d+)?")
# sweeper has values of its own for these.
REPLACED = re.compile(
    r"ClusterName|Control(Machine|Addr)|Slurmctld(Host|Addr)|Slurm(ctl)?d(Port|PidFile|LogFile|Debug)|Slurmd?User|"
    r"SlurmdSpoolDir|SlurmdParameters|StateSaveLocation|PluginDir|Auth(Type|Info)|CredType|NodeName|ProctrackType|"
    r"TaskPlugin|MpiDefault|MailProg|ReturnToService|MaxJobCount|MinJobAge|DebugFlags",
    re.IGNORECASE,
)
PLAIN_VALUE = re.compile(r"[\w,=:./+-]*", re.ASCII)


def read(path: Path) -> SiteConfig:
    spellings = {key.lower(): key for key in KEPT.split()}
    # Where the site leaves these to Slurm, so must sweeper: a new default is one thing that an upgrade can change.
    settings = dict.fromkeys(("SchedulerParameters", "SelectType", "SelectTypeParameters", "PriorityType"), "")
    left_out, partitions = [], []
    for place, pairs in _Reader(path).lines(path):
        first = pairs[0][0].lower()
        if first == "partitionname":
            partitions.append((place, pairs))
        # The other keys of such a line describe the thing that it names.
        elif first in ("nodename", "downnodes", "nodeset", "frontendname"):
            left_out.append(pairs[0][0])
        else:
            for key, value in pairs:
                if key.lower() in spellings:
                    settings[spellings[key.lower()]] = _plain(value, place)
                else:
                    left_out.append(key)
    if not (left_out or partitions or any(settings.values())):
        raise UsageError(f"{path}: there is no setting in it")
    left_out += _drop_what_needs_the_site(settings)
    settings |= _partitions(partitions, left_out, may_preempt="PreemptType" in settings)
    packing = settings["SelectTypeParameters"].lower()
    replaced_default = not any(key.startswith("DefMemPer") for key in settings) and (not packing or "memory" in packing)
    if replaced_default:  # A site's users name their memory. Here a job would take all of its node's.
        settings["DefMemPerCPU"] = "1"
    replaced = [key for key in left_out if REPLACED.fullmatch(key)] + ["the partitions' Nodes"] * bool(partitions)
    replaced += ["the default memory of a job, which was a whole node's"] * replaced_default
    return SiteConfig(settings, replaced, [key for key in left_out if not REPLACED.fullmatch(key)])


class _Reader:
    def __init__(self, main: Path) -> None:
        self._main, self._cluster = main, "*"
        self._begun: list[Path] = []

    def lines(self, path: Path) -> Iterator[tuple[str, list[tuple[str, str]]]]:
        """Each line's place and pairs, with those of the files that it includes."""
        if len(self._begun) > MOST_INCLUDES or self._begun.count(path.resolve()) > 10:
            raise UsageError(f"{path}: it is included again and again")
        self._begun.append(path.resolve())
        carried = ""
        for number, line in enumerate([*read_text(path).split("\n"), ""], 1):
            line, place = carried + re.split(r"(?<!\\)#", line)[0].rstrip(), f"{path}:{number}"
            carried = line[:-1] if line.endswith("\\") else ""
            if carried or not line.strip():
                continue
            if found := re.fullmatch(r"\s*include\s+(.+)", line, re.IGNORECASE):
                for each in self._included(found[1].strip('"'), place):
                    yield from self.lines(each)
                continue
            pairs = _pairs(line, place)
            self._cluster = next((value.lower() for key, value in pairs if key.lower() == "clustername"), self._cluster)
            yield place, pairs

    def _included(self, name: str, place: str) -> list[Path]:
        """The main file's folder may be a copy of the site's, so the end of an absolute path is tried there first."""
        folder, wanted = self._main.parent, Path(name.replace("%c", self._cluster))
        ends = [Path(*wanted.parts[at:]) for at in range(1, len(wanted.parts))] if wanted.is_absolute() else []
        for pattern in (*ends, wanted):
            found = [folder / each for each in sorted(glob.glob(str(pattern), root_dir=folder))]
            if found and (pattern == wanted or self._main not in found):
                return found
        raise UsageError(f"{place}: cannot find {name}, which it includes; copy that file into {folder}")


def _pairs(line: str, place: str) -> list[tuple[str, str]]:
    try:
        words = shlex.split(" ".join(line.split()).replace(" =", "=").replace("= ", "=").replace("'", r"\'"))
    except ValueError:
        words = [""]
    if not all(re.match(r"\w+[-+*/]?=", word) for word in words):
        raise UsageError(f"{place}: should be KEY=VALUE pairs, as in slurm.conf, and is {line.strip()!r:.80}")
    return [(key, value) for key, _, value in (word.partition("=") for word in words)]


def _plain(value: str, place: str) -> str:
    if not PLAIN_VALUE.fullmatch(value):
        raise UsageError(f"{place}: {value!r:.80} is not a value that this key can have")
    return value


def _drop_what_needs_the_site(settings: dict[str, str]) -> list[str]:
    dropped = []
    if settings.get("PreemptType", "").lower() != "preempt/partition_prio":  # The others go by accounting's QOS.
        dropped += [key for key in settings if key.startswith("Preempt")]
    for key in dropped:
        del settings[key]
    options = list(filter(None, settings.pop("SlurmctldParameters", "").split(",")))
    if kept := [each for each in options if KEPT_OF_CONTROLLER.fullmatch(each)]:
        settings["SlurmctldParameters"] = ",".join(kept)
    return dropped + [f"SlurmctldParameters.{each.partition('=')[0]}" for each in options if each not in kept]


def _partitions(
    lines: list[tuple[str, list[tuple[str, str]]]], left_out: list[str], may_preempt: bool
) -> dict[str, str]:
    """Each spans all of the nodes. The default one takes the place of sweeper's."""
    spellings = {key.lower(): key for key in KEPT_OF_PARTITIONS.split() if may_preempt or key != "PreemptMode"}
    found: dict[str, dict[str, str]] = {}
    shared: dict[str, str] = {}
    default = None
    for place, ((_, name), *pairs) in lines:
        options = shared if name.upper() == "DEFAULT" else found.setdefault(_plain(name, place), dict(shared))
        for key, value in pairs:
            if key.lower() in spellings:
                options[spellings[key.lower()]] = _plain(value, place)
            elif key.lower() == "default":
                default = name if value.upper() == "YES" and name in found else default
            elif key.lower() != "nodes":
                left_out.append(f"PartitionName.{key}")
    settings = {}
    for name, options in found.items():
        is_default = name == (default or next(iter(found)))
        words = [name, "Nodes=ALL", *["Default=YES"] * is_default, *(f"{key}={each}" for key, each in options.items())]
        settings["PartitionName" if is_default else f"PartitionName:{name.replace('.', '_')}"] = " ".join(words)
    return settings
