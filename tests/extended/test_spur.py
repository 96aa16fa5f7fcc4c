"""Real Spur, if SWEEPER_TEST_SPUR names a build. Its daemons run only inside the test's own namespaces."""

import csv
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from sweeper.remote import procfs
from sweeper.results import block

from ..rigs import program

BUILD = os.environ.get("SWEEPER_TEST_SPUR")
RUN = ("run", "--build", os.path.abspath(BUILD or ""), "--timeout", "90")
OPEN = "--allow-unauthenticated"

pytestmark = [pytest.mark.spur, pytest.mark.skipif(not BUILD, reason="SWEEPER_TEST_SPUR names no build")]


def test_three_hosts_with_every_metric_and_no_call_out(network, tmp_path):
    for host in [network.add(cpus=4) for _ in range(3)]:
        host.sh("""ip route add default via 198.18.0.254; nft add table inet watch
                   nft add chain inet watch out '{ type filter hook output priority 0; }'
                   nft add rule inet watch out ip daddr != '{ 127.0.0.0/8, 198.18.0.0/24 }' counter drop""")
    series = 'spur_rpc_stats{operation="SubmitJob"}'
    run = network.sweeper(tmp_path, *RUN, "--tiers", "60", "--prometheus-series", series, OPEN).exits(0)
    assert run.metrics["COMPLETED"] == 60 and "anyone who can reach its port" in run.stderr
    assert {*block.KNOWN_ORDER, "DISPATCH_WAIT_P99_S", "CONTROLLER_CPU_S", "SCHED_CYCLE_AVG_US"} <= run.metrics.keys()
    assert len({job["node"] for job in csv.DictReader(run.file("jobs.csv").open())}) == 3
    assert float(list(csv.DictReader(run.file("series.csv").open()))[-1][series]) == 60
    assert 'jwt_key = "(secret)"' in run.file("host-1/spur.conf").read_text()
    assert all("packets 0 " in host.sh("nft list table inet watch") for host in network.hosts)


def ports_that_answer(host, ports):
    """Returns those that a second local user can connect to."""
    attempts = "; ".join(f"(: </dev/tcp/127.0.0.1/{port}) 2>/dev/null && echo {port}" for port in ports)
    return host.sh(f"setpriv --reuid=4343 --regid=4343 --clear-groups bash -c '{attempts}; true'").split()


@pytest.mark.parametrize(("user", "flags"), [("tester", ()), ("root", ()), ("tester", (OPEN,))])
def test_another_user_of_the_host_reaches_its_ports_only_if_that_was_allowed(network, tmp_path, user, flags):
    host = network.add(user=user)
    (tmp_path / "hold.sh").write_text("spur sinfo && echo $$ >/var/tmp/up; sleep 300")
    running = network.sweeper(tmp_path, *RUN, "--tiers", "1", "--script", "hold.sh", *flags)
    script = program.wait_until(lambda: procfs.read(str(host.path("/var/tmp/up"))).strip())
    ports = re.findall(r"0100007F:(\w+) \S+ 0A", procfs.read(f"/proc/{script}/net/tcp"))
    reached = ports_that_answer(host, [int(port, 16) for port in ports])
    inside = program.started_by_sweeper(f"/proc/{script}/ns/net")
    running.signal(signal.SIGINT).exits(130)
    assert len(ports) == 4 and len(reached) == (4 if flags else 0)
    assert {"spurctld", "spurd"} <= set(inside.values()) and not any(map(procfs.usage, inside))


@pytest.mark.parametrize(("hosts", "namespaces", "reason"), [(2, True, "several hosts"), (1, False, "forbids network")])
def test_with_no_private_network_every_account_needs_the_flag(network, tmp_path, hosts, namespaces, reason):
    for _ in range(hosts):
        network.add(namespaces=namespaces)
    assert OPEN in network.sweeper(tmp_path, "doctor", *RUN[1:3]).exits(3).stdout
    refusal = network.sweeper(tmp_path, *RUN, "--tiers", "8").exits(2).stderr
    assert reason in refusal and OPEN in refusal


