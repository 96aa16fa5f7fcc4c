"""What --submit-arg may change, and what it may not."""

import pytest

from sweeper import scenarios
from sweeper.base.errors import UsageError
from sweeper.schedulers import SchedulerOptions, available


def check(scheduler, *arguments, scenario="burst", existing=True):
    options = SchedulerOptions(existing=existing, submit_arg=arguments)
    chosen = available(options)[scheduler]
    chosen.check(scenarios.load(scenario)[1], {})
    return chosen


@pytest.mark.parametrize("scheduler", ["slurm", "spur"])
@pytest.mark.parametrize(
    "arguments",
    [
        *("--job-name=x", "--job x", "-Jx", "-vJ x", "--hold", "-sH", "--array=1-9", "--arr=1", "-a 1-9", "--wrap=id"),
        *("--test-only", "--wait", "-Q", "--uid=1", "other.sh", "-N1 other.sh", "--exclusive :", "--", "--help"),
    ],
)
def test_an_argument_that_changes_what_sweeper_relies_on_is_refused_by_name(scheduler, arguments):
    with pytest.raises(UsageError, match=r"^--submit-arg") as raised:
        check(scheduler, *arguments.split())
    assert any(word in str(raised.value) for word in arguments.split())


@pytest.mark.parametrize(
    ("scheduler", "argument", "where"),
    [
        ("slurm", "--clusters=alpha,beta", {}),
        ("slurm", "-Mall", {}),
        ("slurm", "--clusters=beta", {"existing": False}),
        ("slurm", "--nice=5", {"scenario": "mixed"}),
        ("slurm", "--nodelist=n1", {"scenario": "workload"}),
        ("spur", "--controller=http://127.0.0.1:1", {}),
        ("spur", "--partition=rank0", {"scenario": "mixed", "existing": False}),
    ],
)
def test_an_argument_that_cannot_be_followed_there_is_refused(scheduler, argument, where):
    with pytest.raises(UsageError, match=r"^--submit-arg"):
        check(scheduler, argument, **where)


@pytest.mark.parametrize("arguments", ["--clusters=beta", "--cluster beta", "-Mbeta", "-vM beta", "-Malpha -Mbeta"])
def test_a_cluster_is_followed_however_it_is_written(arguments):
    harmless = ["--time", "5", "-AHJ", "--comment=-H", "--wait-all-nodes=1", "--nice=5", "--exclusive"]
    assert check("slurm", *harmless, *arguments.split()).attach({}).env == {"SLURM_CLUSTERS": "beta"}


def test_an_existing_cluster_gets_the_variables_that_reach_it_and_none_that_change_its_output():
    needed = {
        "SLURM_SACK_SOCKET": "/run/a",
        "SLURM_SACK_KEY": "/b",
        "SLURM_SACK_JWKS": "/c",
        "LOCALDOMAIN": "d.invalid",
    }
    assert check("slurm").attach(needed | {"SQUEUE_STATES": "PD", "SLURM_TIME_FORMAT": "relative"}).env == needed
