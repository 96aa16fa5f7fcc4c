"""More than two variants: planning them, giving them rounds, and ranking them."""

import json
from pathlib import Path

import pytest

import sweeper
from sweeper.planning.rounds import Rounds
from sweeper.results.model import Gating
from sweeper.running import schedule

from ...rigs.synthetic import of_many, stored, sweep

THREE = {"slow": {"E2E_TPUT_JPS": 25}, "same": {}, "fast": {"SUBMIT_TPUT_JPS": 450}}


def planned(cli, *flags):
    lines = cli("run", "--tiers", "10", *flags, "--dry-run").stdout.splitlines()
    return [" ".join(line.partition(" (")[0].split()) for line in lines if line.startswith(("baseline", "candidate"))]


def test_keys_give_every_combination_and_the_first_is_the_baseline(cli):
    flags = [
        f"--vary={pair}"
        for pair in ("SchedulerParameters.bf_interval=5", "A=1", "SchedulerParameters.bf_interval=30", "A=x,y")
    ]
    expected = [
        "baseline bf_interval=5 A=1",
        "candidate bf_interval=5 A=x,y",
        "candidate bf_interval=30 A=1",
        "candidate bf_interval=30 A=x,y",
    ]
    assert planned(cli, *flags) == expected
    Path("sweeper.toml").write_text('[vary]\nSchedulerParameters.bf_interval = [5, 30]\nA = [1, "x,y"]')
    assert planned(cli) == expected


def test_one_build_named_three_times_gets_three_labels(cli, slurm_build):
    flags = ["--baseline", slurm_build, "--candidate", slurm_build, "--candidate", slurm_build]
    assert planned(cli, *flags) == ["baseline baseline", "candidate candidate 1", "candidate candidate 2"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([f"--vary={key}={value}" for key in "AB" for value in range(6)], "36 variants, and the limit is 32"),
        (["--vary=A=1"], "A has one value"),
        (["--vary=A=1", "--vary=A=1"], "A=1 is given twice"),
        (["--vary=A=1", "--vary=A=2", "--set=a=3"], "A is also given one value"),
        (["--vary=A=1", "--vary=A=2", "--vary=a=3", "--vary=a=4"], "in different cases"),
        (["--vary=A=1", "--vary=A=2", "--existing"], "takes no --vary"),
    ],
)
def test_variants_that_cannot_be_run_are_refused(cli, flags, message):
    assert message in cli("run", "--tiers", "1", *flags, "--dry-run", exits=2).stderr


def slots_run(at_once, given_up=(), **candidates):
    stock = of_many(trials=20, noise=0.001, gating=Gating(open_ended=True), **candidates)
    results, ran = stock.model_copy(update={"trials": []}), []
    for batch in schedule.batches(Rounds(4, 1000, 300), lambda: results, at_once, given_up):
        for slot in filter(None, (each.without(given_up) for each in batch)):
            ran.append(slot.variants)
            chosen = [stock.trials[20 * at + slot.round - 1] for at in slot.variants]
            results.trials.extend(trial.model_copy(update={"round_id": str(len(ran))}) for trial in chosen)
    return ran


def test_rounds_stop_going_to_a_variant_once_it_is_decided():
    ran = slots_run(4, **THREE | {"same": {"E2E_TPUT_JPS": lambda _: 45.0001}})
    assert ran[:4] == [(0, 1, 2, 3)] * 4 and set(ran[4:]) == {(0, 2)}


def test_where_room_is_short_each_group_has_the_baseline():
    assert slots_run(3, **THREE)[:4] == [(0, 1, 2), (0, 3), (0, 3), (0, 1, 2)]
    assert slots_run(3, {3}, **THREE) == [(0, 1, 2)] * 4


def test_the_ranking_is_best_first_and_the_verdict_the_worst(cli):
    folder = stored(Path("out"), of_many(**THREE))
    found = json.loads(cli("report", folder, "--format", "json", "--fail-on-regression", exits=1).stdout)
    assert (found["verdict"], found["candidate"]) == ("regressed", "slow")
    assert found["ranking"][::3] == ["fast", "slow"] and [set(pair) for pair in found["alike"]] == [{"nightly", "same"}]
    assert [each["verdict"] for each in found["comparisons"]] == ["improved", "unchanged", "regressed"]
    assert found["overall_pct"] == pytest.approx(100 * (2 ** (1 / 4) - 1), abs=1.5)  # One of four gates doubled.
    assert sweeper.compare(sweeper.load(folder)).ranking == found["ranking"]
    again = cli("compare", "--baseline", folder, "--candidate", folder, "--format", "json").stdout
    assert json.loads(again)["ranking"] == found["ranking"]
    report = cli("report", folder).stdout
    assert "1 of 3 candidates regressed against `nightly`; the best is `fast`" in report and "Cannot be told" in report


