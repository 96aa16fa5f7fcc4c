"""A replay's waits and lag, from jobs whose times are made up."""

import csv

import pytest
from sweeper.remote.clients.base import COMPLETED, Record
from sweeper.remote.driver.ledger import Job, Ledger
from sweeper.remote.driver.summary import gathered, replay, tables
from sweeper.remote.driver.summary.block import Block

from ....rigs import driver

BEGAN = 1000


def played(arrives_s, run_s, late_s=0, overrun_s=0, state="COMPLETED", **about):
    job = Job(driver.job_class(run_s=run_s, arrives_s=arrives_s, logged_start_s=arrives_s, **about), 0)
    job.planned = BEGAN + arrives_s
    job.accepted = job.start = job.planned + late_s
    job.record = Record("job", COMPLETED, state, job.accepted, job.start, job.start + run_s + overrun_s, "n1")
    return job


def figures(jobs, tmp_path):
    spec, block = driver.make_spec(directory=str(tmp_path), speedup=60, clock_speed=60), Block()
    gathered.apply_stamps(spec, jobs)
    block.add("TIER_N", len(jobs))
    replay.add(block, spec, jobs)
    return {
        key: float(value)
        for key, has_value, value in (line.partition("=") for line in str(block).splitlines())
        if has_value
    }


def lagging():
    return [played(at, 2, late_s=1, overrun_s=1) for at in range(100)]


@pytest.mark.parametrize(
    "odd_one",
    [played(0, 14_400, state="CANCELLED", is_carried=True), played(0, 200, overrun_s=-199, state="PREEMPTED")],
)
def test_one_long_job_does_not_hide_the_hosts_lag(odd_one, tmp_path):
    assert figures(lagging(), tmp_path)["REPLAY_LAG_PCT"] == pytest.approx(83, abs=1)
    assert figures([odd_one, *lagging()], tmp_path)["REPLAY_LAG_PCT"] > 50


def test_short_jobs_on_a_host_that_keeps_up_show_no_lag(tmp_path):
    assert figures([played(at + 0.8, 0.4) for at in range(20)], tmp_path)["REPLAY_LAG_PCT"] == 0


def test_a_job_that_left_no_stamp_has_the_wait_that_the_scheduler_gives(tmp_path):
    job = played(0, 5)
    job.start, job.record = None, job.record._replace(started=BEGAN + 3)
    assert figures([job, played(1, 5)], tmp_path)["REPLAY_MEAN_WAIT_MINUTES"] == 1.5


def test_the_table_of_jobs_has_that_wait_too(tmp_path):
    job = played(0, 5, varied={"logged_start_s": [0]})
    job.submitted, job.start, job.record = BEGAN, None, job.record._replace(started=BEGAN + 3)
    tables.salvage(driver.make_spec(directory=str(tmp_path), classes=[job.job_class], clock_speed=60), Ledger([job]))
    (row,) = csv.DictReader((tmp_path / "jobs.csv").read_text().splitlines())
    assert (float(row["start_s"]), float(row["wait_s"])) == (3, 3)


@pytest.mark.parametrize("is_carried", [True, False])
def test_only_the_tiers_own_jobs_must_have_started(is_carried, tmp_path, capsys):
    job = played(0, 5, is_carried=is_carried)
    job.start, job.record = None, job.record._replace(started=None)
    assert ("REPLAY_MEAN_WAIT_MINUTES" in figures([job, played(1, 5)], tmp_path)) == is_carried
    assert ("cancelled before they started" in capsys.readouterr().out) != is_carried
