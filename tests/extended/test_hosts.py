"""Sweeps on hosts in network namespaces, each with its own sshd and its own disk."""

import csv
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import sweeper as api
from sweeper.remote import procfs

from ..rigs import program, slurm
from ..rigs.github import GitHub
from ..rigs.network import PASSWORD, UID, USER, sh


def is_clean(host):
    return not program.started_by_sweeper(host.namespace_path) and not list(
        host.path("/var/tmp").glob("*/sweeper-run-*")
    )


def test_three_hosts_that_differ_in_every_way_give_right_numbers(network, tmp_path):
    noise = "echo TIER_N=5; echo welcome; umask 777"
    network.add(
        shell="/bin/bash",
        login_script=f"{noise}; export LC_ALL=de_DE.UTF-8 TZ=Asia/Tokyo SBATCH_PARTITION=x SQUEUE_STATES=PD",
    )
    network.add(shell="/usr/bin/tcsh", login_script=noise, clock_offset=90)
    network.add(shell="/usr/bin/fish")
    run = network.sweeper(
        tmp_path, "run", "--tiers", "60", "--slots", "8", "--remote-dir", "/var/tmp/with space"
    ).exits(0)
    jobs = list(csv.DictReader(run.file("jobs.csv").open()))
    assert run.metrics["COMPLETED"] == 60 and {job["node"] for job in jobs} == {"n1", "n2", "n3"}
    assert run.trials[0]["clock_offsets_s"] == pytest.approx([0, 90, 0], abs=0.05)
    assert all(float(job["released_s"]) < float(job["start_s"]) <= run.metrics["TOTAL_WALL_S"] + 0.05 for job in jobs)
    assert run.file("host-3/slurmd.log").exists() and "slurmd_host3_cpu_s" in run.file("series.csv").read_text()
    assert all(map(is_clean, network.hosts))


def test_every_node_of_two_hosts_with_several_runs_jobs(network, tmp_path):
    hosts = [network.add(), network.add()]
    run = network.sweeper(tmp_path, "run", "--tiers", "10", "--nodes", "5", "--slots", "1", "--sleep", "1").exits(0)
    assert len({job["node"] for job in csv.DictReader(run.file("jobs.csv").open())}) == 5
    assert run.file("host-2/munged-n5.log").exists() and all(map(is_clean, hosts))


def test_turns_pause_every_host_and_a_reset_connection_runs_the_round_again(network, tmp_path):
    hosts = [network.add(), network.add(clock_offset=90)]
    pair = "--scenario", "burst", "--repeat", "1", "--candidate-set", "MailProg="
    run = network.sweeper(tmp_path, "run", "--tiers", "4", "--sleep", "3", *pair)
    run.until("waiting")
    slurmds = [pid for pid, name in program.started_by_sweeper(hosts[1].namespace_path).items() if name == "slurmd"]
    assert sorted(procfs.stat(pid)[0] == "T" for pid in slurmds) == [False, True]
    hosts[1].block_ssh("reject with tcp reset")
    run.until("reconnecting")
    hosts[1].unblock_ssh()
    assert [trial["metrics"]["COMPLETED"] for trial in run.exits(0).trials] == [4, 4] and all(map(is_clean, hosts))
    for at, trial in enumerate(run.trials):
        ends = [float(job["end_s"]) for job in csv.DictReader(run.file("jobs.csv", at).open())]
        assert min(ends) > 3 and max(ends) <= trial["metrics"]["TOTAL_WALL_S"] + 0.05


def test_a_controller_that_spins_while_idle_pays_for_it_and_its_rival_does_not(sweeper, slurm_build, tmp_path):
    spinning = slurm.with_slowdown(slurm_build, tmp_path / "spinning", burners=1)
    pair = "--scenario", "burst", "--repeat", "1", "--baseline", slurm_build, "--candidate", spinning
    run = sweeper("run", "--tiers", "4", "--sleep", "4", *pair)
    calm, busy = (trial["metrics"] for trial in run.exits(0).trials)
    # One thread cannot use more CPU than it had time, so it was still while the other's jobs slept.
    assert 5 * calm["CONTROLLER_CPU_S"] < busy["CONTROLLER_CPU_S"] < busy["TOTAL_WALL_S"] + 1


