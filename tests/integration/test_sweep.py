"""Whole sweeps, on real Slurm over real SSH."""

import csv
import json
import os
import re
import shutil
import signal
import statistics
import subprocess
from pathlib import Path

import pytest

import sweeper as api
from sweeper.results import block, metrics

from ..rigs import program, slurm


def rows(path):
    return list(csv.DictReader(path.open()))


def test_a_sweep_measures_every_job_and_keeps_the_evidence(sweeper, cli):
    noisy = {"SBATCH_PARTITION": "none", "SQUEUE_STATES": "PD", "SLURM_CONF": "/none", "TZ": "Asia/Kolkata"}
    run = sweeper("run", "--tiers", "10,100", env=noisy).exits(0)
    for position, trial in enumerate(run.trials):
        found, tier = trial["metrics"], trial["tier"]
        assert trial["status"] == "ok" and found["FAILED"] == 0
        assert {found[key] for key in ("ACCEPTED", "COMPLETED", "SAMPLED", "SUBMITJOB_RPC_COUNT_DELTA")} == {tier}
        assert {*block.KNOWN_ORDER, "CONTROLLER_CPU_S", "CONTROLLER_PEAK_RSS_MB", "SCHED_CYCLE_AVG_US"} <= found.keys()
        assert all(map(metrics.is_known, found))
        assert found["E2E_TPUT_JPS"] == pytest.approx(tier / found["TOTAL_WALL_S"], rel=0.01)
        assert found["CONTROLLER_CPU_PER_JOB_US"] * tier == pytest.approx(found["CONTROLLER_CPU_S"] * 1e6, abs=501)
        jobs = rows(run.file("jobs.csv", position))
        waits = [float(job["start_s"]) - float(job["released_s"]) for job in jobs]
        assert len({job["id"] for job in jobs}) == tier and min(waits) > 0
        assert found["DISPATCH_WAIT_P50_S"] == pytest.approx(statistics.median_low(waits), abs=0.002)
        assert max(float(job["end_s"]) for job in jobs) <= found["TOTAL_WALL_S"] + 0.001
        assert rows(run.file("series.csv", position))[-1]["finished"] == str(tier)
        assert [phase["name"] for phase in trial["timeline"]] == ["submit", "release", "drain"]
        assert api.load(run.file("output.log", position)).trials[0].metrics == found
    assert min(int(job["id"]) for job in jobs) == 1, "the second tier inherited the first one's state"
    assert "batch_sched_delay=0" in run.file("host-1/slurm.conf").read_text()
    assert run.file("host-1/slurmctld.log").exists() and not list(run.out.rglob("*.key"))
    assert run.stdout == (run.out / "report.md").read_text() == cli("report", run.out).stdout
    assert "sweep: about" in run.stderr and "\x1b" not in run.stderr


@pytest.mark.extended
def test_a_slower_setting_is_reported_as_regressed(sweeper):
    slower = "SchedulerParameters=batch_sched_delay=3"
    load = "--scenario", "burst", "--tiers", "40", "--slots", "10"
    run = sweeper("run", *load, "--candidate-set", slower, "--strict", "--no-profile")
    assert run.exits(1, patience_s=900).stdout.startswith("### 🔴 Regressed") and "no profile was taken" in run.stdout
    assert len({trial["round_id"] for trial in run.trials}) == len(run.trials) / 2 >= 4
    assert re.findall(r"SchedulerParameters.*", run.file("host-1/slurm.conf", 1).read_text()) == [slower]


@pytest.mark.extended
def test_more_rounds_go_only_to_an_undecided_tier(sweeper):
    Path("bench.sh").write_text(
        f"echo >>{Path.cwd()}/calls; calls=$(wc -l <{Path.cwd()}/calls)\n"
        "echo TIER_N=$1; echo E2E_TPUT_JPS=$(( $1 == 1 ? 100 : 100 + calls % 3 * 50 ))"
    )
    options = ("--script", "bench.sh", "--candidate-set", "MailProg=/bin/false", "--warm")
    run = sweeper("run", "--tiers", "1,2", "--max-repeat", "5", *options).exits(0)
    assert [trial["tier"] for trial in run.trials] == [1] * 8 + [2] * 10
    assert run.results["gating"]["open_ended"]
    assert "".join(trial["build"][0] for trial in run.trials[8:]) == "bccbbccbbc"


@pytest.mark.extended
def test_a_comparison_runs_until_its_budget_is_spent_and_resumes_with_more(sweeper):
    Path("bench.sh").write_text(
        f"echo >>{Path.cwd()}/calls; calls=$(wc -l <{Path.cwd()}/calls)\n"
        "echo TIER_N=$1; echo E2E_TPUT_JPS=$(( calls > 8 ? 100 : 100 + calls % 3 * 5 ))"
    )
    plan = ("run", "--tiers", "1", "--script", "bench.sh", "--candidate-set", "MailProg=/bin/false", "--warm")
    first = sweeper(*plan, "--budget", "1s").exits(0)
    assert len(finished := first.trials) == 8 and "Inconclusive" in first.stdout and "--resume --budget" in first.stdout
    assert re.search(r"tier 1 after 4 rounds: End-to-end throughput \S+% \(\S+% to \S+%\)", first.stderr)
    rough, measured = re.findall(r"--budget leaves 1 s.*The estimate is (.*)", first.stderr)
    assert (rough, measured) == ("rough.", "from the trials so far.")
    assert first.stderr.index(rough) < first.stderr.index("[1/8]") < first.stderr.index(measured)
    resumed = sweeper(*plan, "--resume", "--budget", "5m").exits(0)
    assert "--budget leaves" not in resumed.stderr
    assert resumed.trials[:8] == finished and 8 < len(resumed.trials) < 30 and "Unchanged" in resumed.stdout
    assert "different repeat" in sweeper(*plan, "--resume", "--repeat", "2").exits(2).stderr


