"""A site's own slurm.conf, less all that belongs to the real site.

Only keys that are known to be harmless are kept, so that no key, however new, can name a real host or program.
"""

import re
from pathlib import Path

from ...base.errors import UsageError
from ..abilities import SiteConfig
from . import partitions, syntax
from .partitions import Partition

KEPT = (
    "SchedulerType SchedulerParameters SchedulerTimeSlice SelectType SelectTypeParameters DependencyParameters "
    "PriorityType PriorityCalcPeriod PriorityDecayHalfLife PriorityFavorSmall PriorityFlags PriorityMaxAge "
    "PriorityUsageResetPeriod PriorityWeightAge PriorityWeightJobSize PriorityWeightPartition "
    "PreemptType PreemptMode PreemptExemptTime PreemptParameters "
    "DefMemPerCPU DefMemPerNode MaxMemPerCPU MaxMemPerNode EnforcePartLimits OverTimeLimit JobRequeue "
    "MaxArraySize MaxStepCount MaxTasksPerNode MaxBatchRequeue "
    "BatchStartTimeout CompleteWait EpilogMsgTime KillWait MessageTimeout TCPTimeout TreeWidth SlurmctldParameters"
)
KEPT_OF_CONTROLLER = re.compile(r"(rl_|conmgr_|enable_rpc_queue)\w*(=\d+)?", re.IGNORECASE | re.ASCII)
# sweeper has values of its own for these.
REPLACED = re.compile(
    r"ClusterName|Control(Machine|Addr)|Slurmctld(Host|Addr)|Slurm(ctl)?d(Port|PidFile|LogFile|Debug)|Slurmd?User|"
    r"SlurmdSpoolDir|SlurmdParameters|StateSaveLocation|PluginDir|Auth(Type|Info)|CredType|NodeName|ProctrackType|"
    r"TaskPlugin|MpiDefault|MailProg|ReturnToService|MaxJobCount|MinJobAge|DebugFlags",
    re.IGNORECASE,
)
# The rest of a line describes the thing that one of these keys names.
DESCRIBED = ("partitionname", "nodename", "downnodes", "nodeset", "frontendname", "poweraction")


def read(path: Path, asked_partition: str | None = None) -> SiteConfig:
    settings, partition_lines, left_out = _sorted_out(path)
    if not (left_out or partition_lines or any(settings.values())):
        raise UsageError(f"{path}: there is no setting in it")
    replaced = [key for key in left_out if REPLACED.fullmatch(key)]
    dropped = [key for key in left_out if not REPLACED.fullmatch(key)]
    found = partitions.read(partition_lines)
    dropped += _drop_preemption_by_qos(settings, found) + _drop_controller_options(settings)
    dropped += _drop_overruled_memory(settings)
    for partition in found:
        dropped += [f"PartitionName.{key}" for key in partition.dropped + _drop_overruled_memory(partition.options)]
    replaced += _replace_whole_node_memory(settings, found)
    if found:
        replaced.append("the partitions' Nodes")
        default = next((each for each in reversed(found) if each.is_default), None)
        if not default:
            default = partitions.stand_in_for_default(found, asked_partition, path)
            replaced.append(f"the lack of a default partition (it is now {default.name})")
        settings |= dict(each.setting(each is default) for each in found)
    return SiteConfig(settings, replaced, dropped)


def _sorted_out(path: Path) -> tuple[dict[str, str], list[syntax.Line], list[str]]:
    """Returns the settings that are kept, the partitions' lines, and the other keys."""
    spellings = {key.lower(): key for key in KEPT.split()}
    # Where the site leaves these to Slurm, so must sweeper: a new default is one thing that an upgrade can change.
    settings = dict.fromkeys(("SchedulerParameters", "SelectType", "SelectTypeParameters", "PriorityType"), "")
    partition_lines, left_out = [], []
    for place, pairs in syntax.lines(path):
        for at, (key, value) in enumerate(pairs):
            if key.lower() in spellings:
                settings[spellings[key.lower()]] = syntax.plain(value, place)
            elif key.lower() == "partitionname":
                partition_lines.append(syntax.Line(place, pairs[at:]))
            else:
                left_out.append(key)
            if key.lower() in DESCRIBED:
                break
    return settings, partition_lines, left_out


def _drop_preemption_by_qos(settings: dict[str, str], found: list[Partition]) -> list[str]:
    """A QOS needs accounting. Gang scheduling does not, and it stays, since OverSubscribe=FORCE relies on it."""
    if settings.get("PreemptType", "").lower().removeprefix("preempt/") in ("", "none", "partition_prio"):
        return []
    modes = settings.get("PreemptMode", "").upper().split(",")
    dropped = [key for key in settings if key.startswith("Preempt")]
    for key in dropped:
        del settings[key]
    if "GANG" in modes:
        settings["PreemptMode"] = "GANG"
        dropped[dropped.index("PreemptMode")] = "all of PreemptMode but GANG"
    for partition in found:
        if partition.options.pop("PreemptMode", None):
            dropped.append("PartitionName.PreemptMode")
    return dropped


def _drop_controller_options(settings: dict[str, str]) -> list[str]:
    options = list(filter(None, settings.pop("SlurmctldParameters", "").split(",")))
    if kept := [each for each in options if KEPT_OF_CONTROLLER.fullmatch(each)]:
        settings["SlurmctldParameters"] = ",".join(kept)
    return [f"SlurmctldParameters.{each.partition('=')[0]}" for each in options if each not in kept]


def _drop_overruled_memory(options: dict[str, str]) -> list[str]:
    """Slurm ignores a figure for each CPU beside one for each node, whichever comes first."""
    dropped = []
    for kind in ("Def", "Max"):
        if options.get(f"{kind}MemPerNode") and options.pop(f"{kind}MemPerCPU", None):
            dropped.append(f"{kind}MemPerCPU")
    return dropped


def _replace_whole_node_memory(settings: dict[str, str], found: list[Partition]) -> list[str]:
    """A site's users name their memory. sweeper's jobs do not, so with no default each would take all of its node's."""

    def takes_whole_node(options: dict[str, str]) -> bool:
        packing = options.get("SelectTypeParameters") or settings["SelectTypeParameters"]
        counts_memory = "memory" in packing.lower() if packing else "linear" not in settings["SelectType"]
        defaults = [each.get(key, "") for each in (options, settings) for key in ("DefMemPerCPU", "DefMemPerNode")]
        return counts_memory and not any(map(syntax.number, defaults))

    lacking = [each.name for each in found if takes_whole_node(each.options)]
    if not lacking and (found or not takes_whole_node({})):
        return []
    settings.pop("DefMemPerNode", None)
    settings["DefMemPerCPU"] = "1"
    where = f" in {' and '.join(lacking)}" if len(lacking) < len(found) else ""
    return [f"the default memory of a job{where}, which was a whole node's"]