def test_a_workload_reports_by_node_over_addresses_of_the_daemons_own(network, tmp_path):
    for number in (1, 2):
        network.add().sh(f"ip addr add 198.19.0.{number}/24 dev eth0")
    addresses = ("--address", "node1=198.19.0.1", "--address", "node2=198.19.0.2")
    run = network.sweeper(
        tmp_path, "run", "--tiers", "1", "--scenario", program.ROOT / "examples/sysbench.toml", *addresses
    ).exits(0)
    assert min(run.metrics["NODE1_EVENTS_PER_S"], run.metrics["NODE2_EVENTS_PER_S"]) > 0
    assert "NodeAddr=198.19.0.2" in run.file("host-2/slurm.conf").read_text()


def test_doctor_names_a_clock_a_disk_a_limit_and_a_firewall(network, tmp_path):
    good = network.add()
    others = [
        network.add(clock_offset=400),
        network.add(disk="20m"),
        network.add(shell="/bin/bash", login_script="ulimit -n 256"),
    ]
    text = network.sweeper(tmp_path, "doctor").exits(3).stdout
    for host, advice in zip(
        others, ("its clock is +400 s", "20 MB of disk are free", "the open-file limit is 256"), strict=True
    ):
        assert f"{host.name}: {advice}" in text
    walled = network.add()
    walled.sh(f"ip route add prohibit {good.address}/32")
    assert "node5 cannot reach node1" in network.sweeper(tmp_path, "doctor", hosts=[good, walled]).exits(3).stdout


def test_a_machine_with_only_loopback_is_told_what_slurm_needs(sweeper):
    def offline(setup):
        prefix = ["unshare", "--net", "sh", "-ec", f'ip link set lo up; {setup}; exec "$@"', "sh"]
        return sweeper("run", "--tiers", "2", prefix=prefix)

    remedy = re.search("`(ip address .*)`", offline("true").exits(3).stderr)[1]
    assert offline(remedy).exits(0).metrics["COMPLETED"] == 2


def test_a_password_works_and_is_written_nowhere(network, tmp_path):
    network.add(sshd="PubkeyAuthentication no\nPasswordAuthentication yes")
    assert (
        "refused the login" in network.sweeper(tmp_path, "clean", env={"SWEEPER_SSH_PASSWORD": "wrong"}).exits(3).stderr
    )
    run = network.sweeper(tmp_path, "run", "--tiers", "2", env={"SWEEPER_SSH_PASSWORD": PASSWORD}).exits(0)
    assert PASSWORD not in run.stdout + run.stderr + "".join(path.read_text() for path in run.out.rglob("*.*"))


@pytest.mark.parametrize("client", ["paramiko", "openssh"])
def test_a_trial_survives_20_s_without_ssh(network, tmp_path, client):
    hosts = [network.add(), network.add()]
    run = network.sweeper(tmp_path, "run", "--ssh-client", client, "--tiers", "4", "--sleep", "5").until("waiting")
    hosts[1].block_ssh("drop")
    time.sleep(20)
    hosts[1].unblock_ssh()
    assert [trial["metrics"]["COMPLETED"] for trial in run.exits(0).trials] == [4] and all(map(is_clean, hosts))


@pytest.mark.parametrize("client", ["paramiko", "openssh"])
def test_a_reset_connection_is_made_again_and_no_job_counts_twice(network, tmp_path, client):
    hosts = [network.add(), network.add()]
    run = network.sweeper(tmp_path, "run", "--ssh-client", client, "--tiers", "4", "--sleep", "3").until("waiting")
    hosts[0].block_ssh("reject with tcp reset")
    run.until("reconnecting")
    time.sleep(3)
    hosts[0].unblock_ssh()
    assert [trial["metrics"]["SUBMITJOB_RPC_COUNT_DELTA"] for trial in run.exits(0).trials] == [4]
    assert all(map(is_clean, hosts))


def test_a_vanished_node_fails_the_trial_and_cleans_up_by_itself(network, tmp_path):
    first, second = network.add(), network.add()
    run = network.sweeper(tmp_path, "run", "--tiers", "4", "--sleep", "300")
    program.daemon("sleep", second.namespace_path)
    second.sh("ip link set eth0 down")
    assert (
        "node2 has vanished: it is silent over SSH, and node1 cannot reach its slurmd"
        in run.exits(3).trials[0]["reason"]
    )
    # To that host, it is sweeper's machine that was lost.
    assert is_clean(first) and not is_clean(second)
    program.wait_until(lambda: is_clean(second), 60)


