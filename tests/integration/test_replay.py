"""A site's jobs, nodes and accounts, on real Slurm with a fast clock and a real MariaDB."""

import csv
import statistics
from pathlib import Path

import pytest

from ..rigs import slurm
from ..rigs.logs import job, log

SITE = """
    AccountingStorageType=accounting_storage/slurmdbd AccountingStorageEnforce=limits,qos
    SelectType=select/cons_tres SelectTypeParameters=CR_Core_Memory TopologyPlugin=topology/tree
    PriorityType=priority/multifactor PriorityCalcPeriod=1 PriorityWeightTRES=CPU=1,License/x=5
    JobSubmitPlugins=lua Prolog=/site/prolog.sh Epilog=/site/epilog.sh
    NodeName=DEFAULT RealMemory=8000 Sockets=2 CoresPerSocket=2
    NodeName=secret[1-2] Features=plain
    NodeName=secret-gpu Gres=gpu:a100:2(S:0)
    NodeSet=others Feature=plain
    PartitionName=batch Nodes=others Default=YES
    PartitionName=gpu Nodes=secret-gpu"""
ACCOUNTS = """Parent - 'root'
Account - 'secret':Fairshare=1
Parent - 'secret'
User - 'secret1':GrpTRES=gres/gpu=1
Name|MaxJobsPU
single|1
"""
LUA = """function slurm_job_submit(job) job.comment = "seen" return slurm.SUCCESS end
function slurm_job_modify() return slurm.SUCCESS end"""


def jobs_of(run, trial=0):
    return list(csv.DictReader((run.out / run.trials[trial]["directory"] / "jobs.csv").open()))


def test_backfill_works_on_the_sites_own_limits_and_ties_and_arrays_keep_their_order(sweeper):
    blocked = job(1, run_s=180, cpus=3, limit_minutes=4), job(2, run_s=30, cpus=4, limit_minutes=1)
    fitting = [job(f"4_{at}", run_s=10 + 10 * at, limit_minutes=1) for at in range(2)]
    path = log(*blocked, job(3, run_s=10**6, limit_minutes=20_000), *fitting)
    run = sweeper("run", "--tiers", "5", "--trace", path, "--nodes", "1", "--slots", "4", "--speedup", "30").exits(0)
    jobs = jobs_of(run)
    assert [each["id"] for each in jobs] == ["1", "2", "3", "4_0", "4_1"]
    assert run.metrics["SUBMITJOB_RPC_COUNT_DELTA"] == 4
    by_start = sorted(jobs, key=lambda each: float(each["start_s"]))
    assert [each["id"] for each in by_start] == ["1", "4_0", "4_1", "2", "3"]
    assert 0.6 <= float(jobs[4]["end_s"]) - float(jobs[4]["start_s"]) < 2 and jobs[2]["state"] == "CANCELLED"
    assert run.metrics["KEPT_OPEN"] == 1
    assert run.metrics["REPLAY_TAIL_WAIT_MINUTES"] >= 3.5 and "Against the log" in run.stdout


@pytest.mark.extended
def test_a_sites_nodes_limits_and_files_are_in_force_and_none_of_its_names_is_kept(sweeper, tmp_path):
    Path("topology.conf").write_text("SwitchName=a Nodes=secret[1-2],secret-gpu\nSwitchName=top Switches=a")
    prolog = f"#!/bin/sh\ntouch {tmp_path}/prolog-ran\n"
    for name, text in {
        "slurm.conf": SITE,
        "accounts.txt": ACCOUNTS,
        "job_submit.lua": LUA,
        "prolog.sh": prolog,
    }.items():
        Path(name).write_text(text)
    owner = {"user": "secret1", "account": "secret", "run_s": 120}
    with_gpu = [job(at, partition="gpu", tres="mem=1G,gres/gpu=1", **owner) for at in (1, 2)]
    limited = [job(at, qos="single", tres="mem=1G", **owner) for at in (3, 4)]
    path = log(*with_gpu, *limited, job(5, qos="single", tres="mem=1G", **owner | {"user": "secret2"}))
    site = ("--scheduler-config", "slurm.conf", "--associations", "accounts.txt")
    files = ("--site-file", "job_submit.lua", "--site-file", "prolog.sh")
    run = sweeper("run", "--tiers", "5", "--trace", path, "--speedup", "30", *site, *files).exits(0)
    jobs = jobs_of(run)
    assert [float(each["wait_s"]) > 3.5 for each in jobs] == [False, True, False, True, False]
    assert [each["node"] == "n3" for each in jobs] == [True, True, False, False, False]
    assert [jobs[4][key] for key in ("user", "account", "qos")] == ["user2", "account1", "single"]
    assert run.metrics["KEPT_OPEN"] == 1
    assert Path("prolog-ran").exists() and run.metrics["ACCOUNTING_CPU_PER_JOB_US"] > 0
    assert "Epilog, PriorityWeightTRES.License/x." in run.stdout
    assert "JobSubmitPlugins=lua" in run.file("host-1/slurm.conf").read_text()
    assert not any("secret" in path.read_text() for path in run.out.rglob("*.*"))


