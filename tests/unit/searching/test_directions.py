"""Whole searches in both directions, with 40 gates, in which made-up trials take the place of each step's sweep."""

import contextlib
import json
import math
import random
from pathlib import Path

import pytest

from sweeper.analysis.comparing.verdicts import Change
from sweeper.analysis.searches import mirroring
from sweeper.results.model import Build, Focus, Function, Profile, Results, Setup, Trial
from sweeper.running import schedule
from sweeper.running.checks import preflight
from sweeper.searching.steps import Steps

BUILDS = [f"v{number}" for number in range(10)]
LISTING, NOISY, CLIENT = "PATH_LIST_CONTROLLER_CPU_US", "PATH_STEPS_WALL_US", "PATH_LIST_CLIENT_CPU_US"
COSTS = [LISTING, NOISY, CLIENT, *(f"PATH_P{number}_CONTROLLER_CPU_US" for number in range(37))]
SCHEDULER = """
[schedulers.own]
binaries = ["daemon"]
ready = "true"
script = "bench.sh"
start = [{ name = "boss", role = "controller", command = "daemon" }]
"""


def steps(at, before, after):
    return lambda build: before if build < at else after


@pytest.fixture
def search(cli, monkeypatch):
    """Takes each cost that varies as a function of the build's number. Returns bisect.json, and keeps the report."""
    declared = (f'[metrics.{name}]\nbetter = "lower"\n' for name in COSTS)
    Path("sweeper.toml").write_text(f"gate = {json.dumps(COSTS)}\n{SCHEDULER}{''.join(declared)}")
    Path("bench.sh").touch()
    for name in BUILDS:
        Path(name).mkdir()
        Path(name, "daemon").write_text(f"#!/bin/sh\n# {name}\n")
    monkeypatch.setattr(preflight, "leased", lambda *_: contextlib.nullcontext())

    def run(costs, *flags, noises=None):
        generator = random.Random(1)

        def trial(label, number):
            truths = dict.fromkeys(COSTS, 100) | {name: cost(BUILDS.index(label)) for name, cost in costs.items()}
            found = {
                name: truth * math.exp(generator.gauss(0, (noises or {}).get(name, 0.005)))
                for name, truth in truths.items()
                if truth
            }
            return Trial(build=label, tier=1, status="ok", round=number, round_id=str(number), metrics=found)

        def profiled(trial, gate):
            own_us = trial.metrics.get(LISTING, 0) + trial.metrics[CLIENT]
            own = {"pack": Function(own_us=own_us, total_us=own_us, caller="dump", program="daemon")}
            return trial.model_copy(update={"profile": Profile(sample_us=0.1, functions=own, focus=Focus(gate=gate))})

        def measure(self, name, title, plan, is_settled):
            builds = [Build(label=label, role=role) for label, role in plan.roles.items()]
            results = Results(trials=[], planned_tiers=[1], builds=builds, setup=Setup(turns=True), gating=plan.gating)
            results.metric_kinds.update(plan.metric_kinds)
            rounds = plan.rounds._replace(fewest=min(8, plan.rounds.most))
            for batch in schedule.batches(rounds, lambda: results):
                results.trials.extend(trial(label, slot.round) for slot in batch for label in plan.roles)
            results.profiled.extend(profiled(trial, plan.gating.gates[0]) for trial in results.trials[:6])
            return results

        monkeypatch.setattr(Steps, "measure", measure)
        run.report = cli("bisect", "--tiers", "1", "--out", "out", *flags, "--builds", *BUILDS).stdout
        return json.loads(Path("out/bisect.json").read_text())

    return run


def test_a_slowdown_in_one_gate_of_forty_is_found(search):
    found = search({LISTING: steps(6, 100, 250)})
    assert (found["outcome"], found["culprit"], found["faster"]) == ("found", "v6", False)
    assert (found["step"]["verdict"], found["step"]["change_pct"]) == ("regressed", pytest.approx(150, abs=3))
    assert "🔴 Culprit: `v6`" in search.report and "in `pack`" in search.report and "cost more" in search.report


