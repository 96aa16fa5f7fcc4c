"""A site's own slurm.conf, less all that belongs to the real site.

Only keys that are known to be harmless are kept, so that no key, however new, can name a real host or program.
"""

import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path, PurePosixPath

from ...base.errors import UsageError
from ...base.textfile import read_text
from ...scenarios.machines import DEFAULT_PARTITION
from ..abilities import Site, SiteConfig, SiteSurvey
from . import nodes, partitions, syntax
from .config import SITE_FILES
from .partitions import Partition

KEPT = (
    "SchedulerType SchedulerParameters SchedulerTimeSlice SelectType SelectTypeParameters DependencyParameters "
    "PriorityType PriorityCalcPeriod PriorityDecayHalfLife PriorityFavorSmall PriorityFlags PriorityMaxAge "
    "PriorityUsageResetPeriod PriorityWeightJobSize PriorityWeightPartition "
    "PreemptType PreemptMode PreemptExemptTime PreemptParameters "
    "DefMemPerCPU DefMemPerNode MaxMemPerCPU MaxMemPerNode EnforcePartLimits OverTimeLimit JobRequeue "
    "MaxArraySize MaxStepCount MaxTasksPerNode MaxBatchRequeue "
    "BatchStartTimeout CompleteWait EpilogMsgTime KillWait MessageTimeout TCPTimeout TreeWidth SlurmctldParameters"
)
KEPT_WITH_ACCOUNTING = (
    "AccountingStorageEnforce PriorityWeightFairshare PriorityWeightQOS PriorityWeightAssoc PriorityWeightTRES "
    "PriorityWeightAge FairShareDampeningFactor"
)
# Each of these names a program, and is kept if the user has named a file like it.
PROGRAMS = "Prolog Epilog PrologSlurmctld EpilogSlurmctld TaskProlog TaskEpilog"
# The cluster has no wckeys, and a trial waits for its jobs' records. So these options keep only what else they imply.
ENFORCED = {"all": "associations,limits,qos,safe", "wckeys": "associations", "nojobs": ""}
NO_SITE = Site()
LUA, TOPOLOGY = "job_submit.lua", "topology.conf"
KNOWN_TRES = re.compile(r"(cpu|mem|node|billing|gres/gpu)=[\w.]+", re.IGNORECASE)
KEPT_OF_CONTROLLER = re.compile(r"(rl_|conmgr_|enable_rpc_queue)\w*(=\d+)?", re.IGNORECASE | re.ASCII)
# sweeper has values of its own for these.
REPLACED = re.compile(
    r"ClusterName|Control(Machine|Addr)|Slurmctld(Host|Addr)|Slurm(ctl)?d(Port|PidFile|LogFile|Debug)|Slurmd?User|"
    r"SlurmdSpoolDir|SlurmdParameters|StateSaveLocation|PluginDir|Auth(Type|Info)|CredType|NodeName|ProctrackType|"
    r"TaskPlugin|MpiDefault|MailProg|ReturnToService|MaxJobCount|MinJobAge|DebugFlags",
    re.IGNORECASE,
)
# These keys name the site's own hosts, files and accounts, or choose what it logs.
PLUMBING = re.compile(
    r"ClusterName|Control(Machine|Addr)|Backup\w+|Slurmctld(Host|Addr)|Slurm(ctl)?d(Port|PidFile|LogFile|Debug|Timeout)|"
    r"Slurmd?User|SlurmdSpoolDir|StateSaveLocation|PluginDir|Auth\w+|CredType|MpiDefault|Mail\w+|ReturnToService|"
    r"DebugFlags|LogTimeFormat|AccountingStorage(Backup)?(Host|Port|Pass|User)",
    re.IGNORECASE,
)
# The rest of a line describes the thing that one of these keys names.
DESCRIBED = ("partitionname", "nodename", "downnodes", "nodeset", "frontendname", "poweraction")


class _Sorted:
    """A config's lines are sorted into the settings that are kept, nodes, partitions, and the other keys."""

    def __init__(self, path: Path, has_accounting: bool) -> None:
        spellings = {key.lower(): key for key in f"{KEPT} {KEPT_WITH_ACCOUNTING if has_accounting else ''}".split()}
        # Where the site leaves these to Slurm, so must sweeper: a new default is one thing that an upgrade can change.
        self.settings = dict.fromkeys(("SchedulerParameters", "SelectType", "SelectTypeParameters", "PriorityType"), "")
        self.left_out: dict[str, str] = {}
        self.node_lines: list[syntax.Line] = []
        partition_lines = []
        for place, pairs in syntax.lines(path):
            for at, (key, value) in enumerate(pairs):
                if key.lower() in spellings:
                    self.settings[spellings[key.lower()]] = syntax.plain(value, place)
                elif key.lower() == "partitionname":
                    partition_lines.append(syntax.Line(place, pairs[at:]))
                else:
                    self.left_out[key] = value
                if key.lower() in ("nodename", "nodeset"):
                    self.node_lines.append(syntax.Line(place, pairs[at:]))
                if key.lower() in DESCRIBED:
                    break
        if not (self.left_out or partition_lines or any(self.settings.values())):
            raise UsageError(f"{path}: there is no setting in it")
        self.partitions = partitions.read(partition_lines)

    def value(self, key: str) -> str:
        return next((value for name, value in self.left_out.items() if name.lower() == key.lower()), "")

    def honour(self, *keys: str) -> None:
        self.left_out = {
            name: value for name, value in self.left_out.items() if name.lower() not in map(str.lower, keys)
        }

    def default(self, asked: str | None, path: Path) -> Partition | None:
        marked = next((each for each in reversed(self.partitions) if each.is_default), None)
        return marked or (partitions.stand_in_for_default(self.partitions, asked, path) if self.partitions else None)


