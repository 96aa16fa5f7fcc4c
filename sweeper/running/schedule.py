"""Chooses the trials that a sweep runs next, and estimates how long the rest of them will take."""

import itertools
import math
import statistics
from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator
from typing import NamedTuple

from ..analysis.comparing import ranking
from ..analysis.comparing.comparison import undecided_tiers
from ..analysis.comparing.verdicts import SUSPECT_FACTOR, Change
from ..analysis.setups import is_of_a_path
from ..analysis.stats import FEWEST_OPEN_ENDED_ROUNDS
from ..planning.plan import Plan
from ..planning.rounds import Rounds
from ..report.numbers import counted, duration
from ..results import metrics, model
from ..results.model import Results, Trial
from .profiling import Round

# A round begins only if the budget has room for this many times the usual length.
ROUND_ALLOWANCE = 1.2
BASELINE = 0
SURVEY_ROUNDS = 2  # This many rounds play all paths before any gate is pursued.
MOST_ROUNDS_OF_PURSUIT = 4
# Slurm takes about this long on two cores.
DEPLOYMENT_S, PATH_S, JOBS_PER_S, SLOTS = 6, 0.6, 40, 64

Wanted = dict[int, list[int]]  # This maps a tier to the candidates that need rounds there.


class Slot(NamedTuple):
    """A slot's trials are on the hosts together."""

    tier: int
    round: int
    variants: tuple[int, ...]
    profiled: Round | None = None
    paths: frozenset[str] | None = None  # Only these paths are wanted, and None stands for all.

    @property
    def in_turns(self) -> bool:
        return len(self.variants) > 1

    def without(self, given_up: Container[int]) -> "Slot | None":
        """Returns None if nothing is left of the slot, or only a baseline that was to take turns."""
        left = tuple(at for at in self.variants if at not in given_up)
        return self._replace(variants=left) if len(left) >= min(2, len(self.variants)) else None


def batches(
    rounds: Rounds,
    so_far: Callable[[], Results],
    at_once: int = 2,
    given_up: Container[int] = (),
    has_paths: bool = False,
) -> Iterator[list[Slot]]:
    """Each batch is chosen once the last has been run, and leaves out what a resumed sweep has already.

    `at_once` is how many clusters the hosts hold. `given_up` are the candidates that get no more rounds.
    """
    results = so_far()
    at_once = at_once if results.setup.turns else 1
    is_a_pair_in_turns = at_once > 1 and len(model.labels(results)) == 2
    if has_paths and is_a_pair_in_turns and rounds.is_open_ended and rounds.fewest == FEWEST_OPEN_ENDED_ROUNDS:
        missing = first_rounds(results, rounds.fewest, at_once)
        yield [slot for slot in missing if slot.round <= _rounds_had(results, slot.tier)]
        while slot := _whole_round_or_pursuit(so_far(), rounds):
            yield [slot]
    else:
        yield first_rounds(results, rounds.fewest, at_once)
    while rounds.is_open_ended and (batch := _next_round(so_far(), rounds, at_once, given_up)):
        yield batch


def first_rounds(results: Results, count: int, at_once: int) -> list[Slot]:
    """Returns what is still missing of the first rounds of every tier."""
    candidates = list(range(1, len(model.labels(results))))
    return _missing(results, dict.fromkeys(results.planned_tiers, candidates), range(1, count + 1), at_once)


def _whole_round_or_pursuit(results: Results, rounds: Rounds) -> Slot | None:
    """A gate that looks far worse is pursued at once, in rounds that leave out the other paths.

    Unless that proves a regression, the fewest rounds of all paths still follow. So room is kept for them.
    """
    gates = _gates(results)
    has_regressed = any(gate.verdict == "regressed" for gate in gates)
    had = {tier: _rounds_had(results, tier) for tier in results.planned_tiers}
    partial = Counter(tier for tier, _ in {(each.tier, each.round) for each in results.trials if not each.all_paths})
    owed = {tier: rounds.fewest - had[tier] + (0 if has_regressed else partial[tier]) for tier in had}
    whole = [Slot(tier, had[tier] + 1, (BASELINE, 1)) for tier in had if owed[tier] > 0 and had[tier] < rounds.most]
    if not whole:
        return None
    slot, tier = whole[0], whole[0].tier
    pursued = [gate for gate in gates if gate.tier == tier and _is_worth_pursuing(gate)]
    if not pursued or had[tier] < SURVEY_ROUNDS or partial[tier] >= MOST_ROUNDS_OF_PURSUIT:
        return slot
    needed = [slot, *(each for each in whole for _ in range(owed[each.tier]))]
    has_room = had[tier] + owed[tier] < rounds.most and _fits_the_budget(needed, results, rounds)
    return slot._replace(paths=_paths_for(pursued, results)) if has_room else slot


def _gates(results: Results) -> list[Change]:
    return [gate for compared in ranking.of_sweep(results).values() for gate in compared.gates]


def _is_worth_pursuing(gate: Change) -> bool:
    far_pct = 100 * abs(SUSPECT_FACTOR ** metrics.worse_sign(gate.better) - 1)
    return gate.verdict == "regressed" or (gate.suspect and not gate.obstacle and gate.worse_pct >= far_pct)


def _rounds_had(results: Results, tier: int) -> int:
    return max((trial.round for trial in results.trials if trial.tier == tier), default=0)


def _fits_the_budget(wanted: list[Slot], results: Results, rounds: Rounds) -> bool:
    left_s = (rounds.budget_s or math.inf) - sum(trial.duration_s or 0 for trial in results.trials)
    return ROUND_ALLOWANCE * (time_left_s(results.trials, wanted) or 0) <= left_s


