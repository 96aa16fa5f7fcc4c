"""Clients on hosts of their own, in network namespaces."""

import csv
import os
import signal
from pathlib import Path

import pytest

from sweeper.remote import procfs

from ..rigs import program, slurm
from .test_hosts import is_clean

SUBMITTERS = ("--submit-hosts", "node[2-3]", "--slots", "16")


def test_they_share_the_calls_in_turns_and_their_times_are_on_one_clock(network, tmp_path, slurm_build):
    hosts = [network.add(), network.add(clock_offset=90), network.add()]
    noting = 'echo "$(basename "$0") $1" >>/var/tmp/calls; exec "$real" "$@"'
    build = slurm.with_wrappers(slurm_build, tmp_path / "build", sbatch=noting, scontrol=noting)
    sides = ("--build", build, "--candidate-set", "MailProg=", "--repeat", "1", "--scenario", "busy", "--parallel", "2")
    run = network.sweeper(tmp_path, "run", "--tiers", "30", *SUBMITTERS, *sides, hosts=hosts[:1]).exits(0)
    for at, trial in enumerate(run.trials):
        jobs = list(csv.DictReader(run.file("jobs.csv", at).open()))
        assert trial["metrics"]["COMPLETED"] == 30 and {job["node"] for job in jobs} == {"n1"}
        assert trial["metrics"]["QUERY_JOB_FAILED"] == 0 < trial["metrics"]["QUERY_JOB_COUNT"]
        for job in jobs:
            times = [float(job[f"{name}_s"]) for name in ("submitted", "accepted", "released", "start")]
            assert times == sorted(times) and times[0] >= 0 and times[-1] <= trial["metrics"]["TOTAL_WALL_S"] + 0.05
    calls = [procfs.read(str(host.path("/var/tmp/calls"))) for host in hosts]
    for call in ("sbatch --parsable", "scontrol release"):
        counts = [each.count(call) for each in calls]
        assert counts[0] == 0 and min(counts[1:]) > 10 and sum(counts) == 60
    assert "on each of 2 submit hosts" in run.stdout and all(map(is_clean, hosts))


def test_they_keep_to_one_schedule_and_losing_one_is_a_host_fault(network, tmp_path):
    hosts = [network.add() for _ in range(3)]
    Path("own.toml").write_text("""classes.job = { share = 1, interval_s = 0.1 }
        phases = [{ name = "arrive", action = "submit", milestones = ["finished"] }]""")
    load = ("--tiers", "20,600", "--scenario", "own.toml")
    run = network.sweeper(tmp_path, "run", *load, *SUBMITTERS, hosts=hosts[:1]).until("tier 600: arrive")
    started = program.started_by_sweeper(hosts[2].namespace_path)
    os.kill(min(pid for pid in started if "driver.submitter" in procfs.read(f"/proc/{pid}/cmdline")), signal.SIGKILL)
    whole, cut = run.exits(3).trials
    lags = [float(job["submitted_s"]) - float(job["planned_s"]) for job in csv.DictReader(run.file("jobs.csv").open())]
    assert whole["metrics"]["ARRIVAL_PLANNED_JPS"] == 10 and min(lags) > -0.001 and sorted(lags)[10] < 0.5
    assert (cut["host_fault"], cut["reason"]) == (True, "the submit host node3 was lost") and all(map(is_clean, hosts))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "needs --hosts"),
        (["--hosts", "a", "--existing"], "with --existing"),
        (["--hosts", "a", "--scheduler", "kubernetes"], "own host only"),
    ],
)
def test_where_they_cannot_work_they_are_refused(cli, flags, message):
    assert message in cli("run", "--tiers", "1", "--submit-hosts", "b", *flags, "--dry-run", exits=2).stderr


def test_clean_does_not_pass_over_them(cli):
    assert "needs --hosts" in cli("clean", "--submit-hosts", "b", exits=2).stderr
