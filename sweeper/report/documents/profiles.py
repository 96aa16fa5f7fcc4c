import itertools
from collections.abc import Iterator

from ...analysis.causes import profiles
from ...analysis.causes.cause import Cause
from ...analysis.comparing.comparison import Comparison
from ...results import stacks
from ...results.model import Focus, Results
from ..document import Block, Code, FlameGraph, Frame, Paragraph, Section, Table
from ..numbers import counted, number
from . import causes

MOST_ROWS = 8
MOST_NAMELESS_SHARE = 0.15
NARROWEST_SHARE = 0.001
NEAR_FRAMES = 6


def of_comparison(comparison: Comparison, fell: bool = False) -> Iterator[Section]:
    """`fell` says that the comparison's functions are those that cost less, as in a search for an improvement."""
    baseline, candidate = profiles.matched(comparison.baseline_results, comparison.candidate_results)
    if not candidate.profiled:
        return
    focus = profiles.of(candidate)[0].focus
    cause = next((each for each in comparison.causes if each.function), None)
    of_waits = cause.kind != "cpu" if cause else not focus.role
    before, after = (stacks.mean_of(side.profiled, of_waits) for side in (baseline, candidate))
    measure = f"Width is {'the time that threads waited' if of_waits else 'CPU time'}, on the side where it is larger."
    legend = f"{measure} Red grew, blue shrank, and deep blue vanished."
    if cause:
        old, new = _through(cause, before), _through(cause, after)
        yield from _flame_graph("The calls through the cause", legend, old, new, marked=_frame_name(cause))
    if not focus.gate or (comparison.functions and not focus.waits) or (cause and cause.kind == "cpu"):
        yield _risen(comparison, candidate, focus, fell)
    yield from _flame_graph("Differential flame graph", legend, before, after, is_folded=bool(cause))


def _risen(comparison: Comparison, candidate: Results, focus: Focus, fell: bool) -> Section:
    about = f"{counted(len(candidate.profiled), 'profiled round')} at tier {candidate.profiled[0].tier:,}"
    sign, moved, more = ("-", "fell by more than", "less") if fell else ("+", "rose above", "more")
    rows = [
        [
            Code(each.function),
            *map(number, (each.baseline_us, each.candidate_us)),
            sign + number(abs(each.candidate_us - (each.baseline_us or 0))),
            Code(each.caller or ""),
        ]
        for each in comparison.functions[:MOST_ROWS]
    ]
    headers = ["Function", Code(comparison.baseline), Code(comparison.candidate), "Change", "Chief caller"]
    role, unit = causes.ROLES[str(focus.role)], f"unit of the path {focus.path}" if focus.path else "job"
    note = (
        f"CPU time of {role} in each function itself and in the system's functions that it calls, "
        f"in µs per {unit}, from {about}."
    )
    blocks: list[Block] = [Table(headers, rows, "lrrrl"), Paragraph(note)]
    if not rows:
        blocks = [Paragraph(f"No function's cost {moved} the sampling noise in {about}. Only {role} was sampled.")]
    blocks += _advice(candidate, comparison.functions[:MOST_ROWS])
    where = f" in {comparison.candidate}" if comparison.comparisons else ""
    return Section(f"Functions that cost {more}{where}", blocks, folded=bool(comparison.causes), importance=3)


def _frame_name(cause: Cause) -> str:
    file, plus, _ = str(cause.function).partition("+0x")
    return f"[{file}]" if plus else file


def _through(cause: Cause, whole: stacks.Stacks) -> stacks.Stacks:
    """Keeps the stacks that pass through the cause, and of those only the frames near it, so that it is easy to see."""
    name, near = _frame_name(cause), stacks.Stacks()
    for stack, cost_us in whole.items():
        if name in stack and (cause.kind == "cpu" or stack[:2] == (cause.kind, cause.role)):
            at = stack.index(name)
            kept = stack[max(0, at - NEAR_FRAMES) : at + NEAR_FRAMES]
            near[kept] = near.get(kept, 0) + cost_us
    return near


def of_sweep(results: Results) -> Iterator[Section]:
    if costs := profiles.costliest(results)[:MOST_ROWS]:
        rows = [[Code(each.function), number(each.candidate_us), Code(each.caller or "")] for each in costs]
        table = Table(["Function", "Own CPU (µs per job)", "Chief caller"], rows, "lrl")
        yield Section(
            f"The controller's costliest functions at tier {results.profiled[0].tier:,}",
            [table, *_advice(results, costs)],
        )
        mean = stacks.mean_of(results.profiled)
        yield from _flame_graph("Flame graph", "Width is CPU time per job.", mean, mean)


def frames(before: stacks.Stacks, after: stacks.Stacks) -> list[Frame]:
    """Each stack is as wide as its larger side, so that code which vanished still has a place."""
    widths = {stack: max(before.get(stack, 0), after.get(stack, 0)) for stack in before.keys() | after.keys()}
    whole = sum(widths.values())

    def frames_of(group: list[tuple[str, ...]], depth: int, left: float) -> Iterator[Frame]:
        """The stacks of the group are sorted, and are alike up to this depth."""
        deeper = (stack for stack in group if len(stack) > depth)
        for name, alike in itertools.groupby(deeper, key=lambda stack: stack[depth]):
            members = list(alike)
            old, new, width = (sum(costs.get(stack, 0) for stack in members) for costs in (before, after, widths))
            if width > NARROWEST_SHARE * whole:
                yield Frame(name, depth, left / whole, width / whole, old, new)
                yield from frames_of(members, depth + 1, left)
                left += width

    return list(frames_of(sorted(widths), 0, 0))


def _flame_graph(
    title: str, legend: str, before: stacks.Stacks, after: stacks.Stacks, marked: str = "", is_folded: bool = False
) -> Iterator[Section]:
    if (before and after) or (marked and (before or after)):
        graph = FlameGraph(frames(before, after), before is not after, marked)
        yield Section(title, [Paragraph(legend), graph], folded=is_folded, page_only=True)


def _advice(results: Results, shown: list[profiles.Cost]) -> Iterator[Block]:
    names = {each.function for each in shown}
    if stacks.UNSAMPLED in names:
        rest = "very short threads, daemons with no profiler, and the kernel if perf may not see it"
        yield Paragraph([Code(stacks.UNSAMPLED), f" is the rest of the CPU time: {rest}."])
    functions = (each for profile in profiles.of(results) for each in profile.functions.items())
    programs = {name for name, function in functions if stacks.stands_in_for_its_program(name, function)}
    for program in sorted(programs & names):
        yield Paragraph([Code(program), " is the time in libraries, with none of its own functions on the stack."])
    shows_nameless_code = any(name.startswith("[") for name in names - {stacks.UNSAMPLED})
    if shows_nameless_code or profiles.nameless_share(results) > MOST_NAMELESS_SHARE:
        yield Paragraph(
            "A file's name in square brackets is its code with no symbol. An unstripped build would name that."
        )
