"""Real perf on real Slurm."""

import json

from ..rigs import slurm


def test_a_regression_is_followed_by_profiled_rounds_that_name_the_function(sweeper, cli, slurm_build, tmp_path):
    slow = slurm.with_slowdown(slurm_build, tmp_path / "slow", loop_turns=10_000_000)
    sides = ("--baseline", slurm_build, "--candidate", slow, "--gate", "CONTROLLER_CPU_PER_JOB_US")
    run = sweeper("run", "--tiers", "30", "--repeat", "3", *sides, "--fail-on-regression").exits(1)
    assert len(run.trials) == 6 and "look at `planted_loop`" in run.stdout
    first = json.loads(cli("report", run.out, "--format", "json").stdout)["functions"][0]
    assert (first["function"], first["caller"]) == ("planted_loop", "accept4")
    folded = (run.out / run.results["profiled"][1]["directory"] / "controller.folded").read_text()
    assert "slurm_accept_msg_conn;accept4;planted_loop " in folded


def test_a_host_without_perf_says_so_and_changes_no_exit_code(network, tmp_path):
    host = network.add()
    host.sh(f"nsenter --target {host.sshd.pid} --mount mount --bind /dev/null /usr/bin/perf")
    assert "will get no profile: node1 has no perf; install" in network.sweeper(tmp_path, "doctor").exits(0).stdout
    run = network.sweeper(tmp_path, "run", "--tiers", "2", "--profile").exits(0)
    assert "No profile was taken: node1 has no perf" in run.stdout and run.results["profiled"] == []


def test_an_account_without_root_gets_a_profile_or_the_remedy(network, tmp_path):
    network.add()
    text = network.sweeper(tmp_path, "run", "--tiers", "30", "--profile").exits(0).stdout
    assert ("costliest functions at tier 30" in text) != ("kernel.perf_event_paranoid=1" in text)
