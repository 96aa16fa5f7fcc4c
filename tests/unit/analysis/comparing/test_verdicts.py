import json
import math
import random
import re
import subprocess
import sys

import pytest
import scipy.stats

import sweeper
from benchmarks import verdicts as simulation
from sweeper.analysis.comparing.comparison import also_worse, undecided_tiers
from sweeper.analysis.comparing.verdicts import Method, judge
from sweeper.analysis.stats import Risk, open_ended_quantile
from sweeper.results import metrics, model
from sweeper.running import schedule

from ....rigs.program import FIXTURES
from ....rigs.synthetic import in_turns, of_many, stored, sweep


def gated(comparison):
    return {change.metric: change for change in comparison.changes if change.gated}


def at_risk(tail):
    return Method(Risk(tail), Risk(tail))


def with_status(results, status, first=0):
    trials = [
        each.model_copy(update={"status": status, "metrics": {}, "reason": "it crashed"}) for each in results.trials
    ]
    return results.model_copy(update={"trials": results.trials[:first] + trials[first:]})


@pytest.mark.parametrize(
    ("candidate", "verdict"),
    [
        ({}, "unchanged"),
        ({"E2E_TPUT_JPS": 40}, "regressed"),
        ({"E2E_TPUT_JPS": 47.5}, "unchanged"),
        ({"E2E_TPUT_JPS": 60}, "improved"),
        ({"SUBMITJOB_RPC_AVG_US": 1500}, "regressed"),
        ({"E2E_TPUT_JPS": 60, "DISPATCH_WAIT_P50_S": 9}, "regressed"),
        ({"noise": 0.3}, "inconclusive"),
        ({"E2E_TPUT_JPS": 5, "trials": 1}, "inconclusive"),
        ({"E2E_TPUT_JPS": 60, "SUBMITJOB_RPC_AVG_US": None}, "inconclusive"),
        ({"CONTROLLER_CPU_S": 99}, "unchanged"),
    ],
)
def test_the_verdict(candidate, verdict):
    assert sweeper.compare(sweep(CONTROLLER_CPU_S=1), sweep("pr", **candidate)).verdict == verdict


@pytest.mark.parametrize(("rate", "tail"), [(50, 0.05), (30, 0.05 / 4)])
def test_the_interval_is_welchs_on_logarithms_and_corrected_only_for_a_claim(rate, tail):
    old, new = sweep(noise=0.05), sweep("pr", noise=0.1, trials=7, E2E_TPUT_JPS=rate)
    comparison = sweeper.compare(old, new)
    logs = ([math.log(value) for value in model.values(side, 100, "E2E_TPUT_JPS")] for side in (new, old))
    interval = scipy.stats.ttest_ind(*logs, equal_var=False).confidence_interval(1 - 2 * tail)
    change = gated(comparison)["E2E_TPUT_JPS"]
    assert (change.low_pct, change.high_pct) == pytest.approx([100 * math.expm1(end) for end in interval])
    assert change.change_pct == pytest.approx(100 * (change.candidate / change.baseline - 1))


def test_rounds_in_turns_are_pairs_so_the_machines_own_noise_cancels():
    results = in_turns(machine_noise=0.5, E2E_TPUT_JPS=40)
    logs = (
        map(math.log, model.values(model.side(results, role), 100, "E2E_TPUT_JPS"))
        for role in ("candidate", "baseline")
    )
    comparison = sweeper.compare(results)
    interval = scipy.stats.ttest_rel(*map(list, logs)).confidence_interval(comparison.confidence_pct / 100)
    change = gated(comparison)["E2E_TPUT_JPS"]
    assert (change.low_pct, change.high_pct) == pytest.approx([100 * math.expm1(end) for end in interval])
    assert comparison.verdict == "regressed"
    other_sweep = in_turns(machine_noise=0.5, seed=1, E2E_TPUT_JPS=40)
    assert sweeper.compare(results, other_sweep).verdict == "inconclusive"


