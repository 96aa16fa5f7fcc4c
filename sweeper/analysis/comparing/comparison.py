import math
import statistics
from collections.abc import Iterable

from pydantic import Field

from ...base.errors import SweeperError
from ...results import metrics, model
from ...results.model import Gating, Record, Results
from .. import replays, scaling, setups, slots
from ..causes import finding, profiles
from ..causes.cause import Cause
from ..stats import Risk
from . import cautions, copies, pairing
from .gates import Gates, gates_at, measured_names
from .verdicts import Change, Method, Obstacle, Part, Verdict, is_within_a_tick, judge

FALSE_ALARM_RATE = 0.05
FAR_WORSE_FACTOR = 3
SLOWED_THE_MACHINE = (
    "has regressed before the correction for the machine's speed. The machine was steadily slower in the "
    "candidate's turns, which the build itself may cause."
)
OVERLAP = "The same trials are on both sides, so their agreement shows nothing."


class Breakage(Record):
    """A breakage is a tier at which the candidate fails and the baseline passes, each at least once."""

    tier: int
    failed: int
    trials: int
    reason: str | None
    baseline_failed: int
    baseline_trials: int


class Comparison(Record):
    """`--format json` prints a comparison. With several candidates it is the worst one's, and holds all of theirs."""

    verdict: Verdict
    baseline: str
    candidate: str
    confidence_pct: float
    """A gate regresses or improves by an interval of this confidence, which is corrected for all gates and looks."""
    paired: bool = False
    """The samples are rounds, each a ratio of the candidate's trial to the baseline's."""
    open_ended: bool = False
    unlike: list[str] = []
    """The two sides were not measured alike in these aspects. If there are any, nothing passes."""
    breakages: list[Breakage]
    changes: list[Change]
    scales_worse: list[scaling.Steeper]
    causes: list[Cause] = []
    """A regression has a cause for its largest loss of time, and one for its largest loss of memory."""
    functions: list[profiles.Cost] = []
    """The cost of these functions clearly rose. The list is empty unless both sides were profiled."""
    overall_pct: float | None = None
    """The candidate is this much worse, by the geometric mean of its gated ratios."""
    ranking: list[str] = []
    """The ranking has the labels, best first, with the baseline among them."""
    alike: list[tuple[str, str]] = []
    """With several candidates, these neighbours in the ranking cannot be told apart."""
    best: str | None = None
    """With several candidates, the first is the best if it is ahead of the next at some gate and behind at none."""
    comparisons: list["Comparison"] = []
    """With several candidates, each has its own comparison with the baseline here, best first."""
    warnings: list[str]
    baseline_results: Results = Field(exclude=True, repr=False)
    candidate_results: Results = Field(exclude=True, repr=False)

    @property
    def gates(self) -> list[Change]:
        return [change for change in self.changes if change.gated]

    @property
    def leading_gates(self) -> list[Change]:
        return [change for change in self.changes if change.is_leading]

    @property
    def per_candidate(self) -> list["Comparison"]:
        return self.comparisons or [self]


