import re
from collections.abc import Mapping, Sequence

from ...base.errors import UsageError
from ...remote import spec
from ...scenarios.sizing import ADDED_NODE_CPUS, DEVICES_PER_NODE
from ..deployment import ClusterHost, ClusterSpec
from ..templating import render_beside
from . import fast_clock, syntax

MARKER_PLUGIN = "auth_munge.so"
SITE_FILES = "SITE_FILES"  # In a setting, this stands for the folder that --site-file ships to.
STOCK_ARRAY_SIZE = 1001
# Each timer has its stock value in seconds, and the values that Slurm accepts. It takes any other for the stock one.
TIMERS = {
    "bf_interval": (30, range(1, 10801)),
    "bf_resolution": (60, range(1, 3601)),
    "sched_interval": (60, range(2**31)),
}
# These times are given in minutes, and have these stock values. 0 turns one off.
OF_PRIORITY = {"PriorityDecayHalfLife": 7 * 1440, "PriorityMaxAge": 7 * 1440, "PriorityCalcPeriod": 5}
BACKFILL_WINDOW = "SchedulerParameters.bf_window"
IN_MINUTES = OF_PRIORITY | {BACKFILL_WINDOW: 1440, "PreemptExemptTime": 0, "OverTimeLimit": 0}
# These values turn a timer off, or make it fire at once.
NOT_LENGTHS = (("bf_interval", -1), ("sched_interval", -1), ("sched_interval", 0))
# Slurm's own timers would otherwise hide its speed.
TUNED = {
    "SchedulerParameters": "batch_sched_delay=0,sched_min_interval=20000,default_queue_depth=1000",
    "SlurmctldDebug": "error",
    "SlurmdDebug": "error",
}
OURS = TUNED | {
    "ClusterName": "sweeper",
    "ProctrackType": "proctrack/pgid",
    "TaskPlugin": "task/none",
    "MpiDefault": "none",
    "SelectType": "select/cons_tres",
    "SelectTypeParameters": "CR_CPU",
    "PriorityType": "priority/basic",
    "SlurmdParameters": "config_overrides",
    "ReturnToService": "2",
    "MailProg": "/bin/true",
    "DebugFlags": "NO_CONF_HASH",  # Each node's copy names its own directory or munged.
    "PartitionName": "main Nodes=ALL Default=YES MaxTime=INFINITE State=UP",
}
# Slurm plans jobs on a cloud node that is powered down, and never calls it. It shows one only with this PrivateData.
FOR_ADDED_NODES = {
    "SuspendProgram": "/bin/true",
    "ResumeProgram": "/bin/true",
    "SuspendTime": "86400",
    "PrivateData": "cloud",
}
SPELLINGS = {key.lower(): key for key in OURS}


def without(options: Mapping[str, str], chosen: Mapping[str, str]) -> dict[str, str]:
    replaced = {key.lower() for key in chosen}
    return {key: value for key, value in options.items() if key.lower() not in replaced}


def combined(layers: Sequence[Mapping[str, str]]) -> dict[str, str]:
    """Returns whole values. KEY.OPTION changes one option of the list that the layers below, or sweeper, have given."""
    whole: dict[str, str] = {}
    spellings = dict(SPELLINGS)
    for layer in layers:
        for given in sorted(layer, key=lambda key: "." in key):
            name, _, option = given.partition(".")
            kind, colon, partition = name.partition(":")  # Unlike a key, a partition's name has a case.
            key = spellings.setdefault(kind.lower(), kind) + colon + partition
            if option and key.lower() == "communicationparameters":
                raise UsageError(f"--set: {given}: sweeper's value of {key} depends on the hosts, so give all of it")
            if option and partition and not whole.get(key):
                raise UsageError(f"--set: {given}: no partition has the key {key}; --dry-run shows the keys")
            before = whole.get(key, OURS.get(key, ""))
            whole[key] = _with_option(key, before, option, layer[given]) if option else layer[given]
    return whole


def option_of(value: str, option: str) -> str | None:
    found = re.search(rf"(?:^|[, ]){re.escape(option)}=([^, ]*)", value, re.IGNORECASE)
    return found[1] if found else None


def timers(parameters: str) -> dict[str, int]:
    """Returns the seconds that Slurm would use with these SchedulerParameters. It ignores what follows the digits."""
    found = {}
    for name, (stock_s, accepted) in TIMERS.items():
        given = option_of(parameters, name)
        digits = re.match(r"[-+]?[0-9]{1,10}", given or "")
        seconds = stock_s if given is None else int(digits[0] if digits else 0)
        if (name, seconds) not in NOT_LENGTHS:
            found[f"SchedulerParameters.{name}"] = seconds if seconds in accepted else stock_s
    return found


