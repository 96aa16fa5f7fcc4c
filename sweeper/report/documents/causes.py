"""Puts a regression's cause into words."""

from collections.abc import Iterator

from ...analysis.causes import profiles
from ...analysis.causes.cause import Cause
from ...analysis.causes.leads import SOME_PCT, cpu_metrics
from ...analysis.comparing.comparison import Comparison
from ...results import metrics
from ..document import Block, Code, Paragraph, Strong
from ..numbers import number

ROLES = {"controller": "the controller", "node": "the nodes", "client": "the clients", "accounting": "accounting"}
SPENDING = {
    "cpu": "spends {} CPU time in ",
    "sleep": "sleeps {} in ",
    "disk": "waits {} for the disk in ",
    "holder": "keeps other threads waiting {} for a lock that it holds in ",
    "peer": "waits {} for another process or thread in ",
}
DATABASE = "mariadbd"  # sweeper brings this program, so it is no part of either build.
# Memory has come back if less than this share of its growth is left.
CAME_BACK = 0.25


def paragraphs(comparison: Comparison, is_a_gain: bool = False) -> Iterator[Block]:
    """The causes of a gain say what the older build spent more on."""
    last_of_time = next((cause for cause in reversed(comparison.causes) if cause.sampled), None)
    for cause in comparison.causes:
        whose = [" in ", Code(comparison.candidate)] if comparison.comparisons else []
        if cause.kind == "unknown":
            yield Paragraph([Strong("Cause"), *whose, ": not found. ", _what_was_looked_at(cause), *_victims(cause)])
            continue
        title = Strong("Cause" if cause.explains_much else "Part of the cause")
        words = _of_memory(cause, is_a_gain) if cause.kind == "memory" else _of_time(cause, is_a_gain)
        has_a_rest = cause is last_of_time and not cause.explains_much
        rest = f" {_the_rest(cause, comparison)} {_not_looked_at(cause)}" if has_a_rest else ""
        yield Paragraph([title, *whose, f": {_where(cause)}, ", *words, *_victims(cause), rest])


def advice(cause: Cause, settings_differ: bool) -> list[str]:
    if cause.kind == "timer":
        return [
            "look at the settings that differ." if settings_differ else "look for a timer or an interval that changed."
        ]
    if cause.kind == "memory":
        return [f"look for what the controller allocates {_where(cause)}."]
    if cause.program == DATABASE:
        return ["look at the queries that the build sends, since ", Code(DATABASE), " is the same on both sides."]
    if cause.is_outside_the_program:
        return ["look at the libraries that ", Code(cause.program), " uses, and at how much work it gives them."]
    below = [", and its calls down to ", Code(cause.ends_in)] if cause.ends_in else []
    return ["look at ", Code(cause.function), *below, "."]


def _the_rest(cause: Cause, comparison: Comparison) -> str:
    """Only one role's CPU time is sampled, but a loss of wall time can lie in that of several."""
    of_roles = cpu_metrics(cause.metric)
    moved = {gate.metric for gate in comparison.gates if gate.tier == cause.tier and gate.verdict == comparison.verdict}
    sampled = {profile.focus.role for profile in profiles.of(comparison.candidate_results)}
    others = [ROLES[role] for role, metric in of_roles.items() if role not in sampled and metric in moved]
    if not others or cause.metric in of_roles.values():
        return "The rest was not found."
    return f"The rest may lie in the CPU time of {' and '.join(others)}, which changed too and was not sampled."


def _where(cause: Cause) -> str:
    if cause.path:
        return f"in the path {cause.path}"
    if len(cause.phases) > 1:
        return f"in the phases {', '.join(cause.phases[:-1])} and {cause.phases[-1]}"
    return f"in the phase {cause.phases[0]}" if cause.phases else "in the trial"