def compare(baseline: Results, candidate: Results, gating: Gating) -> Comparison:
    """Each side holds one build's trials."""
    old, new = model.by_tier(baseline), model.by_tier(candidate)
    common = [tier for tier in old if tier in new]
    if not common:
        listed = [", ".join(map(str, model.tiers(side))) or "none" for side in (baseline, candidate)]
        raise SweeperError(
            f"nothing to compare: the baseline's tiers are {listed[0]}, and the candidate's are {listed[1]}"
        )
    gates = {tier: gates_at(old[tier], new[tier], tier, gating) for tier in common}
    declared, rounds = model.declared(baseline, candidate), pairing.rounds(baseline, candidate)
    measured = {tier: measured_names(old[tier], tier) + measured_names(new[tier], tier) for tier in common}
    names = {tier: metrics.in_table_order(gates[tier].names + measured[tier]) for tier in common}
    shown = {tier: {*gates[tier].names, *metrics.worth_showing(names[tier], declared)} for tier in common}
    methods = _methods(gating, list(gates.values()), sum(map(len, shown.values())), bool(rounds))
    changes, doubts = [], []
    for tier in common:
        for name in names[tier]:
            if rounds:
                before, after = pairing.values(rounds.get(tier, []), name)
            else:
                before, after = model.values(old[tier], tier, name), model.values(new[tier], tier, name)
            part = gates[tier].part_of(name)
            metric, threshold = metrics.describe(name, declared).at_tier(tier), model.threshold_of(gating, name)
            changes.append(judge(tier, metric, before, after, threshold, methods[part], part))
            if rounds and part != "other" and name in pairing.SPEED_BOUND and not _stands_in_the_way(changes[-1]):
                raw = pairing.values(rounds[tier], name, corrected=False)
                if judge(tier, metric, *raw, threshold, methods[part], part).verdict == "regressed":
                    changes[-1] = changes[-1].model_copy(update={"verdict": "inconclusive", "suspect": True})
                    doubts.append(f"{metric.title} at tier {tier:,} {SLOWED_THE_MACHINE}")
    unlike = setups.differences(setups.of(baseline), setups.of(candidate))
    short_of_slots = {*slots.limited_tiers(baseline), *slots.limited_tiers(candidate)}
    if unlike:
        changes = [_held_back(change, "setup") for change in changes]
    else:
        changes = [_held_back(each, "slots") if _slots_decided(each, short_of_slots) else each for each in changes]
    lagging = {tier for tier in common if replays.fell_behind(tier, old[tier], new[tier])}
    changes = [_withheld(each) if each.tier in lagging else each for each in changes]
    breakages = [found for tier in common if (found := _breakage(old[tier], new[tier], tier))]
    unjudged = [tier for tier in common if not gates[tier].required]
    overlap = [OVERLAP] if copies.overlap(baseline, candidate) else []
    has_a_bad_tier = not all(map(model.ok_trials, new.values()))  # A tier that the baseline lacks counts too.
    is_complete = not (unjudged or overlap or has_a_bad_tier or cautions.was_cut_short(baseline, candidate))
    warnings = cautions.for_comparison(baseline, candidate, unjudged) + pairing.warnings(baseline, candidate, rounds)
    compared = Comparison(
        verdict=_overall_verdict(changes, breakages, is_complete),
        baseline=model.label_of(baseline),
        candidate=model.label_of(candidate),
        confidence_pct=100 * (1 - 2 * methods["required"].corrected.tail),
        paired=bool(rounds),
        open_ended=gating.open_ended,
        unlike=unlike,
        breakages=breakages,
        changes=changes,
        scales_worse=scaling.steeper(baseline, candidate, gating.threshold_pct),
        causes=finding.causes(changes, baseline, candidate),
        functions=profiles.risen(baseline, candidate),
        overall_pct=overall_pct(change for change in changes if change.is_leading),
        warnings=overlap + doubts + warnings,
        baseline_results=baseline,
        candidate_results=candidate,
    )
    return compared.model_copy(update={"ranking": ranked([compared])})


def _stands_in_the_way(change: Change) -> bool:
    return change.verdict == "regressed" or change.is_open


def _slots_decided(change: Change, short_of_slots: set[int]) -> bool:
    """A change that is worse than its threshold stays open, since more rounds can prove it a regression."""
    is_open = change.worse_pct > change.threshold_pct and change.verdict == "inconclusive"
    return change.tier in short_of_slots and slots.can_limit(change.metric) and not is_open


def _held_back(change: Change, obstacle: Obstacle) -> Change:
    """Makes a verdict inconclusive because of the obstacle. A regression still counts."""
    if change.verdict in (None, "regressed"):
        return change
    promises = {"trials_needed": None, "detectable_pct": None}
    return change.model_copy(update={"verdict": "inconclusive", "obstacle": obstacle, **promises})


def _withheld(change: Change) -> Change:
    """A host that lags makes up waits, so not even a regression in them counts."""
    if not change.verdict or not replays.is_felt_by_users(change.metric):
        return change
    return _held_back(change.model_copy(update={"verdict": "inconclusive"}), "lag")


def ranked(comparisons: list[Comparison]) -> list[str]:
    """A candidate that failed, or has no figure, comes after those that have.

    One that regressed comes after the baseline, since noise in an undecided gate can outweigh the one that decided.
    """

    def place(each: Comparison) -> tuple[bool, float]:
        figure = math.inf if each.overall_pct is None else each.overall_pct
        return bool(each.breakages), max(figure, 0) if each.verdict == "regressed" else figure

    places = [((False, 0.0), comparisons[0].baseline), *((place(each), each.candidate) for each in comparisons)]
    return [label for _, label in sorted(places, key=lambda each: each[0])]