def times_in_minutes(settings: Mapping[str, str]) -> dict[str, int]:
    """Returns the seconds that Slurm would use. Those of the multifactor plugin count only if it is in use."""
    given = {key.lower(): value for key, value in settings.items()}
    given[BACKFILL_WINDOW.lower()] = option_of(given.get("schedulerparameters", ""), "bf_window") or ""
    unused = OF_PRIORITY if "basic" in given.get("prioritytype", "basic") else {}
    found = {key: syntax.seconds(given.get(key.lower()) or str(stock)) for key, stock in IN_MINUTES.items()}
    return {key: seconds for key, seconds in found.items() if seconds and key not in unused}


def _with_option(key: str, whole: str, option: str, value: str) -> str:
    """true stands for an option that takes no value, and false or nothing removes one."""
    separator = " " if key.startswith("PartitionName") else ","
    options: dict[str, str] = {}
    for each in filter(None, whole.split(separator)):
        name = each.partition("=")[0].strip().lower()
        # Of an option that is given twice, Slurm takes the first in a list and the last in a partition's line.
        if separator == " " or name not in options:
            options[name] = each
    options[option.lower()] = {"": "", "false": "", "true": option}.get(value, f"{option}={value}")
    return separator.join(filter(None, options.values()))


def render(cluster: ClusterSpec, host: ClusterHost, restart: spec.Phase | None = None, clock_speed: float = 1) -> str:
    """Returns the config that the cluster starts with, or the one that its controller comes back with."""
    workload, settings = cluster.workload, cluster.settings
    if restart:
        for_nodes = FOR_ADDED_NODES if restart.added_nodes else {}
        settings = combined([settings, workload.path_settings[restart.name].get("slurm", {}), for_nodes])
    # MaxJobCount=N holds N-1 jobs, and a job older than MinJobAge is forgotten with its times.
    options = OURS | {
        "MaxJobCount": str(cluster.jobs + 1000),
        "MinJobAge": str(min(2**31 - 1, int(cluster.lifetime_s * clock_speed) + 86400)),
    }
    # These bind to whatever the host's name resolves to, so they are right only if that is its address.
    if all(each.address == each.machine.hostname_address for each in cluster.hosts):
        options["CommunicationParameters"] = "NoCtldInAddrAny,NoInAddrAny"
    kinds = {"dev": workload.uses_devices, "gpu": any(node.gpus for node in cluster.nodes)}
    options["GresTypes"] = ",".join(kind for kind, is_used in kinds.items() if is_used)
    if largest_array := max(each.array or 0 for each in workload.classes):
        options["MaxArraySize"] = str(max(STOCK_ARRAY_SIZE, largest_array))
    chosen = {key: value.replace("#", r"\#").replace(SITE_FILES, host.short_path) for key, value in settings.items()}
    if workload.uses_memory:
        options["SelectTypeParameters"] = "CR_CPU_Memory"
        if not any(key.lower().startswith("defmemper") for key in chosen):
            options["DefMemPerCPU"] = "1"  # A job that names no memory would otherwise take all of its node's.
    options = without(options, chosen) | chosen
    if clock_speed != 1:
        timeouts = fast_clock.timeouts(options, clock_speed)
        options = without(options, timeouts) | timeouts
        options["SchedulerParameters"] = with_time_to_compute(options["SchedulerParameters"], clock_speed)
    if any(":" in each.address for each in cluster.hosts):
        key = next((key for key in options if key.lower() == "communicationparameters"), "CommunicationParameters")
        options[key] = ",".join(filter(None, [options.get(key), "EnableIPv6"]))
    # A log's jobs name their memory, and its nodes must have no more than they had.
    names_memory = any("memory_mb" in each.varied for each in workload.classes)
    return render_beside(
        __file__,
        "slurm.conf.j2",
        host=host,
        cluster=cluster,
        plugins=cluster.layout.folder_of(MARKER_PLUGIN),
        devices=DEVICES_PER_NODE if workload.uses_devices else 0,
        default_mb=0 if names_memory else max(_largest(f"DefMemPer{per}", options) for per in ("CPU", "Node")),
        options=options,
        added_nodes=restart.added_nodes if restart else 0,
        added_cpus=ADDED_NODE_CPUS,
    )


def with_time_to_compute(parameters: str, clock_speed: float) -> str:
    """A fast clock would otherwise end a pass over a deep queue far sooner than the site's does."""
    interval_s = timers(parameters).get("SchedulerParameters.bf_interval", 1)
    for name, (stock, most) in fast_clock.BUDGETS.items():
        given = syntax.number(option_of(parameters, name) or "") or stock or interval_s
        parameters = _with_option("SchedulerParameters", parameters, name, str(min(most, int(given * clock_speed))))
    return parameters


def _largest(option: str, options: Mapping[str, str]) -> int:
    """A node needs the largest of the cluster's and the partitions' values for each CPU, or some would idle."""
    values = (option_of(f"{key}={value}", option) or "" for key, value in options.items())
    return max(map(syntax.number, values), default=0)