def test_a_long_turn_on_a_slower_machine_is_put_at_the_rounds_mean_speed():
    calm = {"CONTROLLER_CPU_PER_JOB_US": 1000, "E2E_TPUT_JPS": 60, "REFERENCE_CPU_US": 1000, "CPU_BOUND_PCT": 50}
    slowed = calm | {"CONTROLLER_CPU_PER_JOB_US": 1440, "E2E_TPUT_JPS": 50, "REFERENCE_CPU_US": 1440}
    comparison = sweeper.compare(in_turns(noise=0, baseline=calm, **slowed))
    found = gated(comparison)
    assert found.keys() == {"CONTROLLER_CPU_PER_JOB_US", "SUBMIT_TPUT_JPS", "E2E_TPUT_JPS"}
    assert found["CONTROLLER_CPU_PER_JOB_US"].baseline == pytest.approx(1200)
    assert [change.change_pct for change in found.values()] == pytest.approx([0, 0, 0], abs=1e-6)
    # The machine was slower in every one of the candidate's turns, which is no chance.
    assert comparison.verdict == "inconclusive" and "before the correction" in comparison.warnings[0]
    assert [change.metric for change in also_worse(comparison)] == ["REFERENCE_CPU_US"]


@pytest.mark.parametrize(("own_load", "change_pct"), [(None, 0), (5, 0.92), (100, 20)])
def test_other_peoples_load_does_not_correct_wall_time(own_load, change_pct):
    busy = {"REFERENCE_CPU_US": 1000, "HOST_BUSY_PCT": 100, "CPU_BOUND_PCT": own_load}
    comparison = sweeper.compare(in_turns(noise=0, baseline=busy, **busy | {"REFERENCE_CPU_US": 1200}))
    assert gated(comparison)["E2E_TPUT_JPS"].change_pct == pytest.approx(change_pct, abs=0.01)
    assert ("speed in each turn: End-to-end throughput." in sweeper.render(comparison)) == bool(own_load)


def test_a_trial_whose_partner_failed_is_left_out():
    results = in_turns()
    del results.trials[-1]
    comparison = sweeper.compare(results)
    assert {change.baseline_trials for change in comparison.changes} == {4} and "left out: 1" in str(
        comparison.warnings
    )


def test_the_open_ended_bound_holds_however_often_it_is_looked_at():
    generator, bounds = random.Random(0), [open_ended_quantile(freedom, 0.1) for freedom in range(1, 60)]

    def ever_passes(bounds):
        total = squares = 0
        for count, bound in enumerate([math.inf, *bounds], 1):
            value = generator.gauss(0, 1)
            total, squares = total + value, squares + value**2
            if count > 1 and total / math.sqrt(count * (squares - total**2 / count) / (count - 1)) > bound:
                return True
        return False

    assert 0.03 < sum(ever_passes(bounds) for _ in range(2000)) / 2000 < 0.1
    plain = [scipy.stats.t.ppf(0.9, freedom) for freedom in range(1, 60)]
    assert sum(ever_passes(plain) for _ in range(500)) / 500 > 0.3


@pytest.mark.parametrize(
    ("baseline", "candidate", "verdict"),
    [
        ([2] * 5, [3] * 5, "unchanged"),
        ([0] * 5, [1] * 5, "unchanged"),
        ([1] * 5, [0] * 5, "unchanged"),
        ([0] * 5, [0] * 5, "unchanged"),
        ([2, 3, 2, 2, 3], [3, 3, 2, 3, 3], "unchanged"),
        ([0] * 5, [60] * 5, "regressed"),
        ([0, 0], [60, 60], "regressed"),
        ([60] * 5, [0] * 5, "improved"),
    ],
)
def test_one_tick_is_no_change_and_sixty_are(baseline, candidate, verdict):
    assert (
        judge(1, metrics.describe("QUEUE_WAIT_P50_S"), baseline, candidate, 10, at_risk(0.05 / 12), True).verdict
        == verdict
    )


def test_queue_wait_is_gated_only_where_a_side_lacks_dispatch_wait():
    both = sweep(QUEUE_WAIT_P50_S=20)
    assert "QUEUE_WAIT_P50_S" not in gated(sweeper.compare(both, both))
    waits = gated(sweeper.compare(both, sweep("pr", QUEUE_WAIT_P50_S=20, DISPATCH_WAIT_P50_S=None)))
    assert "QUEUE_WAIT_P50_S" in waits and "DISPATCH_WAIT_P50_S" not in waits


