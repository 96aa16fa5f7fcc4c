from itertools import pairwise
from typing import NamedTuple

from ...results import model
from ...results.model import Gating, Results
from .comparison import Comparison, compare, overall_pct, ranked

WORST_FIRST = ("regressed", "inconclusive", "unchanged", "improved")


class Lead(NamedTuple):
    """A variant is ahead of the next in the ranking if it is better at some gate, and behind if worse at some."""

    ahead: bool
    behind: bool


def of_sweep(results: Results) -> dict[str, Comparison]:
    """Returns, by label, the comparison of each candidate that has a tier in common with the baseline."""
    compared = against(model.side(results, "baseline"), model.candidates(results), results.gating)
    return {each.candidate: each for each in compared}


def against(baseline: Results, candidates: list[Results], gating: Gating) -> list[Comparison]:
    gating = gating.model_copy(update={"candidates": max(gating.candidates, len(candidates))})
    pairs = [(_in_rounds_of(baseline, each) if len(candidates) > 1 else baseline, each) for each in candidates]
    compared = [compare(old, new, gating) for old, new in pairs if set(model.tiers(old)) & set(model.tiers(new))]
    # A watched gate that moved for one candidate counts for all, so that they are ranked on the same gates.
    leading = {(gate.tier, gate.metric) for each in compared for gate in each.leading_gates}
    figures = (overall_pct(gate for gate in each.gates if (gate.tier, gate.metric) in leading) for each in compared)
    return [each.model_copy(update={"overall_pct": figure}) for each, figure in zip(compared, figures, strict=True)]


def worst(comparisons: list[Comparison]) -> Comparison:
    order = ranked(comparisons)
    return min(comparisons, key=lambda each: (WORST_FIRST.index(each.verdict), -order.index(each.candidate)))


def overall(comparisons: list[Comparison], gating: Gating, unmeasured: list[str]) -> Comparison:
    """`unmeasured` are the labels of candidates with nothing to compare, for which the others cannot speak."""
    order, chosen = ranked(comparisons), worst(comparisons)
    by_label = {each.candidate: each for each in comparisons}
    missing = [f"{label} has no tier in common with the baseline, so it has no verdict." for label in unmeasured]
    leads = {(a, b): _lead(by_label.get(a), by_label.get(b), gating) for a, b in pairwise(order)}
    is_clear = leads[order[0], order[1]] == Lead(ahead=True, behind=False)
    return chosen.model_copy(
        update={
            "verdict": "inconclusive" if unmeasured and chosen.verdict != "regressed" else chosen.verdict,
            "ranking": order + unmeasured,
            "alike": [pair for pair, lead in leads.items() if not any(lead)],
            "best": order[0] if is_clear else None,
            "comparisons": [by_label[label] for label in order if label in by_label],
            "warnings": list(dict.fromkeys(missing + [text for each in comparisons for text in each.warnings])),
        }
    )


def _in_rounds_of(baseline: Results, candidate: Results) -> Results:
    """The baseline of one sweep goes on for other candidates, and those trials must not reopen this one's verdict."""
    if baseline.started != candidate.started or not candidate.started:
        return baseline
    rounds = {(trial.tier, trial.round, trial.round_id) for trial in candidate.trials}
    met = [trial for trial in baseline.trials if (trial.tier, trial.round, trial.round_id) in rounds]
    return baseline.model_copy(update={"trials": met})


def _lead(better: Comparison | None, worse: Comparison | None, gating: Gating) -> Lead:
    """None stands for the baseline. A gate must clearly differ by the threshold, as for a verdict."""
    if better and worse:
        one, other = better.candidate_results, worse.candidate_results
        if _in_rounds_of(one, other).trials:  # They took turns with each other too.
            one, other = _in_rounds_of(one, other), _in_rounds_of(other, one)
        direct = against(one, [other], gating.model_copy(update={"candidates": 1}))
    else:
        direct = list(filter(None, [better, worse]))
    verdicts = {change.verdict for each in direct for change in each.gates}
    is_slower, is_faster = "regressed" in verdicts or any(each.breakages for each in direct), "improved" in verdicts
    return Lead(ahead=is_slower, behind=is_faster) if worse else Lead(ahead=is_faster, behind=is_slower)
