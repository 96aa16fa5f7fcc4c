import itertools
from collections.abc import Iterator

from ...analysis.causes import profiles
from ...analysis.comparing.comparison import Comparison
from ...results import stacks
from ...results.model import Results
from ..document import Block, Code, FlameGraph, Frame, Paragraph, Section, Table
from ..numbers import counted, number

MOST_ROWS = 8
MOST_NAMELESS_SHARE = 0.15
NARROWEST_SHARE = 0.001


def of_comparison(comparison: Comparison) -> Iterator[Section]:
    baseline, candidate = profiles.matched(comparison.baseline_results, comparison.candidate_results)
    if not candidate.profiled:
        return
    about = f"{counted(len(candidate.profiled), 'profiled round')} at tier {candidate.profiled[0].tier:,}"
    rows = [
        [
            Code(each.function),
            *map(number, (each.baseline_us, each.candidate_us)),
            "+" + number(each.candidate_us - (each.baseline_us or 0)),
            Code(each.caller or ""),
        ]
        for each in comparison.functions[:MOST_ROWS]
    ]
    headers = ["Function", Code(comparison.baseline), Code(comparison.candidate), "Change", "Chief caller"]
    blocks: list[Block] = [Table(headers, rows, "lrrrl"), Paragraph(f"Own CPU time in µs a job, from {about}.")]
    if not rows:
        reason = "A slowdown that went into waiting, or that is spread thinly, looks like this."
        blocks = [Paragraph(f"No function's cost rose above the sampling noise in {about}. {reason}")]
    blocks += _advice(candidate, comparison.functions[:MOST_ROWS])
    where = f" in {comparison.candidate}" if comparison.comparisons else ""
    yield Section(f"Functions that cost more{where}", blocks, importance=3)
    legend = "Width is CPU time a job, on the side where it is larger. Red grew, blue shrank, and deep blue vanished."
    yield from _flame_graph(
        "Differential flame graph", legend, *(stacks.mean_of(side.profiled) for side in (baseline, candidate))
    )


def of_sweep(results: Results) -> Iterator[Section]:
    if costs := profiles.costliest(results)[:MOST_ROWS]:
        rows = [[Code(each.function), number(each.candidate_us), Code(each.caller or "")] for each in costs]
        table = Table(["Function", "Own CPU (µs a job)", "Chief caller"], rows, "lrl")
        yield Section(
            f"The controller's costliest functions at tier {results.profiled[0].tier:,}",
            [table, *_advice(results, costs)],
        )
        mean = stacks.mean_of(results.profiled)
        yield from _flame_graph("Flame graph", "Width is CPU time a job.", mean, mean)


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


def _flame_graph(title: str, legend: str, before: stacks.Stacks, after: stacks.Stacks) -> Iterator[Section]:
    if before and after:
        yield Section(
            title, [Paragraph(legend), FlameGraph(frames(before, after), before is not after)], page_only=True
        )


def _advice(results: Results, shown: list[profiles.Cost]) -> Iterator[Block]:
    names = {each.function for each in shown}
    if stacks.UNSAMPLED in names:
        rest = "very short threads, daemons with no profiler, and the kernel if perf may not see it"
        yield Paragraph([Code(stacks.UNSAMPLED), f" is the rest of the CPU time: {rest}."])
    shows_nameless_code = any(name.startswith("[") for name in names - {stacks.UNSAMPLED})
    if shows_nameless_code or profiles.nameless_share(results) > MOST_NAMELESS_SHARE:
        yield Paragraph(
            "A file's name in square brackets is its code with no symbol. An unstripped build would name that."
        )
