"""Decides what is reported of results, and the exit code."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ..base.errors import GATE_FAILED, NOT_MEASURED
from ..results import model
from ..results.model import Results
from ..results.redaction import Redactor
from . import limits
from .comparing import copies, pooling, ranking
from .comparing.comparison import Comparison, compare
from .rules import Rules, gating_of, metric_kinds


@dataclass(frozen=True)
class Judgement:
    """A judgement is of one build's results or of a comparison, whose baseline is the first side."""

    sides: list[Results]
    comparison: Comparison | None = None
    breaches: list[limits.Breach] | None = None  # It is None if no limits were set.
    notes: list[str] = field(default_factory=list)


def of_results(results: Results, rules: Rules) -> Judgement:
    baseline_tiers, candidates = set(model.tiers(model.side(results, "baseline"))), model.candidates(results)
    if model.has_two_sides(results) and any(baseline_tiers & set(model.tiers(each)) for each in candidates):
        return of_sides(pooling.pool({"": results}, "baseline"), pooling.pool_candidates({"": results}), rules)
    if not model.has_two_sides(results):
        pooling.require_one_build(results, "this sweep")
    (results,) = prepared([results.model_copy(update={"trials": copies.distinct(results.trials)})], rules)
    gating_of(rules, results.metric_kinds)  # It refuses an unknown metric, though there is no verdict to give.
    if len(labels := model.labels(results)) > 1:  # It stopped before both builds ran, and they must not be mixed.
        results = model.of_build(results, results.trials[0].build if results.trials else labels[0])
        notes = ["There is no comparison: the two builds have no tier in common."]
        return Judgement([results], None, _breaches(candidates, rules), notes)
    return Judgement([results], None, _breaches([results], rules))


def of_sides(
    baseline: Results,
    candidates: list[Results],
    rules: Rules,
    notes: Sequence[str] = (),
    pooled: Sequence[Results] = (),
) -> Judgement:
    """`pooled` are the sweeps that went into the sides, whose hosts their warnings may name."""
    notes = list(map(_redactor([baseline, *candidates, *pooled], rules).prose, notes))
    baseline, *candidates = prepared([baseline, *candidates, *pooled], rules)[: 1 + len(candidates)]
    if model.labels(baseline) in map(model.labels, candidates):
        baseline = _relabelled(baseline, "baseline")
        candidates = [_relabelled(candidates[0], "candidate")] if len(candidates) == 1 else candidates
    gating = gating_of(rules, baseline.metric_kinds | candidates[0].metric_kinds, candidates[0].gating)
    if len(candidates) > 1 and (each := ranking.against(baseline, candidates, gating)):
        unmeasured = {model.labels(side)[0] for side in candidates} - {one.candidate for one in each}
        compared = ranking.overall(each, gating, sorted(unmeasured))
    else:
        compared = compare(baseline, candidates[0], gating)
    return Judgement([baseline, *candidates], compared, _breaches(candidates, rules), notes)


def of_comparison(compared: Comparison) -> Judgement:
    """Each of several candidates was compared with only those of the baseline's trials that it met."""
    each = compared.per_candidate
    trials = list({id(trial): trial for one in each for trial in one.baseline_results.trials}.values())
    baseline = compared.baseline_results.model_copy(update={"trials": trials})
    return Judgement([baseline, *(one.candidate_results for one in each)], compared)


def exit_code(judgement: Judgement, rules: Rules, just_ran: bool = False) -> int:
    compared = judgement.comparison
    verdict = compared.verdict if compared else None
    failed = any(trial.status == "failed" for side in judgement.sides for trial in side.trials)
    if verdict == "regressed" and (rules.fail_on_regression or rules.strict):
        return GATE_FAILED
    if just_ran and failed:
        return NOT_MEASURED
    if judgement.breaches or (rules.strict and verdict == "inconclusive"):
        return GATE_FAILED
    broke = compared and any(each.breakages for each in compared.per_candidate)
    if compared and (broke or not all(map(model.ok_trials, judgement.sides))):
        skipped = all(trial.status == "skipped" for side in judgement.sides for trial in side.trials)
        return 0 if skipped else NOT_MEASURED
    return 0


def prepared(sweeps: Sequence[Results], rules: Rules) -> list[Results]:
    """Declares the user's own metrics, and redacts the sweeps together so that different hosts stay different."""
    redactor, kinds = _redactor(sweeps, rules), metric_kinds(rules)
    return [redactor.results(each.model_copy(update={"metric_kinds": each.metric_kinds | kinds})) for each in sweeps]


def _redactor(sweeps: Sequence[Results], rules: Rules) -> Redactor:
    redactor = Redactor()
    if rules.redact_hosts:
        for each in sweeps:
            redactor.learn_hosts(each)
        redactor.learn("redacted", (name for each in sweeps for name in each.private_names))
    return redactor


def _relabelled(results: Results, role: str) -> Results:
    def renamed(label: str) -> str:
        return f"{label} ({role})"

    trials = [trial.model_copy(update={"build": renamed(trial.build)}) for trial in results.trials]
    builds = [build.model_copy(update={"label": renamed(build.label)}) for build in results.builds]
    return results.model_copy(update={"trials": trials, "builds": builds})


def _breaches(sides: list[Results], rules: Rules) -> list[limits.Breach] | None:
    return limits.check(sides, limits.load(rules.limits)) if rules.limits else None
