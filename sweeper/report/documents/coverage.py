"""Says what a comparison tried, and how large a slowdown each of its watched gates has ruled out."""

import itertools
from collections.abc import Iterable, Iterator

from ...analysis.comparing.comparison import Comparison
from ...analysis.comparing.verdicts import Change
from ...analysis.stats import FEWEST_OPEN_ENDED_ROUNDS
from ...results import metrics, model
from ..document import Block, Code, Paragraph, Section, Strong, Table
from ..numbers import counted, number, percent, titled
from . import answer


def tried(comparison: Comparison) -> Iterator[Block]:
    """A pass is worth only as much as was tried, so this comes before its table."""
    if comparison.verdict == "regressed" or not comparison.candidate_results.setup.scenario:
        return
    trials = model.ok_trials(comparison.candidate_results)
    scenario = comparison.candidate_results.setup.scenario
    paths = list(dict.fromkeys(filter(None, (metrics.path_of(change.metric) for change in comparison.gates))))
    if not paths:
        if scenario == "burst":
            yield Paragraph([Strong("Tried:"), " only submitting and draining; ", Code("checkup"), " tries more."])
        return
    depth, nodes = (
        round(max(trial.metrics.get(name, 0) for trial in trials)) for name in ("PATHS_QUEUE_DEPTH", "PATHS_NODES")
    )
    sizes = " and ".join(counted(count, noun) for count, noun in ((depth, "queued job"), (nodes, "node")) if count)
    yield Paragraph(
        [
            Strong("Tried:"),
            f" {'burst' if scenario == 'checkup' else 'the phases'}, and then {counted(len(paths), 'path')}"
            f"{sizes and f' with up to {sizes}'}: {', '.join(paths)}.",
            *_least_certain(comparison),
        ]
    )


def _least_certain(comparison: Comparison) -> Iterator[str]:
    loose = [change for change in comparison.gates if change.verdict == "inconclusive" and not change.is_leading]
    bounds = {change: bound for change in loose if (bound := _bound_pct(change)) is not None}
    if unbounded := [change for change in loose if change not in bounds]:
        why, (first, *rest) = next(iter(_titles_by_reason(unbounded).items()))
        more = f" and {len(rest)} more" if rest else ""
        yield f" {why}: {first}{more}."
    elif bounds:
        worst = max(bounds, key=lambda change: abs(bounds[change]))
        yield f" The loosest bound is on {metrics.describe(worst.metric).title}: at worst {percent(bounds[worst])}."


def ruled_out(comparison: Comparison) -> Section:
    """A gate that has ruled out nothing is not worth a row, and is only named."""
    quiet = [change for change in comparison.gates if not change.is_leading]
    if comparison.verdict == "regressed":
        quiet = [change for change in comparison.gates if change.verdict not in ("regressed", "improved")]
    bounds = {change: _bound_in_words(change) for change in quiet}
    rows = [
        [
            f"{change.tier:,}",
            titled(metrics.describe(change.metric)),
            *map(number, (change.baseline, change.candidate)),
            answer.change_of(change),
            bound,
        ]
        for change, bound in bounds.items()
        if bound
    ]
    sides = Code(comparison.baseline), Code(comparison.candidate)
    blocks: list[Block] = [Table(["Tier", "Metric", *sides, "Change", "At worst"], rows, "rlrrrr")] if rows else []
    unbounded = _titles_by_reason(each for each in quiet if not bounds[each])
    blocks += [Paragraph(f"{why}: {'; '.join(_each_path_once(titles))}.") for why, titles in unbounded.items()]
    return Section("What the other gates ruled out", blocks, folded=True, importance=1)


def _each_path_once(titles: list[str]) -> Iterator[str]:
    """The titles of a path's gates all begin with its name and a colon."""
    for _, (first, *rest) in itertools.groupby(titles, lambda title: title.partition(": ")[0]):
        yield ", ".join([first, *(title.partition(": ")[2] for title in rest)])


def _titles_by_reason(unbounded: Iterable[Change]) -> dict[str, list[str]]:
    """A gate is named once for each reason, however many tiers it has."""
    titles: dict[str, list[str]] = {}
    for change in unbounded:
        titles.setdefault(_why_unbounded(change), []).append(metrics.describe(change.metric).title)
    return {why: list(dict.fromkeys(each)) for why, each in titles.items()}


def _why_unbounded(change: Change) -> str:
    if change.obstacle or change.change_pct is None:
        return f"No verdict ({answer.OBSTACLES[change.obstacle] if change.obstacle else 'not measured'})"
    if min(change.baseline_trials, change.candidate_trials) < FEWEST_OPEN_ENDED_ROUNDS:
        return "Not measured often enough to rule anything out"
    return "Too noisy to rule anything out"


def _bound_in_words(change: Change) -> str | None:
    """A figure that is near zero on both sides has no useful percentage."""
    if (bound := _bound_pct(change)) is not None:
        return percent(bound)
    metric = metrics.describe(change.metric).at_tier(change.tier)
    return f"+{metric.resolution:.3g} {metric.unit}" if change.verdict == "unchanged" else None


def _bound_pct(change: Change) -> float | None:
    """Returns the worse end of the interval. If that end rules out the threshold, the other may be any distance off."""
    worse_end = change.low_pct if change.better == "higher" else change.high_pct
    if change.obstacle or worse_end is None or not change.baseline:
        return None
    is_ruled_out = metrics.worse_sign(change.better) * worse_end < change.threshold_pct
    return worse_end if is_ruled_out or answer.useful_interval(change) else None