def _undecided(results: Results, given_up: Container[int]) -> Wanted:
    labels, wanted = model.labels(results), Wanted()
    for label, compared in ranking.of_sweep(results).items():
        if labels.index(label) not in given_up:
            for tier in undecided_tiers(compared):
                wanted.setdefault(tier, []).append(labels.index(label))
    return dict(sorted(wanted.items()))


def _missing(results: Results, wanted: Wanted, rounds: range, at_once: int) -> list[Slot]:
    labels = model.labels(results)
    have = {(trial.tier, trial.round, trial.build) for trial in results.trials if trial.status != "failed"}
    batch = []
    for (tier, candidates), number in itertools.product(wanted.items(), rounds):
        lacking = [at for at in (BASELINE, *candidates) if (tier, number, labels[at]) not in have]
        if lacking and at_once > 1:  # In turns, neither side of a pair is of use alone.
            lacking = [BASELINE, *(candidates if BASELINE in lacking else lacking)]
        batch += slots(tier, number, lacking, at_once)
    return batch


def _next_round(results: Results, rounds: Rounds, at_once: int, given_up: Container[int]) -> list[Slot]:
    """The next round goes to the undecided tier that has had the fewest, of those that the budget has room for."""
    wanted = _undecided(results, given_up)
    had = {tier: _rounds_had(results, tier) for tier in wanted}
    for tier in sorted(had, key=had.__getitem__):
        batch = _missing(results, {tier: wanted[tier]}, range(had[tier] + 1, had[tier] + 2), at_once)
        if at_once > 1:
            paths = _paths_for([gate for gate in _gates(results) if gate.tier == tier and gate.is_open], results)
            batch = [slot._replace(paths=paths) for slot in batch]
        if had[tier] < rounds.most and _fits_the_budget(batch, results, rounds):
            return batch
    return []


def _paths_for(gates: list[Change], results: Results) -> frozenset[str] | None:
    """The paths take over half of a round, so only those of these gates are played.

    A loss may need the state that other paths leave. So all are played again if it did not show without them.
    """
    of_paths = {(gate.tier, gate.metric) for gate in gates if is_of_a_path(gate.metric) and gate.suspect}
    partial = [trial for trial in results.trials if not trial.all_paths]
    alone = _gates(results.model_copy(update={"trials": partial})) if of_paths and partial else []
    played = (gate for gate in alone if (gate.tier, gate.metric) in of_paths and gate.change_pct is not None)
    if any(gate.worse_pct < gate.threshold_pct for gate in played):
        return None
    return paths_that_give(gate.metric for gate in gates)


def paths_that_give(wanted_metrics: Iterable[str]) -> frozenset[str] | None:
    """The result is None if one of the metrics is about all of the paths."""
    paths = [metrics.path_of(each) for each in wanted_metrics if is_of_a_path(each)]
    return frozenset(filter(None, paths)) if all(paths) else None


def slots(tier: int, number: int, variants: list[int], at_once: int) -> list[Slot]:
    """Returns one round's slots. In turns, each group has the first of the variants in it.

    Every other round goes backwards (AB BA AB ...), so that neither drift nor order favours a variant.
    """
    if at_once > 1:
        groups = [(variants[0], *variants[at : at + at_once - 1]) for at in range(1, len(variants), at_once - 1)]
    else:
        groups = [(variant,) for variant in variants]
    return [Slot(tier, number, group) for group in (groups if number % 2 else reversed(groups))]


def time_left_s(finished: list[Trial], remaining: list[Slot]) -> float | None:
    """A tier not yet seen is scaled from the nearest one that was, less the fixed cost of a deployment."""
    by_tier: dict[int, list[tuple[float, float]]] = {}
    for trial in finished:
        if trial.status == "ok" and trial.duration_s:
            measured_s = min(trial.duration_s, trial.metrics.get("TOTAL_WALL_S", trial.duration_s))
            by_tier.setdefault(trial.tier, []).append((trial.duration_s - measured_s, measured_s))
    if not by_tier:
        return None

    def expected_s(tier: int) -> float:
        nearest = min(by_tier, key=lambda seen: abs(math.log(seen / tier)))
        return statistics.fmean(fixed + measured * tier / nearest for fixed, measured in by_tier[nearest])

    return sum(expected_s(slot.tier) * len(slot.variants) for slot in remaining)


def rough_trial_s(plan: Plan, tier: int) -> float:
    """Estimates how long one trial takes, before any host is known."""
    fixed_s = DEPLOYMENT_S + PATH_S * len(plan.scenario.paths)
    growing_s = tier / JOBS_PER_S + plan.load.sleep * math.ceil(tier / SLOTS)
    if plan.replay:
        growing_s = plan.replay.length_s * tier / max(plan.tiers)
    return fixed_s + growing_s


def over_budget(plan: Plan, needed_s: float, spent_s: float = 0) -> str | None:
    """Returns a warning if the rest of the fewest rounds, which run whatever the budget, need more than is left."""
    budget_s = plan.rounds.budget_s
    if not budget_s or spent_s + needed_s <= budget_s:
        return None
    savings = ["fewer or smaller --tiers" if len(plan.tiers) > 1 else "a smaller --tiers"]
    if len(plan.variants) > 2:
        savings.append("fewer variants")
    if plan.scenario_name == "checkup":
        savings.append("--scenario burst")
    return (
        f"The first {counted(plan.rounds.fewest, 'round')} will take about {duration(spent_s + needed_s)} in all, "
        f"and --budget leaves {duration(budget_s)} for them. They run all the same, and no more will follow. "
        f"To finish sooner, start again with {', or '.join(savings)}. To allow more rounds, raise --budget."
    )
