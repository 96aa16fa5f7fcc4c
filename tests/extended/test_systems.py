"""Slurm on hosts that are not like this one."""

import csv

import pytest

from ..rigs.program import TOOLS


@pytest.mark.parametrize("has_ipv4_too", [False, True])
def test_two_hosts_given_as_ipv6_addresses(network, tmp_path, has_ipv4_too):
    for number, host in enumerate([network.add(ipv6=True), network.add(ipv6=True)], 1):
        host.name = f"tester@{host.address}"
        if has_ipv4_too:
            host.sh(f"ip addr add 198.18.0.{number}/24 dev eth0")
    chosen = ["--set", "communicationparameters=KeepAliveTime=60"] * has_ipv4_too
    run = network.sweeper(tmp_path, "run", "--tiers", "8", "--slots", "2", *chosen).exits(0)
    assert {job["node"] for job in csv.DictReader(run.file("jobs.csv").open())} == {"n1", "n2"}


@pytest.mark.parametrize(("scenario", "ended"), [("burst", "COMPLETED"), ("cancel", "CANCELLED")])
def test_debian_13s_slurm_from_its_packages(network, tmp_path, scenario, ended):
    for _ in range(2):
        network.add(system=TOOLS / "debian-13/root")
    options = ("--build", TOOLS / "debian-13/slurm", "--scenario", scenario, "--tiers", "20", "--slots", "4")
    run = network.sweeper(tmp_path, "run", *options).exits(0)
    assert "24.11" in run.results["builds"][0]["version"]
    assert run.metrics[ended] == run.metrics["SUBMITJOB_RPC_COUNT_DELTA"] == 20 and run.metrics["SCHED_CYCLES"] > 0