def test_a_full_remote_disk_is_named_and_earlier_results_load(network, tmp_path):
    host = network.add(disk="120m")
    run = network.sweeper(tmp_path, "run", "--tiers", "1,2", "--sleep", "2").until("tier 2: waiting")
    subprocess.run(["dd", "if=/dev/zero", f"of={host.path('/var/tmp/filler')}", "bs=1M"], capture_output=True)
    run.exits(3)
    first, second = api.load(run.out).trials
    assert first.status == "ok" and "the disk is full on node1" in second.reason and is_clean(host)


def test_a_full_local_disk_is_named_and_earlier_results_load(sweeper, tmp_path):
    sh("mkdir out; mount -t tmpfs -o size=1m none out")
    try:
        run = sweeper("run", "--tiers", "1,2").until("tier 2: starting")
        subprocess.run(["dd", "if=/dev/zero", "of=out/filler"], capture_output=True)
        assert "No space left on device" in run.exits(3).stderr and "2 of 2 trials ok" in run.stdout
        assert [trial.status for trial in api.load("out").trials] == ["ok"]
    finally:
        sh("umount out")


def test_another_user_can_use_neither_the_daemons_nor_the_keys(sweeper, remote_dir):
    remote_dir.chmod(0o755)
    run = sweeper("run", "--tiers", "1", "--sleep", "300").until("waiting")
    (socket,) = remote_dir.glob("sweeper-run-*/cluster-*/munge.socket")
    for private in (socket, socket.with_name("munge.key"), *Path("/tmp").glob("sweeper-ssh-*/user_key")):
        assert subprocess.run(["test", "-e", private], user=UID).returncode == 1
    run.signal(signal.SIGINT).exits(130)


@pytest.mark.parametrize(
    ("inputs", "baseline"), [({}, "nightly"), ({"CONFIG": "perf.toml", "SCENARIO": "burst"}, "base")]
)
def test_the_workflow_from_a_pr_to_its_comment(network, slurm_build, inputs, baseline):
    Path("caller").mkdir()
    Path("caller/perf.toml").write_text('baseline = "base"')
    host = network.add()
    github = GitHub(Path(shutil.make_archive("build", "zip", slurm_build)).read_bytes())
    secrets = {
        "HOSTS": host.address,
        "SSH_USER": USER,
        "PR": "382",
        "TIERS": "2",
        "REPEAT": "1",
        "ARTIFACT": "binaries",
        **inputs,
    }
    secrets |= {
        name: (network.folder / file).read_text()
        for name, file in (("SSH_KEY", "user_key"), ("KNOWN_HOSTS", "known_hosts"))
    }
    with network.entered(), github.running() as env:
        env |= {"PATH": os.environ["PATH"], "GITHUB_REPOSITORY": "o/r"} | {
            f"PERF_{name}": text for name, text in secrets.items()
        }
        steps = [
            subprocess.run(
                [sys.executable, "-m", "sweeper.github.workflow", step], env=env, capture_output=True, text=True
            )
            for step in ("run", "clean")
        ]
    assert [step.returncode for step in steps] == [0, 0], steps
    (comment,) = github.comments
    assert "`pr-382`" in comment["body"].partition("\n")[0]
    assert "abc123def4 merged into ba5eba5eba" in comment["body"] and "/actions/runs/7" in comment["body"]
    assert f"`{baseline}`" in comment["body"]
    assert ("/actions/runs/5" in comment["body"]) == (baseline == "base")
    assert ("covers the PR and the commits" in comment["body"]) == (baseline != "base")
    written = repr(steps) + comment["body"] + "".join(path.read_text() for path in Path("sweeper-results").rglob("*.*"))
    assert [name for name in (host.address, host.name, USER) if name in written] == []


def test_a_host_offers_plain_jobs_more_slots_than_it_has_cpus(network, tmp_path):
    network.add(cpus=4)
    assert network.sweeper(tmp_path, "run", "--tiers", "4").exits(0).metrics["CAPACITY"] == 128
