"""The benchmark of real regressions takes out only the named fix, and counts only a right answer as caught."""

import dataclasses
import json
import subprocess

import pytest

from benchmarks.regressions import builds, clusters, report
from benchmarks.regressions.cases import CASES, Build, Reverted, SwitchedOff
from benchmarks.regressions.proof import Proof
from benchmarks.regressions.sweeps import Outcome

CASE = dataclasses.replace(CASES[0], name="known", phases=("place",))
SLOW, FAST = "slow();\nrest();\n", "fast();\nrest();\n"


@pytest.fixture
def clone(tmp_path):
    """Its last commit is a fix."""
    folder = tmp_path / "clone"
    (folder / "src").mkdir(parents=True)
    builds.git(folder, "init", "--quiet")
    for text in (SLOW, FAST):
        (folder / "src/main.c").write_text(text)
        builds.git(folder, "add", ".")
        builds.git(folder, "-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "--message=change")
    return folder


def test_each_build_lacks_its_own_fix_and_no_other(clone, tmp_path):
    def source(without):
        builds.check_out(clone, tmp_path / "tree", Build("slurm", "HEAD", without))
        return (tmp_path / "tree/src/main.c").read_text()

    assert source(Reverted("HEAD")) == SLOW
    assert source(SwitchedOff("HEAD", "src/main.c", "rest", r"if (0) \g<0>")) == "fast();\nif (0) rest();\n"
    assert source(None) == FAST
    assert builds.git(clone, "status", "--porcelain") == b""


@pytest.mark.parametrize("pattern", ["absent", "st"])
def test_an_edit_must_match_once(clone, tmp_path, pattern):
    with pytest.raises(SystemExit, match="must match once"):
        builds.check_out(clone, tmp_path / "tree", Build("slurm", "HEAD", SwitchedOff("", "src/main.c", pattern, "")))


def test_a_fix_that_is_not_there_is_an_error(clone, tmp_path):
    with pytest.raises(subprocess.CalledProcessError):
        builds.check_out(clone, tmp_path / "tree", Build("slurm", "HEAD~", Reverted("HEAD")))


def test_no_two_cases_share_a_name_or_a_candidate():
    assert len({case.name for case in CASES}) == len({case.candidate.name for case in CASES}) == len(CASES)


def test_a_bare_cluster_needs_its_own_namespaces():
    with pytest.raises(SystemExit, match="namespaces"):
        clusters.Cluster({})


@pytest.mark.parametrize(("candidate", "holds"), [([12, 13, 11], True), ([11, 11, 20], False), ([20, 20, 9], False)])
def test_a_proof_needs_a_fifth_more_and_no_pair_against_it(candidate, holds):
    assert Proof([10, 10, 10], candidate).holds == holds


@pytest.mark.parametrize(
    ("verdict", "seconds", "line", "caught"),
    [
        ("regressed", 600, "Regressed: `place` +80%", True),
        ("regressed", 601, "Regressed: `place` +80%", False),
        ("regressed", 60, "Regressed: `replaced` +80%", False),
        ("inconclusive", 60, "Inconclusive: `place` +80%", False),
    ],
)
def test_a_case_is_caught_in_time_and_in_its_phase(verdict, seconds, line, caught):
    assert report.is_caught(CASE, Outcome(verdict, seconds, 900, line)) == caught


def test_held_out_cases_are_reported_apart(tmp_path):
    held_out = dataclasses.replace(CASE, name="unseen", held_out=True)
    (tmp_path / "sweeps/unseen-01").mkdir(parents=True)
    outcome = Outcome("regressed", 100, 150, "Regressed: place")
    (tmp_path / "sweeps/unseen-01/outcome.json").write_text(json.dumps(outcome._asdict()))
    first, second = report.render(tmp_path, {CASE: Proof([2], [2]), held_out: Proof([2], [5])}).split("## Held-out")
    assert "not proven" in first and "0 of 0" in first and "unseen" not in first
    assert "2.50x" in second and "1 of 1" in second and "- unseen: Regressed: place" in second
