import hashlib
import shutil
import subprocess
import time
from pathlib import Path

import pytest
import yaml

from sweeper.base.errors import UsageError
from sweeper.github import publishing, workflow

from ..rigs.github import GitHub
from ..rigs.program import FIXTURES, ROOT, TOOLS
from .test_builds import make_build

PLAN = ("run", "--tiers", "1", "--dry-run", "--repo", "o/r", "--artifact", "bin*")
INPUTS = {
    **{"PERF_HOSTS": "n[1-2]", "PERF_SSH_USER": "ci", "PERF_SSH_KEY": "key", "PERF_KNOWN_HOSTS": "known"},
    **{"PERF_PR": "382", "PERF_TIERS": "$(id); 10", "PERF_FAIL_ON_REGRESSION": "true", "GITHUB_REPOSITORY": "o/r"},
}


@pytest.fixture
def github(monkeypatch):
    make_build("dist")
    server = GitHub(Path(shutil.make_archive("build", "zip", "dist")).read_bytes())
    with server.running() as env:
        for name, value in env.items():
            monkeypatch.setenv(name, value)
        yield server


def test_builds_come_from_a_pr_and_a_release_and_storage_sees_no_token(cli, github):
    text = cli(*PLAN, "--baseline", "release:nightly", "--candidate", "pr:382").stdout
    assert "nightly (" in text and "pr-382 (" in text
    assert [headers.get("Authorization") for _, _, headers, _ in github.storage.requests] == [None, None]


@pytest.mark.parametrize(
    ("fault", "arguments", "message"),
    [
        ({"expired": True}, [], "has expired"),
        ({"conclusion": "failure"}, [], "no successful run of ci.yml for its head commit abc123def4 (runs: failure)"),
        ({}, ["--artifact", "*"], "choose one with --artifact (it has: image, docs, binaries)"),
        ({}, ["--build", "pr:382@0000000"], "is now abc123def4, not 0000000"),
        ({}, ["--build", "pr:1"], "has no PR 1"),
        (
            {"refusals": [(403, {"X-RateLimit-Remaining": 0, "X-RateLimit-Reset": int(time.time()) + 10**5})]},
            [],
            "rate limit",
        ),
    ],
)
def test_a_build_that_cannot_be_had_is_exit_3(cli, github, fault, arguments, message):
    vars(github).update(fault)
    assert message in cli(*PLAN, "--build", "pr:382", *arguments, exits=3).stderr


def test_a_short_rate_limit_is_waited_out(cli, github):
    github.refusals = [(429, {"Retry-After": 0}), (403, {"Retry-After": 0})]
    assert cli(*PLAN, "--build", "pr:382").stderr.count("rate limit") == 2


def test_a_url_is_checked_against_its_sha256_and_gets_no_token(cli, github):
    url = f"{github.storage.url}/x.zip?key=sesame#sha256="
    assert "sesame" not in cli(*PLAN, "--build", url + hashlib.sha256(github.archive).hexdigest()).output
    assert "has SHA-256" in cli(*PLAN, "--build", f"mine={url}" + "0" * 64, exits=3).stderr
    assert not any("Authorization" in headers for _, _, headers, _ in github.storage.requests)


def test_the_comment_is_posted_once_then_updated(cli, github, monkeypatch):
    github.comments = [{"id": at, "user": {"login": "x", "type": "User"}, "body": publishing.MARKER} for at in range(3)]
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "summary.md")
    for path in (FIXTURES / "tier.log", FIXTURES / "suite.json"):
        report = cli("compare", "--baseline", path, "--candidate", path, "--repo", "o/r", "--comment-on", "382").stdout
    assert [each["body"] for each in github.comments] == [publishing.MARKER] * 3 + [f"{report}\n{publishing.MARKER}"]
    assert report in Path("summary.md").read_text()


def test_the_workflows_inputs_become_single_arguments(tmp_path):
    arguments = workflow.arguments("run", INPUTS, tmp_path)
    assert {"--tiers=$(id); 10", "--candidate=pr:382", "--redact-hosts", "--fail-on-regression"} <= set(arguments)
    assert (tmp_path / "key").stat().st_mode & 0o777 == 0o600


def test_the_workflow_stops_without_hosts(tmp_path):
    with pytest.raises(UsageError, match="must not run on the runner"):
        workflow.arguments("run", INPUTS | {"PERF_HOSTS": " "}, tmp_path)


def test_no_expression_reaches_a_shell_and_every_input_is_passed_on():
    steps = yaml.safe_load((ROOT / ".github/workflows/perf.yml").read_text())["jobs"]["sweep"]["steps"]
    assert not any("${{" in step.get("run", "") for step in steps)
    assert {f"PERF_{name}" for name in workflow.PASSED_ON} | INPUTS.keys() - {"GITHUB_REPOSITORY"} <= steps[2][
        "env"
    ].keys()


@pytest.mark.extended
def test_actionlint_passes():
    files = [*(ROOT / ".github/workflows").iterdir(), ROOT / "examples/spur-workflow.yml"]
    done = subprocess.run([TOOLS / "conda/bin/actionlint", *files], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")
