"""What a class's keys make of its jobs."""

import statistics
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
        ("slurm", 'submit_args = ["-c8"]', [], "gives its size with cpus and nodes"),
        ("slurm", 'submit_args = ["-Mbeta"]', [], "classes.job.submit_args: -Mbeta cannot be used"),
        ("slurm", 'submit_args = ["--cluster=beta"]', [], "classes.job.submit_args: --cluster=beta"),
        ("spur", 'submit_args = ["other.sh"]', [], "classes.job.submit_args: 'other.sh' is no option"),
        ("slurm", "time_limit_s = 60", ["-t5"], "class 'job' sets it, with time_limit_s"),
    ],
)
def test_what_a_scheduler_cannot_do_is_refused_by_name(scheduler, keys, arguments, message):
    with pytest.raises(UsageError, match=message):
        available(SchedulerOptions(existing=True, submit_arg=arguments))[scheduler].check(
            scenario(f"CLASS\n{keys}"), {}
        )


@pytest.mark.parametrize(
    ("distribution", "mean", "median"),
    [
        ("uniform = [1, 5]", 3, 3),
        ("exponential = 2", 2, 1.386),
        ("lognormal = { median = 2, sigma = 0.5 }", 2.266, 2),
        ("choices = [1, 9], weights = [3, 1]", 3, 1),
        ("uniform = [0, 4], max = 1", 0.875, 1),
    ],
)
def test_a_distribution_has_its_mean_and_median(distribution, mean, median):
    values = sized(f"CLASS\nrun_s = {{ {distribution} }}", 5000).varied["run_s"]
    assert (statistics.fmean(values), statistics.median(values)) == pytest.approx((mean, median), rel=0.05)


def test_the_seed_alone_decides_the_jobs():
    keys = "CLASS\nrun_s = { exponential = 2 }\ncpus = { uniform = [1, 4] }"
    jobs = sized(keys, 100).varied
    assert jobs == sized(keys, 100).varied != sized(f"seed = 2\n{keys}", 100).varied
    assert set(jobs["cpus"]) == {1, 2, 3, 4} and jobs["units"] == jobs["cpus"]
    assert sized(keys + "\nnodes = { choices = [1, 2] }", 10).varied["run_s"] == jobs["run_s"][:10]


def test_drawn_intervals_add_up_and_a_limit_is_never_below_its_jobs_length():
    job_class = sized("CLASS\ninterval_s = { choices = [2] }\nrun_s = { choices = [1, 100] }\ntime_limit_s = 60")
    jobs = [job_class.of_job(index) for index in range(10)]
    assert [job.arrival_s(index) for index, job in enumerate(jobs)] == list(range(0, 20, 2))
    assert {(job.run_s, job.time_limit_s) for job in jobs} == {(1, 60), (100, 105)}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("run_s = { exponentail = 2 }", "classes.job.run_s.exponentail: unknown key; did you mean 'exponential'"),
        ("run_s = { uniform = [2, 1] }", "classes.job.run_s: uniform takes the lowest"),
        ("run_s = {}", "one of uniform, exponential"),
        ("run_s = -1", "classes.job.run_s: should be greater than or equal to 0"),
        ("cpus = { choices = [1, 2], weights = [1] }", "one number for each"),
        ("cpus = { choices = [0, 1.5] }", "cpus takes whole numbers"),
        ("run_s = 200\ntime_limit_s = 60", "its jobs would be killed"),
        ("cpus = { exponential = 50 }", "give the distribution a max"),
    ],
)
def test_a_bad_distribution_is_refused(keys, message):
    with pytest.raises(UsageError, match=message):
        sized(f"CLASS\n{keys}")


def test_an_arrays_tasks_arrive_together_and_are_alike():
    job_class = sized("CLASS\narray = 4\ninterval_s = 1\nrun_s = { exponential = 2 }")
    jobs = [job_class.of_job(index) for index in range(10)]
    assert [job.submitted_with(index) for index, job in enumerate(jobs)] == [4, 0, 0, 0, 4, 0, 0, 0, 2, 0]
    assert [job.arrival_s(index) for index, job in enumerate(jobs)] == [0] * 4 + [1] * 4 + [2] * 2
    assert len({job.run_s for job in jobs[:4]}) == 1 and len({job.run_s for job in jobs}) == 3