def test_an_improvement_is_found_and_reads_from_the_older_build_to_the_newer(search):
    found = search({LISTING: steps(6, 250, 100)}, "--faster")
    assert (found["outcome"], found["culprit"], found["faster"]) == ("found", "v6", True)
    for change in found["step"], found["overall"]:
        assert (change["verdict"], change["baseline"]) == ("improved", pytest.approx(250, rel=0.02))
        assert change["low_pct"] < change["change_pct"] == pytest.approx(-60, abs=1)
        assert change["change_pct"] < change["high_pct"] < 0
    assert found["builds"][-1]["change_pct"] == pytest.approx(-60, abs=1)
    (function,) = found["functions"]
    assert (function["baseline_us"], function["candidate_us"]) == pytest.approx((350, 200), rel=0.02)
    assert "🟢 Improved by: `v6`" in search.report and "in `pack`" in search.report and "cost less" in search.report
    assert not any(word in search.report.lower() for word in ("culprit", "regressed", "slower", "cost more"))


@pytest.mark.parametrize(
    ("cost", "flags", "outcome", "words"),
    [
        (steps(6, 250, 100), [], "no regression", ["is not slower", "`v9` is faster", "with --faster"]),
        (steps(6, 100, 250), ["--faster"], "no improvement", ["is not faster", "`v9` is slower", "without --faster"]),
    ],
)
def test_a_change_the_other_way_is_told_and_is_not_followed(search, cost, flags, outcome, words):
    found = search({LISTING: cost}, *flags)
    assert (found["outcome"], found["culprit"], found["overall"]) == (outcome, None, None)
    assert all(each in search.report for each in words)


@pytest.mark.parametrize(("flags", "culprit"), [([], "v3"), (["--faster"], "v6")])
def test_of_a_gain_and_a_loss_the_one_that_was_asked_for_is_followed(search, flags, culprit):
    found = search({LISTING: steps(6, 250, 100), NOISY: steps(3, 100, 130)}, *flags)
    assert (found["culprit"], found["unfollowed"]) == (culprit, [])


def test_the_clearest_gate_is_followed_and_not_the_largest_or_the_steadiest(search):
    costs = {LISTING: steps(6, 100, 250), NOISY: steps(3, 100, 900), COSTS[-1]: steps(8, 100, 112)}
    found = search(costs, noises={LISTING: 0.03, NOISY: 0.3, COSTS[-1]: 0.001})
    assert (found["culprit"], found["overall"]["metric"]) == ("v6", LISTING)
    assert {each["metric"] for each in found["unfollowed"]} == {NOISY, COSTS[-1]}
    assert "2 other gates changed" in search.report


def test_the_cost_of_a_client_gets_its_function_too(search):
    assert search({CLIENT: steps(6, 100, 250)})["functions"]
    assert "Culprit: `v6`" in search.report and "in `pack`" in search.report


def test_a_build_that_lacks_the_followed_figure_is_skipped(search):
    found = search({LISTING: lambda build: {4: None, 5: None}.get(build, 100 if build < 8 else 250)})
    assert found["culprit"] == "v8"
    assert f"it has no figure for {LISTING}" in {each["skipped"] for each in found["builds"]}


def test_a_search_is_not_resumed_in_the_other_direction(search, cli):
    search({})
    refused = cli("bisect", "--tiers", "1", "--out", "out", "--resume", "--faster", "--builds", *BUILDS, exits=2)
    assert "different direction (--faster)" in refused.stderr


@pytest.mark.parametrize(
    ("sides", "backwards", "forwards"),
    [
        pytest.param((100, 50), (-60, -50, -20), (25, 100, 150), id="a rate"),
        pytest.param((0, 4), (300, 400, 500), (-125, -100, -75), id="a cost that fell to nothing"),
    ],
)
def test_a_change_is_turned_round_with_its_interval(sides, backwards, forwards):
    figures = dict(zip(("baseline", "candidate", "low_pct", "change_pct", "high_pct"), sides + backwards, strict=True))
    known = {"tier": 1, "metric": "OWN", "gated": True, "baseline_trials": 4, "candidate_trials": 4, "threshold_pct": 9}
    turned = mirroring.improvement(Change(verdict="regressed", **known, **figures))
    assert (turned.low_pct, turned.change_pct, turned.high_pct) == pytest.approx(forwards)