def test_the_controllers_cpu_is_gated_where_both_sides_have_it():
    old, new = sweep(CONTROLLER_CPU_PER_JOB_US=3000), sweep("pr", CONTROLLER_CPU_PER_JOB_US=3600)
    assert sweeper.compare(old, new).verdict == "regressed"
    assert sweeper.compare(sweep(), new).verdict == "unchanged"


def test_a_variant_that_failed_does_not_change_the_gates_of_a_ranking():
    results = of_many(good={}, broken={})
    trials = [
        trial.model_copy(update={"status": "failed", "metrics": {}})
        if trial.build == "broken"
        else trial.model_copy(update={"metrics": trial.metrics | {"CONTROLLER_CPU_PER_JOB_US": 1000}})
        for trial in results.trials
    ]
    comparison = sweeper.compare(results.model_copy(update={"trials": trials}))
    header = next(line for line in sweeper.render(comparison).splitlines() if "Worse by" in line)
    titles = [cell.strip() for cell in header.split("|")[4:-3]]
    assert titles == ["Submit throughput", "End-to-end throughput", "Controller CPU per job"]


@pytest.mark.parametrize("usual_mb", [0, 0.002, 0.07, 1.9])
@pytest.mark.parametrize(("added_mb", "verdict"), [(8, "regressed"), (1.6, "unchanged")])
def test_a_leak_is_proved_however_little_the_baseline_grows(usual_mb, added_mb, verdict):
    name, gating = "PATH_PARTITION_GROWTH_MB", model.Gating(open_ended=True)
    results = in_turns(trials=6, noise=0.001, gating=gating, baseline={name: usual_mb}, **{name: usual_mb + added_mb})
    assert sweeper.compare(results).verdict == verdict


SLEEPING = {"CAPACITY": 64, "JOB_SLEEP_S": 5, "SLOTS_FULL_PCT": 90, "CONTROLLER_CPU_PER_JOB_US": 1000}


@pytest.mark.parametrize(
    ("load", "verdict"),
    [
        ({}, "inconclusive"),
        ({"SLOTS_FULL_PCT": 10}, "unchanged"),
        ({"SLOTS_FULL_PCT": 33.333}, "unchanged"),
        ({"CANCELLED": 57}, "unchanged"),
        ({"JOB_SLEEP_S": 0}, "inconclusive"),
        ({"JOB_SLEEP_S": 0, "SLOTS_FULL_PCT": 8, "DISPATCH_TPUT_JPS": 55}, "unchanged"),
        ({"JOB_SLEEP_S": 0, "UTILIZATION_PCT": 80}, "inconclusive"),
        ({"JOB_SLEEP_S": 0, "CAPACITY": 2}, "inconclusive"),
        # Slurm fills its slots once a second, and they are empty again before most samples.
        ({"JOB_SLEEP_S": 0, "CAPACITY": 8, "SLOTS_FULL_PCT": 8, "DISPATCH_TPUT_JPS": 7.7}, "inconclusive"),
        ({"JOB_SLEEP_S": 0, "CAPACITY": 48, "SLOTS_FULL_PCT": 8, "DISPATCH_TPUT_JPS": 7.7}, "unchanged"),
    ],
)
def test_a_gate_that_slots_decided_does_not_pass(load, verdict):
    results = in_turns(baseline=SLEEPING, **SLEEPING)
    for trial in results.trials:
        trial.metrics.update({"CAPACITY": 64} | load)
    comparison = sweeper.compare(results)
    assert {name: change.verdict for name, change in gated(comparison).items()} == {
        "E2E_TPUT_JPS": verdict,
        "SUBMIT_TPUT_JPS": "unchanged",
        "CONTROLLER_CPU_PER_JOB_US": "unchanged",
    }
    assert (comparison.verdict, undecided_tiers(comparison)) == (verdict, [])
    assert ("**Next:** raise `--slots`" in sweeper.render(comparison)) == (verdict == "inconclusive")


@pytest.mark.parametrize(("cpus", "verdict"), [(2, "unchanged"), (32, "inconclusive")])
def test_slots_that_are_enough_for_a_small_host_limit_a_large_one(cpus, verdict):
    results = in_turns().model_copy(update={"hosts": [model.Host(name="node1", cpus=cpus)]})
    for trial in results.trials:
        trial.metrics.update({"CAPACITY": 64, "SLOTS_FULL_PCT": 5, "DISPATCH_TPUT_JPS": 60})
    assert sweeper.compare(results).verdict == verdict


