"""Whole searches over real SSH. The scheduler is a described one whose speed is written in its build."""

import json
import signal
from pathlib import Path

import pytest

from ..rigs.repository import commit, git

SETTINGS = """
[schedulers.own]
binaries = ["daemon"]
ready = "test -e {{ dir }}/up"
env = { SPEED = "{{ build }}/speed" }
script = "bench.sh"
start = [{ name = "boss", role = "controller", command = "daemon {{ dir }}/up" }]
"""
BENCH = 'echo TIER_N=$1; echo E2E_TPUT_JPS=$(cat "$SPEED").$((RANDOM % 10))'
BUILD = 'sh check && cp daemon speed "$SWEEPER_PREFIX"'


@pytest.fixture
def bisect(sweeper, empty_cache):
    Path("sweeper.toml").write_text(SETTINGS)
    Path("bench.sh").write_text(BENCH)
    (empty_cache / "sweeper").mkdir()
    for unpacked in Path.home().glob(".cache/sweeper/*-*"):
        (empty_cache / "sweeper" / unpacked.name).symlink_to(unpacked)
    return lambda *flags: sweeper(
        "bisect", "--tiers", "1", "--build-command", BUILD, *flags, env={"XDG_CACHE_HOME": str(empty_cache)}
    )


def test_it_names_a_merge_skips_what_does_not_build_or_start_and_resumes(bisect):
    daemon = '#!/bin/sh\ntouch "$1"; exec sleep 300\n'
    good = commit("Begin", daemon=daemon, speed="100", check="true")
    commit("Break the daemon", daemon="#!/bin/sh\nexit 9\n")
    commit("Break the build", daemon=daemon, check="echo no such target; false")
    commit("Mend the build", check="true")
    git("checkout", "--quiet", "-b", "side")
    commit("Slow down", speed="50")
    git("checkout", "--quiet", "main")
    git("merge", "--quiet", "--no-ff", "side", "--message", "Merge `side` <b>@x")
    merge = git("rev-parse", "HEAD")
    flags = ("--good", good, "--bad", "main")
    stopped = bisect(*flags).until(r"suspects left").signal(signal.SIGINT).exits(130)
    assert "came with one of" in stopped.stdout
    ends = (stopped.out / "steps/001-builds-1-5/results.json").read_text()
    assert "different parallel" in bisect(*flags, "--resume", "--parallel", "2").exits(2).stderr
    run = bisect(*flags, "--resume", "--format", "json").exits(0)
    found, report = json.loads(run.stdout), (run.out / "report.md").read_text()
    assert (found["culprit"], found["outcome"]) == (merge, "found") and found["confidence"] >= 0.95
    assert found["step"]["low_pct"] < found["step"]["change_pct"] == pytest.approx(-50, abs=1)
    assert "no such target" in found["builds"][2]["skipped"]
    assert f"Culprit: `{merge[:12]}`" in report and "<b>" not in report + (run.out / "report.html").read_text()
    assert (run.out / "steps/001-builds-1-5/results.json").read_text() == ends
    assert git("status", "--porcelain", "--untracked-files=no") == "" and git("rev-parse", "HEAD") == merge


DAEMON = '#!/bin/sh\ntouch "$1"; exec sleep 300\n'


@pytest.mark.extended
def test_resuming_with_a_mended_command_builds_what_was_skipped_and_measures_what_changed(bisect):
    good = commit("Begin", daemon=DAEMON, speed="100", check="true")
    culprit = commit("Slow down, and break the check", speed="50", check="false")
    commit("Mend the check", check="true")
    flags = ("--good", good, "--bad", "main", "--format", "json")
    assert json.loads(bisect(*flags).exits(0).stdout)["outcome"] == "range"
    mended = 'cp daemon speed "$SWEEPER_PREFIX"'
    run = bisect(*flags, "--resume", "--build-command", mended).exits(0)
    assert json.loads(run.stdout)["culprit"] == culprit and "run again" not in run.stderr
    run = bisect(*flags, "--resume", "--build-command", mended + '; echo 100 >"$SWEEPER_PREFIX/speed"').exits(0)
    assert json.loads(run.stdout)["outcome"] == "no regression" and "measured other builds" in run.stderr


