"""Stored runs that go from burst to checkup, which has the same totals and then paths."""

import json

import pytest

import sweeper
from benchmarks import history as simulation
from sweeper.analysis.comparing import pooling
from sweeper.results.model import Build, MetricKind

from ....rigs.synthetic import in_turns, stored, sweep

LISTING = "PATH_LIST_CONTROLLER_CPU_US"


def night(day, paths=None, rate=50, listing=100, has_reference=False):
    """A night with paths is of checkup. Its build is alone, or is the candidate against a fixed reference."""
    figures = {"E2E_TPUT_JPS": rate, LISTING: listing if paths else None}
    alone = results = sweep(day=day, seed=day, **figures)
    changes = {"started": alone.started, "metric_kinds": {LISTING: MetricKind(better="lower")}}
    if has_reference:
        results = in_turns(seed=day, baseline={LISTING: 100 if paths else None}, **figures)
        changes["builds"] = [Build(label="nightly", role="baseline", sha256="v1"), Build(label="pr", role="candidate")]
    scenario = {"scenario": "checkup" if paths else "burst", "scenario_sha256": "totals", "paths_sha256": paths}
    return results.model_copy(update={"setup": results.setup.model_copy(update=scenario), **changes})


@pytest.fixture(params=[False, True], ids=["alone", "with a reference"])
def history(request, tmp_path):
    def run(*stretches):
        """Each stretch is a number of nights, and what they have."""
        nights = [options for count, options in stretches for _ in range(count)]
        for day, options in enumerate(nights):
            stored(tmp_path / f"runs/{day}", night(day, has_reference=request.param, **options))
        return sweeper.history(tmp_path / "runs")

    return run


def losses(found):
    return [(each.metric, each.after.run) for each in found.findings if each.is_current or each.was_left_behind]


@pytest.mark.parametrize("nights_since", [1, 5])
def test_the_totals_keep_their_line_and_the_change_is_named(history, nights_since):
    found = history((8, {}), (nights_since, {"paths": "a"}))
    (change,), (series,) = found.findings, found.series
    assert found.passed and change.detail.startswith("scenario: burst to checkup. The totals keep their lines")
    lengths = {line.metric.name: len(line.values) for line in series.gated_lines}
    assert (lengths["E2E_TPUT_JPS"], lengths[LISTING]) == (8 + nights_since, nights_since)


@pytest.mark.parametrize("nights_since", [1, 5])
def test_a_loss_on_the_night_of_the_change_is_an_alarm(history, nights_since):
    found = history((8, {}), (nights_since, {"paths": "a", "rate": 35}))
    assert found.regressed and losses(found) == [("E2E_TPUT_JPS", "8")]


def test_a_loss_from_before_the_change_can_be_mended_after_it(history):
    assert history((8, {}), (3, {"rate": 35}), (3, {"paths": "a", "rate": 35}), (4, {"paths": "a"})).passed


def test_the_cost_of_a_path_is_watched(history):
    found = history((8, {}), (8, {"paths": "a"}), (2, {"paths": "a", "listing": 250}))
    assert found.regressed and losses(found) == [(LISTING, "16")]


def test_going_back_to_burst_is_named_and_is_no_missing_gate(history):
    found = history((8, {"paths": "a"}), (2, {}))
    assert found.passed and "no longer measured" in found.findings[0].detail


def test_going_back_to_burst_mends_no_path(history):
    found = history((8, {"paths": "a"}), (3, {"paths": "a", "listing": 250}), (2, {}))
    assert found.regressed and losses(found) == [(LISTING, "8")]


def test_a_cost_that_goes_missing_from_the_same_paths_is_no_pass(history):
    found = history((8, {"paths": "a"}), (1, {"paths": "a", "listing": None}))
    assert not found.passed and LISTING in found.unjudged[0]


def test_other_paths_begin_new_lines_for_their_own_costs(history):
    found = history((8, {"paths": "a"}), (4, {"paths": "b", "listing": 250}))
    assert found.passed and found.findings[0].detail.startswith("other paths in checkup")
    assert sweeper.render(found).count(", until 2026-01-08") == 1


def test_a_short_form_of_the_simulation():
    assert simulation.share_alarming_with_paths([1] * 16, simulation.PATH_NOISES[1], 25) == 0
    assert simulation.share_alarming_with_paths([1] * 5 + [2 / 3], simulation.PATH_NOISES[0], 10) == 1


def test_burst_and_checkup_are_compared_on_their_totals():
    compared = sweeper.compare(night(1), night(2, "a"), gate=["E2E_TPUT_JPS", "SUBMIT_TPUT_JPS"])
    assert (compared.verdict, compared.unlike) == ("unchanged", [])
    assert "Only the candidate's scenario has paths, so their costs have no verdict." in compared.warnings
    assert sweeper.compare(night(1), night(2, "a", rate=35)).verdict == "regressed"
    assert sweeper.compare(night(1, "a"), night(2, "b")).unlike == ["paths"]


@pytest.mark.parametrize("names", ["xy", "yx"])
def test_burst_and_checkup_are_pooled_but_different_paths_are_not(names):
    pooled = pooling.pool(dict(zip(names, [night(1), night(2, "a")], strict=True)), "baseline")
    assert (len(pooled.trials), pooled.setup.scenario, pooled.setup.paths_sha256) == (10, "checkup", "a")
    with pytest.raises(sweeper.SweeperError, match="they differ in paths"):
        pooling.pool(dict(zip(names, [night(1, "a"), night(2, "b")], strict=True)), "baseline")


@pytest.mark.parametrize(("paths", "chosen"), [("a", "1"), ("b", "2"), (None, "2")])
def test_a_folder_gives_a_baseline_with_the_candidates_paths_if_it_has_one(cli, tmp_path, paths, chosen):
    for day, stored_paths in enumerate([None, "a", None]):
        stored(tmp_path / f"runs/{day}", night(day, stored_paths))
    report = cli("compare", "--baseline", "runs", "--candidate", stored(tmp_path / "pr", night(9, paths))).stdout
    assert f"the latest matching run, {chosen} of" in report


def test_a_stored_checkup_that_lost_jobs_has_failed_as_a_burst_would(tmp_path):
    results = night(1, "a")
    results.trials[0].metrics.update(ACCEPTED=90, COMPLETED=90, FAILED=0, HARNESS_CPU_S=1)
    assert sweeper.load(stored(tmp_path / "run", results)).trials[0].reason == "90 jobs were accepted, not 100"


def test_an_outside_tracker_keeps_its_lines_too():
    assert list(json.loads(sweeper.render(night(1, "a"), "bencher"))) == ["burst/100"]
