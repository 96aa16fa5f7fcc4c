"""Slurm on hosts that are not like this one."""

import csv

import pytest


@pytest.mark.parametrize("has_ipv4_too", [False, True])
def test_two_hosts_given_as_ipv6_addresses(network, tmp_path, has_ipv4_too):
    for number, host in enumerate([network.add(ipv6=True), network.add(ipv6=True)], 1):
        host.name = f"tester@{host.address}"
        if has_ipv4_too:
            host.sh(f"ip addr add 198.18.0.{number}/24 dev eth0")
    chosen = ["--set", "communicationparameters=KeepAliveTime=60"] * has_ipv4_too
    run = network.sweeper(tmp_path, "run", "--tiers", "8", "--slots", "2", *chosen).exits(0)
    assert {job["node"] for job in csv.DictReader(run.file("jobs.csv").open())} == {"n1", "n2"}
