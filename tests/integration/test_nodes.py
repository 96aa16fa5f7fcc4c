"""Several real node daemons on one host, and jobs of every shape on them."""

import csv

import pytest

from ..rigs.program import FIXTURES


def test_jobs_of_every_shape_on_three_nodes(sweeper):
    run = sweeper("run", "--tiers", "20", "--nodes", "3", "--slots", "8", "--scenario", FIXTURES / "shapes.toml").exits(
        0
    )
    jobs = list(csv.DictReader(run.file("jobs.csv").open()))
    of_class = {name: [job for job in jobs if job["class"] == name] for name in ("tasks", "wide", "varied")}
    assert (run.metrics["COMPLETED"], run.metrics["SUBMITJOB_RPC_COUNT_DELTA"]) == (20, 3 + 2 + 8)
    assert [job["id"].partition("_")[2] for job in of_class["tasks"]] == list("0123012301")
    assert all(job["node"].startswith("n[") for job in of_class["wide"])
    assert {float(job["end_s"]) - float(job["start_s"]) > 1.45 for job in of_class["varied"]} == {True, False}
    assert "3 nodes shared one host" in run.stdout and run.results["setup"]["seed"] == 1


def test_no_credential_is_seen_twice_when_nodes_forward_messages(sweeper):
    """Only a Slurm configured with --enable-multiple-slurmd forgives that, but any munged logs it."""
    flags = ["--nodes", "6", "--slots", "8", "--set", "TreeWidth=1", "--scenario", FIXTURES / "shapes.toml"]
    run = sweeper("run", "--tiers", "20", *flags).exits(0)
    assert any(job["node"].startswith("n[") for job in csv.DictReader(run.file("jobs.csv").open()))
    logs = list(run.out.rglob("munged*.log"))
    assert len(logs) == 6 and not [log.name for log in logs if "Replayed" in log.read_text()]


@pytest.mark.extended
def test_each_of_64_nodes_gets_a_job(sweeper):
    run = sweeper("run", "--tiers", "64", "--nodes", "64", "--slots", "1", "--scenario", "cancel").exits(0)
    assert len({job["node"] for job in csv.DictReader(run.file("jobs.csv").open())}) == 64


@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        (["--nodes", "50", "--ports", "20000-20010"], "51 free ports are needed"),
        (["--nodes", "10000"], "MiB of memory"),
    ],
)
def test_doctor_says_what_many_nodes_lack(sweeper, flags, advice):
    assert advice in sweeper("doctor", *flags).exits(3).stdout
