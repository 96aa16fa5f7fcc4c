"""Faults during a run. The `sweeper` fixture checks after each test that nothing is left."""

import csv
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

from benchmarks import soak

from ..rigs import program, slurm

LONG = ("run", "--tiers", "8", "--sleep", "300")


def only_failure(run):
    (trial,) = run.exits(3).trials
    assert trial["status"] == "failed" and trial["metrics"] == {} and "1 failed" in run.stdout
    return trial["reason"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_with_jobs_running_fetches_the_logs_and_exits_130(sweeper, number):
    run = sweeper(*LONG)
    program.daemon("sleep")
    assert run.signal(number).exits(130).trials[0]["status"] == "interrupted"
    assert run.file("host-1/slurmctld.log").exists()


def test_after_sigkill_the_host_cleans_up_and_a_bystander_is_untouched(sweeper, slurm_build, remote_dir):
    with slurm.running(slurm_build) as bystander:
        bystander("sbatch", "-o", "/dev/null", "--wrap", "sleep 300")
        (remote_dir / "sweeper-run-not-ours").mkdir()
        ports = program.listening()
        run = sweeper(*LONG)
        program.daemon("sleep")
        run.signal(signal.SIGKILL).exits(-9)
        program.wait_until(lambda: len(program.leftovers(remote_dir)) == 1 and program.listening() == ports)
        sweeper("clean", "--older-than", "0").exits(0)
        assert os.listdir(remote_dir) == ["sweeper-run-not-ours"]
        (remote_dir / "sweeper-run-not-ours").rmdir()
        assert [process.poll() for process in bystander.daemons] == [None] * 3
        assert bystander("squeue", "-h", "-o", "%T") == "RUNNING\n"


def test_clean_finishes_the_work_of_an_agent_that_was_killed(sweeper):
    run = sweeper(*LONG)
    program.daemon("sleep")
    agent = int(Path(f"/proc/{program.daemon('munged')}/stat").read_text().split()[3])
    run.signal(signal.SIGSTOP)
    os.kill(agent, signal.SIGKILL)
    run.signal(signal.SIGKILL).exits(-9)
    assert "sleep" in program.started_by_sweeper().values()
    assert "removed" in sweeper("clean").exits(0).stdout


@pytest.mark.parametrize("name", ["slurmctld", "slurmd"])
def test_a_dead_daemon_fails_the_trial_by_name(sweeper, name):
    run = sweeper(*LONG).until("waiting")
    os.kill(program.daemon(name), signal.SIGKILL)
    assert only_failure(run) == f"{name} on localhost was killed by signal 9"
    assert f"{name}: " in run.trials[0]["log_tail"]
    assert len({job["id"] for job in csv.DictReader(run.file("jobs.csv").open()) if job["released_s"]}) == 8


@pytest.mark.extended
def test_a_timeout_says_how_far_it_got_and_keep_going_goes_on(sweeper):
    run = sweeper("run", "--tiers", "2,3", "--sleep", "300", "--timeout", "1", "--keep-going").exits(3)
    assert [trial["reason"] for trial in run.trials] == [
        f"milestone 'finished' timed out after 1 s: 0 of {tier} jobs had finished" for tier in (2, 3)
    ]
    jobs = list(csv.DictReader(run.file("jobs.csv").open()))
    assert [(job["state"] in ("PENDING", "RUNNING"), job["end_s"]) for job in jobs] == [(True, "")] * 2


@pytest.mark.extended
def test_a_kept_cluster_holds_its_lease_until_clean(sweeper):
    run = sweeper(*LONG, "--timeout", "1", "--keep-cluster").exits(3)
    reach = re.search(r"To reach it: (.*)", run.stderr)[1]
    assert len(subprocess.check_output(["sh", "-c", f"{reach}; squeue -h"]).splitlines()) == 8
    assert "for a kept cluster until" in sweeper("doctor").exits(3).stdout
    assert "left alone" in sweeper("clean", "--leave-kept").exits(0).stdout
    assert "ended a kept cluster" in sweeper("clean").exits(0).stdout


@pytest.mark.extended
def test_a_kept_cluster_goes_when_its_time_is_up(sweeper, remote_dir):
    sweeper(*LONG, "--timeout", "1", "--keep-cluster", "0.04").exits(3)
    assert program.leftovers(remote_dir)
    program.wait_until(lambda: not program.leftovers(remote_dir))


@pytest.mark.extended
def test_a_lease_names_its_holder_can_be_waited_for_and_lapses(sweeper):
    holder = sweeper(*LONG, "--out", "first").until("starting")
    assert f"(pid {holder.process.pid})" in sweeper("run", "--tiers", "1").exits(3).stderr
    assert "left alone" in sweeper("clean", "--older-than", "0").exits(0).stdout
    waiter = sweeper("run", "--tiers", "1", "--wait", "100").until("; waiting")
    holder.signal(signal.SIGKILL).exits(-9)
    assert waiter.exits(0).metrics["COMPLETED"] == 1


@pytest.mark.extended
def test_calls_that_fail_for_accepted_jobs_are_reconciled_not_repeated(sweeper, slurm_build, tmp_path):
    sbatch = 'id=$("$real" "$@"); case $id in 3) exit 1;; 5) exit 0;; 7) exec sleep 100;; *) echo $id;; esac'
    # Two listings in three print nothing and exit 0, as a loaded squeue has been seen to.
    squeue = f'echo >>{tmp_path}/calls; [ $(( $(wc -l <{tmp_path}/calls) % 3 )) != 0 ] || exec "$real" "$@"'
    build = slurm.with_wrappers(slurm_build, tmp_path / "build", sbatch=sbatch, squeue=squeue)
    run = sweeper("run", "--tiers", "10", "--build", build, "--call-timeout", "2").exits(0)
    assert [run.metrics[key] for key in ("COMPLETED", "SUBMITJOB_RPC_COUNT_DELTA", "SUBMITS_RECONCILED")] == [10, 10, 3]
    assert "some submit calls failed" in run.stdout


@pytest.mark.extended
@pytest.mark.parametrize(
    ("wrappers", "reason"),
    [
        (
            {"sbatch": 'mkdir once 2>/dev/null && { echo no room; exit 1; }; exec "$real" "$@"'},
            "only 5 of 6 jobs were accepted; sbatch exited with 1: no room",
        ),
        ({"sbatch": 'mkdir once 2>/dev/null && "$real" "$@" >/dev/null; exec "$real" "$@"'}, "the scheduler knows 7"),
        ({"squeue": "exit 0"}, "timed out"),
    ],
)
def test_a_lost_or_doubled_job_or_an_empty_listing_is_never_success(sweeper, slurm_build, tmp_path, wrappers, reason):
    build = slurm.with_wrappers(slurm_build, tmp_path / "build", **wrappers)
    assert reason in only_failure(sweeper("run", "--tiers", "6", "--build", build, "--timeout", "4"))


@pytest.mark.extended
def test_one_id_for_two_submits_is_named_before_any_release(sweeper, slurm_build, tmp_path):
    build = slurm.with_wrappers(slurm_build, tmp_path / "build", sbatch='"$real" "$@" | sed "s/^4$/3/"')
    run = sweeper("run", "--tiers", "6", "--build", build)
    assert "same job id to different submits: 3 went to 2 of them, and 6 jobs have only 5 ids" in only_failure(run)
    assert not any(job["released_s"] for job in csv.DictReader(run.file("jobs.csv").open()))


@pytest.mark.extended
def test_a_slow_submit_is_stopped_at_its_timeout(sweeper, slurm_build, tmp_path):
    build = slurm.with_wrappers(slurm_build, tmp_path / "build", sbatch='sleep 1; exec "$real" "$@"')
    run = sweeper("run", "--tiers", "500", "--parallel", "1", "--timeout", "1", "--build", build)
    assert only_failure(run) == "milestone 'accepted' timed out after 1 s: 1 of 500 jobs were accepted"
    assert [bool(job["submitted_s"]) for job in csv.DictReader(run.file("jobs.csv").open())] == [True] + [False] * 499


@pytest.mark.extended
def test_counters_that_miss_jobs_add_no_time(sweeper, slurm_build, tmp_path):
    build = slurm.with_wrappers(
        slurm_build, tmp_path / "build", sdiag='"$real" | sed "s/Jobs completed: .*/Jobs completed: 0/"'
    )
    run = sweeper("run", "--tiers", "3", "--build", build).exits(0)
    last_end = max(float(job["end_s"]) for job in csv.DictReader(run.file("jobs.csv").open()))
    assert run.metrics["TOTAL_WALL_S"] == pytest.approx(last_end, abs=0.002)


@pytest.mark.extended
def test_counters_that_are_reset_midway_lose_no_job(sweeper, slurm_build, tmp_path):
    sdiag = '"$real" | grep -q "Jobs completed: [4-9]" && mkdir once 2>/dev/null && "$real" --reset; exec "$real"'
    build = slurm.with_wrappers(slurm_build, tmp_path / "build", sdiag=sdiag)
    run = sweeper("run", "--tiers", "6", "--slots", "2", "--build", build).exits(0)
    assert run.metrics["COMPLETED"] == 6 and "SCHED_CYCLE_AVG_US" not in run.metrics


@pytest.mark.extended
def test_a_short_soak(tmp_path):
    assert soak.soak(range(1, 2), tmp_path, faults=["interrupt"]) == []
