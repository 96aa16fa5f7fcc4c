import itertools
import json
from datetime import timedelta
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sweeper
from sweeper.analysis import judging
from sweeper.analysis.comparing import pooling
from sweeper.analysis.rules import Rules
from sweeper.results.model import Gating, MetricKind

from ....rigs.program import FIXTURES
from ....rigs.synthetic import in_turns, stored, sweep


def dated(results, **changes):
    trials = [
        trial.model_copy(update={"started": results.started + timedelta(seconds=position)})
        for position, trial in enumerate(results.trials)
    ]
    return results.model_copy(update={"trials": trials, "gating": results.gating, **changes})


def run(day, setup=None, rate=50, **changes):
    return dated(
        sweep(seed=day, day=day, setup={"scenario_sha256": "aa"} | (setup or {}), E2E_TPUT_JPS=rate), **changes
    )


@pytest.fixture
def compare(cli):
    """With --strict, on folders named for what they hold."""
    folders = {
        "base": run(1),
        "same": run(2),
        "slow": run(3, rate=33),
        "cut-short": run(4, planned_tiers=[100, 1000]),
        "slow-lenient": run(5, rate=33, gating=Gating(threshold_pct=80)),
        "other-gate": run(6, rate=33, gating=Gating(gates=["SUBMIT_TPUT_JPS"])),
        "other-scenario": run(7, {"scenario": "mixed", "scenario_sha256": "bb"}),
        "100-nodes": run(8, {"simulated_nodes": 100}),
        "5000-nodes": run(9, {"simulated_nodes": 5000}),
        "higher": run(10, metric_kinds={"OWN": MetricKind(better="higher")}),
        "lower": run(11, metric_kinds={"OWN": MetricKind(better="lower")}),
    }
    for name, results in folders.items():
        stored(Path(name), results)
    Path("log").write_text((FIXTURES / "tier.log").read_text())

    def invoke(baselines, candidates, exits):
        flags = [f"--baseline={name}" for name in baselines] + [f"--candidate={name}" for name in candidates]
        return cli("compare", "--strict", "--format=json", *flags, exits=exits)

    return invoke


@pytest.mark.parametrize(
    ("names", "verdict"),
    [("same cut-short", "inconclusive"), ("slow slow-lenient", "regressed"), ("slow other-gate", "regressed")],
)
def test_the_strictest_of_the_candidates_decides_in_any_order(compare, names, verdict):
    for order in itertools.permutations(names.split()):
        assert json.loads(compare(["base"], order, exits=1).stdout)["verdict"] == verdict


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        ("log base other-scenario", "scenario"),
        ("100-nodes 5000-nodes", "simulated nodes"),
        ("base 100-nodes", "simulated nodes"),
        ("base higher lower", "the unit or direction of OWN"),
    ],
)
def test_files_that_measured_different_things_are_refused_in_any_order(compare, names, cause):
    for order in itertools.permutations(names.split()):
        assert f"cannot be pooled: they differ in {cause}" in compare(order, ["same"], exits=2).stderr


@pytest.mark.parametrize("other", [0, None], ids=["fell back", "not asked for"])
def test_a_kept_open_client_is_neither_pooled_nor_compared_with_a_process_a_job(cli, other):
    for name, way in (("a", 1), ("b", other), ("c", 1)):
        stored(Path(name), sweep(seed=name, KEPT_OPEN=way))
    flags = ["compare", "--format=json", "--baseline=a"]
    assert json.loads(cli(*flags, "--candidate=b").stdout)["unlike"] == ["way of submitting"]
    assert json.loads(cli(*flags, "--candidate=c").stdout)["unlike"] == []
    assert "differ in way of submitting" in cli(*flags, "--baseline=b", "--candidate=c", exits=2).stderr


def test_a_pool_of_several_hosts_is_like_only_a_pool_of_the_same_hosts(cli):
    for name, host in (("a", "one"), ("b", "two"), ("c", "two"), ("d", "one")):
        stored(Path(name), sweep(seed=name, host=host))
    flags = ["compare", "--format=json", "--baseline=a", "--baseline=b", "--candidate=d"]
    assert json.loads(cli(*flags).stdout)["unlike"] == ["hosts"]
    assert json.loads(cli(*flags, "--candidate=c").stdout)["verdict"] == "unchanged"


