import gzip
import hashlib
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
import yaml

from sweeper.base.errors import SweeperError, UsageError
from sweeper.github import client, publishing, workflow
from sweeper.results.model import CiRun, Host, Trial

from ...rigs.github import BASE, HEAD, OTHER_BASE, GitHub, checkout
from ...rigs.program import FIXTURES, ROOT, TOOLS
from ...rigs.synthetic import in_turns, of_many, stored
from ...rigs.web import serving
from ..builds.test_builds import make_build

PLAN = ("run", "--tiers", "1", "--dry-run", "--repo", "o/r", "--artifact", "bin*")
COMMENT = ("--repo", "o/r", "--comment-on", "382")
PERF = yaml.safe_load((ROOT / ".github/workflows/perf.yml").read_text())
STEPS = {step.get("name") or step["uses"]: step for step in PERF["jobs"]["sweep"]["steps"]}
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
    assert [headers.get("Authorization") for _, _, headers, _ in github.storage.requests] == [None] * 3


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


AGAINST_BASE = (*PLAN, "--baseline", "base", "--candidate", "pr:382")
HEAD_ALONE = f"HEAD is now at {HEAD[:7]} Make it faster\n"


def downloaded_runs(github):
    return [path.split("/")[-2] for _, path, _, _ in github.api.requests if path.endswith("/zip")]


@pytest.mark.parametrize(
    "state",
    [
        {},
        {"logs": [checkout(OTHER_BASE) + checkout(BASE)]},
        {"logs": [HEAD_ALONE, checkout(BASE) + "Artifact ID is 2\n", None]},
        {"logs": [checkout(BASE), checkout(BASE), "Artifact ID is 2\n"]},
        {"events": {5: "push", 6: "pull_request", 7: "pull_request", 8: "push"}},
    ],
    ids=["one job", "a reused folder", "the job that uploaded it", "passed between jobs", "runs for other events"],
)
def test_base_is_the_artifact_of_the_commit_that_ci_merged_the_pr_into(cli, github, state):
    vars(github).update(state)
    assert "base (" in cli(*AGAINST_BASE).stdout
    assert downloaded_runs(github) == ["5", "7"]


@pytest.mark.parametrize(
    ("state", "message"),
    [
        ({"logs": [None]}, "its logs cannot be read"),
        ({"logs": [HEAD_ALONE]}, "no checkout of the PR merged into a base"),
        ({"logs": [checkout(BASE).replace(HEAD, OTHER_BASE)]}, "no checkout of the PR merged into a base"),
        ({"logs": [checkout(BASE), HEAD_ALONE + "Artifact ID is 2\n"]}, "no checkout of the PR merged into a base"),
        ({"logs": [checkout(BASE) + "Artifact ID is 22\n", checkout(OTHER_BASE)]}, "checked out different commits"),
        ({"events": {5: "push", 7: "push"}}, "it ran on push, not on pull_request"),
        ({"events": {5: "pull_request", 7: "pull_request"}}, "the base of PR 382 has no successful run of ci.yml"),
    ],
)
def test_a_base_is_never_guessed_and_the_pr_can_be_measured_without_it(cli, github, state, message):
    vars(github).update(state)
    assert message in cli(*AGAINST_BASE, exits=3).stderr
    cli(*PLAN, "--build", "pr:382")
    assert downloaded_runs(github) == ["7"]


def test_base_needs_a_pr(cli, github):
    assert "no pr:NUMBER" in cli(*PLAN, "--baseline", "base", "--candidate", "dist", exits=2).stderr
    assert "./base does not exist" in cli(*PLAN, "--baseline", "./base", "--candidate", "pr:382", exits=2).stderr


def test_a_folder_named_base_is_that_folder(cli, github):
    make_build("base")
    cli(*AGAINST_BASE)
    cli(*PLAN, "--baseline", "base", "--candidate", "dist")
    assert downloaded_runs(github) == ["7"]


def test_base_in_a_config_is_a_folder_only_if_there_is_one_beside_it(cli, github):
    Path("perf").mkdir()
    Path("perf/sweeper.toml").write_text('baseline = "base"\ncandidate = "pr:382"')
    cli(*PLAN, "--config", "perf/sweeper.toml")
    make_build("perf/base")
    cli(*PLAN, "--config", "perf/sweeper.toml")
    assert downloaded_runs(github) == ["5", "7", "7"]


def built(commit, base=None):
    return {"source": f"pr:1@{commit}", "ci_run": CiRun(url="", event="", commit=commit, merged_into=base)}


