import hashlib
import os
import re
from typing import Any, NamedTuple

from ..base import Say
from ..base.errors import SweeperError, UsageError
from .client import GitHub, HttpError

MARKER = "<!-- sweeper report -->"
STAMP = re.compile(rf"<!-- run (\d+), attempt (\d+), inputs (\w+) -->\s+{MARKER}\s*$")


class Call(NamedTuple):
    """A run may call the workflow several times, and each call keeps a comment of its own."""

    run: str = ""
    attempt: str = ""
    inputs: str = ""


def require_access(repo: str | None) -> None:
    """Refuses a missing repository or token before the sweep, and not hours later."""
    if not repo:
        raise UsageError("--comment-on needs --repo OWNER/NAME")
    if not GitHub(print).token:
        raise UsageError("--comment-on needs a token in GITHUB_TOKEN or GH_TOKEN")


def comment(repo: str, number: int, report: str, say: Say) -> None:
    """Updates our own last report, or posts the first. Anyone can paste the marker, so the author counts too."""
    github = GitHub(say)
    comments = f"/repos/{repo}/issues/{number}/comments"
    marked = [each for each in github.pages(comments) if (each.get("body") or "").rstrip().endswith(MARKER)]
    login = _login(github) if marked else None
    ours = [each for each in marked if (each["user"]["login"] == login if login else each["user"].get("type") == "Bot")]
    call = _this_call()
    stamp = f"<!-- run {call.run}, attempt {call.attempt}, inputs {call.inputs} -->\n" if call else ""
    body = {"body": f"{report}\n{stamp}{MARKER}"}
    outdated = _outdated_by(call, ours) if call else ours
    if outdated:
        posted = github.call(f"/repos/{repo}/issues/comments/{outdated[-1]['id']}", "PATCH", body)
    else:
        posted = github.call(comments, "POST", body)
    say(f"{'updated' if outdated else 'posted'} the comment {posted.get('html_url', '')}")


def add_to_job_summary(report: str) -> None:
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        try:
            with open(path, "a", encoding="utf-8") as file:
                file.write(report + "\n")
        except OSError as error:
            raise SweeperError(f"cannot write the job summary: {error.strerror}") from error


def _this_call() -> Call | None:
    if "PERF_INPUTS" not in os.environ:
        return None
    inputs = hashlib.sha256(os.environb[b"PERF_INPUTS"]).hexdigest()[:12]
    return Call(os.environ["GITHUB_RUN_ID"], os.environ["GITHUB_RUN_ATTEMPT"], inputs)


def _outdated_by(call: Call, comments: list[Any]) -> list[Any]:
    """A call replaces an earlier report on the same inputs, or else one of another run."""
    same_inputs, other_runs = [], []
    for each in comments:
        stamp = STAMP.search(each["body"])
        author = Call(*stamp.groups()) if stamp else Call()
        if author.inputs == call.inputs and author != call:
            same_inputs.append(each)
        elif author.run != call.run:
            other_runs.append(each)
    return same_inputs or other_runs


def _login(github: GitHub) -> str | None:
    """Returns None for a workflow's token, which is no user and comments as a bot."""
    try:
        return str(github.call("/user")["login"])
    except HttpError as error:
        if error.status in (401, 403, 404):
            return None
        raise