@pytest.mark.extended
def test_builds_are_cached_by_content_and_it_is_theirs_that_runs(sweeper, slurm_build, remote_dir, tmp_path):
    def uploads(build):
        run = sweeper("run", "--tiers", "1", "--build", build, "--set", "NoSuchKey=1").exits(3)
        assert "NoSuchKey" in run.trials[0]["log_tail"]
        shutil.rmtree(run.out)
        return "uploaded" in run.stderr

    build = slurm.with_wrappers(slurm_build, tmp_path / "build", slurmctld=f'echo 1 >{tmp_path}/ran; exec "$real" "$@"')
    shutil.rmtree(build / "munge", ignore_errors=True)
    assert (uploads(build), uploads(build)) == (True, False)
    wrapper = build / "bin/slurmctld"
    wrapper.write_text(wrapper.read_text().replace("echo 1", "echo 2"))
    assert uploads(build) and Path("ran").read_text() == "2\n"
    for cached in remote_dir.glob("sweeper-build-*/bin/slurmctld.real"):
        cached.with_suffix("").write_text(wrapper.read_text().replace("echo 2", "echo 3"))
    assert uploads(build) and Path("ran").read_text() == "2\n"


@pytest.mark.extended
def test_an_odd_remote_directory_works_and_redaction_covers_every_file(sweeper, tmp_path):
    odd = tmp_path / "it's a $dir, with: spaces #1"
    run = sweeper("run", "--tiers", "5", "--remote-dir", odd, "--redact-hosts").exits(0)
    assert run.metrics["DISPATCH_WAIT_MAX_S"] > 0 and not list(odd.glob("sweeper-run-*"))
    written = run.stdout + run.stderr + "".join(path.read_text() for path in run.out.rglob("*.*"))
    user = subprocess.check_output(["id", "-un"], text=True).strip()
    for name in {user, os.uname().nodename.partition(".")[0], "127.0.0.1"} - {"user"}:
        assert not re.search(rf"\b{re.escape(name)}\b", written)


def test_a_stopped_sweep_resumes_and_a_changed_one_does_not(sweeper):
    plan = ("run", "--tiers", "5,6")
    first = sweeper(*plan).until(r"tier 6: starting").signal(signal.SIGINT).exits(130)
    assert [trial["status"] for trial in first.trials] == ["ok", "interrupted"] and "1 of 2 trials ok" in first.stdout
    finished = first.trials[0]
    assert "different parallel" in sweeper(*plan, "--resume", "--parallel", "2").exits(2).stderr
    slots = first.results["setup"]["slots"]
    assert f"with {slots} slots in all, not 3" in sweeper(*plan, "--resume", "--slots", "3").exits(2).stderr
    resumed = sweeper(*plan, "--resume", "--slots", str(slots)).exits(0)
    assert resumed.trials[0] == finished and [trial["status"] for trial in resumed.trials] == ["ok", "ok"]


@pytest.mark.extended
def test_warm_keeps_the_controller_and_says_so(sweeper):
    run = sweeper("run", "--tiers", "5,10", "--warm").exits(0)
    assert min(int(job["id"]) for job in rows(run.file("jobs.csv", 1))) == 6
    assert run.trials[1]["metrics"]["SUBMITJOB_RPC_COUNT_DELTA"] == 10 and "not independent" in run.stdout


def test_the_python_api_runs_loads_and_compares(remote_dir, tmp_path):
    results = api.run(
        tiers=[3],
        scenario="burst",
        repeat=1,
        candidate_set={"MailProg": "/bin/false"},
        out=tmp_path / "out",
        remote_dir=remote_dir,
    )
    assert [trial.metrics["COMPLETED"] for trial in results.trials] == [3, 3]
    assert api.compare(api.load(tmp_path / "out")).verdict == "inconclusive"
    assert json.loads(api.compare(results).model_dump_json())["candidate"] == "candidate"
    assert program.leftovers(remote_dir) == []


def test_a_retry_that_waits_for_the_first_run_keeps_its_trials(sweeper):
    plan = ("run", "--tiers", "3")
    first = sweeper(*plan).until("starting").signal(signal.SIGSTOP)
    retry = sweeper(*plan, "--resume", "--wait", "120").until("waiting for the sweep that is writing")
    finished = first.signal(signal.SIGCONT).exits(0).trials
    assert retry.exits(0).trials == finished and "starting" not in retry.stderr


@pytest.mark.extended
def test_a_run_needs_no_stdout_or_stderr(sweeper):
    done = sweeper("run", "--tiers", "3", prefix=("sh", "-c", 'exec "$@" >&- 2>&-', "sh")).exits(0)
    assert done.metrics["COMPLETED"] == 3 and (done.out / "report.md").exists()
