"""Two clusters that take turns, on real Slurm."""

import csv
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from sweeper.remote import procfs

from ..rigs import program, slurm

PAIR = ("run", "--scenario", "burst", "--repeat", "1", "--candidate-set", "MailProg=/bin/false")
LONG = (*PAIR, "--tiers", "4", "--sleep", "300")


def controllers():
    """Whether each is paused, by process id."""
    found = [pid for pid, name in program.started_by_sweeper().items() if name == "slurmctld"]
    return {pid: procfs.is_stopped(pid) for pid in found}


def test_the_sides_interleave_and_each_is_charged_only_for_its_own_time(sweeper, slurm_build, tmp_path):
    def build(name, delay_s):
        sbatch = f'echo {name} >>{tmp_path}/calls; sleep {delay_s}; exec "$real" "$@"'
        return slurm.with_wrappers(slurm_build, tmp_path / name, sbatch=sbatch)

    sides = ("--scenario", "burst", "--baseline", build("quick", 0.1), "--candidate", build("slow", 0.6))
    run = sweeper("run", "--tiers", "6", "--parallel", "1", "--repeat", "1", *sides).exits(0)
    quick, slow = run.trials
    assert run.results["setup"]["turns"] and quick["round_id"] == slow["round_id"]
    calls = Path("calls").read_text().split()
    assert all(set(calls[at : at + 2]) == {"quick", "slow"} for at in range(0, 12, 2))
    for at, trial in enumerate(run.trials):
        jobs, found = list(csv.DictReader(run.file("jobs.csv", at).open())), trial["metrics"]
        in_calls_s = sum(float(job["accepted_s"]) - float(job["submitted_s"]) for job in jobs)
        assert in_calls_s <= found["SUBMIT_WALL_S"] + 0.001 < in_calls_s + 0.6
        assert all(float(job["released_s"]) < float(job["start_s"]) <= found["TOTAL_WALL_S"] + 0.001 for job in jobs)
        assert found["QUEUE_WAIT_MAX_S"] <= found["TOTAL_WALL_S"] + 2


@pytest.mark.extended
def test_a_cluster_is_charged_for_its_job_steps_and_not_for_other_work(sweeper, tmp_path):
    prolog = tmp_path / "prolog"
    prolog.write_text(f"#!{sys.executable} -S\nimport time\nwhile time.process_time() < 0.1: pass\n")
    prolog.chmod(0o755)
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as other_work:
        try:
            flags = "--tiers", "70", "--repeat", "1", "--no-profile", "--candidate-set", f"TaskProlog={prolog}"
            run = sweeper("run", "--scenario", "burst", *flags).exits(0)
        finally:
            other_work.kill()
    plain, costly = (trial["metrics"] for trial in run.trials)
    plain_s, costly_s = (
        found["CPU_BOUND_PCT"] / 100 * found["TOTAL_WALL_S"] * os.cpu_count() for found in (plain, costly)
    )
    assert costly_s - plain_s == pytest.approx(70 * 0.1, rel=0.3)
    assert all(found["CPU_BOUND_PCT"] < found["HOST_BUSY_PCT"] for found in (plain, costly))


def test_the_waiting_cluster_is_paused_and_an_interrupt_ends_both(sweeper):
    run = sweeper(*LONG)
    program.daemon("sleep")
    assert sorted(controllers().values()) == [False, True]
    assert [trial["status"] for trial in run.signal(signal.SIGINT).exits(130).trials] == ["interrupted"] * 2
    assert run.file("host-1/slurmctld.log", 0).exists() and run.file("host-1/slurmctld.log", 1).exists()


@pytest.mark.extended
def test_after_sigkill_a_paused_cluster_goes_too(sweeper, remote_dir):
    run = sweeper(*LONG)
    program.daemon("sleep")
    run.signal(signal.SIGKILL).exits(-9)
    program.wait_until(lambda: not program.leftovers(remote_dir))


@pytest.mark.extended
def test_a_side_that_fails_does_not_end_the_other_and_can_be_kept(sweeper):
    run = sweeper(*PAIR, "--tiers", "4", "--sleep", "2", "--keep-cluster")
    program.daemon("sleep")
    os.kill(next(pid for pid, is_paused in controllers().items() if is_paused), signal.SIGKILL)
    ok, failed = sorted(run.exits(3).trials, key=lambda trial: trial["status"] != "ok")
    assert ok["metrics"]["COMPLETED"] == 4 and failed["reason"] == "slurmctld on localhost was killed by signal 9"
    (slurmd,) = [pid for pid, name in program.started_by_sweeper().items() if name == "slurmd"]
    assert procfs.stat(slurmd)[0] != "T" and controllers() == {}
    sweeper("clean").exits(0)


def test_too_few_ports_for_two_clusters_means_apart(sweeper):
    run = sweeper(*PAIR, "--tiers", "1", "--ports", "21000-21002").until("starting")
    assert re.search(r"apart, not in turns: localhost has too few free --ports", run.stderr)
    assert not run.signal(signal.SIGINT).exits(130).results["setup"]["turns"]


@pytest.mark.parametrize("flags", [["--warm"], ["--script", "file"], ["--limits", "file"], ["--apart"]])
def test_what_rules_out_turns_is_said(cli, flags):
    Path("file").write_text('[[limit]]\nmetric = "TOTAL_WALL_S"\nmax = 1')
    plan = cli(*PAIR, "--tiers", "1", "--dry-run", *flags)
    assert "in turns" not in plan.stdout and ("apart, not in turns" in plan.stderr) == (flags != ["--apart"])


def test_a_variant_that_fails_does_not_end_the_others_in_their_groups(sweeper):
    varied = ["--scenario=burst"] + [f"--vary=SchedulerType=sched/{name}" for name in ("backfill", "none", "builtin")]
    run = sweeper("run", "--tiers", "5", "--repeat", "2", "--ports", "20000-20004", "--no-profile", *varied).exits(3)
    ran = [(trial["build"].rpartition("/")[2], trial["status"]) for trial in run.trials]
    assert ran == [("backfill", "ok"), ("none", "failed"), *[("backfill", "ok"), ("builtin", "ok")] * 2]
    assert "in groups of 2, each with the baseline" in run.stderr and "**failed**" in run.stdout
