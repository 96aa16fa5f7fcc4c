"""What is kept of a site's own config."""

from pathlib import Path

import pytest

from sweeper.base.errors import UsageError
from sweeper.schedulers import SchedulerOptions
from sweeper.schedulers.abilities import Site
from sweeper.schedulers.slurm import config, site_config, syntax
from sweeper.schedulers.spur import Spur

from ....rigs.program import FIXTURES

SITE = FIXTURES / "site/slurm.conf"


def test_only_what_bears_on_scheduling_is_kept():
    found = site_config.read(SITE)
    assert found.settings == {
        "SchedulerType": "sched/backfill",
        "SchedulerParameters": "bf_continue,bf_interval=20,batch_sched_delay=0",
        "SelectType": "select/cons_tres",
        "SelectTypeParameters": "CR_Core_Memory",
        "DefMemPerCPU": "4000",
        "PriorityType": "priority/multifactor",
        "PartitionName": "batch Nodes=ALL Default=YES MaxTime=2-00:00:00 PriorityTier=2",
        "PartitionName:debug": "debug Nodes=ALL MaxTime=30",
    }
    assert {"SlurmctldHost", "NodeName", "StateSaveLocation", "ProctrackType"} < set(found.replaced)
    assert {"Prolog", "AccountingStorageHost", "PreemptType", "PartitionName.QOS", "DownNodes"} < set(found.dropped)
    assert "PriorityWeightAge" in found.not_honoured  # Slurm ignores it without accounting.


@pytest.mark.parametrize(
    ("enforced", "kept", "dropped"),
    [("all", "associations,limits,qos,safe", "wckeys"), ("Limits,nojobs", "limits", "nojobs")],
)
def test_accounting_enforces_nothing_that_the_cluster_lacks(enforced, kept, dropped):
    Path("slurm.conf").write_text(f"AccountingStorageEnforce={enforced}")
    found = site_config.read(Path("slurm.conf"), site=Site(has_accounting=True))
    assert found.settings["AccountingStorageEnforce"] == kept
    assert found.dropped == [f"AccountingStorageEnforce.{dropped}"]


def test_a_pass_on_a_fast_clock_may_compute_for_as_long_as_at_the_site():
    stretched = config.with_time_to_compute("bf_interval=20,max_sched_time=4", 60)
    assert stretched == "bf_interval=20,max_sched_time=240,bf_max_time=1200,bf_yield_interval=10000000"


def test_the_plan_lists_what_was_left_out_and_set_changes_the_sites_list(cli):
    flags = ("--scheduler-config", SITE, "--set", "SchedulerParameters.bf_window=60")
    plan = cli("run", "--tiers", "1", *flags, "--dry-run").stdout
    assert "SchedulerParameters=bf_continue,bf_interval=20,batch_sched_delay=0,bf_window=60" in plan
    assert "Not honoured of the site's config: ProctrackType, NodeName" in plan and "realsite" not in plan
    assert "SlurmctldHost" not in plan and "PriorityWeightFairshare=10000" in plan


def test_a_site_gets_slurms_defaults_and_not_sweepers_but_for_a_jobs_memory():
    Path("slurm.conf").write_bytes("ClusterName=x\r\n".encode("utf-16"))
    assert site_config.read(Path("slurm.conf")).settings == {
        **dict.fromkeys(("SchedulerParameters", "SelectType", "SelectTypeParameters", "PriorityType"), ""),
        "DefMemPerCPU": "1",
    }