@pytest.mark.parametrize("results", [in_turns(), of_many(one={}, other={})], ids=["one candidate", "several"])
@pytest.mark.parametrize(
    ("old", "new", "covers_more"),
    [
        ({}, built(HEAD, BASE), True),
        ({}, built(HEAD), True),
        (built("other", OTHER_BASE), built(HEAD, BASE), True),
        (built("other", BASE), built(HEAD, BASE), False),
        (built(BASE) | {"source": "base"}, built(HEAD, BASE), False),
        (built(HEAD), built(HEAD), False),
        ({}, {}, False),
    ],
)
def test_the_first_line_says_when_it_covers_more_than_the_pr(cli, results, old, new, covers_more):
    builds = [each.model_copy(update=old if each.role == "baseline" else new) for each in results.builds]
    report = cli("report", stored(Path("out"), results.model_copy(update={"builds": builds}))).stdout
    assert ("covers the PR and the commits between its base and `nightly`" in report.splitlines()[0]) == covers_more


def test_stored_results_are_reported_by_the_sweep_that_settled_them_and_are_one_run_of_a_history(cli):
    stored(Path("out"), in_turns(E2E_TPUT_JPS=25).model_copy(update={"superseded": "It was slower than nightly."}))
    cli("report", "out", "--fail-on-regression", exits=1)
    stored(Path("out/against-base"), in_turns(seed=1))
    report = cli("report", "out", "--fail-on-regression").stdout
    assert "Unchanged" in report.splitlines()[0] and "It was slower than nightly." in report
    assert json.loads(cli("history", "out", "--format", "json").stdout)["runs"] == 1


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
        report = cli("compare", "--baseline", path, "--candidate", path, "--redact-hosts", *COMMENT).stdout
    assert [each["body"] for each in github.comments] == [publishing.MARKER] * 3 + [f"{report}\n{publishing.MARKER}"]
    assert report in Path("summary.md").read_text()


def test_each_call_in_a_run_keeps_a_comment_of_its_own(github, monkeypatch):
    def reports_after(report, run, attempt, inputs):
        for name, value in {"GITHUB_RUN_ID": run, "GITHUB_RUN_ATTEMPT": attempt, "PERF_INPUTS": inputs}.items():
            monkeypatch.setenv(name, str(value))
        publishing.comment("o/r", 382, report, print)
        return "".join(each["body"][0] for each in github.comments)

    publishing.comment("o/r", 382, "posted by hand", print)
    assert reports_after("a", 1, 1, "burst") == "a"
    assert reports_after("b", 1, 1, "backfill") == "ab"
    assert reports_after("c", 1, 2, "burst") == "cb"
    assert reports_after("d", 2, 1, "burst") == "db"
    assert reports_after("e", 2, 1, "backfill, for longer") == "de"
    assert reports_after("f", 2, 1, "burst") == "def"  # These inputs again, with other hosts in the secrets.


def on_private_hosts(host, user):
    results = in_turns(E2E_TPUT_JPS=25)
    told = f"{user} on {host}.corp.example (10.1.2.3) through gate7, in Orion; 192.168.7.7:22, fd00:12::7, eve@laptop"
    update = {
        "trials": [*results.trials, Trial(build="pr", tier=100, status="interrupted", reason=told, log_tail=told)],
        "builds": [build.model_copy(update={"source": "/home/carol/dist"}) for build in results.builds],
        "hosts": [Host(name=host, hostname=f"{host}.corp.example", user=user, address="10.1.2.3")],
        "private_names": ["gate7"],
        "setup": results.setup.model_copy(update={"cluster": "orion"}),
        "command": f"sweeper run --hosts 'rack[1-2]' --address {host}=10.1.2.3 --identity /nfs/users/carol/key",
        "warnings": [told],
        "notes": [told],
    }
    return results.model_copy(update=update)


@pytest.mark.parametrize("command", ["report out", "compare --baseline out --candidate out"])
@pytest.mark.parametrize(("host", "user"), [("node9", "alice"), ("slurm", "root"), ("nightly", "slower")])
def test_what_is_published_is_redacted_and_keeps_its_verdict(cli, github, monkeypatch, command, host, user):
    stored(Path("out"), on_private_hosts(host, user))
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "summary.md")
    printed = cli(*command.split(), *COMMENT).stdout
    private = {host, user, "corp", "10.1.2.3", "gate7", "orion", "192.168", "fd00", "laptop", "carol", "rack["}
    for published in (github.comments[0]["body"], Path("summary.md").read_text()):
        first_line, _, rest = published.partition("\n")
        assert first_line == printed.partition("\n")[0] and "`pr` is slower than `nightly`" in first_line
        assert [name for name in private if name in rest.replace("`nightly`", "").lower()] == []
    assert [name for name in private if name not in printed] == []