def test_a_kept_cluster_can_be_entered_as_it_says(network, tmp_path):
    host = network.add()
    (tmp_path / "fail.sh").write_text("exit 1")
    kept = network.sweeper(tmp_path, *RUN, "--tiers", "1", "--script", "fail.sh", "--keep-cluster").exits(3)
    enter, source = re.search(r"then (nsenter .*), then (.*)", kept.stderr).groups()
    login = [*network.prefix, "ssh", "-F", network.config, host.name]
    nodes = subprocess.check_output([*login, f"{enter} sh -c '{source}; spur sinfo'"], text=True)
    network.sweeper(tmp_path, "clean").exits(0)
    assert "idle" in nodes


def test_as_root_it_leaves_no_fixed_paths(network, tmp_path):
    host = network.add(user="root")
    run = network.sweeper(tmp_path, *RUN, "--tiers", "8", "--slots", "2").exits(0)
    assert run.metrics["COMPLETED"] == 8 and "Slots, not the scheduler" in run.stdout
    assert os.listdir(host.path("/var/spool")) == os.listdir(host.path("/sys/fs/cgroup")) == []
    assert not list(host.path("/tmp").glob(".spur_dri*"))


def test_two_take_turns_with_more_slots_than_cpus_and_no_root(network, tmp_path):
    network.add()
    pair = (
        "--scenario",
        "burst",
        "--repeat",
        "1",
        "--candidate-set",
        "scheduler.max_jobs_per_cycle=500",
        "--remote-dir",
        "/var/tmp/a b",
    )
    run = network.sweeper(tmp_path, *RUN, "--tiers", "100", "--slots", "100", *pair).exits(0)
    assert run.results["setup"]["turns"]
    assert [(trial["metrics"]["COMPLETED"], trial["metrics"]["CAPACITY"]) for trial in run.trials] == [(100, 100)] * 2


def test_a_profile_has_spurs_own_function_names_and_none_of_sweepers_polls(network, tmp_path):
    network.add(user="root")
    run = network.sweeper(tmp_path, *RUN, "--tiers", "50", "--slots", "50", "--profile").exits(0)
    (folded,) = (path.read_text() for path in run.out.rglob("controller.folded"))
    assert "spurctld::cluster::" in folded and ";_ZN" not in folded and ";_RN" not in folded
    assert not re.findall(r"(?i)get_?(?:job_?metrics|node_?metrics|rpc_?stats|sched_?stats)", folded)


def test_without_namespaces_it_has_the_real_cpus_and_runs_apart(network, tmp_path):
    network.add(namespaces=False, cpus=4)
    pair = ("--scenario", "burst", "--repeat", "1", "--candidate-set", "scheduler.max_jobs_per_cycle=500")
    run = network.sweeper(tmp_path, *RUN, "--tiers", "2", "--slots", "100", *pair, OPEN).exits(0)
    assert "offers its real 4 CPUs, not 100 slots" in run.stdout and "apart, not in turns" in run.stderr
    assert run.metrics["CAPACITY"] == 4 and not run.results["setup"]["turns"]


def test_a_host_with_another_spur_is_refused(network, tmp_path):
    first, second = network.add(), network.add()  # The hosts share one process table.
    running = network.sweeper(tmp_path, *RUN, "--tiers", "1", "--sleep", "300", OPEN, hosts=[first])
    pid = program.daemon("spurd", first.namespace_path)
    assert f"spurd (pid {pid})" in network.sweeper(tmp_path, "doctor", *RUN[1:3], hosts=[second]).exits(3).stdout
    running.signal(signal.SIGINT).exits(130)


