"""A site's partitions get the values that Slurm would give them, under keys that every release knows."""

from dataclasses import dataclass
from pathlib import Path

from ...base.errors import UsageError
from . import syntax

KEPT = (
    "DefaultTime MaxTime OverTimeLimit GraceTime PriorityTier PriorityJobFactor PreemptMode OverSubscribe LLN "
    "ExclusiveUser SelectTypeParameters DefMemPerCPU DefMemPerNode MaxMemPerCPU MaxMemPerNode QOS TRESBillingWeights"
)
NEED_ACCOUNTING = ("QOS", "TRESBillingWeights")
SPELLINGS = {key.lower(): key for key in KEPT.split()}
# The meaning of these is carried over, though their text is not.
TRANSLATED = ("nodes", "default", "priority", "shared", "exclusive")
# Slurm ignores these in a PartitionName=DEFAULT line.
NOT_INHERITED = ("exclusiveuser", "exclusivetopo", "selecttypeparameters")


@dataclass
class Partition:
    name: str
    options: dict[str, str]
    dropped: list[str]
    is_default: bool
    is_open: bool  # It is up, and not hidden.
    nodes: str
    place: str

    def setting(self, is_default: bool, nodes: str = "ALL") -> tuple[str, str]:
        """The default partition takes the place of sweeper's."""
        words = [f"Nodes={nodes}"] if nodes else []
        words += ["Default=YES"] if is_default else []
        words += [f"{key}={value}" for key, value in self.options.items()]
        return "PartitionName" if is_default else key_of(self.name), " ".join([self.name, *words])


def key_of(name: str) -> str:
    """In a key a dot would begin the name of an option, so a colon stands for it."""
    return "PartitionName:" + name.replace(":", "%3A").replace(".", ":")


def read(lines: list[syntax.Line]) -> list[Partition]:
    found: dict[str, Partition] = {}
    inherited: list[tuple[str, str]] = []
    for place, ((_, name), *pairs) in lines:
        if name.upper() == "DEFAULT":
            inherited += [(key, value) for key, value in pairs if key.lower() not in NOT_INHERITED]
        elif not name:
            raise UsageError(f"{place}: the partition has no name")
        elif name in found:
            raise UsageError(f"{place}: the partition {name} is defined twice, which Slurm refuses too")
        else:
            found[name] = _partition(syntax.plain(name, place), inherited + pairs, place)
    return list(found.values())


def stand_in_for_default(partitions: list[Partition], asked: str | None, path: Path) -> Partition:
    """Slurm refuses a job that names no partition if none is the default, so the choice must be beyond doubt."""
    if asked:
        candidates = [each for each in partitions if each.name == asked.partition(",")[0]]
    else:
        candidates = [each for each in partitions if each.is_open]
    if len(candidates) == 1:
        return candidates[0]
    names = ", ".join(each.name for each in partitions)
    raise UsageError(f"{path}: it has no default partition; say with --partition which of these gets the jobs: {names}")


def _partition(name: str, pairs: list[tuple[str, str]], place: str) -> Partition:
    given = {key.lower(): value for key, value in pairs if value}
    is_hidden = syntax.boolean(given.get("hidden", "no"), place)
    current = _with_current_keys(given, place)
    return Partition(
        name,
        options={SPELLINGS[key]: syntax.plain(value, place) for key, value in current.items() if key in SPELLINGS},
        dropped=[key for key, _ in pairs if key.lower() not in (*SPELLINGS, *TRANSLATED)],
        is_default=syntax.boolean(given.get("default", "no"), place),
        is_open=given.get("state", "up").lower().startswith("up") and not is_hidden,
        nodes=given.get("nodes", ""),
        place=place,
    )


def _with_current_keys(given: dict[str, str], place: str) -> dict[str, str]:
    """The older Priority beats the two keys that replaced it, the older Shared yields, and 26.05's Exclusive wins."""
    options = dict(given)
    if "priority" in given:
        options["prioritytier"] = options["priorityjobfactor"] = given["priority"]
    if "shared" in given:
        options.setdefault("oversubscribe", given["shared"])
    if "exclusive" not in given:
        if syntax.boolean(given.get("exclusivetopo", "no"), place):
            options.pop("exclusiveuser", None)
            options.setdefault("oversubscribe", "EXCLUSIVE")
        return options
    options.pop("exclusiveuser", None)
    match given["exclusive"].upper():
        case "NODE" | "TOPO":
            options["oversubscribe"] = "EXCLUSIVE"
        case "USER":
            options["exclusiveuser"] = "YES"
        case "NO" | "NONE":
            if options.get("oversubscribe", "").upper() == "EXCLUSIVE":
                del options["oversubscribe"]
        case other:
            raise UsageError(f"{place}: Exclusive is {other!r:.80}, and should be NO, NODE, USER or TOPO")
    return options