def test_a_published_note_names_no_home_folder(cli, github):
    stored(Path("home/carol/runs/good"), in_turns())
    stored(Path("new"), in_turns(seed=1).model_copy(update={"started": None}))
    Path("home/carol/runs/bad").mkdir()
    Path("home/carol/runs/bad/results.json").write_text('{"started": "2000-01-01T00:00:00Z"')
    cli("compare", "--baseline", Path("home/carol/runs").absolute(), "--candidate", "new", *COMMENT)
    assert "home/user/runs/bad" in github.comments[0]["body"] and "carol" not in github.comments[0]["body"]


def test_a_renamed_repository_gets_its_comment_posted_and_updated(github):
    for report in ("first", "second"):
        publishing.comment("o/old-name", 382, report, print)
        assert [each["body"] for each in github.comments] == [f"{report}\n{publishing.MARKER}"]
    assert [method for method, *_ in github.api.requests if method != "GET"] == ["POST", "POST", "PATCH", "PATCH"]


def test_a_bare_403_is_waited_out_only_if_it_speaks_of_a_rate_limit(github, monkeypatch):
    monkeypatch.setattr(client, "UNSTATED_RATE_LIMIT_WAIT_S", 0)
    github.refusals, said = [(403, {})], []
    with pytest.raises(client.HttpError, match="answered 403: Resource not accessible"):
        client.GitHub(said.append).call("/user")
    assert (len(github.api.requests), said) == (2, ["GitHub's rate limit was reached; waiting 0 s"])


def test_a_server_error_is_tried_again_unless_a_comment_may_have_been_posted(github):
    github.refusals = [(502, {})]
    assert client.GitHub(print).call("/repos/o/r/issues/382/comments") == []
    github.refusals = [(502, {})]
    with pytest.raises(client.HttpError, match="answered 502"):
        client.GitHub(print).call("/repos/o/r/issues/382/comments", "POST", {"body": "report"})


def test_a_comment_is_posted_again_after_a_rate_limit_but_not_after_a_lost_answer(github, monkeypatch):
    github.refusals = [(403, {"Retry-After": 0})]
    client.GitHub(print).call("/repos/o/r/issues/382/comments", "POST", {"body": "report"})
    assert len(github.comments) == 1
    with serving(lambda _: 1 / 0) as server:
        monkeypatch.setenv("GITHUB_API_URL", server.url)
        for method in ("POST", "GET"):
            with pytest.raises(SweeperError, match="failed: Remote end closed"):
                client.GitHub(print).call("/comments", method)
    assert [method for method, *_ in server.requests] == ["POST", "GET", "GET", "GET", "GET"]


@pytest.mark.parametrize("status", [301, 302, 303, 307, 308])
def test_storage_on_the_apis_own_server_sees_neither_the_token_nor_netrc(monkeypatch, status):
    Path("netrc").write_text("default login ann password sesame\n")
    answers = {"/api/v3/zip": (status, {"Location": "/storage/zip"}, b""), "/storage/zip": (200, {}, b"build")}
    with serving(lambda request: answers[request.path]) as server:
        for name, value in {"GITHUB_API_URL": f"{server.url}/api/v3", "GITHUB_TOKEN": "t", "NETRC": "netrc"}.items():
            monkeypatch.setenv(name, value)
        client.GitHub(print).download(f"{server.url}/api/v3/zip", Path("saved"))
    assert [headers.get("Authorization") for _, _, headers, _ in server.requests] == ["Bearer t", None]
    assert Path("saved").read_bytes() == b"build"


def test_a_tarball_that_is_served_as_gzip_encoded_is_saved_as_it_is():
    packed = gzip.compress(b"build")
    with serving(lambda _: (200, {"Content-Encoding": "gzip"}, packed)) as server:
        client.GitHub(print).download(server.url, Path("saved"))
    assert Path("saved").read_bytes() == packed


@pytest.mark.parametrize(
    ("status", "headers", "message"),
    [
        (200, {"Content-Length": 99, "Connection": "close"}, "5 bytes read, 94 more expected"),
        (302, {"Location": "http://127.0.0.2:1/x?key=sesame"}, "which is not https"),
        (302, {"Location": "http://127.0.0.1:99999/x?key=sesame"}, "failed"),
        (302, {"Location": "/x?key=sesame"}, "redirects"),
    ],
)
def test_a_failed_download_says_why_without_the_query(status, headers, message):
    with serving(lambda _: (status, headers, b"build")) as server, pytest.raises(SweeperError, match=message) as failed:
        client.GitHub(print).download(f"{server.url}/x?key=sesame", Path("saved"))
    assert "sesame" not in str(failed.value)


