"""Finds the CI artifacts behind `pr:NUMBER` and `base`, and what their runs built."""

import re
from typing import Any, NamedTuple

from ..base import Say
from ..base.errors import SweeperError, UsageError
from ..base.options import GitHubOptions
from ..results.model import CiRun
from .client import GitHub
from .downloads import only_match

# A run for one of these events checks out the commit that it is listed under.
PLAIN_EVENTS = ("push", "schedule", "workflow_dispatch", "merge_group")
# git prints this for actions/checkout. The optional part is the subject of GitHub's merge commits.
CHECKOUT = re.compile(r"HEAD is now at ([0-9a-f]{7,})(?: Merge ([0-9a-f]{40,}) into ([0-9a-f]{40,}))?")


class Artifact(NamedTuple):
    record: Any
    run: CiRun


def artifacts(prs: list[str], with_base: bool, options: GitHubOptions, say: Say) -> dict[str, Artifact]:
    """Returns the artifact of each source. Each PR is named as pr:NUMBER@HEAD."""
    if with_base and len(prs) != 1:
        which = "there are several PRs" if prs else "there is no pr:NUMBER"
        raise UsageError(f"the build base does not exist as a folder, and {which} whose base it could be")
    github, found = GitHub(say), {}
    for source in prs:
        number, _, head = source.removeprefix("pr:").partition("@")
        runs = _runs(github, options, head)
        if with_base:
            runs = [run for run in runs if run["event"] == "pull_request"] or runs
        record, run = _newest(github, options, runs, f"PR {number}", f"its head commit {head[:10]}")
        base, obstacle = _merged_into(github, options, run, record)
        found[source] = Artifact(record, CiRun(url=run["html_url"], event=run["event"], commit=head, merged_into=base))
        if with_base:
            if not base:
                raise SweeperError(
                    f"cannot tell the base of PR {number} from run {run['id']}: {obstacle}; name another baseline"
                )
            runs = [run for run in _runs(github, options, base) if run["event"] in PLAIN_EVENTS]
            record, run = _newest(github, options, runs, f"the base of PR {number}", f"its commit {base[:10]}")
            found["base"] = Artifact(record, CiRun(url=run["html_url"], event=run["event"], commit=base))
    return found


def _runs(github: GitHub, options: GitHubOptions, commit: str) -> list[Any]:
    return [
        run
        for run in github.pages(f"/repos/{options.repo}/actions/runs?head_sha={commit}", "workflow_runs")
        if options.workflow in (run.get("name"), run.get("path", "").partition("@")[0].rpartition("/")[2])
        and run["head_sha"] == commit
    ]


def _newest(github: GitHub, options: GitHubOptions, runs: list[Any], owner: str, commit: str) -> tuple[Any, Any]:
    """Returns the artifact of the last of these runs that passed, and that run."""
    passed = [run for run in runs if run["conclusion"] == "success"]
    if not passed:
        states = ", ".join(run["conclusion"] or run["status"] for run in runs) or "none; is --workflow right?"
        raise SweeperError(f"{owner} has no successful run of {options.workflow} for {commit} (runs: {states})")
    run = max(passed, key=lambda run: run["id"])
    listed = list(github.pages(f"/repos/{options.repo}/actions/runs/{run['id']}/artifacts", "artifacts"))
    artifact = only_match(listed, options.artifact, f"run {run['id']} of {owner}", "artifact")
    if artifact["expired"]:
        raise SweeperError(f"the artifact {artifact['name']} of {owner} has expired; run its workflow again")
    return artifact, run


def _merged_into(github: GitHub, options: GitHubOptions, run: Any, artifact: Any) -> tuple[str | None, str]:
    """Returns the base commit, or why it is not known.

    Only the logs hold it. A run's `pull_requests` lists the open PRs that match it, not what it checked out.
    """
    if run["event"] != "pull_request":
        return None, f"it ran on {run['event']}, not on pull_request"
    actions, head, bases = f"/repos/{options.repo}/actions", run["head_sha"], set()
    try:
        for job in github.pages(f"{actions}/runs/{run['id']}/jobs", "jobs"):
            log = github.text(f"{actions}/jobs/{job['id']}/logs") if job["conclusion"] == "success" else ""
            seen = [base for at, merged, base in CHECKOUT.findall(log) if merged == head or head.startswith(at)]
            last = set(seen[-1:])  # A runner that reuses its folder prints the previous job's commit first.
            if last and re.search(rf"Artifact ID is {artifact['id']}\b", log):
                bases = last
                break
            bases |= last
    except SweeperError as error:
        return None, f"its logs cannot be read ({error})"
    if len(bases) > 1:
        return None, "its jobs checked out different commits"
    return next(iter(bases), None) or None, "its logs show no checkout of the PR merged into a base"
