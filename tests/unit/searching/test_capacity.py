"""The search for the highest rate, on made-up clusters."""

from collections import Counter
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sweeper.analysis.searches import capacity
from sweeper.analysis.searches.capacity import Probe
from sweeper.planning import plan
from sweeper.planning.settings import Settings
from sweeper.report import formats
from sweeper.results.model import Results, Trial
from sweeper.running.checks import preflight
from sweeper.running.progress import Progress
from sweeper.searching.capacity import _Search

SOUND = {
    **{"ACCEPTED": 300, "JOB_SLEEP_S": 0, "CAPACITY": 40, "TOTAL_WALL_S": 30, "CONTROLLER_CPU_S": 3},
    **{"DISPATCH_WAIT_P95_S": 1, "WAIT_GROWTH_PCT": 0, "ARRIVAL_REACHED_JPS": 10, "SUBMIT_LATENCY_P50_MS": 900},
}


def search(passes, limit="slots"):
    probes = []
    while rate := capacity.next_rate(probes, 16, 30_000):
        passed = passes(rate, [probe.rate_jps for probe in probes])
        probes.append(
            Probe(rate_jps=rate, passed=passed, wait_p95_s=1 if passed else 9, limit=None if passed else limit)
        )
    return capacity.rate_of("pr", probes, is_finished=True)


@given(st.floats(0.3, 10_000))
def test_it_ends_within_a_tenth_between_rates_that_were_each_tried_twice(truth):
    found = search(lambda rate, _: rate <= truth)
    assert found.rate_jps <= truth < found.failed_jps <= 1.1 * found.rate_jps and not found.at_least
    tried = [probe.rate_jps for probe in found.probes]
    assert tried.count(found.rate_jps) == tried.count(found.failed_jps) == 2 and len(tried) < 18


@given(st.floats(1, 1000), st.integers(0, 12))
def test_one_wrong_probe_does_not_move_the_answer(truth, wrong):
    found = search(lambda rate, tried: (rate <= truth) != (len(tried) == wrong))
    assert found.rate_jps <= truth < found.failed_jps <= 1.1 * found.rate_jps


@given(st.randoms())
def test_it_ends_however_the_probes_fall(generator):
    found = search(lambda *_: generator.random() < 0.5)
    assert max(Counter(probe.rate_jps for probe in found.probes).values()) <= 3


def test_a_rate_that_fails_its_second_check_is_not_the_answer():
    assert 36 < search(lambda rate, tried: rate <= 40 or (rate <= 50 and rate not in tried)).rate_jps <= 40


def test_a_rate_that_sweeper_could_not_offer_gives_no_capacity():
    found = capacity.of_variants([search(lambda rate, _: rate <= 64, "submitters")], 5, [], kept_open=True)
    report = formats.render_found(found, "markdown")[0]
    assert found.at_least and "sustains at least 64 jobs a second" in report and "--submit-hosts" in report
    assert "submitted by a kept-open client" in report
    assert "<svg" in formats.render_found(found, "html")[0]


@pytest.mark.parametrize(("failures", "at_least"), [(1, False), (2, True)])
def test_a_trial_that_did_not_finish_is_tried_again_and_never_sets_a_capacity(failures, at_least):
    probes = []
    while rate := capacity.next_rate(probes, 16, 30_000):
        breaks = rate == 32 and sum(bool(probe.failure) for probe in probes) < failures
        outcome = {"failure": "it crashed"} if breaks else {"limit": "slots"} if rate > 100 else {}
        probes.append(Probe(rate_jps=rate, passed=not outcome, **outcome))
    found = capacity.rate_of("pr", probes, is_finished=True)
    assert (found.at_least, found.rate_jps > 90) == (at_least, not at_least)


def test_a_cluster_that_sustains_nothing_has_no_rate():
    assert search(lambda *_: False).rate_jps is None


@pytest.mark.parametrize(
    ("changes", "limit"),
    [
        ({}, None),
        ({"JOB_SLEEP_S": 4.1}, "slots"),
        ({"WAIT_GROWTH_PCT": 9, "JOB_SLEEP_S": 3}, "slots"),
        ({"WAIT_GROWTH_PCT": 9, "SLOTS_FULL_PCT": 60}, "slots"),
        ({"DISPATCH_WAIT_P95_S": 6, "CONTROLLER_CPU_S": 28, "ARRIVAL_REACHED_JPS": 7}, "controller"),
        ({"WAIT_GROWTH_PCT": 30, "ARRIVAL_REACHED_JPS": 7, "SUBMITJOB_RPC_AVG_US": 2000}, "submitters"),
        ({"WAIT_GROWTH_PCT": 30, "ARRIVAL_REACHED_JPS": 7, "SUBMITJOB_RPC_AVG_US": 800_000}, "scheduler"),
        ({"WAIT_GROWTH_PCT": 4.2, "ARRIVAL_REACHED_JPS": 9.6}, "submitters"),
        ({"WAIT_GROWTH_PCT": 9, "CAPACITY": 8, "HOST_BUSY_PCT": 99}, "host"),
        ({"ACCEPTED": 200, "HOST_BUSY_PCT": 75}, "host"),
    ],
)
def test_what_gave_out(changes, limit):
    probe = capacity.judge(Trial(build="pr", tier=300, status="ok", metrics=SOUND | changes), 10, 5)
    assert (probe.passed, probe.limit) == (limit is None, limit)


@pytest.mark.parametrize(("cannot", "rate"), [((), 64), (("=1",), 32), (("=2",), 32)])
def test_all_variants_are_probed_by_the_same_kind_of_client(monkeypatch, tmp_path, slurm_build, cannot, rate):
    """The made-up cluster sustains 64 jobs a second from a kept-open client, and otherwise 32."""
    names = []

    def measure(name, title, step, is_settled):
        names.append(name)
        kept_open = step.kept_open and not step.variants[0].label.endswith(cannot)
        wait_s = 1 if step.tiers[0] <= 30 * (64 if kept_open else 32) else 9
        metrics = SOUND | {"ACCEPTED": step.tiers[0], "DISPATCH_WAIT_P95_S": wait_s}
        if step.kept_open:
            metrics["KEPT_OPEN"] = int(kept_open)
        return Results(trials=[Trial(build="any", tier=step.tiers[0], status="ok", metrics=metrics)])

    monkeypatch.setattr(preflight, "nodes", lambda *_: [])
    made = plan.make(Settings(build=str(slurm_build), vary=["MinJobAge=1", "MinJobAge=2"]), tmp_path, print)
    whole = _Search(made, 5, SimpleNamespace(measure=measure, fleet=None, progress=Progress(quiet=True)))
    whole.run()
    found = whole.found()
    assert [each.rate_jps for each in found.variants] == [rate, rate] and found.kept_open == (not cannot)
    assert len(set(names)) == len(names)


@pytest.mark.parametrize(
    ("flag", "message"), [("--existing", "cannot be used with --existing"), ("--max-wait=0", "above zero")]
)
def test_bad_usage(cli, flag, message):
    assert message in cli("capacity", flag, exits=2).stderr