def overall_pct(changes: Iterable[Change]) -> float | None:
    logs = [metrics.worse_sign(change.better) * math.log(ratio) for change in changes if (ratio := _ratio(change)) > 0]
    return 100 * math.expm1(statistics.fmean(logs)) if logs else None


def _ratio(change: Change) -> float:
    """Returns 0 if the change has no ratio. Memory counts as no less than the allocator's noise."""
    if change.change_pct is None:
        return 0
    metric = metrics.describe(change.metric).at_tier(change.tier)
    if metric.is_of_memory and metric.resolution:
        return max(change.candidate or 0, metric.resolution) / max(change.baseline or 0, metric.resolution)
    return 1 + change.change_pct / 100 if change.baseline else 0


def compare_sides(results: Results) -> Comparison:
    return compare(model.side(results, "baseline"), model.side(results, "candidate"), results.gating)


def undecided_tiers(comparison: Comparison) -> list[int]:
    """Returns the tiers that more rounds could settle. A regression settles its tier, or a whole open-ended sweep."""
    changes = comparison.gates
    regressed = {change.tier for change in changes if change.verdict == "regressed"}
    open_tiers = {each.tier for each in changes if each.is_open and each.change_pct is not None and not each.obstacle}
    return [] if regressed and comparison.open_ended else sorted(open_tiers - regressed)


def also_worse(comparison: Comparison) -> list[Change]:
    """Returns the changes that a report shows and that are not gated, but regressed or are far worse."""
    lagging = {change.tier for change in comparison.gates if change.obstacle == "lag"}
    shown = (change for change in ungated_changes(comparison) if change.tier not in lagging)
    return [change for change in shown if change.verdict == "regressed" or _is_far_worse(change)]


def _is_far_worse(change: Change) -> bool:
    """A sweep stops once its gates are decided, which can be too soon to prove even a tenfold change elsewhere."""
    old, new = change.baseline or 0, change.candidate or 0
    trials = min(change.baseline_trials, change.candidate_trials)
    if change.verdict != "inconclusive" or min(old, new) <= 0 or trials < 2:
        return False
    factor = (new / old) ** metrics.worse_sign(change.better)
    metric = metrics.describe(change.metric).at_tier(change.tier)
    return factor >= FAR_WORSE_FACTOR and not is_within_a_tick(old, new, metric)


def ungated_changes(comparison: Comparison) -> list[Change]:
    declared = model.declared(comparison.baseline_results, comparison.candidate_results)
    names = set(metrics.worth_showing({change.metric for change in comparison.changes}, declared))
    return [change for change in comparison.changes if change.metric in names and not change.gated]


def _methods(gating: Gating, gates: list[Gates], shown: int, paired: bool) -> dict[Part, Method]:
    """The few gates that must be ruled out get half of the false alarms, and the many watched ones share the rest."""
    tail = FALSE_ALARM_RATE * gating.risk_share / gating.looks
    required, watched = sum(len(each.required) for each in gates), sum(len(each.watched) for each in gates)
    shares: dict[Part, int] = {"required": required * (2 if watched else 1), "watched": 2 * watched, "other": shown}
    uncorrected = Risk(tail, gating.open_ended)
    return {
        part: Method(Risk(tail / max(1, count) / gating.candidates, gating.open_ended), uncorrected, paired)
        for part, count in shares.items()
    }


def _breakage(baseline: Results, candidate: Results, tier: int) -> Breakage | None:
    failed, failed_before = (
        [trial for trial in side.trials if trial.tier == tier and trial.status == "failed" and not trial.host_fault]
        for side in (candidate, baseline)
    )
    if not failed or not model.ok_trials(baseline, tier):
        return None
    return Breakage(
        tier=tier,
        failed=len(failed),
        trials=len(failed + model.ok_trials(candidate, tier)),
        reason=failed[0].reason,
        baseline_failed=len(failed_before),
        baseline_trials=len(failed_before + model.ok_trials(baseline, tier)),
    )


def _overall_verdict(changes: list[Change], breakages: list[Breakage], complete: bool) -> Verdict:
    verdicts = {change.verdict for change in changes if change.gated}
    if "regressed" in verdicts or any(each.failed == each.trials for each in breakages):
        return "regressed"
    if any(change.is_open for change in changes) or breakages or not complete:
        return "inconclusive"
    return "improved" if "improved" in verdicts else "unchanged"
