"""What a running slurmctld has in force, as opposed to what its slurm.conf says."""

import re
from collections.abc import Iterator

from ..abilities import Running

COMMANDS = (["scontrol", "show", "config"], ["scontrol", "--all", "--oneliner", "show", "partition"])
# scontrol does not show these under their own names, so they are taken as given.
NEVER_SHOWN = re.compile(r"def(cpu|mem)pergpu|nodeset|downnodes|.*pass")
# scontrol shows these, and the priority plugin then ignores them.
NEED_ACCOUNTING = ("priorityweightage", "priorityweightfairshare")
ACCOUNTING = "accounting_storage/slurmdbd"


def without_effect(key: str, one: Running, other: Running) -> Iterator[str]:
    """Yields the reasons why the two sides' different values of this key make no difference."""
    name = key.lower().partition(":")[0]
    if name.endswith(("parameters", "params")):
        for side, opposite in ((one, other), (other, one)):
            for option in sorted(_options(side, key) - _options(opposite, key)):
                if not side.layout.mentions(word := option.partition("=")[0]):
                    yield f"the build of {side.label} has no option {word}"
    first, second = _shown(one), _shown(other)
    if name in NEED_ACCOUNTING and first.get("accountingstoragetype") != ACCOUNTING:
        yield "Slurm ignores it without accounting"
    elif name.startswith("priority") and name not in first and name not in second:
        yield f"Slurm ignores it with PriorityType={first.get('prioritytype')}"
    elif first.get(name) == second.get(name) and not NEVER_SHOWN.fullmatch(name):
        has_a_value = name in first and name != "partitionname"
        yield f"both controllers have {first[name]}" if has_a_value else "both controllers show the same"


def _options(side: Running, key: str) -> set[str]:
    return {each.strip() for each in side.settings.get(key, "").split(",")} - {""}


def _shown(side: Running) -> dict[str, str]:
    config, partitions = side.answers
    found = {key.lower(): value.strip() for key, value in re.findall(r"^(\w+) *=(.*)", config, re.MULTILINE)}
    return found | {"partitionname": partitions}
