"""What is kept of a site's own config."""

from pathlib import Path

import pytest

from sweeper.base.errors import UsageError
from sweeper.schedulers import SchedulerOptions
from sweeper.schedulers.slurm import site
from sweeper.schedulers.spur import Spur

from ..rigs.program import FIXTURES

SITE = FIXTURES / "site/slurm.conf"


def test_only_what_bears_on_scheduling_is_kept():
    found = site.read(SITE)
    assert found.settings == {
        "SchedulerType": "sched/backfill",
        "SchedulerParameters": "bf_continue,bf_interval=20,batch_sched_delay=0",
        "SelectType": "select/cons_tres",
        "SelectTypeParameters": "CR_Core_Memory",
        "DefMemPerCPU": "4000",
        "PriorityType": "priority/multifactor",
        "PriorityWeightAge": "1000",
        "PartitionName": "batch Nodes=ALL Default=YES MaxTime=2-00:00:00 PriorityTier=2",
        "PartitionName:debug": "debug Nodes=ALL MaxTime=30",
    }
    assert {"SlurmctldHost", "NodeName", "StateSaveLocation", "ProctrackType"} < set(found.replaced)
    assert {"Prolog", "AccountingStorageHost", "PreemptType", "PartitionName.QOS", "DownNodes"} < set(found.dropped)


def test_the_plan_lists_what_was_left_out_and_set_changes_the_sites_list(cli):
    flags = ("--scheduler-config", SITE, "--set", "SchedulerParameters.bf_window=60")
    plan = cli("run", "--tiers", "1", *flags, "--dry-run").stdout
    assert "SchedulerParameters=bf_continue,bf_interval=20,batch_sched_delay=0,bf_window=60" in plan
    assert "dropped: AuthAltTypes, AccountingStorageType" in plan and "realsite" not in plan


def test_a_site_gets_slurms_defaults_and_not_sweepers_but_for_a_jobs_memory():
    Path("slurm.conf").write_bytes("ClusterName=x\r\n".encode("utf-16"))
    assert site.read(Path("slurm.conf")).settings == {
        **dict.fromkeys(("SchedulerParameters", "SelectType", "SelectTypeParameters", "PriorityType"), ""),
        "DefMemPerCPU": "1",
    }


@pytest.mark.parametrize("name", ["conf.d/%c.conf", "/etc/slurm/conf.d/alpha.conf", "/etc/slurm/conf.d/a*.conf"])
def test_an_include_is_found_in_a_copy_of_the_sites_folder(name):
    Path("site/conf.d").mkdir(parents=True)
    Path("site/slurm.conf").write_text(f"ClusterName=Alpha\nInclude {name}")
    for cluster, seconds in (("alpha", 1), ("beta", 2)):
        Path(f"site/conf.d/{cluster}.conf").write_text(f"KillWait={seconds}")
    assert site.read(Path("site/slurm.conf")).settings["KillWait"] == "1"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Include missing.conf", "slurm.conf:1: cannot find missing.conf"),
        ("Include slurm.conf", "included again and again"),
        ("A=1\nnot a setting", "slurm.conf:2: should be KEY=VALUE"),
        ('SchedulerType="sched/builtin Prolog=/bin/x"', "is not a value that this key can have"),
        ("# empty", "there is no setting in it"),
    ],
)
def test_a_bad_file_is_refused_with_its_place(text, message):
    Path("slurm.conf").write_text(text)
    with pytest.raises(UsageError, match=message):
        site.read(Path("slurm.conf"))


def test_spur_keeps_its_scheduler_table():
    Path("spur.conf").write_text("""cluster_name = "real"
        controller = { peers = ["real:6821"], listen_addr = "real:6817" }
        scheduler = { plugin = "backfill", max_jobs_per_cycle = 500 }
        hooks = { prolog = "/bin/real" }
        accounting = { database_url = "postgres://real" }""")
    assert Spur(SchedulerOptions()).read_site_config(Path("spur.conf")) == (
        {"scheduler.plugin": '"backfill"', "scheduler.max_jobs_per_cycle": "500"},
        ["cluster_name", "controller.listen_addr"],
        ["controller.peers", "hooks.prolog", "accounting.database_url"],
    )
