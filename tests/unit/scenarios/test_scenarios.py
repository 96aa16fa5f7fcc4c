from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sweeper import scenarios
from sweeper.base.errors import UsageError
from sweeper.scenarios.sizing import Node, size

SUBMIT = '[[phases]]\nname = "go"\naction = "submit"\n'


def counts(name, tier, cpus, resource="cpus"):
    nodes = [Node("n", each, 1024, 0) for each in cpus]
    return {each.name: each.count for each in size(scenarios.load(name)[1], tier, nodes, resource, 0, None).classes}


@given(st.integers(1, 10**6))
def test_the_classes_add_up_to_the_tier(tier):
    sized = counts("mixed", tier, [64])
    assert sum(sized.values()) == tier and abs(sized["large"] - tier / 10) < 1


def test_fill_takes_90_percent_and_churn_the_rest_ten_times():
    assert counts("fill-churn", 1, [50, 50]) == {"fill": 90, "churn": 100}
    assert counts("fill-churn", 1, [64] * 100, "devices") == {"fill": 720, "churn": 800}
    assert counts("fill-churn", 500, [50, 50]) == {"fill": 90, "churn": 500}


def test_jobs_that_take_devices_must_fit_by_cpus_too():
    Path("own.toml").write_text(SUBMIT + 'milestones = ["finished"]\n[classes.job]\ncapacity_share = 1\ncpus = 4')
    assert counts("own.toml", 1, [16, 64], "devices") == {"job": 4 + 8}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            SUBMIT.replace("submit", "explode"),
            "own.toml: phases.1.action: should be 'submit', 'release', 'cancel' or 'wait'",
        ),
        (SUBMIT + "milestone = []", "own.toml: phases.1.milestone: unknown key; did you mean 'milestones'?"),
        (SUBMIT + 'milestones = ["accepted"]', "no milestone waits until class 'job' has finished"),
        (SUBMIT + 'held = true\nmilestones = ["finished"]', "class 'job' is held by then"),
        (SUBMIT + "[classes]\na = { share = 0.5 }\nb = { share = 0.5, interval_s = 1 }", "with and without interval_s"),
        (SUBMIT + 'classes = ["jobs"]', "did you mean 'job'"),
        (SUBMIT.replace("submit", "release"), "is not submitted by then"),
        (SUBMIT + "[figures.x]\npattern = '('", "figures.x.pattern: not a valid regular expression"),
        (SUBMIT + 'milestones = ["finished"]\n[classes.job]\nshare = 1\ncpus = 65', "no node can hold"),
        (SUBMIT + '[classes.job]\nshare = 1\nrun_s = 3\ncommand = "true"', "run_s has no effect beside command"),
        (SUBMIT + "[classes.job]\nshare = 1\nrounds = 10", "rounds has no effect without capacity_share"),
        (SUBMIT + '[classes.job]\nshare = 1\ncommand = ""', "classes.job.command"),
        (SUBMIT + 'milestones = ["finished"]\n[figures.ops]', "no class has a command that could print 'ops'"),
    ],
)
def test_a_scenario_that_cannot_be_played_is_refused(text, message):
    Path("own.toml").write_text(text)
    with pytest.raises(UsageError) as error:
        counts("own.toml", 10, [64])
    assert message in str(error.value)


def test_too_many_jobs_are_refused_in_a_dry_run_and_once_the_hosts_are_known(cli):
    Path("own.toml").write_text(SUBMIT + 'milestones = ["finished"]\n[classes.a]\ncapacity_share = 1\nrounds = 500000')
    refusal = "class 'a' brings a trial to 32,000,000 jobs, and the limit is 2,000,000"
    assert refusal in cli("run", "--tiers", "1", "--scenario", "own.toml", "--dry-run", exits=2).stderr
    with pytest.raises(UsageError, match=refusal):
        counts("own.toml", 1, [32, 32])


@pytest.mark.parametrize(("scenario", "is_warned"), [("mixed", True), ("fill-churn", False)])
def test_a_sleep_that_no_class_uses_is_warned_of(cli, scenario, is_warned):
    plan = cli("run", "--tiers", "10", "--sleep", "2", "--scenario", scenario, "--dry-run")
    assert ("--sleep has no effect" in plan.stderr) == is_warned