@pytest.mark.parametrize(("baselines", "candidate"), [("base", "base"), ("base same", "same"), ("log", "log")])
def test_the_same_trials_on_both_sides_are_no_pass(compare, baselines, candidate):
    compared = json.loads(compare(baselines.split(), [candidate], exits=1).stdout)
    assert compared["verdict"] == "inconclusive" and "on both sides" in compared["warnings"][0]


@pytest.mark.parametrize("results", [run(2), sweep(seed=2)], ids=["dated", "undated"])
def test_a_trial_pasted_five_times_is_one_sample(results):
    pasted = [results.trials[0].model_copy(update={"round": number}) for number in range(1, 6)]
    comparison = sweeper.compare(run(1), results.model_copy(update={"trials": pasted}))
    assert comparison.verdict == "inconclusive" and comparison.changes[0].candidate_trials == 1


def test_a_report_of_two_builds_counts_a_pasted_trial_once():
    results = in_turns(trials=1)
    pasted = [trial.model_copy(update={"round_id": None}) for trial in results.trials] * 5
    comparison = judging.of_results(results.model_copy(update={"trials": pasted}), Rules()).comparison
    assert (comparison.changes[0].baseline_trials, comparison.changes[0].candidate_trials) == (1, 1)


def test_trials_that_share_only_a_fractional_input_are_not_copies():
    Path("log").write_text("TIER_N=10\nJOB_SLEEP_S=0.5\nQUEUE_WAIT_P50_S=3\n" * 3)
    assert len(pooling.pool({"log": sweeper.load("log")}, "baseline").trials) == 3


def test_a_trials_own_log_adds_no_sample_and_no_threshold():
    results = run(1, gating=Gating(threshold_pct=80))
    pooled = pooling.pool({"log": sweep(seed=1), "stored": results}, "candidate")
    assert (pooled.trials, pooled.gating) == (results.trials, results.gating)


GATINGS = st.builds(
    Gating,
    gates=st.lists(st.sampled_from(["E2E_TPUT_JPS", "SUBMIT_TPUT_JPS"]), max_size=1),
    threshold_pct=st.sampled_from([3, 10, 80]),
    thresholds_pct=st.dictionaries(st.just("E2E_TPUT_JPS"), st.sampled_from([2, 50])),
    looks=st.integers(1, 4),
    open_ended=st.booleans(),
    risk_share=st.sampled_from([0.1, 0.8, 1]),
)
SWEEPS = st.tuples(GATINGS, st.sampled_from([35, 45, 50]), st.integers(1, 5), st.sampled_from([[], [100, 1000]]))


