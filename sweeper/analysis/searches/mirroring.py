"""An improvement is measured as the older build's slowdown from the newer. This turns the results round again."""

from ..causes.profiles import Cost
from ..comparing.comparison import Comparison, compare
from ..comparing.verdicts import Change


def improvement(regression: Change) -> Change:
    """Returns a regression as it is seen from its candidate."""
    old, new = regression.candidate, regression.baseline
    assert old is not None and new is not None

    def turned(pct: float | None) -> float | None:
        if pct is None:
            return None
        if min(old, new) > 0:
            return 100 * (100 / (100 + pct) - 1)
        # A change that is not between positive values is a difference, in units of its baseline.
        return pct / (regression.change_pct or 1) * 100 * (new - old) / abs(old or new)

    return regression.model_copy(
        update={
            "verdict": "improved",
            "baseline": old,
            "candidate": new,
            "baseline_trials": regression.candidate_trials,
            "candidate_trials": regression.baseline_trials,
            "change_pct": turned(regression.change_pct),
            "low_pct": turned(regression.high_pct),
            "high_pct": turned(regression.low_pct),
        }
    )


def oldest_first(backwards: Comparison) -> Comparison:
    """Exchanges the two sides. What regressed has then improved, and the functions and causes are those of the gain."""
    old, new = backwards.candidate_results, backwards.baseline_results
    forwards = compare(old, new, old.gating)
    # A threshold is a share of the baseline, so a change that is near it could be judged differently from each side.
    gains = {(each.tier, each.metric): improvement(each) for each in backwards.gates if each.verdict == "regressed"}
    fallen = [
        Cost(
            function=each.function,
            baseline_us=each.candidate_us,
            candidate_us=each.baseline_us or 0,
            caller=each.caller,
        )
        for each in backwards.functions
    ]
    changes = [gains.get((each.tier, each.metric), each) for each in forwards.changes]
    return forwards.model_copy(update={"changes": changes, "functions": fallen, "causes": backwards.causes})
