import re
from collections.abc import Iterator

from ..abilities import NoEffect, Running
from . import config

COMMANDS = (["scontrol", "show", "config"], ["scontrol", "--all", "--oneliner", "show", "partition"])
# scontrol does not show these under their own names, so they are taken as given.
NEVER_SHOWN = re.compile(r"def(cpu|mem)pergpu|nodeset|downnodes|.*pass")
# scontrol shows these, and the priority plugin then ignores them.
NEED_ACCOUNTING = ("priorityweightage", "priorityweightfairshare", "priorityweightqos", "priorityweightassoc")
ACCOUNTING = "accounting_storage/slurmdbd"


def without_effect(key: str, one: Running, other: Running) -> Iterator[NoEffect]:
    """Yields the reasons why the two sides' different values of this key make no difference."""
    name = key.lower().partition(":")[0]
    if name.endswith(("parameters", "params")):
        for side, opposite in ((one, other), (other, one)):
            for word in sorted(each.partition("=")[0] for each in _options(side, key) - _options(opposite, key)):
                if not side.layout.mentions(rf"{re.escape(word)}(?!\w)"):
                    yield NoEffect(f"the build of {side.label} has no option {word}")
    first, second = _shown(one), _shown(other)
    if name in NEED_ACCOUNTING and first.get("accountingstoragetype") != ACCOUNTING:
        yield NoEffect("Slurm ignores it without accounting")
    elif name.startswith("priority") and name not in first and name not in second:
        yield NoEffect(f"Slurm ignores it with PriorityType={first.get('prioritytype')}")
    elif first.get(name) == second.get(name) and not NEVER_SHOWN.fullmatch(name):
        has_a_value = name in first and name != "partitionname"
        yield NoEffect(
            f"both controllers have {first[name]}" if has_a_value else "both controllers show the same", False
        )


def _options(side: Running, key: str) -> set[str]:
    return {each.strip() for each in side.settings.get(key, "").split(",")} - {""}


def _shown(side: Running) -> dict[str, str]:
    settings, partitions = side.answers
    found = {key.lower(): value.strip() for key, value in re.findall(r"^(\w+) *=(.*)", settings, re.MULTILINE)}
    return found | {"partitionname": partitions, "schedulerparameters": _parameters_in_force(found)}


def _parameters_in_force(shown: dict[str, str]) -> str:
    """scontrol repeats SchedulerParameters as given, though a timer may be at its default, or there is no backfill."""
    given = shown.get("schedulerparameters", "").lower().replace("(null)", "")
    options = {each.partition("=")[0]: each for each in reversed(given.split(",")) if each}
    for key, seconds in config.timers(given).items():
        timer = key.partition(".")[2]
        options[timer] = f"{timer}={seconds}"
    has_backfill = shown.get("schedulertype") == "sched/backfill"
    return ",".join(sorted(each for each in options.values() if has_backfill or not each.startswith("bf_")))
