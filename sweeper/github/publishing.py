"""Puts a report on a PR and in the job summary."""

import os

from ..base import Say
from ..base.errors import SweeperError, UsageError
from .client import GitHub, HttpError

MARKER = "<!-- sweeper report -->"


def require_access(repo: str | None) -> None:
    """Before the sweep, not hours later."""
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
    body = {"body": f"{report}\n{MARKER}"}
    if ours:
        posted = github.call(f"/repos/{repo}/issues/comments/{ours[-1]['id']}", "PATCH", body)
    else:
        posted = github.call(comments, "POST", body)
    say(f"{'updated' if ours else 'posted'} the comment {posted.get('html_url', '')}")


def add_to_job_summary(report: str) -> None:
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        try:
            with open(path, "a", encoding="utf-8") as file:
                file.write(report + "\n")
        except OSError as error:
            raise SweeperError(f"cannot write the job summary: {error.strerror}") from error


def _login(github: GitHub) -> str | None:
    """None for a workflow's token, which is no user and comments as a bot."""
    try:
        return str(github.call("/user")["login"])
    except HttpError as error:
        if error.status in (401, 403, 404):
            return None
        raise