def test_a_trade_off_that_regressed_is_not_called_the_best():
    report = sweeper.render(of_many(mixed={"SUBMIT_TPUT_JPS": 900, "E2E_TPUT_JPS": 40}, same={}))
    assert "none is clearly the best" in report


def test_a_candidate_that_regressed_is_never_ranked_above_the_baseline():
    compared = sweeper.compare(of_many(mixed={"SUBMIT_TPUT_JPS": 900, "E2E_TPUT_JPS": 40}, slow=THREE["slow"]))
    assert compared.ranking == ["nightly", "mixed", "slow"] and compared.comparisons[0].overall_pct < 0


def test_of_two_that_each_lead_at_one_gate_neither_is_the_best():
    compared = sweeper.compare(of_many(submits={"SUBMIT_TPUT_JPS": 600}, drains={"E2E_TPUT_JPS": 100}))
    assert (compared.best, compared.alike) == (None, [])


@pytest.mark.parametrize("name", ["0-old", "z-old"])
def test_a_further_baseline_is_used_whatever_its_name(cli, name):
    many, old = stored(Path("many"), of_many(**THREE)), stored(Path(name), sweep(day=3, seed=3, setup={"turns": True}))
    found = cli("compare", "--baseline", many, "--baseline", old, "--candidate", many, "--format", "json").stdout
    assert json.loads(found)["changes"][0]["baseline_trials"] == 10


def test_the_false_alarm_rate_is_shared_among_the_candidates():
    risks = [100 - sweeper.compare(of_many(**dict.fromkeys(labels, {}))).confidence_pct for labels in ("a", "abcd")]  # noqa: RUF024
    assert risks[0] == pytest.approx(4 * risks[1])


def test_a_candidate_with_no_trial_is_no_pass():
    results = of_many(same={}, missing={})
    results = results.model_copy(update={"trials": [each for each in results.trials if each.build != "missing"]})
    compared = sweeper.compare(results)
    assert (compared.verdict, compared.ranking[-1]) == ("inconclusive", "missing")


@pytest.mark.parametrize(
    "form", ["html", "csv", "junit", "bencher", "github-action-benchmark", "perfdash", "benchstat"]
)
def test_every_format_has_every_candidate(cli, form):
    text = cli("report", stored(Path("out"), of_many(**THREE)), "--format", form).stdout
    assert all(label in text for label in THREE)


def test_limits_hold_for_every_candidate(cli):
    folder = stored(Path("out"), of_many(same={}, slow=THREE["slow"]))
    Path("limits.toml").write_text('[[limit]]\nmetric = "E2E_TPUT_JPS"\nmin = 40')
    breached = cli("check", folder, "--limits", "limits.toml", exits=1).stdout
    assert "of `slow`" in breached and "same" not in breached
    assert "; 5 limits breached" in cli("report", folder, "--limits", "limits.toml", exits=1).stdout.splitlines()[0]
    cli("check", folder, "--suggest", "--output", "limits2.toml")
    cli("check", folder, "--limits", "limits2.toml")


def test_one_candidates_regression_does_not_hide_anothers_failure(cli):
    results = of_many(slow=THREE["slow"], broken={})
    results.trials[-1] = results.trials[-1].model_copy(update={"status": "failed", "reason": "it crashed"})
    folder = stored(Path("out"), results)
    assert "it crashed" in cli("compare", "--baseline", folder, "--candidate", folder, exits=3).stdout


def test_a_regression_that_is_not_gated_is_in_the_first_line():
    results = of_many(same={}, slow={"DISPATCH_WAIT_P50_S": 21}, gating=Gating(gates=["E2E_TPUT_JPS"]))
    first_line = sweeper.render(results).splitlines()[0]
    assert "Unchanged" in first_line and "worse but not gated in `slow`: Dispatch wait, median +" in first_line