def test_a_replay_may_fill_the_machine_that_it_was_logged_on():
    old, new = (sweep(label, setup={"speedup": 20}, **SLEEPING) for label in ("nightly", "pr"))
    assert sweeper.compare(old, new).verdict == "unchanged"


def test_a_regression_counts_and_is_pursued_though_slots_were_short():
    assert sweeper.compare(in_turns(baseline=SLEEPING, E2E_TPUT_JPS=25, **SLEEPING)).verdict == "regressed"
    unproven = in_turns(trials=2, noise=0.2, baseline=SLEEPING, E2E_TPUT_JPS=25, **SLEEPING)
    assert undecided_tiers(sweeper.compare(unproven, gate=["E2E_TPUT_JPS"])) == [100]


@pytest.mark.parametrize(
    ("metric", "verdict"),
    [
        *((name, "inconclusive") for name in ("PHASE_DRAIN_WALL_S", "MILESTONE_FINISHED_S", "CLASS_A_WAIT_P50_S")),
        *((name, "unchanged") for name in ("PHASE_SUBMIT_WALL_S", "MILESTONE_ACCEPTED_S", "CLASS_A_RUN_P50_S")),
    ],
)
def test_slots_bear_only_on_what_includes_a_wait(metric, verdict):
    load = SLEEPING | {metric: 9}
    assert sweeper.compare(in_turns(baseline=load, **load), gate=[metric]).verdict == verdict


def test_gates_and_thresholds_can_be_chosen():
    old, new = sweep(), sweep("pr", E2E_TPUT_JPS=47)
    assert sweeper.compare(old, new, threshold={"E2E_TPUT_JPS": 3}).verdict == "regressed"
    assert sweeper.compare(old, new, threshold=3, gate=["SUBMIT_TPUT_JPS"]).verdict == "unchanged"
    assert sweeper.compare(old, new, gate=["CONTROLLER_CPU_S"]).verdict == "inconclusive"