def test_a_token_with_a_line_break_is_not_shown(github, monkeypatch):
    monkeypatch.setenv("GITHUB_TOKEN", "open\nsesame")
    with pytest.raises(SweeperError) as failed:
        client.GitHub(print).call("/user")
    assert "sesame" not in str(failed.value)


def test_a_report_that_is_not_published_does_not_import_the_http_library():
    command = [sys.executable, "-X", "importtime", "-m", "sweeper", "report", FIXTURES / "tier.log"]
    imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr.split()
    assert "click" in imported and "requests" not in imported


def test_the_workflows_inputs_become_single_arguments(tmp_path):
    arguments = workflow.arguments("run", INPUTS, tmp_path)
    assert {"--tiers=$(id); 10", "--candidate=pr:382", "--redact-hosts", "--fail-on-regression"} <= set(arguments)
    assert (tmp_path / "key").stat().st_mode & 0o777 == 0o600


def test_inputs_beat_the_callers_config_which_beats_the_workflows_defaults(tmp_path):
    def chosen(step="run", **inputs):
        env = INPUTS | {"PERF_TIERS": ""} | {f"PERF_{name.upper()}": text for name, text in inputs.items()}
        return dict(word.split("=", 1) for word in workflow.arguments(step, env, tmp_path) if "=" in word)

    Path("caller").mkdir()
    Path("caller/perf.toml").write_text('tiers = [7]\nbaseline = "base"')
    Path("caller/mix.toml").touch()
    assert {"--tiers": "100,1000", "--baseline": "release:nightly", "--repo": "o/r"}.items() <= chosen().items()
    assert not {"--tiers", "--baseline", "--repeat"} & chosen(config="perf.toml").keys()
    assert chosen("clean", config="perf.toml")["--config"] == "caller/perf.toml"
    given = chosen(config="perf.toml", tiers="9", budget="2h", scenario="mix.toml", repository="o/other")
    wanted = {"--tiers": "9", "--budget": "2h", "--scenario": "caller/mix.toml", "--repo": "o/other"}
    assert wanted.items() <= given.items()
    assert chosen(scenario="burst")["--scenario"] == "burst"


@pytest.mark.parametrize("name", ["PERF_CONFIG", "PERF_SCENARIO"])
@pytest.mark.parametrize("path", ["absent.toml", "../outside.toml"])
def test_the_workflow_reads_only_the_callers_own_files(tmp_path, name, path):
    Path("caller").mkdir()
    Path("outside.toml").touch()
    with pytest.raises(UsageError, match="not a file on the calling repository's default branch"):
        workflow.arguments("run", INPUTS | {name: path}, tmp_path)


def test_a_caller_of_the_released_workflow_is_still_accepted():
    call, dispatch = (PERF[True][event] for event in ("workflow_call", "workflow_dispatch"))  # YAML reads `on` as True.
    released = {"pr", "tiers", "parallel", "repeat", "max_repeat", "threshold", "fail_on_regression", "baseline"}
    released |= {"ci_workflow", "artifact", "asset"}
    assert released <= dispatch["inputs"].keys() == call["inputs"].keys() - {"sweeper_repository", "sweeper_ref"}
    assert {"sweeper_repository", "sweeper_ref"} <= call["inputs"].keys()
    required = {name for name, each in (call["inputs"] | call["secrets"]).items() if each.get("required")}
    assert required == {"SWEEPER_HOSTS", "SWEEPER_SSH_USER", "SWEEPER_SSH_KEY", "SWEEPER_KNOWN_HOSTS"}
    assert [name for name in call["inputs"] if f"inputs.{name} " not in str(PERF["jobs"])] == []


def test_the_workflow_measures_a_pr_or_a_build_and_comments_only_on_a_pr(tmp_path):
    nightly = INPUTS | {"PERF_PR": "", "PERF_CANDIDATE": "release:nightly"}
    arguments = workflow.arguments("run", nightly, tmp_path)
    assert [word for word in arguments if word.startswith(("--candidate", "--comment"))] == [
        "--candidate=release:nightly"
    ]
    for change in ({"PERF_PR": "382"}, {"PERF_CANDIDATE": ""}):
        with pytest.raises(UsageError, match="one of the inputs pr and candidate"):
            workflow.arguments("run", nightly | change, tmp_path)