def survey(path: Path, asked_partition: str | None, with_nodes: bool) -> SiteSurvey:
    config = _Sorted(path, False)
    default, described = config.default(asked_partition, path), nodes.SiteNodes(config.node_lines if with_nodes else [])
    memberships: dict[str, set[str]] = defaultdict(set)
    for partition in config.partitions if described.by_name else []:
        for name in described.named(partition.nodes, partition.place):
            memberships[name] |= {partition.name, DEFAULT_PARTITION} if partition is default else {partition.name}
    found = [
        node._replace(partitions=frozenset(memberships[name]))
        for name, node in described.by_name.items()
        if name in memberships
    ]
    is_linear = "linear" in config.settings["SelectType"]
    whole = [
        each for each in config.partitions if is_linear or each.options.get("OverSubscribe", "").upper() == "EXCLUSIVE"
    ]
    is_by_default = default in whole if default else is_linear
    return SiteSurvey(
        found if config.partitions else list(described.by_name.values()),
        [each.name for each in config.partitions],
        uses_accounting="slurmdbd" in config.value("AccountingStorageType").lower(),
        with_whole_nodes=[each.name for each in whole] + ([DEFAULT_PARTITION] if is_by_default else []),
        switches=read_text(path.with_name(TOPOLOGY)) if with_nodes and has_switches(path) else "",
        longest_s={
            name: seconds
            for each in config.partitions
            if (seconds := syntax.seconds(each.options.get("MaxTime", "")))
            for name in ([each.name, DEFAULT_PARTITION] if each is default else [each.name])
        },
    )


def has_switches(path: Path) -> bool:
    return "tree" in _Sorted(path, False).value("TopologyPlugin").lower() and path.with_name(TOPOLOGY).is_file()


def qos_of_partitions(path: Path) -> set[str]:
    return {each.options["QOS"].lower() for each in _Sorted(path, False).partitions if "QOS" in each.options}


def read(
    path: Path, asked_partition: str | None = None, site: Site = NO_SITE, new_names: Mapping[str, str] = {}
) -> SiteConfig:
    """`new_names` has the test cluster's name for each of the site's nodes that it has."""
    config = _Sorted(path, site.has_accounting)
    settings, found = config.settings, config.partitions
    _keep_the_named_programs(config, site.files)
    dropped = _keep_accounting(config) if site.has_accounting else _drop_accounting(settings, found)
    described = nodes.SiteNodes(config.node_lines if new_names else [])
    if new_names:
        config.honour("NodeName", "NodeSet", "GresTypes")
        dropped += [f"NodeName.{key}" for key in described.dropped]
        if has_switches(site.configs[0]) and "tree" in config.value("TopologyPlugin").lower():
            settings["TopologyPlugin"] = "topology/tree"
            config.honour("TopologyPlugin")
    replaced = [key for key in config.left_out if REPLACED.fullmatch(key)]
    dropped = [key for key in config.left_out if not REPLACED.fullmatch(key)] + dropped
    dropped += _drop_controller_options(settings) + _drop_overruled_memory(settings)
    for partition in found:
        dropped += [f"PartitionName.{key}" for key in partition.dropped + _drop_overruled_memory(partition.options)]
    replaced += _replace_whole_node_memory(settings, found)
    if default := config.default(asked_partition, path):
        replaced += [] if new_names else ["the partitions' Nodes"]
        if not default.is_default:
            replaced.append(f"the lack of a default partition (it is now {default.name})")
        for each in found:
            own = nodes.renamed(described.named(each.nodes, each.place), new_names) if new_names else "ALL"
            settings.update([each.setting(each is default, own)])
    return SiteConfig(settings, replaced, dropped, list(filter(PLUMBING.fullmatch, config.left_out)))


def _keep_the_named_programs(config: _Sorted, files: Mapping[str, str]) -> None:
    for key in PROGRAMS.split():
        if (name := PurePosixPath(config.value(key)).name) in files:
            config.settings[key] = f"{SITE_FILES}/{name}"
            config.honour(key)
    plugins = config.value("JobSubmitPlugins").replace("job_submit/", "").split(",")
    if LUA in files and "lua" in plugins:
        config.settings["JobSubmitPlugins"] = "lua"
        config.honour(*(["JobSubmitPlugins"] if plugins == ["lua"] else []))


def _keep_accounting(config: _Sorted) -> list[str]:
    """Slurm refuses a weight for a resource that the cluster does not have."""
    enforced = config.settings.get("AccountingStorageEnforce", "").lower().split(",")
    config.settings["AccountingStorageEnforce"] = ",".join(
        filter(None, (ENFORCED.get(each, each) for each in enforced))
    )
    config.honour("AccountingStorageType", "AccountingStorageTRES")
    dropped = [f"AccountingStorageEnforce.{each.replace('all', 'wckeys')}" for each in enforced if each in ENFORCED]
    for options, key in [
        (config.settings, "PriorityWeightTRES"),
        *((each.options, "TRESBillingWeights") for each in config.partitions),
    ]:
        weights = list(filter(None, options.pop(key, "").split(",")))
        dropped += [f"{key}.{each.partition('=')[0]}" for each in weights if not KNOWN_TRES.fullmatch(each)]
        if kept := ",".join(filter(KNOWN_TRES.fullmatch, weights)):
            options[key] = kept
    return dropped


def _drop_accounting(settings: dict[str, str], found: list[Partition]) -> list[str]:
    dropped = [
        f"PartitionName.{key}" for each in found for key in partitions.NEED_ACCOUNTING if each.options.pop(key, None)
    ]
    return _drop_preemption_by_qos(settings, found) + dropped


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
    return [f"the default memory of a job{where} (a whole node's)"]