@pytest.mark.parametrize("name", ["conf.d/%c.conf", "/etc/slurm/conf.d/alpha.conf", "/etc/slurm/conf.d/a*.conf"])
def test_an_include_is_found_in_a_copy_of_the_sites_folder(name):
    Path("site/conf.d").mkdir(parents=True)
    Path("site/slurm.conf").write_text(f"ClusterName=Alpha\nInclude {name}")
    for cluster, seconds in (("alpha", 1), ("beta", 2)):
        Path(f"site/conf.d/{cluster}.conf").write_text(f"KillWait={seconds}")
    assert site_config.read(Path("site/slurm.conf")).settings["KillWait"] == "1"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Include missing.conf", "slurm.conf:1: cannot find missing.conf"),
        ("Include slurm.conf", "included again and again"),
        ("A=1\nnot a setting", "slurm.conf:2: should be KEY=VALUE"),
        ('SchedulerType="sched/builtin Prolog=/bin/x"', "is not a value that this key can have"),
        ("PartitionName=a Default=maybe", "slurm.conf:1: 'maybe' should be YES or NO"),
        ("PartitionName=a Exclusive=YES", "should be NO, NODE, USER or TOPO"),
        ("PartitionName=a\nPartitionName=a", "slurm.conf:2: the partition a is defined twice"),
        ("PartitionName=a\nPartitionName=b", "no default partition; say with --partition .*: a, b"),
        ("# empty", "there is no setting in it"),
    ],
)
def test_a_bad_file_is_refused_with_its_place(text, message):
    Path("slurm.conf").write_text(text)
    with pytest.raises(UsageError, match=message):
        site_config.read(Path("slurm.conf"))


def read(*lines):
    Path("slurm.conf").write_text("\n".join(lines))
    return site_config.read(Path("slurm.conf"))


@pytest.mark.parametrize(
    "text",
    [
        'killwait = "7"  # "half a quote',
        "KillWait=3\nKillWait=7",
        "KillWait+=7",
        "Kill\\  # A comment may follow.\nWait=\\7",
        "MailProg=c:\\\\\nKillWait=7",
        'MailProg=it"s KillWait=7',
        "MailProg=a\\#b KillWait=7",
        "KillWait=7 NodeName=n1 KillWait=3",
        'MailProg="a KillWait=3" KillWait=7',
    ],
)
def test_lines_are_read_as_slurm_reads_them(text):
    assert read(text).settings["KillWait"] == "7"


def test_a_quoted_list_may_have_spaces():
    assert read('SchedulerParameters="defer, bf_window=9"').settings["SchedulerParameters"] == "defer,bf_window=9"


def test_numbers_are_read_as_slurm_reads_them():
    assert [syntax.number(each) for each in ("4000", "4K", "0x10", "010", "UNLIMITED")] == [4000, 4096, 16, 8, 0]


@pytest.mark.parametrize("true", ["YES", "yes", "1", "True", "up"])
def test_the_last_partition_that_claims_it_is_the_default(true):
    lines = ("PartitionName=a Default=YES", f"PartitionName=b Default={true}", "PartitionName=c Default=down")
    assert read(*lines).settings["PartitionName"] == "b Nodes=ALL Default=YES"


def test_with_no_default_partition_jobs_go_to_the_only_open_one_or_to_the_one_named(cli):
    found = read(
        "PartitionName=DEFAULT DefMemPerCPU=4000",
        *("PartitionName=broken State=DOWN", "PartitionName=staff Hidden=1", "PartitionName=work"),
    )
    assert found.settings["PartitionName"].startswith("work ") and "DefMemPerCPU" not in found.settings
    assert found.replaced == ["the partitions' Nodes", "the lack of a default partition (it is now work)"]
    flags = ("run", "--tiers", "1", "--scheduler-config", "slurm.conf", "--dry-run")
    assert "PartitionName=staff Nodes=ALL Default=YES" in cli(*flags, "--partition", "staff").stdout
    assert "broken, staff, work" in cli(*flags, "--partition", "Work", exits=2).stderr