@settings(max_examples=settings().max_examples // 3)
@given(st.lists(SWEEPS, min_size=1, max_size=3), st.booleans(), st.randoms(use_true_random=False))
def test_neither_order_nor_copies_change_a_verdict(plans, are_in_turns, random):
    sweeps = []
    for day, (gating, rate, trials, planned) in enumerate(plans):
        results = in_turns(seed=day, gating=gating, trials=trials, noise=0.04, E2E_TPUT_JPS=rate)
        if not are_in_turns:
            apart = [trial.model_copy(update={"round_id": None}) for trial in results.trials]
            results = results.model_copy(update={"trials": apart, "setup": sweep().setup})
        sweeps.append(dated(results.model_copy(update={"started": sweep(day=day).started}), planned_tiers=planned))

    def shuffled_with_copies(items):
        items = items + random.choices(items, k=random.randint(0, 2))
        return random.sample(items, len(items))

    def disordered():
        return [
            each.model_copy(update={"trials": shuffled_with_copies(each.trials)})
            for each in shuffled_with_copies(sweeps)
        ]

    def judged(baselines, candidates):
        sides = (
            pooling.pool({str(position): each for position, each in enumerate(files)}, role)
            for files, role in ((baselines, "baseline"), (candidates, "candidate"))
        )
        comparison = judging.of_sides(next(sides), list(sides), Rules()).comparison
        return comparison.verdict, comparison.paired, comparison.changes

    assert judged(disordered(), disordered()) == judged(sweeps, sweeps)


def test_a_pooled_sweep_that_has_no_partners_is_not_left_out(cli):
    stored(Path("paired"), in_turns())
    stored(Path("slow"), in_turns(seed=1, trials=20, E2E_TPUT_JPS=25))
    found = json.loads(
        cli("compare", "--baseline=paired", "--candidate=paired", "--candidate=slow", "--format=json").stdout
    )
    assert (found["verdict"], found["paired"], found["changes"][0]["candidate_trials"]) == ("regressed", False, 25)


@pytest.mark.parametrize("aspect", ["slots", "sleep_s", "parallel", "cluster"])
def test_no_other_load_or_cluster_is_pooled(aspect):
    with pytest.raises(sweeper.SweeperError, match="cannot be pooled"):
        pooling.pool({name: run(1, {aspect: name}) for name in "12"}, "baseline")


def test_a_pool_has_the_notes_of_all_its_sweeps_and_the_profile_of_any():
    profiled = run(3).trials[:1]
    sweeps = {"a": run(1, notes=["scaled", "cut"]), "b": run(2, notes=["cut", "dropped"], profiled=profiled)}
    pooled = pooling.pool(sweeps, "baseline")
    assert (pooled.notes, pooled.profiled) == (["scaled", "cut", "dropped"], profiled)


def test_a_candidate_that_failed_at_a_tier_of_its_own_does_not_pass():
    candidate = run(2)
    candidate.trials.append(sweeper.Trial(build="nightly", tier=1000, status="failed"))
    assert sweeper.compare(run(1), candidate).verdict == "inconclusive"


def test_a_log_that_was_added_to_is_no_second_side():
    whole = sweep(trials=7)
    old, new = (whole.model_copy(update={"trials": whole.trials[at : at + 6]}) for at in (0, 1))
    assert sweeper.compare(old, new).verdict == "inconclusive"


def log_of(*rates):
    trials = [sweeper.Trial(build="log", tier=100, status="ok", metrics={"SUBMIT_TPUT_JPS": rate}) for rate in rates]
    return sweeper.Results(trials=trials)


WHOLE = log_of(200, 201, 199, 202, 200)
DATED_WHOLE = dated(WHOLE.model_copy(update={"started": sweep().started}))


@pytest.mark.parametrize(
    ("one", "other", "verdict"),
    [
        (WHOLE, WHOLE, "inconclusive"),
        (WHOLE, log_of(200, 201, 199, 202, 200, 201), "inconclusive"),
        (WHOLE, DATED_WHOLE, "inconclusive"),
        (WHOLE, log_of(201, 200, 200, 199, 202), "unchanged"),
        (log_of(*[200] * 5), log_of(*[200] * 5), "unchanged"),
    ],
)
def test_whole_numbers_are_the_same_trials_if_they_vary_and_match_in_order(one, other, verdict):
    assert sweeper.compare(one, other).verdict == sweeper.compare(other, one).verdict == verdict


def test_copies_of_a_log_of_whole_numbers_count_once_in_any_order():
    for files in itertools.permutations([WHOLE, WHOLE, log_of(201, 199), DATED_WHOLE, log_of(7, 8)]):
        pooled = pooling.pool({str(at): each for at, each in enumerate(files)}, "baseline")
        assert len(pooled.trials) == 7 and sum(bool(trial.started) for trial in pooled.trials) == 5


def test_stored_results_get_no_green_from_a_zero_rate_a_pasted_trial_or_a_gate_with_no_direction(cli):
    assert "E2E_TPUT_JPS" not in sweeper.load(stored(Path("zero"), run(1, rate=0))).trials[0].metrics
    assert "1 of 1 trial ok" in cli("report", stored(Path("pasted"), run(1, trials=run(1).trials[:1] * 5))).stdout
    with pytest.raises(sweeper.SweeperError, match="the stored gates: ACCEPTED has no direction"):
        sweeper.compare(run(1), run(2, gating=Gating(gates=["ACCEPTED"])))


def test_two_builds_with_no_roles_are_not_taken_for_one(cli):
    trials = sweep("old").trials + sweep("new", E2E_TPUT_JPS=25).trials
    both = stored(Path("both"), sweep().model_copy(update={"trials": trials, "builds": []}))
    other = stored(Path("other"), sweep("pr"))
    for command in (["report", both], ["compare", "--baseline", both, "--candidate", other]):
        assert "trials of old and new, and does not say which is the baseline" in cli(*command, exits=2).stderr