def _of_time(cause: Cause, is_a_gain: bool) -> list[str]:
    more, unit = "less" if is_a_gain else "more", "for each unit of the path's work" if cause.path else "per job"
    change = f"{'gain' if is_a_gain else 'loss'} of {_time(cause.loss_us)} in {_title(cause)}"
    size = f" That is {_time(cause.added_us)} {unit}, which {_explains(cause)} of the {change}."
    if cause.kind == "timer":
        idle = f"jobs wait {more} while slots stand idle"
        if "waits" in cause.sampled:
            return [f"{idle}, and no busier or sleeping function accounts for it.", size]
        return [f"{idle}.", size, " No thread's waits were sampled, so a sleep in the scheduler is not ruled out."]
    chain = [Code(name) for name in (cause.callee, cause.function, *cause.callers) if name]
    calls = [word for name in chain for word in (", from ", name)][1:]
    if cause.ends_in:
        calls = [Code(cause.ends_in), ", several calls below ", *calls]
    if cause.is_outside_the_program:
        calls = ["libraries or the loader, with none of its own functions on the sampled stack"]
    stripped = " An unstripped build would give the function's name." if "+0x" in str(cause.function) else ""
    return [Code(cause.program), " ", SPENDING[cause.kind].format(more), *calls, ".", size, stripped]


def _of_memory(cause: Cause, is_a_gain: bool) -> list[str]:
    more, change = ("less", "gain") if is_a_gain else ("more", "loss")
    unit = "unit of the path's work" if cause.path else "job"
    words = [
        f"the controller's memory grows by {number(cause.added_kb)} KiB {more} for each {unit}, "
        f"which {_explains(cause)} of the {change} in {_title(cause)}."
    ]
    if is_a_gain:
        return words
    if cause.kept_kb is None:
        return [*words, " Whether it comes back after the path was not measured."]
    if cause.kept_kb > CAME_BACK * (cause.added_kb or 0):
        return [
            *words,
            f" It did not come back: {number(cause.kept_kb)} KiB more was still held once the jobs had ended.",
            " That is a leak, or a larger record of each job.",
        ]
    return [*words, " It came back once the jobs had ended."]


def _explains(cause: Cause) -> str:
    return "is enough to explain all" if cause.share_pct == 100 else f"explains {cause.share_pct:.0f}%"


def _victims(cause: Cause) -> list[str]:
    if not cause.victims:
        return []
    behind = " behind it" if (cause.share_pct or 0) >= SOME_PCT else ""
    return [f" More threads queue{behind} for a lock, in ", Code(cause.victims[0]), "."]


def _what_was_looked_at(cause: Cause) -> str:
    if metrics.describe(cause.metric).is_of_memory:
        return "The extra memory did not come with any of the phases, and the controller's start was not looked at."
    if not cause.sampled:
        return f"The loss lies {_where(cause)}, of which no profile was taken."
    said = [f"The loss in {_title(cause)} lies {_where(cause)}."]
    if not cause.role:
        said.append("No role's CPU time rose by enough to explain it.")
    elif cause.is_unsampled:
        said.append(f"The samples of {ROLES[cause.role]} hold little of it.")
    elif "cpu" in cause.sampled:
        said.append(f"No one function accounts for much of it in the CPU time of {ROLES[cause.role]}.")
    if "waits" in cause.sampled:
        said.append("No thread's sleep, or wait for a disk or a peer, grew by enough.")
    return " ".join([*said, _not_looked_at(cause)])


def _not_looked_at(cause: Cause) -> str:
    missed = []
    if "cpu" in cause.sampled:
        missed.append("time in the kernel, if the profiler was not allowed to sample it")
    elif cause.role and cause.kind == "unknown":
        missed.append(f"the functions of {ROLES[cause.role]}, whose CPU time rose")
    missed.append("waits that hold no thread, as in async code" if "waits" in cause.sampled else "waits")
    return f"Not looked at: {'; '.join(missed)}."


def _title(cause: Cause) -> str:
    title = metrics.describe(cause.loss_in or cause.metric).title.rpartition(": ")[2].removesuffix(" per job")
    return title[0].lower() + title[1:]


def _time(microseconds: float | None) -> str:
    return (
        f"{number(microseconds / 1000)} ms" if microseconds and microseconds >= 1000 else f"{number(microseconds)} µs"
    )
