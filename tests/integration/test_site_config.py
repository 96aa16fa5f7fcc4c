"""A site's own config on real Slurm."""

import select
import socket
from pathlib import Path

import pytest

from ..rigs.program import FIXTURES


def test_nothing_of_the_real_site_is_contacted_run_or_written(sweeper, tmp_path):
    (scratch := tmp_path / "real").mkdir()
    (scratch / "program").write_text(f"#!/bin/sh\ntouch {scratch}/ran\n")
    (scratch / "program").chmod(0o755)
    with socket.create_server(("127.0.0.1", 0)) as real_site:
        for file in (FIXTURES / "site").iterdir():
            text = file.read_text().replace("SCRATCH", str(scratch)).replace("PORT", str(real_site.getsockname()[1]))
            (tmp_path / file.name).write_text(text)
        run = sweeper("run", "--tiers", "20", "--scheduler-config", "slurm.conf").exits(0)
        assert select.select([real_site], [], [], 0)[0] == []
    assert run.metrics["COMPLETED"] == 20 and [path.name for path in scratch.iterdir()] == ["program"]
    rendered = run.file("host-1/slurm.conf").read_text()
    assert "priority/multifactor" in rendered and "PartitionName=debug Nodes=ALL" in rendered
    assert "RealMemory=256000" in rendered and "realsite" not in rendered + run.stdout
    assert "JobCompLoc, Prolog, Epilog" in run.stdout and run.metrics["ACCOUNTING_CPU_PER_JOB_US"] > 0


@pytest.mark.extended
def test_a_job_that_its_partition_will_never_run_fails_the_trial_by_name(sweeper):
    run = sweeper("run", "--tiers", "10", "--scenario", "backfill", "--set", "PartitionName.MaxTime=5").exits(3)
    assert "PartitionTimeLimit" in run.trials[0]["reason"]


@pytest.mark.extended
def test_the_controller_has_what_the_sites_own_would_have(sweeper):
    Path("slurm.conf").write_text("""
        SelectType=select/cons_tres SelectTypeParameters=CR_Core_Memory SchedulerParameters=batch_sched_delay=0
        PriorityType=priority/multifactor PriorityDecayHalfLife=0 PriorityUsageResetPeriod=MONTHLY
        PreemptMode=GANG
        PartitionName=DEFAULT Nodes=ALL DefMemPerCPU=4k Hidden=YES
        PartitionName=Work State=DOWN Priority=500 Shared=EXCLUSIVE
        PartitionName=work Hidden=NO Priority=10 Shared=FORCE:4
        PartitionName=a.b Exclusive=USER
        PartitionName=a_b""")
    Path("own.toml").write_text("""
        before = ["scontrol -o show partition >partitions.txt", "scontrol show config >config.txt"]
        keep = ["*.txt"]
        phases = [{ name = "go", action = "submit", milestones = ["finished"] }]
        classes.job = { share = 1 }""")
    flags = ("--scheduler-config", "slurm.conf", "--scenario", "own.toml")
    run = sweeper("run", "--tiers", "6", "--slots", "2", *flags).exits(0)
    assert run.metrics["COMPLETED"] == 6 and "whole node's" not in run.stdout
    shown = {line.split()[0]: set(line.split()) for line in run.file("host-1/partitions.txt").open()}
    assert list(shown) == [f"PartitionName={name}" for name in ("Work", "work", "a.b", "a_b")]
    assert shown["PartitionName=work"] > {
        "Default=YES",
        "PriorityTier=10",
        "OverSubscribe=FORCE:4",
        "DefMemPerCPU=4096",
    }
    assert shown["PartitionName=Work"] > {"Default=NO", "PriorityJobFactor=500", "OverSubscribe=EXCLUSIVE"}
    assert "ExclusiveUser=YES" in shown["PartitionName=a.b"] - shown["PartitionName=a_b"]
    config = {"".join(line.split()) for line in run.file("host-1/config.txt").open()}
    assert config > {"PreemptMode=GANG", "PriorityDecayHalfLife=00:00:00", "PriorityUsageResetPeriod=MONTHLY"}


MULTIFACTOR = ("--set", "PriorityType=priority/multifactor")


@pytest.mark.parametrize(
    ("setting", "flags", "reason"),
    [
        ("PriorityWeightFairshare=1000000", (), "Slurm ignores it without accounting"),
        *(
            pytest.param(*case, marks=pytest.mark.extended)
            for case in [
                ("PriorityWeightFairshare=1000000", (*MULTIFACTOR, "--apart"), "Slurm ignores it without accounting"),
                ("PriorityWeightJobSize=1000", (), "Slurm ignores it with PriorityType=priority/basic"),
                ("SchedulerType=sched/backfill", (), "both controllers have sched/backfill"),
                ("SchedulerParameters.bf_intervall=5", (), "the build of candidate has no option bf_intervall"),
                ("SchedulerParameters.bf_max_job=5", (), "the build of candidate has no option bf_max_job"),
                ("SchedulerParameters.bf_interval=30", (), "both controllers have"),
                (
                    "SchedulerParameters.bf_interval=2",
                    ("--set", "SchedulerType=sched/builtin"),
                    "both controllers have",
                ),
                ("PriorityWeightQOS=1000", MULTIFACTOR, "Slurm ignores it without accounting"),
                ("PartitionName.Shared=FORCE", ("--set", "PartitionName.OverSubscribe=NO"), "show the same"),
            ]
        ),
    ],
)
def test_a_comparison_whose_difference_is_not_in_force_is_refused(sweeper, setting, flags, reason):
    run = sweeper("run", "--tiers", "1", "--candidate-set", setting, *flags).exits(2)
    assert "that difference is not in force" in run.stderr and reason in run.stderr


@pytest.mark.extended
def test_differences_that_are_in_force_are_measured(sweeper):
    settings = ("PriorityWeightJobSize=1000", "SchedulerParameters.bf_continue=true", "PartitionName.MaxTime=9")
    stock = "MessageTimeout=10"
    flags = ["--scenario=burst", *(f"--candidate-set={each}" for each in (*settings, stock))]
    assert len(sweeper("run", "--tiers", "1", "--repeat", "1", *MULTIFACTOR, *flags).exits(0).trials) == 2
