"""What the driver makes of the files that jobs and agents leave on the hosts."""

import re
from pathlib import Path

import pytest
from sweeper.remote.driver.ledger import Ledger, Sample
from sweeper.remote.driver.probes.usage import DaemonUsage
from sweeper.remote.driver.summary import figures, gathered, tables
from sweeper.remote.driver.summary.block import Block
from sweeper.remote.driver.summary.timeline import Span
from sweeper.remote.spec import Node, TrialFailed

from ....rigs.driver import job, job_class, make_spec, probe, record, values


@pytest.fixture
def second_host():
    """Its clock is 20 s ahead of the driver's."""
    Path("gathered/1").mkdir(parents=True)
    Path("gathered/offsets.json").write_text('{"1": 20}')
    return Path("gathered/1")


def test_stamps_are_put_on_the_drivers_clock_and_a_requeued_job_keeps_its_last_run(second_host):
    Path("stamps.n1").write_text("1 start,end 101,5\n2 start 104\n2 end 106\n9 start 101\nnoise\n3 start 10")
    (second_host / "stamps.n2").write_text("2 start 122\n2 end 123\n3 start 123\n")
    jobs = [job(1), job(2), job(3)]
    gathered.apply_stamps(make_spec(), jobs)
    assert [(each.start, each.end, each.starts) for each in jobs] == [(101.5, 101.5, 1), (104, 106, 2), (103, None, 1)]


@pytest.mark.parametrize(("stamp", "starts"), [(104, [101, 104]), (104.5, [None, None]), (99.5, [None, None])])
def test_one_stamp_from_an_unknown_clock_discards_all_on_a_shared_cluster(stamp, starts):
    Path("stamps.n1").write_text(f"1 start 101\n2 start {stamp}\n")
    jobs = [job(number, record=record(started=101)) for number in (1, 2)]
    gathered.apply_stamps(make_spec(shared=True), jobs)
    assert [each.start for each in jobs] == starts


def test_a_sample_takes_the_latest_earlier_reading_of_another_host(second_host):
    (second_host / "usage").write_text("12M\t.\n")  # A hook's own.
    (second_host / "daemon-usage.jsonl").write_text('[121, {"spurd": [1, 10]}]\n[123, {"spurd": [2, 30]}]\n[124, {"sp')
    ledger = Ledger(
        [], samples=[Sample(moment, 0, 0, 0, 0, {}) for moment in (100.5, 102.5, 104.5)], probes=[probe(DaemonUsage)]
    )
    tables.write(make_spec(), ledger, [Span("drain", 100, 105, {})])
    rows = [line.split(",")[4:] for line in Path("series.csv").read_text().splitlines()]
    assert rows == [["spurd_host2_cpu_s", "spurd_host2_rss_mb"], ["", ""], ["1", "10"], ["2", "30"]]


def figures_of(*outputs, **patterns):
    """Each output is a job's class, its node and what it printed."""
    jobs, block = [], Block()
    for number, (name, node, text) in enumerate(outputs, 1):
        Path(f"job.{number}.log").write_text(text)
        jobs.append(job(number, job_class(name, command="work"), record=record(node=node)))
    classes = list({each.job_class.name: each.job_class for each in jobs}.values())
    figures.add(block, make_spec(nodes=[Node(name, ".", 2) for name in "cab"], classes=classes, figures=patterns), jobs)
    return values(block)


def test_a_figure_is_the_median_of_the_nodes_medians_and_nodes_go_by_position():
    speeds = [("a", 1), ("a", 2), ("a", 9), ("b", "1e2"), ("c", 10.5)]
    found = figures_of(*(("job", node, f"Starting\nSPEED={speed}\n") for node, speed in speeds))
    assert found == {"WORKLOAD_SPEED": "10.5", "NODE1_SPEED": "10.5", "NODE2_SPEED": "2", "NODE3_SPEED": "100"}


def test_a_class_that_never_prints_a_figure_is_not_asked_for_it():
    found = figures_of(("job", "c", "took 7 s"), ("filler", "c", ""), time=r"took (\S+)")
    assert found == {"WORKLOAD_TIME": "7", "WORKLOAD_TIME_OF_CLASS_JOB": "7", "NODE1_TIME": "7"}


@pytest.mark.parametrize("texts", [("", ""), ("", "took 7"), ("took long", "took 7"), ("took inf", "took 7")])
def test_a_job_without_a_number_for_a_figure_fails_the_trial(texts):
    with pytest.raises(TrialFailed, match="job 1 has no number for the figure TIME"):
        figures_of(*(("job", "a", text) for text in texts), time=r"took (\S+)")


def test_each_class_keeps_its_own_figure():
    found = figures_of(("read", "c", "SCORE=1000"), ("read", "c", "SCORE=1000"), ("write", "c", "SCORE=5"))
    assert [found[f"WORKLOAD_SCORE{end}"] for end in ("", "_OF_CLASS_READ", "_OF_CLASS_WRITE")] == ["1000", "1000", "5"]


def test_numbers_are_read_as_programs_print_them_and_other_text_is_passed_over():
    found = figures_of(("job", "c", "LAT=.5\n  SP = 4.\r\nGPUS=0,1\nID=1_2\nVERSION=1.2.3"), lat=None)
    assert found == {"WORKLOAD_LAT": "0.5", "NODE1_LAT": "0.5", "WORKLOAD_SP": "4", "NODE1_SP": "4"}


@pytest.mark.parametrize(("text", "message"), [("OPS=1,234", "figure OPS: it gives '1,234'"), ("done", "figure OPS$")])
def test_a_declared_figure_never_vanishes(text, message):
    with pytest.raises(TrialFailed, match=message):
        figures_of(("job", "c", text), ops=None)


def test_of_several_values_the_last_counts_with_a_warning(capsys):
    found = figures_of(("job", "c", "ITER=1\nITER=3\nrate: 1\nrate: 3\nSAME=2\nSAME=2"), rate=r"rate: (\d+)")
    assert (found["WORKLOAD_ITER"], found["WORKLOAD_RATE"]) == ("3", "3")
    assert sorted(re.findall(r"WARNING: .* figure (\w+)", capsys.readouterr().out)) == ["ITER", "RATE"]


def test_a_pattern_that_backtracks_for_ever_is_stopped_and_named(monkeypatch):
    monkeypatch.setattr(figures, "PATTERN_CPU_S", 0.05)
    with pytest.raises(TrialFailed, match="the pattern of the figure slow was still searching"):
        figures_of(("job", "c", "a" * 60), slow=r"(?:a+)+b(\d)")