@pytest.mark.extended
def test_a_user_who_floods_the_queue_waits_longer_once_fair_share_has_weight(sweeper):
    flood = [job(at, user="flood", account="a", run_s=60, limit_minutes=2) for at in range(12)]
    path = log(*flood, *(job(20 + at, 150, user="modest", account="a", run_s=60, limit_minutes=2) for at in range(2)))
    common = "AccountingStorageType=accounting_storage/slurmdbd PriorityType=priority/multifactor PriorityCalcPeriod=1"
    for name, weight in (("today", 0), ("proposed", 100_000)):
        Path(name).write_text(
            f"{common} SelectType=select/cons_tres PriorityWeightAge=1000 PriorityWeightFairshare={weight}"
        )
    sides = ("--baseline-config", "today", "--candidate-config", "proposed", "--repeat", "1")
    run = sweeper(
        "run", "--tiers", "14", "--trace", path, "--nodes", "1", "--slots", "1", "--speedup", "60", *sides
    ).exits(0)

    def wait_s(trial, user):
        return statistics.fmean(float(each["wait_s"]) for each in jobs_of(run, trial) if each["user"] == user)

    assert wait_s(1, "user2") < wait_s(1, "user1") < wait_s(0, "user2") and "`PriorityWeightFairshare`" in run.stdout


@pytest.mark.extended
def test_a_site_that_allocates_whole_nodes_can_be_filled(sweeper):
    Path("slurm.conf").write_text("""SelectType=select/cons_tres SelectTypeParameters=CR_Core
        SchedulerParameters=batch_sched_delay=0
        PartitionName=whole Nodes=ALL Default=YES OverSubscribe=EXCLUSIVE""")
    flags = ("--scheduler-config", "slurm.conf", "--scenario", "fill-churn", "--nodes", "10")
    assert sweeper("run", "--tiers", "5", *flags).exits(0).metrics["CLASS_FILL_COUNT"] == 9


@pytest.mark.extended
def test_people_ask_accounting_too(sweeper):
    found = sweeper("run", "--tiers", "60", "--scenario", "busy", "--accounting").exits(0).metrics
    assert (
        found["QUERY_ACCOUNTING_COUNT"] > found["QUERY_ACCOUNTING_FAILED"] == 0 and found["DAEMON_MARIADBD_CPU_S"] > 0
    )


@pytest.mark.extended
def test_a_host_that_falls_behind_is_warned_of_after_the_first_round(sweeper, slurm_build, tmp_path):
    late = 'LD_PRELOAD= /bin/sleep 0.1; exec "$real" "$@"'  # Without its library, the sleep is not on the fast clock.
    slow = slurm.with_wrappers(slurm_build, tmp_path / "slow", slurmstepd=late)
    path = log(*(job(at, at, run_s=20, limit_minutes=1) for at in range(1, 41)))
    cluster = ("--nodes", "1", "--slots", "2", "--speedup", "1000", "--candidate-set", "MailProg=/bin/false")
    run = sweeper("run", "--tiers", "40", "--trace", path, *cluster, "--build", slow, "--repeat", "2").exits(0)
    assert run.stderr.count("The host fell behind") == 1 and "the host fell behind the replay" in run.stdout
    assert run.stderr.index("--speedup 500") < run.stderr.index("[round 2]")