def test_the_nightly_example_keeps_every_night_on_its_branch():
    jobs = yaml.safe_load((ROOT / "examples/nightly-workflow.yml").read_text())["jobs"]
    assert jobs["sweep"]["with"].keys() <= PERF[True]["workflow_call"]["inputs"].keys()
    (keep,) = (step["run"] for step in jobs["history"]["steps"] if step.get("name") == "Keep tonight's results")
    origin = "git init -q origin && git -C origin -c user.name=a -c user.email=a@b commit --allow-empty -m first"
    subprocess.run(["bash", "-ec", origin], check=True)
    Path("tonight").mkdir()

    def keeps(run_id, attempt, sweep, uploaded):
        Path("tonight/results.json").unlink(missing_ok=True)
        if uploaded:
            Path("tonight/results.json").write_text(uploaded)
        subprocess.run(["git", "clone", "--depth=1", Path("origin").absolute().as_uri(), run_id + attempt], check=True)
        env = {"RUNNER_TEMP": str(Path.cwd()), "GITHUB_RUN_ID": run_id, "GITHUB_RUN_ATTEMPT": attempt, "SWEEP": sweep}
        return subprocess.run(["bash", "-ec", keep], cwd=run_id + attempt, env=os.environ | env).returncode == 0

    assert keeps("1", "1", "success", "first") and keeps("1", "2", "success", None)
    assert keeps("2", "1", "failure", None)
    assert not keeps("3", "1", "success", None)
    assert keeps("4", "1", "failure", "last")
    first, empty, last = (path.read_text() for path in sorted(Path("41/nights").glob("*/results.json")))
    assert (first, json.loads(empty)["trials"], last) == ("first", [], "last")


def test_the_workflow_stops_without_hosts(tmp_path):
    with pytest.raises(UsageError, match="must not run on the runner"):
        workflow.arguments("run", INPUTS | {"PERF_HOSTS": " "}, tmp_path)


def test_no_expression_reaches_a_shell_and_every_input_is_passed_on():
    assert not any("${{" in step.get("run", "") for step in STEPS.values())
    passed = STEPS["Measure"]["env"].keys()
    assert {f"PERF_{name}" for name in workflow.PASSED_ON} | INPUTS.keys() - {"GITHUB_REPOSITORY"} <= passed


def test_sweeps_queue_and_each_call_has_its_own_folder_and_artifact():
    nightly = yaml.safe_load((ROOT / "examples/nightly-workflow.yml").read_text())
    assert PERF["jobs"]["sweep"]["concurrency"]["queue"] == nightly["concurrency"]["queue"] == "max"
    first, later = STEPS["Upload the results"], STEPS["Upload the results of a later call"]
    assert first["with"]["path"] == later["with"]["path"] == STEPS["Measure"]["env"]["PERF_OUT"]
    assert "job.check_run_id" in later["with"]["path"] and "job.check_run_id" in later["with"]["name"]
    assert first["with"]["name"] == nightly["jobs"]["history"]["steps"][1]["with"]["name"]


def choose_commit(job, repository, ref):
    env = {"JOB": json.dumps(job), "REPOSITORY": repository, "REF": ref, "GITHUB_OUTPUT": "outputs"}
    script = STEPS["Choose sweeper's commit"]["run"]
    return subprocess.run([sys.executable, "-c", script], env=env, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("inputs", "chosen"),
    [
        (("", ""), ("o/sweeper", HEAD)),
        (("O/Sweeper", ""), ("O/Sweeper", HEAD)),
        (("", "v1"), ("o/sweeper", "v1")),
        (("fork/sweeper", ""), ("fork/sweeper", "main")),
        (("fork/sweeper", "v1"), ("fork/sweeper", "v1")),
    ],
)
def test_the_workflow_runs_its_own_commit_unless_told_otherwise(inputs, chosen):
    choose_commit({"workflow_repository": "o/sweeper", "workflow_sha": HEAD}, *inputs).check_returncode()
    source = json.loads(Path("outputs").read_text().removeprefix("source="))
    assert (source["repository"], source["ref"]) == chosen


def test_a_workflow_that_is_not_told_its_commit_does_not_fall_back_on_main():
    refused = choose_commit({"status": "success"}, "o/sweeper", "")
    assert refused.returncode == 2 and "update the runner" in refused.stdout
    assert choose_commit({"status": "success"}, "o/sweeper", "v1").returncode == 0


@pytest.mark.extended
def test_actionlint_passes():
    files = [*(ROOT / ".github/workflows").iterdir(), *ROOT.glob("examples/*-workflow.yml")]
    newer_than_actionlint = 'unexpected key "queue" for "concurrency"'
    done = subprocess.run(
        [TOOLS / "conda/bin/actionlint", "-ignore", newer_than_actionlint, *files], capture_output=True, text=True
    )
    assert (done.returncode, done.stdout) == (0, "")
