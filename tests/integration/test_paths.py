"""Paths, and the costs of each role, on real Slurm."""

from pathlib import Path

import pytest

from sweeper import scenarios

from ..rigs import slurm

RESTART = """paths = [
    { name = "fill", action = "submit", held = true, jobs = { count = 30 } },
    { name = "restart", action = "restart", times = 2 },
    { name = "own", action = "call", times = 3, command.slurm = "test $(squeue -h | wc -l) = 30" },
    { name = "clear", action = "cancel", classes = ["fill"], milestones = ["finished"] },
]
"""


def restarting():
    Path("own.toml").write_text(RESTART + scenarios.BUILT_IN["burst"].read_text())
    return "--tiers", "2", "--scenario", "own.toml"


@pytest.mark.extended
def test_a_comparison_tries_every_path_and_charges_each_role_with_its_own_cost(sweeper, slurm_build, tmp_path):
    spin = 'for ((i = 0; i < 100000; i++)); do :; done; exec "$real" "$@"'
    slow = slurm.with_wrappers(slurm_build, tmp_path / "slow", slurmstepd=spin, squeue=spin)
    run = sweeper("run", "--tiers", "10", "--repeat", "1", "--baseline", slurm_build, "--candidate", slow).exits(0)
    old, new = (trial["metrics"] for trial in run.trials)
    assert run.results["setup"]["scenario"] == "checkup" and not run.results["notes"]
    assert (new["ACCEPTED"], new["COMPLETED"], new["PATHS_NODES"], new["PATH_CANCEL_UNITS"]) == (10, 10, 5001, 2000)
    for path in scenarios.load("checkup")[1].paths:
        assert (f"PATH_{path.name.upper()}_CONTROLLER_CPU_US" in new) == path.measured
    assert new["PATH_SCHEDULE_BACKFILL_PASS_US"] > 0 and new["INGEST_TPUT_JPS"] > 0
    # So short a trial may have too few readings for the reference task's figure, which is no cost of the scheduler.
    costs = [name for name in new if name.endswith(("CPU_US", "CPU_PER_JOB_US")) and name != "REFERENCE_CPU_US"]
    costlier = {name for name in costs if new[name] > 2 * old[name] + 50_000}
    restarts = {"PATH_RESTART_CONTROLLER_CPU_US", "PATH_ADD_NODES_CONTROLLER_CPU_US"}  # These vary by more than that.
    assert costlier - restarts == {"NODE_CPU_PER_JOB_US", "PATH_STEPS_NODE_CPU_US", "PATH_LIST_QUEUE_CLIENT_CPU_US"}


def test_the_jobs_of_paths_last_through_a_restart_and_count_towards_no_total(sweeper):
    found = sweeper("run", *restarting()).exits(0).metrics
    assert (found["ACCEPTED"], found["PEAK_IN_QUEUE"], found["PATH_CLEAR_UNITS"]) == (2, 2, 30)
    assert (found["PATH_RESTART_UNITS"], found["PATH_OWN_UNITS"]) == (2, 3)
    assert min(found[f"PATH_{name}_CPU_US"] for name in ("RESTART_CONTROLLER", "OWN_CONTROLLER", "OWN_CLIENT")) > 0
    assert found["NODE_CPU_PER_JOB_US"] > 0


@pytest.mark.extended
def test_a_call_ends_at_its_first_command_that_fails_and_fails_the_trial(sweeper):
    path = '{ name = "own", action = "call", times = 1, command.slurm = "scontrol show job 99999; true" }'
    Path("own.toml").write_text(f"paths = [{path}]\n" + scenarios.BUILT_IN["burst"].read_text())
    reason = sweeper("run", "--tiers", "1", "--scenario", "own.toml").exits(3).trials[0]["reason"]
    assert "in the path 'own'" in reason and "Invalid job id" in reason


@pytest.mark.extended
def test_a_controller_that_loses_its_queue_in_a_restart_fails_the_trial(sweeper, slurm_build, tmp_path):
    forgetful = slurm.with_wrappers(slurm_build, tmp_path / "forgetful", slurmctld='exec "$real" -c "$@"')
    run = sweeper("run", *restarting(), "--build", forgetful).exits(3)
    assert "after the controller's restart, 30 of 30 jobs are missing" in run.trials[0]["reason"]


@pytest.mark.extended
def test_a_path_that_is_far_worse_after_two_rounds_is_played_without_the_others(sweeper, slurm_build, tmp_path):
    paths = [
        f'{{ name = "{name}", action = "call", times = 1, command.slurm = "{name}" }}' for name in ("sinfo", "squeue")
    ]
    Path("own.toml").write_text(f"paths = [{', '.join(paths)}]\n" + scenarios.BUILT_IN["burst"].read_text())
    slow = slurm.with_wrappers(slurm_build, tmp_path / "slow", squeue='[ $# = 0 ] && sleep 2; exec "$real" "$@"')
    options = ("--tiers", "1", "--scenario", "own.toml", "--settle", "0", "--max-repeat", "5", "--no-profile")
    run = sweeper("run", *options, "--gate", "PATH_SQUEUE_WALL_US", "--baseline", slurm_build, "--candidate", slow)
    first = run.exits(0, patience_s=600).trials[:6]
    assert [trial["all_paths"] for trial in first] == [True] * 4 + [False] * 2
    assert all(("PATH_SINFO_WALL_US" in trial["metrics"]) == trial["all_paths"] for trial in first)
    assert all("PATH_SQUEUE_WALL_US" in trial["metrics"] for trial in first)
