"""What a class's keys make of its jobs."""

from pathlib import Path

import pytest

from sweeper import scenarios
from sweeper.base.errors import UsageError
from sweeper.scenarios.sizing import Node, size
from sweeper.schedulers import SchedulerOptions, available


def scenario(keys, until="finished"):
    phases = f'phases = [{{ name = "go", action = "submit", milestones = {sorted({until, "finished"})[::-1]} }}]'
    Path("own.toml").write_text(f"{phases}\n{keys}".replace("CLASS", "[classes.job]\nshare = 1"))
    return scenarios.load("own.toml")[1]


def sized(keys, tier=10, nodes=4):
    return size(scenario(keys), tier, [Node("n", 8, 1024, 0)] * nodes, "cpus", 0, None).classes[0]


def test_a_job_has_its_cpus_on_each_of_its_nodes():
    assert sized("CLASS\nnodes = 3\ncpus = 2").units == 6


@pytest.mark.parametrize("keys", ["nodes = 5", "memory_mb = 1025"])
def test_a_job_that_the_cluster_cannot_hold_is_refused(keys):
    with pytest.raises(UsageError, match="a job of class 'job' asks for"):
        sized(f"CLASS\n{keys}")


def test_full_is_refused_where_cpus_do_not_tell_it():
    with pytest.raises(UsageError, match="need jobs of a fixed number of CPUs"):
        scenario("CLASS\nnodes = 2", "full")


@pytest.mark.parametrize(
    ("scheduler", "keys", "arguments", "message"),
    [
        ("kubernetes", "nodes = 2", [], "cannot run class 'job' with nodes"),
        ("kubernetes", "time_limit_s = 60", [], "with time_limit_s"),
        ("kubernetes", 'submit_args = ["--exclusive"]', [], "with submit_args"),
        ("slurm", 'submit_args = ["--hold"]', [], "classes.job.submit_args: --hold cannot be used"),
        ("slurm", 'submit_args = ["-Mbeta"]', [], "classes.job.submit_args: -Mbeta cannot be used"),
        ("slurm", 'submit_args = ["--cluster=beta"]', [], "classes.job.submit_args: --cluster=beta"),
        ("spur", 'submit_args = ["other.sh"]', [], "classes.job.submit_args: 'other.sh' is no option"),
        ("slurm", "time_limit_s = 60", ["-t5"], "class 'job' sets it, with time_limit_s"),
    ],
)
def test_what_a_scheduler_cannot_do_is_refused_by_name(scheduler, keys, arguments, message):
    with pytest.raises(UsageError, match=message):
        available(SchedulerOptions(existing=True, submit_arguments=arguments))[scheduler].check(
            scenario(f"CLASS\n{keys}"), {}
        )