@pytest.mark.extended
@pytest.mark.parametrize(
    ("release_speed", "main_speed", "outcome", "words"),
    [
        ("100", "50", "found", "so the search began at the merge base"),
        ("200", "50", "found", "The merge base is already slower"),
        ("200", "100", "slow base", "No culprit: the merge base"),
    ],
)
def test_a_good_commit_on_another_branch_is_searched_from_the_merge_base(
    bisect, release_speed, main_speed, outcome, words
):
    commit("Begin", daemon=DAEMON, speed="100", check="true")
    git("checkout", "--quiet", "-b", "release")
    commit("Release", speed=release_speed, notes="release")
    git("checkout", "--quiet", "main")
    last = commit("Go on", speed=main_speed, notes="main")
    run = bisect("--good", "release", "--bad", "main", "--format", "json").exits(0)
    found = json.loads(run.stdout)
    assert (found["outcome"], found["culprit"]) == (outcome, last if outcome == "found" else None)
    assert words in (run.out / "report.md").read_text()


@pytest.mark.extended
@pytest.mark.parametrize(
    ("main_speed", "outcome", "words"),
    [
        ("400", "found", "The merge base is already faster"),
        ("200", "fast base", "No improvement found: the merge base"),
    ],
)
def test_an_improvement_is_searched_from_the_merge_base_too(bisect, main_speed, outcome, words):
    commit("Begin", daemon=DAEMON, speed="200", check="true")
    git("checkout", "--quiet", "-b", "release")
    commit("Release", speed="100", notes="release")
    git("checkout", "--quiet", "main")
    last = commit("Go on", speed=main_speed, notes="main")
    run = bisect("--faster", "--old", "release", "--new", "main", "--format", "json").exits(0)
    found = json.loads(run.stdout)
    assert (found["outcome"], found["culprit"]) == (outcome, last if outcome == "found" else None)
    assert found["base"]["change_pct"] == pytest.approx(100, abs=2) and words in (run.out / "report.md").read_text()


def test_ends_that_do_not_differ_name_nobody(bisect):
    good = commit("Begin", daemon='#!/bin/sh\ntouch "$1"; exec sleep 300\n', speed="100", check="true")
    commit("Change nothing that matters", notes="")
    found = json.loads(bisect("--good", good, "--bad", "main", "--format", "json").exits(0).stdout)
    assert (found["culprit"], found["outcome"]) == (None, "no regression")


def test_a_build_whose_cluster_fails_is_skipped_and_leaves_a_range(sweeper):
    Path("sweeper.toml").write_text(SETTINGS)
    Path("bench.sh").write_text(BENCH)
    for name, speed, daemon in (("a", "100", "exec sleep 300"), ("b", "50", "exit 9"), ("c", "50", "exec sleep 300")):
        Path(name).mkdir()
        Path(name, "speed").write_text(speed)
        Path(name, "daemon").write_text(f'#!/bin/sh\ntouch "$1"; {daemon}\n')
    text = sweeper("bisect", "--tiers", "1", "--builds", "a", "b", "c").exits(0).stdout
    assert "came with one of 2, from `b` to `c`" in text and "skipped: boss on localhost exited with status 9" in text


@pytest.mark.extended
def test_an_end_that_failed_once_is_tried_again_on_resuming(sweeper, tmp_path):
    Path("sweeper.toml").write_text(SETTINGS)
    Path("bench.sh").write_text(BENCH)
    for name, speed, flaw in (("a", "100", "true"), ("b", "50", f"test -e {tmp_path}/mended || exit 9")):
        Path(name).mkdir()
        Path(name, "speed").write_text(speed)
        Path(name, "daemon").write_text(f'#!/bin/sh\n{flaw}; touch "$1"; exec sleep 300\n')
    search = ("bisect", "--tiers", "1", "--builds", "a", "b")
    assert "b cannot be measured" in sweeper(*search).exits(3).stderr
    Path("mended").touch()
    assert "Culprit: `b`" in sweeper(*search, "--resume").exits(0).stdout