@pytest.mark.parametrize(
    ("inherited", "own", "kept"),
    [
        ("", "Priority=10 Shared=EXCLUSIVE", "PriorityTier=10 PriorityJobFactor=10 OverSubscribe=EXCLUSIVE"),
        ("Priority=10", "PriorityTier=3", "PriorityTier=10 PriorityJobFactor=10"),
        ("OverSubscribe=NO", "Shared=FORCE", "OverSubscribe=NO"),
        ("MaxTime=1", "MaxTime=2 maxtime=3", "MaxTime=3"),
        ("ExclusiveUser=YES SelectTypeParameters=CR_Core LLN=YES", "", "LLN=YES"),
        ("Exclusive=NODE", "OverSubscribe=FORCE", "OverSubscribe=EXCLUSIVE"),
        ("", "Exclusive=user", "ExclusiveUser=YES"),
        ("", "Exclusive=NO OverSubscribe=EXCLUSIVE ExclusiveUser=YES", ""),
        ("", "ExclusiveTopo=YES", "OverSubscribe=EXCLUSIVE"),
        ("DefMemPerNode=8", "DefMemPerCPU=2", "DefMemPerNode=8"),
    ],
)
def test_a_partitions_keys_of_any_release_have_slurms_precedence(inherited, own, kept):
    found = read(f"PartitionName=DEFAULT Default=YES {inherited}", f"PartitionName=a {own}", "PartitionName=z")
    assert found.settings["PartitionName:a"].split() == ["a", "Nodes=ALL", *kept.split()]


def test_partitions_whose_names_differ_in_case_or_punctuation_stay_apart():
    names = ["main", "gpu", "GPU", "a.b", "a_b", "a:b"]
    found = read(*(f"PartitionName={name} Default={name == 'main'}" for name in names))
    whole = config.combined([found.settings, {"partitionname:GPU.MaxTime": "5"}])
    assert [value.split()[0] for key, value in whole.items() if key.startswith("PartitionName")] == names
    assert (whole["PartitionName:gpu"], whole["PartitionName:GPU"]) == ("gpu Nodes=ALL", "GPU Nodes=ALL MaxTime=5")
    with pytest.raises(UsageError, match="no partition has the key PartitionName:Gpu"):
        config.combined([found.settings, {"PartitionName:Gpu.MaxTime": "5"}])


def test_no_decay_keeps_the_reset_period_that_it_needs():
    settings = read("PriorityDecayHalfLife=0", "PriorityUsageResetPeriod=MONTHLY").settings
    assert (settings["PriorityDecayHalfLife"], settings["PriorityUsageResetPeriod"]) == ("0", "MONTHLY")


@pytest.mark.parametrize(
    ("given", "kept"),
    [
        ("PreemptMode=GANG", {"PreemptMode": "GANG"}),
        ("PreemptType=preempt/none PreemptMode=GANG", {"PreemptType": "preempt/none", "PreemptMode": "GANG"}),
        ("PreemptType=preempt/qos PreemptMode=suspend,gang PreemptExemptTime=5", {"PreemptMode": "GANG"}),
    ],
)
def test_gang_scheduling_stays_with_the_oversubscription_that_relies_on_it(given, kept):
    settings = read(given, "PartitionName=a OverSubscribe=FORCE:4").settings
    assert {key: value for key, value in settings.items() if key.startswith("Preempt")} == kept
    assert settings["PartitionName"].endswith("OverSubscribe=FORCE:4")


@pytest.mark.parametrize(
    ("text", "where"),
    [("DefMemPerNode=0", ""), ("PartitionName=a Default=YES DefMemPerCPU=4k\nPartitionName=b", " in b")],
)
def test_a_default_of_a_whole_nodes_memory_is_replaced_only_where_it_holds(text, where):
    found = read(text)
    assert found.settings["DefMemPerCPU"] == "1" and "DefMemPerNode" not in found.settings
    assert f"the default memory of a job{where} (a whole node's)" in found.replaced


def test_spur_keeps_its_scheduler_table():
    Path("spur.conf").write_text("""cluster_name = "real"
        controller = { peers = ["real:6821"], listen_addr = "real:6817" }
        scheduler = { plugin = "backfill", max_jobs_per_cycle = 500 }
        hooks = { prolog = "/bin/real" }
        accounting = { database_url = "postgres://real" }""")
    assert Spur(SchedulerOptions()).read_site_config(Path("spur.conf"))[:3] == (
        {"scheduler.plugin": '"backfill"', "scheduler.max_jobs_per_cycle": "500"},
        ["cluster_name", "controller.listen_addr"],
        ["controller.peers", "hooks.prolog", "accounting.database_url"],
    )