@pytest.mark.parametrize(
    ("options", "truth"),
    [
        ("--scenario cancel --tiers 30", lambda found: (found["CANCELLED"], found["SAMPLED"]) == (30, 20)),
        (
            "--scenario mixed --tiers 60",
            lambda found: found["CLASS_LARGE_WAIT_MEAN_S"] < found["CLASS_SMALL_WAIT_MEAN_S"],
        ),
        ("--scenario fill-churn --tiers 1", lambda found: found["CLASS_FILL_PEAK_CAPACITY_PCT"] == 90),
        ("--scenario workload --tiers 1", lambda found: found["NODE1_SHA256_RATE"] > 1e6),
    ],
)
def test_scenarios(network, tmp_path, options, truth):
    network.add(cpus=20)
    assert truth(network.sweeper(tmp_path, *RUN, "--slots", "20", *options.split()).exits(0).metrics)


def test_on_a_running_spur_only_its_own_jobs_are_released_and_cancelled(network, tmp_path):
    """A sweep on the first host keeps the cluster up, and the second host is its login node."""
    cluster, login = network.add(cpus=4), network.add()
    (tmp_path / "hold.sh").write_text("spur sbatch -H -J theirs --wrap true; touch /var/tmp/up; sleep 300")
    options = ("--tiers", "1", "--script", "hold.sh", "--address", f"node1={cluster.address}", "--out", "kept", OPEN)
    keeper = network.sweeper(tmp_path, *RUN, *options, hosts=[cluster])
    program.wait_until(cluster.path("/var/tmp/up").exists)
    (variables,) = cluster.path("/var/tmp").glob("*/sweeper-run-*/cluster-*/env.sh")
    shutil.copy(next(Path(RUN[2]).rglob("spur")), login.path("/var/tmp"))
    profile = login.path("/etc/profile.d/spur.sh")
    profile.write_text(f"{variables.read_text()}PATH=/var/tmp:/usr/bin\n")
    existing = ("run", "--existing", "--yes", "--scheduler", "spur", "--tiers", "3")
    run = network.sweeper(tmp_path, *existing, hosts=[login]).exits(0)
    assert run.metrics["COMPLETED"] == 3 and cluster.address in run.results["setup"]["cluster"]
    stopped = network.sweeper(tmp_path, *existing, "--sleep", "300", "--out", "stopped", hosts=[login])
    stopped.until("waiting").signal(signal.SIGINT).exits(130)
    queue = login.sh(f". {profile}; {login.path('/var/tmp/spur')} squeue -h -t pending,running -o '%j %r'")
    keeper.signal(signal.SIGINT).exits(130)
    assert queue.split() == ["theirs", "JobHeldUser"]


def test_jobs_of_every_shape_on_three_agents_of_one_host(network, tmp_path):
    network.add()
    shapes = ("--scenario", program.FIXTURES / "shapes.toml", "--nodes", "3", "--slots", "8")
    run = network.sweeper(tmp_path, *RUN, "--tiers", "20", *shapes).exits(0)
    assert (run.metrics["COMPLETED"], run.metrics["SUBMITJOB_RPC_COUNT_DELTA"]) == (20, 3 + 2 + 8)
    assert run.metrics["CLASS_WIDE_REQUEUES"] == 0 and run.metrics["CLASS_VARIED_RUN_MAX_S"] > 1.45


def test_a_submit_host_is_no_node(network, tmp_path):
    hosts = [network.add(), network.add()]
    run = network.sweeper(
        tmp_path, *RUN, "--tiers", "8", "--slots", "8", "--submit-hosts", "node2", OPEN, hosts=hosts[:1]
    )
    assert run.exits(0).metrics["COMPLETED"] == 8
    assert {job["node"] for job in csv.DictReader(run.file("jobs.csv").open())} == {"node1"}


def test_a_comparison_in_a_key_that_spur_does_not_have_is_refused(network, tmp_path):
    network.add()
    run = network.sweeper(tmp_path, *RUN, "--tiers", "1", "--candidate-set", "scheduler.max_job_per_cycle=5")
    assert "the build of candidate has no such key" in run.exits(2).stderr
