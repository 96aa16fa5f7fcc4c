import re
from collections.abc import Mapping, Sequence

from ...base.errors import UsageError
from ...scenarios.sizing import DEVICES_PER_NODE
from ..deployment import ClusterHost, ClusterSpec
from ..templating import render_beside
from . import syntax

MARKER_PLUGIN = "auth_munge.so"
STOCK_ARRAY_SIZE = 1001
# Each timer has its stock value in seconds, and the values that Slurm accepts. It takes any other for the stock one.
TIMERS = {
    "bf_interval": (30, range(1, 10801)),
    "bf_resolution": (60, range(1, 3601)),
    "sched_interval": (60, range(2**31)),
}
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


def render(cluster: ClusterSpec, host: ClusterHost) -> str:
    workload = cluster.workload
    # MaxJobCount=N holds N-1 jobs, and a job older than MinJobAge is forgotten with its times.
    options = OURS | {"MaxJobCount": str(cluster.jobs + 1000), "MinJobAge": str(int(cluster.lifetime_s) + 86400)}
    # These bind to whatever the host's name resolves to, so they are right only if that is its address.
    if all(each.address == each.machine.hostname_address for each in cluster.hosts):
        options["CommunicationParameters"] = "NoCtldInAddrAny,NoInAddrAny"
    if workload.uses_devices:
        options["GresTypes"] = "dev"
    if largest_array := max(each.array or 0 for each in workload.classes):
        options["MaxArraySize"] = str(max(STOCK_ARRAY_SIZE, largest_array))
    chosen = {key: value.replace("#", r"\#") for key, value in cluster.settings.items()}
    if workload.uses_memory:
        options["SelectTypeParameters"] = "CR_CPU_Memory"
        if not any(key.lower().startswith("defmemper") for key in chosen):
            options["DefMemPerCPU"] = "1"  # A job that names no memory would otherwise take all of its node's.
    options = without(options, chosen) | chosen
    if any(":" in each.address for each in cluster.hosts):
        key = next((key for key in options if key.lower() == "communicationparameters"), "CommunicationParameters")
        options[key] = ",".join(filter(None, [options.get(key), "EnableIPv6"]))
    return render_beside(
        __file__,
        "slurm.conf.j2",
        host=host,
        cluster=cluster,
        plugins=cluster.layout.folder_of(MARKER_PLUGIN),
        devices=DEVICES_PER_NODE if workload.uses_devices else 0,
        default_mb=max(_largest(f"DefMemPer{per}", options) for per in ("CPU", "Node")),
        options=options,
    )


def _largest(option: str, options: Mapping[str, str]) -> int:
    """A node needs the largest of the cluster's and the partitions' values for each CPU, or some would idle."""
    values = (option_of(f"{key}={value}", option) or "" for key, value in options.items())
    return max(map(syntax.number, values), default=0)
