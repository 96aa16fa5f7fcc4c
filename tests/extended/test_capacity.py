"""`sweeper capacity` on real Slurm. benchmarks/capacity.py runs whole searches."""

import json
import signal


def test_a_hopeless_probe_ends_early_and_an_interrupt_reports_what_is_known(sweeper):
    run = sweeper("capacity", "--slots", "2", "--max-wait", "1", "--format", "json")
    run.until("16 jobs a second: failed").signal(signal.SIGINT).exits(130)
    found = json.loads(run.stdout)
    assert (found["rate_jps"], found["failed_jps"]) == (None, 16)
    (trial,) = json.loads(next(run.out.glob("steps/*-at-16/results.json")).read_text())["trials"]
    assert trial["status"] == "ok" and trial["metrics"]["COMPLETED"] == trial["metrics"]["ACCEPTED"] < trial["tier"] / 2
    assert found["kept_open"] and trial["metrics"]["KEPT_OPEN"] == 1
    # A search that an earlier release began had no kept-open client.
    begun = json.loads((run.out / "search.json").read_text())
    del begun["way of submitting"]
    (run.out / "search.json").write_text(json.dumps(begun))
    again = sweeper("capacity", "--slots", "2", "--max-wait", "1", "--resume", "--out", run.out).exits(2)
    assert "different way of submitting" in again.stderr


def test_the_default_slots_allow_twice_the_rate_that_the_cpus_do(sweeper):
    run = sweeper("capacity", "--max-wait", "0.01")
    run.until("16 jobs a second: failed").signal(signal.SIGINT).exits(130)
    results = json.loads(next(run.out.glob("steps/*-at-16/results.json")).read_text())
    assert results["trials"][0]["metrics"]["CAPACITY"] == min(1024, 64 * results["hosts"][0]["cpus"])


def test_the_report_says_why_each_submit_was_a_process(sweeper):
    run = sweeper("capacity", "--slots", "2", "--max-wait", "1", "--submit-arg=--deadline=now+1000days")
    run.until("16 jobs a second: failed").signal(signal.SIGINT).exits(130)
    assert "submitted by a process a job" in run.stdout and run.stdout.count("work out each job's") == 1


def test_a_cluster_that_does_not_start_has_no_capacity_and_is_exit_3(sweeper):
    run = sweeper("capacity", "--set", "SelectType=select/none").exits(3)
    assert "could not be measured: slurmctld" in run.stderr and len(list(run.out.glob("steps/*"))) == 2
