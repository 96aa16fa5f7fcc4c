"""Any cost can make a verdict `regressed`, and only a few must be ruled out before `unchanged`."""

import itertools
import re

import pytest

import sweeper
from sweeper.analysis.comparing.comparison import undecided_tiers
from sweeper.analysis.searches.bisection import Bisection, Measured
from sweeper.planning.rounds import Rounds
from sweeper.results.model import Gating
from sweeper.running import schedule

from ....rigs.synthetic import in_turns

LISTING = "PATH_LIST_QUEUE_CONTROLLER_CPU_US"
COSTS = {
    **dict.fromkeys(("CONTROLLER_CPU_PER_JOB_US", "NODE_CPU_PER_JOB_US", "CLIENT_CPU_PER_JOB_US"), 2000),
    **dict.fromkeys(("CONTROLLER_MEMORY_PER_JOB_KB", "CONTROLLER_KEPT_PER_JOB_KB"), 200),
    **dict.fromkeys(("SCHED_CYCLE_AVG_US", LISTING, "PATH_RESTART_WALL_US"), 9000),
    "NET_TPUT_JPS": 80,
}


def checkup(factors=(), metric=LISTING, gating=None, queue_depth=2504, **changed):
    """Each factor multiplies the candidate's metric in one round."""
    results = in_turns(
        trials=len(factors) or 6, gating=gating or Gating(open_ended=True), baseline=COSTS, **COSTS | changed
    )
    for trial in results.trials:
        trial.metrics.update(PATHS_QUEUE_DEPTH=queue_depth, PATHS_NODES=5001)
    for trial, factor in zip(results.trials[1::2], factors, strict=False):
        trial.metrics[metric] *= factor
    setup = results.setup.model_copy(update={"scenario": "checkup", "path_units": {"list_queue": "one *listing*"}})
    return sweeper.compare(results.model_copy(update={"setup": setup}))


@pytest.mark.parametrize("metric", [name for name in COSTS if name != "NET_TPUT_JPS"])
def test_a_clear_rise_in_any_cost_is_a_regression(metric):
    compared = checkup(**{metric: COSTS[metric] * 1.3})
    assert compared.verdict == "regressed" and not undecided_tiers(compared)
    assert [change.metric for change in compared.gates if change.verdict == "regressed"] == [metric]


@pytest.mark.parametrize(
    ("metric", "before", "by_luck", "by_a_leak"),
    [
        ("CONTROLLER_KEPT_PER_JOB_KB", 30, 41, 62),
        ("CONTROLLER_MEMORY_PER_JOB_KB", 10, 21, 42),
        ("CONTROLLER_PEAK_RSS_MB", 10.5, 12, 14),
    ],
)
def test_one_more_piece_from_the_allocator_is_no_regression(metric, before, by_luck, by_a_leak):
    def verdict(after):
        results = in_turns(trials=6, baseline=COSTS | {metric: before}, **COSTS | {metric: after})
        return sweeper.compare(results).verdict

    assert (verdict(by_luck), verdict(by_a_leak)) == ("unchanged", "regressed")


def test_a_pass_says_so_if_it_let_memory_grow_within_the_allocators_noise():
    kept = "CONTROLLER_KEPT_PER_JOB_KB"
    text = sweeper.render(sweeper.compare(in_turns(trials=6, baseline=COSTS | {kept: 20}, **COSTS | {kept: 38})))
    assert "(for memory, by over 2 MiB in all)" in text.partition("\n")[0] and "MiB in" not in sweeper.render(checkup())


@pytest.mark.parametrize(
    ("metric", "words"),
    [
        (LISTING, "is slower than `nightly` (Path list queue: controller CPU +"),
        ("SCHED_CYCLE_AVG_US", "is slower than `nightly` (in burst, Scheduler cycle time +"),
        ("CONTROLLER_KEPT_PER_JOB_KB", "needs more memory than `nightly` (in burst, Controller memory kept per job +"),
    ],
)
def test_the_first_line_says_where(metric, words):
    assert words in sweeper.render(checkup(**{metric: COSTS[metric] * 2})).partition("\n")[0]


def test_a_noisy_cost_does_not_hold_up_a_pass_and_the_report_says_what_it_ruled_out():
    compared = checkup([0.8, 1.25, 0.9, 1.2, 0.85, 1.1])
    first, _, rest = sweeper.render(compared).partition("|")
    assert compared.verdict == "unchanged" and not undecided_tiers(compared)
    assert (
        "at 10 of 11 gates" in first and "The loosest bound is on Path list queue: controller CPU: at worst +" in first
    )
    assert "2 paths with up to 2,504 queued jobs and 5,001 nodes: list_queue, restart" in first
    assert "list queue" not in rest.partition("<details")[0] and "list queue" in rest


def test_paths_that_queue_no_job_are_not_said_to_have_tried_none():
    assert "2 paths with up to 5,001 nodes: list_queue" in sweeper.render(checkup(queue_depth=0))


def test_a_gate_that_ruled_nothing_out_is_named_even_after_a_regression():
    text = sweeper.render(checkup([0.3, 3, 0.4, 2.5, 1, 1], NODE_CPU_PER_JOB_US=4000))
    assert "Too noisy to rule anything out: Path list queue: controller CPU." in text


