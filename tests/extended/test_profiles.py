"""Real perf and real waits, on real Slurm."""

import json
import os
import subprocess
import time

import pytest
from sweeper.remote.profiling.perf import Perf
from sweeper.remote.protocol import Sampling, Window

from ..rigs import slurm


def compared(baseline, candidate, gate):
    """The rounds go on until the gate is decided, since a busy machine can leave any fixed number inconclusive."""
    sides = "--baseline", baseline, "--candidate", candidate
    return "run", "--scenario", "burst", "--tiers", "30", *sides, "--gate", gate, "--fail-on-regression"


def test_a_regression_is_followed_by_profiled_rounds_that_name_the_function(sweeper, cli, slurm_build, tmp_path):
    slow = slurm.with_slowdown(slurm_build, tmp_path / "slow", loop_turns=10_000_000)
    run = sweeper(*compared(slurm_build, slow, "CONTROLLER_CPU_PER_JOB_US")).exits(1, patience_s=900)
    assert not any(trial.get("profile") for trial in run.trials) and "look at `planted_loop`" in run.stdout
    first = json.loads(cli("report", run.out, "--format", "json").stdout)["functions"][0]
    assert (first["function"], first["caller"]) == ("planted_loop", "accept4")
    folded = (run.out / run.results["profiled"][1]["directory"] / "controller.folded").read_text()
    assert "slurm_accept_msg_conn;accept4;planted_loop " in folded


@pytest.mark.parametrize(
    ("planted", "gate", "words"),
    [
        ({"hold_us": 50_000}, "SUBMIT_TPUT_JPS", "sleeps more in `usleep`, from `planted_hold`"),
        ({"step_turns": 150_000_000}, "NODE_CPU_PER_JOB_US", "`slurmstepd` spends more CPU time in `planted_loop`"),
    ],
)
def test_an_account_without_root_is_told_the_cause_on_any_host(network, slurm_build, tmp_path, planted, gate, words):
    network.add()
    network.add()
    slow = slurm.with_slowdown(slurm_build, tmp_path / "slow", **planted)
    run = network.sweeper(tmp_path, *compared(slurm_build, slow, gate)).exits(1, patience_s=900)
    assert words in run.stdout.partition("**Cause")[2].partition("\n")[0], run.stdout


@pytest.mark.parametrize("name", ["short", "of_eight", "of_fifteen_bytes"])
def test_programs_that_were_just_started_keep_their_callers_in_libc(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    source = '#include <stdio.h>\nint main() { char text[9]; for (int n = 2e5; n; n--) sprintf(text, "%d", n); }'
    subprocess.run(["cc", "-x", "c", "-o", name, "-"], input=source, text=True, check=True)
    perf, began = Perf(Sampling({str(os.getpid()): ""}, 1000, True, str(tmp_path), "slurm")), time.time()
    for _ in range(16):
        subprocess.run(["sh", "-c", f"exec ./{name}"], check=True)
    own = {stack: us for stack, us in perf.stop(Window(began, time.time(), [])).items() if stack[0] == name[:15]}
    assert sum(us for stack, us in own.items() if "main" in stack) > 0.8 * sum(own.values())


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