def test_the_trials_that_it_asks_for_do_settle_it():
    baseline, candidate, metric = [90, 100, 110], [91, 101, 111], metrics.describe("E2E_TPUT_JPS")
    needed = judge(1, metric, baseline, candidate, 10, at_risk(0.01), True).trials_needed
    assert 5 < needed < 30
    assert (
        judge(1, metric, baseline * (needed // 3 + 1), candidate * (needed // 3 + 1), 10, at_risk(0.01), True).verdict
        == "unchanged"
    )


@pytest.mark.parametrize(
    ("candidate", "flags", "code", "first_line"),
    [
        (
            sweep("pr", E2E_TPUT_JPS=40),
            [],
            0,
            "Regressed: `pr` is slower than `nightly` (End-to-end throughput -20% at tier 100)",
        ),
        (sweep("pr", E2E_TPUT_JPS=40), ["--fail-on-regression"], 1, "Regressed"),
        (sweep("pr", trials=1), ["--fail-on-regression"], 0, "Inconclusive"),
        (sweep("pr", trials=1), ["--strict"], 1, "Inconclusive"),
        (sweep("pr"), ["--strict"], 0, "Unchanged"),
        (with_status(sweep("pr"), "failed"), [], 3, "🔴 Regressed: `pr` failed 5 of 5 trials at tier 100"),
        (with_status(sweep("pr"), "failed"), ["--fail-on-regression"], 1, "failed 5 of 5"),
        (with_status(sweep("pr"), "failed", first=4), [], 3, "🔴 Inconclusive: `pr` failed 1 of 5"),
        (sweep("pr").model_copy(update={"planned_tiers": [100, 1000]}), [], 0, "Inconclusive"),
    ],
)
def test_first_line_and_exit_code(cli, tmp_path, candidate, flags, code, first_line):
    sides = "--baseline", stored(tmp_path / "a", sweep()), "--candidate", stored(tmp_path / "b", candidate)
    assert first_line in cli("compare", *sides, *flags, exits=code).stdout.partition("\n")[0]


def test_differences_are_warned_of_and_no_common_tier_is_exit_3(cli, tmp_path):
    other = sweep(
        "pr", tiers=(100, 500), host="node9", setup={"sleep_s": 2, "parallel": 8, "scenario": "mixed", "mode": "warm"}
    )
    warnings = " ".join(sweeper.compare(sweep(), other).warnings)
    for expected in ("tier 500", "hosts", "job sleep", "parallelism", "scenario", "not independent"):
        assert expected in warnings
    folder = stored(tmp_path / "a", sweep())
    assert (
        "nothing to compare"
        in cli("compare", "--baseline", folder, "--candidate", FIXTURES / "tier.log", exits=3).stderr
    )


UNLIKE = {
    "hosts": {"host": "node9"},
    "scheduler": {"setup": {"scheduler": "spur"}},
    "scenario": {"setup": {"scenario_sha256": "edited"}},
    "paths": {"setup": {"paths_sha256": "edited"}},
    "seed": {"setup": {"seed": 2}},
    "speed-up": {"setup": {"speedup": 20}},
    "cluster": {"setup": {"cluster": "other"}},
    "kind of cluster": {"setup": {"mode": "warm"}},
    "way of measuring": {"setup": {"turns": True}},
    "job sleep": {"setup": {"sleep_s": 5}},
    "parallelism": {"setup": {"parallel": 8}},
    "slots": {"setup": {"slots": 128}},
    "nodes": {"setup": {"nodes": 4}},
    "simulated nodes": {"setup": {"simulated_nodes": 100}},
    "submit hosts": {"setup": {"submit_hosts": 2}},
}
KNOWN = {"scenario_sha256": "first", "paths_sha256": "first", "seed": 1, "speedup": 10, "cluster": "site", "slots": 64}


@pytest.mark.parametrize("aspect", UNLIKE)
def test_unlike_measurements_never_pass_and_can_still_regress(aspect):
    other = UNLIKE[aspect] | {"setup": KNOWN | UNLIKE[aspect].get("setup", {})}
    for rate, verdict in ((50, "inconclusive"), (100, "inconclusive"), (25, "regressed")):
        comparison = sweeper.compare(sweep(setup=KNOWN), sweep("pr", E2E_TPUT_JPS=rate, **other))
        assert (comparison.verdict, comparison.unlike) == (verdict, [aspect])
        assert not {change.verdict for change in comparison.changes} & {"unchanged", "improved"}


def test_every_stored_part_of_a_setup_has_an_aspect():
    assert {key for each in UNLIKE.values() for key in each.get("setup", {})} == {*model.Setup.model_fields} - {
        "scenario",
        "path_units",
    }


def test_a_host_that_was_given_more_cpus_is_unlike_itself():
    old, new = (
        sweep(label).model_copy(update={"hosts": [model.Host(name="vm", id="vm", cpu_model="x", cpus=cpus)]})
        for label, cpus in (("nightly", 2), ("pr", 4))
    )
    assert sweeper.compare(old, new).unlike == ["processors"]


def test_the_first_line_and_the_next_step_name_what_is_unlike(cli, tmp_path):
    stored(tmp_path / "a", sweep())
    stored(tmp_path / "b", sweep("pr", setup={"scenario": "cancel", "sleep_s": 5}))
    text = cli("compare", "--strict", "--baseline=a", "--candidate=b", exits=1).stdout
    assert "cannot tell" in text.splitlines()[0] and "differ in scenario, job sleep" in text.splitlines()[0]
    assert "**Next:** measure both builds with the same scenario, job sleep" in text and "needs" not in text


@pytest.mark.parametrize(("sleep_s", "verdict"), [(0, "unchanged"), (5, "inconclusive")])
def test_a_log_differs_only_in_what_it_knows(sleep_s, verdict):
    log = model.Results(trials=sweep("log", JOB_SLEEP_S=sleep_s).trials)
    assert sweeper.compare(sweep(setup=KNOWN | {"turns": True, "nodes": 4}), log).verdict == verdict


def test_paths_are_pooled_but_not_twice_and_not_across_modes(cli, tmp_path):
    first, second = (stored(tmp_path / str(seed), sweep(trials=2, seed=seed)) for seed in (1, 2))
    pooled = ["--baseline", first, "--baseline", first, "--baseline", second, "--candidate", first]
    change = json.loads(cli("compare", *pooled, "--format", "json").stdout)["changes"][0]
    assert (change["baseline_trials"], change["candidate_trials"]) == (4, 2)
    warm = stored(tmp_path / "warm", sweep(setup={"mode": "warm"}))
    assert "cannot be pooled" in cli("compare", *pooled, "--baseline", warm, exits=2).stderr
    taken_in_turns = stored(tmp_path / "turns", sweep(setup={"turns": True}))
    assert "differ in way of measuring" in cli("compare", *pooled, "--baseline", taken_in_turns, exits=2).stderr


def test_a_trial_that_is_in_two_files_counts_once(cli, tmp_path):
    def baseline_trials(*paths):
        flags = [word for path in paths for word in ("--baseline", path)]
        compared = json.loads(cli("compare", *flags, "--candidate", paths[0], "--format", "json").stdout)
        return compared["changes"][0]["baseline_trials"], "counts once" in str(compared["warnings"])

    assert baseline_trials(FIXTURES / "tier.log", FIXTURES / "suite.json") == (1, True)
    for name in "ab":
        (tmp_path / name).write_text("TIER_N=10\nQUEUE_WAIT_P50_S=3")
    assert baseline_trials("a", "b") == (2, False)


def test_no_number_of_trials_is_promised_to_settle_one_tick(cli, tmp_path):
    for name, waits in (("a", [3] * 5), ("b", [4, 4, 4, 4, 5])):
        (tmp_path / name).write_text("".join(f"TIER_N=10\nQUEUE_WAIT_P50_S={wait}\n" for wait in waits * 10))
    text = cli("compare", "--baseline", "a", "--candidate", "b").stdout
    assert "inconclusive: within one tick of the clock" in text and "could have detected: 67%" in text


def test_a_baseline_that_fails_too_is_not_said_to_pass(cli, tmp_path):
    stored(tmp_path / "a", with_status(sweep(), "failed", first=1))
    stored(tmp_path / "b", with_status(sweep("pr"), "failed", first=4))
    text = cli("compare", "--baseline", "a", "--candidate", "b", exits=3).stdout
    assert "`pr` failed 1 of 5 trials at tier 100, where `nightly` failed 4 of 5" in text


def test_a_lost_host_is_not_held_against_the_candidate():
    lost = sweep("pr").model_copy(
        update={"trials": [model.Trial(build="pr", tier=100, status="failed", host_fault=True)]}
    )
    comparison = sweeper.compare(sweep(), lost)
    assert (comparison.verdict, comparison.breakages) == ("inconclusive", [])


@pytest.mark.parametrize("flag", ["--gate=E2E_TPUT", "--threshold=E2E_TPUT=5"])
@pytest.mark.parametrize(
    "command", ["report one", "report two", "compare --baseline one --candidate two", "history one", "run --tiers 1"]
)
def test_every_command_refuses_an_unknown_metric(cli, tmp_path, command, flag):
    stored(tmp_path / "one", sweep())
    stored(tmp_path / "two", in_turns())
    assert "unknown metric E2E_TPUT" in cli(*command.split(), flag, exits=2).stderr


@pytest.mark.parametrize(
    ("title", "hint"),
    [
        ("Submit throughput", "metric is SUBMIT_TPUT_JPS"),
        ("Controller CPU per job", "metric is CONTROLLER_CPU_PER_JOB_US"),
        ("Dispatch wait, median", "metric is DISPATCH_WAIT_P50_S"),
        ("Path show nodes: client CPU", "give a name as `--format json` has it"),
    ],
)
def test_a_title_from_a_report_leads_to_its_metrics_name(cli, tmp_path, title, hint):
    assert hint in cli("report", stored(tmp_path / "two", in_turns()), "--gate", title, exits=2).stderr


@pytest.mark.parametrize("flag", ["--gate=E2E_TPUT_JPS", "--threshold=5"])
def test_the_report_of_one_build_refuses_a_flag_that_it_has_no_use_for(cli, tmp_path, flag):
    assert "holds one build" in cli("report", stored(tmp_path / "one", sweep()), flag, exits=2).stderr


def test_a_gate_needs_a_verdict_and_survives_a_closed_pipe(cli, tmp_path):
    cli("report", stored(tmp_path / "a", sweep()), "--strict", exits=3)
    argv = [sys.executable, "-m", "sweeper", "report", FIXTURES / "results-v1", "--fail-on-regression"]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 1)


def test_the_sides_take_turns_at_going_first():
    assert [slot.variants[0] for at in range(1, 5) for slot in schedule.slots(10, at, [0, 1], 1)] == [
        0,
        1,
        1,
        0,
        0,
        1,
        1,
        0,
    ]


def test_a_short_form_of_the_simulation():
    default, *_, apart, slower, _ = (case._replace(paths=3) for case in simulation.CASES)
    found = simulation.shares(default, 100)
    assert found["regressed"] <= 0.02 and found["unchanged"] >= 0.8
    assert simulation.shares(apart, 100)["regressed"] <= 0.05 and simulation.shares(slower, 50)["regressed"] >= 0.95


@pytest.mark.parametrize(
    ("listing_us", "is_named"),
    [
        ((110, 300, 140, 330, 160), True),
        ((100, 120, 110, 130, 115), False),
        ((90, 330, 140, 380, 160), False),
        ((180, 200, None, None, None), False),
    ],
)
def test_a_larger_loss_that_was_not_yet_proved_is_named_beside_the_proved_one(cli, tmp_path, listing_us, is_named):
    proved, larger = "PATH_CANCEL_CLIENT_CPU_US", "PATH_LIST_NODES_CONTROLLER_CPU_US"
    readings = iter(listing_us)
    candidate = {proved: 125, larger: lambda _: next(readings)}
    results = in_turns(
        baseline={proved: 100, larger: 100}, gating=model.Gating(open_ended=True), noise=0.002, **candidate
    )
    report = cli("report", stored(tmp_path / "sweep", results)).stdout
    assert "(Path cancel: client CPU +25%" in report
    assert ("not proved when the sweep stopped:** Path list nodes: controller CPU +" in report) == is_named
    assert "Geometric means of 5 rounds, in which the two sides took turns." in report


def test_a_wide_interval_that_rules_out_a_loss_is_given_by_its_worse_end():
    name, readings = "PATH_RESTART_WALL_US", iter((15, 50, 20, 70, 25, 45))
    gating = model.Gating(open_ended=True)
    results = in_turns(trials=6, noise=0.001, gating=gating, baseline={name: 100}, **{name: lambda _: next(readings)})
    (row,) = (line for line in sweeper.render(sweeper.compare(results)).splitlines() if "restart: wall" in line)
    assert re.search(r"-67% \| +-\d+% \|$", row)


def test_the_note_names_the_figures_that_were_corrected():
    usual = {"NODE_CPU_PER_JOB_US": 100, "REFERENCE_CPU_US": 500}
    text = sweeper.render(sweeper.compare(in_turns(baseline=usual, **usual | {"NODE_CPU_PER_JOB_US": 200})))
    assert "Corrected for the machine's speed in each turn: Node CPU per job." in text


def test_the_allocators_noise_does_not_decide_a_ranking():
    growth_mb = {"nightly": 0.05, "leaky": 20, "fast": 0.3, "slow": 0.01}
    results = of_many(noise=0.001, trials=6, leaky={}, fast={"SUBMIT_TPUT_JPS": 390}, slow={"SUBMIT_TPUT_JPS": 285})
    for trial in results.trials:
        trial.metrics["PATH_INGEST_GROWTH_MB"] = growth_mb[trial.build]
    assert sweeper.compare(results).ranking == ["fast", "nightly", "slow", "leaky"]


def test_candidates_are_ranked_on_the_same_gates_and_each_says_what_it_ruled_out():
    node, client = "NODE_CPU_PER_JOB_US", "CLIENT_CPU_PER_JOB_US"
    results = of_many(noise=0.0001, a={"E2E_TPUT_JPS": 25}, b={})
    for trial in results.trials:
        trial.metrics.update({node: 200 if trial.build == "b" else 100, client: 100})
    compared = sweeper.compare(results)
    one, other = (each.overall_pct for each in compared.comparisons)
    assert one == pytest.approx(other, abs=0.1) and sweeper.render(compared).count("Client CPU per job") == 2


def test_a_large_loss_in_a_noisy_watched_gate_is_pursued():
    name, readings = "PATH_RESTART_WALL_US", iter((110, 1600, 120, 1100))
    gating = model.Gating(open_ended=True)
    compared = sweeper.compare(
        in_turns(trials=4, noise=0.001, gating=gating, baseline={name: 100}, **{name: lambda _: next(readings)})
    )
    assert compared.verdict == "inconclusive" and undecided_tiers(compared) == [100]