def test_a_large_gain_that_is_not_proved_is_not_just_called_unchanged():
    compared = sweeper.compare(in_turns(noise=0.001))
    gate = compared.gates[0].model_copy(update={"better": "lower", "change_pct": -47, "low_pct": -68, "high_pct": -13})
    assert "unchanged: a gain is not proved" in sweeper.render(compared.model_copy(update={"changes": [gate]}))
    assert compared.verdict == "unchanged" and "a gain" not in sweeper.render(compared)


def test_an_inconclusive_report_gives_its_suspects_rounds():
    compared = checkup([1.2, 3, 1.3, 2.5])
    assert compared.verdict == "inconclusive"
    assert "**Worse, but not proved when the sweep stopped:** Path list queue" in sweeper.render(compared)
    assert "worse in 4 of 4 rounds" in sweeper.render(compared)


def test_a_path_is_named_once_among_the_gates_that_ruled_nothing_out():
    costs = {"PATH_STEPS_CONTROLLER_CPU_US": 900, "PATH_STEPS_WALL_US": 2000}
    text = sweeper.render(sweeper.compare(in_turns(trials=2, noise=0.2, baseline=costs, **costs)))
    assert "Path steps: controller CPU, wall time." in text


def test_a_sweep_that_was_stopped_early_does_not_blame_noise():
    first = sweeper.render(checkup([0.9, 1.1])).partition("|")[0]
    assert "Not measured often enough to rule anything out: " in first and "Too noisy" not in first


def test_a_regressed_path_is_told_in_the_scenarios_words_and_by_its_rounds():
    first = sweeper.render(checkup([2, 2.1, 1.9, 2, 2.2, 2, 2, 2])).partition("<details")[0]
    assert re.search(r"One unit of the path `list_queue` is one \S+listing\S+\. That is so at every tier", first)
    assert "one *listing*" not in first and "controller CPU was worse in 8 of 8 rounds (+" in first


@pytest.mark.parametrize(("factor", "is_said"), [(2, True), (1, False)])
def test_the_report_defines_a_gate_and_says_why_a_regressions_interval_is_wide(factor, is_said):
    compared = checkup([factor] * 8)
    text = sweeper.render(compared)
    assert (f"With {len(compared.gates)} gates, that widens" in text) == is_said and "A gate is a metric" in text


@pytest.mark.parametrize(("factor", "word"), [(2, "worse"), (0.5, "better")])
def test_a_search_tells_a_paths_unit_and_rounds_in_either_direction(factor, word):
    builds = [Measured(label="nightly"), Measured(label="pr")]
    found = Bisection(outcome="inconclusive", faster=factor < 1, builds=builds, evidence=checkup([factor] * 8))
    assert "One unit of the path `list_queue` is" in sweeper.render(found)
    assert f"was {word} in 8 of 8 rounds" in sweeper.render(found)


def test_a_cost_that_looks_worse_keeps_the_sweep_going():
    compared = checkup([1.8, 2.9, 2.1, 3.2])
    assert compared.verdict == "inconclusive" and undecided_tiers(compared) == [100]
    assert "the chief suspect is Path list queue: controller CPU +1" in sweeper.render(compared).partition("\n")[0]


def test_a_regression_names_the_suspects_that_it_cut_short():
    first = sweeper.render(checkup([1.2, 2.9, 1.3, 3.2, 1.1, 2], NODE_CPU_PER_JOB_US=9000)).partition("<details")[0]
    assert re.search(r"Also worse, .* Path list queue: controller CPU \+\d+%, worse in 6 of 6 rounds", first)


def test_the_drain_is_decided_net_of_ticks_and_a_slow_timer_still_counts():
    assert checkup([0.8, 1.25, 0.8, 1.25, 1, 1], "E2E_TPUT_JPS").verdict == "unchanged"
    assert checkup([0.8, 1.25, 0.8, 1.25, 1, 1], "NET_TPUT_JPS").verdict == "inconclusive"
    assert checkup(E2E_TPUT_JPS=25).verdict == "regressed"


def test_named_gates_are_the_only_ones_and_must_be_decided():
    gating = Gating(open_ended=True, gates=[LISTING])
    assert checkup(gating=gating, NODE_CPU_PER_JOB_US=9000).verdict == "unchanged"
    assert checkup([0.8, 1.25, 0.9, 1.2, 0.85, 1.1], gating=gating).verdict == "inconclusive"


@pytest.mark.parametrize(("metric", "paths"), [(LISTING, {"list_queue"}), ("NODE_CPU_PER_JOB_US", set())])
def test_further_rounds_play_the_paths_that_are_in_doubt(metric, paths):
    compared = checkup([1.8, 2.9, 2.1, 3.2], metric)
    old, new = compared.baseline_results, compared.candidate_results
    both = {"trials": old.trials + new.trials, "builds": old.builds + new.builds, "planned_tiers": [100]}
    _, (slot,) = itertools.islice(schedule.batches(Rounds(4, 1000, 900), lambda: old.model_copy(update=both)), 2)
    assert (slot.round, slot.paths) == (5, paths)
