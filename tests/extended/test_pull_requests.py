"""A PR against a nightly and against its base, with what is published about it."""

import getpass
import io
import json
import re
import signal
import socket
import zipfile
from pathlib import Path

import pytest

from ..rigs.github import GitHub

# Each build is one script, which is both its daemon and the source of its speed.
CONFIG = """
repo = "o/r"
artifact = "binaries"
baseline = "release:nightly"
candidate = "pr:382"
tiers = [1]
repeat = 2
[schedulers.own]
binaries = ["daemon"]
ready = "true"
script = "bench.sh"
start = [{ name = "boss", role = "controller", command = "daemon" }]
[metrics.WIDGETS]
better = "higher"
gate = true
"""
RUN = ("run", "--fail-on-regression", "--comment-on", "382")
COVERS_MORE = "covers the PR and the commits between its base and `nightly`"


def build(widgets):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as zipped:
        zipped.writestr("daemon", f'#!/bin/sh\n[ "$1" ] || exec sleep 300\necho WIDGETS={widgets}\n')
    return packed.getvalue()


@pytest.fixture
def github():
    """The PR is half as fast as nightly, and so is its base."""
    Path("sweeper.toml").write_text(CONFIG)
    Path("bench.sh").write_text("echo TIER_N=1; daemon speed")
    server = GitHub(build(50))
    server.archives["nightly"] = build(100)
    with server.running() as server.env:
        yield server


def first_line(report):
    return report.partition("\n")[0]


def test_a_pr_is_not_blamed_for_what_landed_before_it(sweeper, cli, github):
    run = sweeper(*RUN, "--remote-dir", Path(getpass.getuser()).absolute(), env=github.env).exits(0)
    comment = github.comments[0]["body"]
    again = cli("report", "out/results.json", "--fail-on-regression").stdout
    for report in (run.stdout, comment, again, Path("out/report.md").read_text()):
        assert "`pr-382` is not slower than `base`" in first_line(report) and "covers" not in first_line(report)
        assert "pr-382 is slower than nightly (WIDGETS -50%" in report
    assert {trial["build"] for trial in run.trials} == {"nightly", "pr-382"}
    assert json.loads(cli("history", "out", "--format", "json").stdout)["runs"] == 1
    for name in {getpass.getuser(), socket.gethostname()} - {"user"}:
        assert name in run.results["private_names"] and not re.search(rf"\b{re.escape(name)}\b", comment)


def test_a_pr_that_is_slower_than_its_base_fails_and_an_interrupted_sweep_of_that_resumes(sweeper, cli, github):
    github.archives["5"] = build(200)
    stopped = sweeper(*RUN, env=github.env).until(r"base, tier 1: ok").signal(signal.SIGINT).exits(130)
    assert COVERS_MORE in first_line(stopped.stdout) and COVERS_MORE in first_line(cli("report", "out").stdout)
    finished = json.loads(Path("out/against-base/results.json").read_text())["trials"][0]
    resumed = sweeper(*RUN, "--resume", env=github.env).exits(1)
    assert "`pr-382` is slower than `base` (WIDGETS -75%" in first_line(resumed.stdout)
    trials = json.loads(Path("out/against-base/results.json").read_text())["trials"]
    assert (resumed.trials, trials[0], len(trials)) == (stopped.trials, finished, 4)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (lambda github: github.events.pop(5), "the base of PR 382 has no successful run"),
        (lambda github: github.archives.update({"5": build("1; exit 1")}), "base failed at tier 1"),
        (
            lambda github: github.archives.update({"5": build(f"$(mkdir {Path.cwd()}/seen && echo 60 || echo 200)")}),
            "was inconclusive",
        ),
        (lambda _: Path("base").mkdir(), "a file or folder here is named base"),
    ],
    ids=["no build", "a build that fails", "a noisy build", "a folder of that name"],
)
def test_without_its_base_the_regression_stands_and_says_what_it_covers(sweeper, cli, github, fault, cause):
    fault(github)
    run = sweeper(*RUN, env=github.env).exits(1)
    for report in (run.stdout, github.comments[0]["body"], cli("report", "out").stdout):
        assert "Regressed" in first_line(report) and COVERS_MORE in first_line(report) and cause in report
