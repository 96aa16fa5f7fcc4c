import fnmatch
import hashlib
import re
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

from ..base import Say
from ..base.errors import SweeperError, UsageError
from ..base.options import GitHubOptions
from .client import JSON, GitHub, HttpError, is_secure, shown


def fetch(source: str, options: GitHubOptions, into: Path, say: Say, artifact: Any = None) -> Path:
    """For a build that comes from a CI run, `artifact` is the API's record of it."""
    github = GitHub(say)
    kind, _, name = source.partition(":")
    if kind.startswith("http"):
        url, _, fragment = source.partition("#")
        if not is_secure(url):
            raise UsageError(f"{shown(url)} is not https, and a build that is tampered with runs on your hosts")
        if "@" in urlsplit(url).netloc:
            raise UsageError(f"{shown(url)}: a user and password in a URL are not supported; download it first")
        if fragment and not re.fullmatch(r"sha256=[0-9a-fA-F]{64}", fragment):
            raise UsageError(f"{shown(url)}: a checksum is written as #sha256= and 64 hex digits")
        expected = fragment.removeprefix("sha256=").lower()
        say(f"downloading {shown(url)}")
    else:
        if not name and not artifact:
            raise UsageError(f"{source} should be as in release:nightly")
        _require_repo(source, options)
        found = artifact or _asset(github, options, name)
        url = found.get("archive_download_url") or found["url"]
        expected = (found.get("digest") or "").removeprefix("sha256:")
        say(f"downloading {found['name']} for {source}")
    github.download(url, into, JSON if artifact else "application/octet-stream")
    with into.open("rb") as file:
        actual = hashlib.file_digest(file, "sha256").hexdigest()
    if expected and actual != expected:
        raise SweeperError(f"the download of {shown(url)} has SHA-256 {actual}, not {expected}")
    return into


def with_commit(source: str, options: GitHubOptions, say: Say) -> str:
    """Turns pr:382 into pr:382@HEAD. A commit that the user named must be the head: they have read no later one."""
    named = re.fullmatch(r"pr:(\d+)(?:@([0-9a-f]{7,40}))?", source)
    if not named:
        raise UsageError(f"{source} should be as in pr:382 or pr:382@1a2b3c4")
    _require_repo(source, options)
    path, absent = f"/repos/{options.repo}/pulls/{named[1]}", f"{options.repo} has no PR {named[1]}"
    head = _get_existing(GitHub(say), path, absent)["head"]["sha"]
    if not head.startswith(named[2] or ""):
        raise SweeperError(f"the head of PR {named[1]} is now {head[:10]}, not {named[2]}")
    return f"pr:{named[1]}@{head}"


def _require_repo(source: str, options: GitHubOptions) -> None:
    if not options.repo:
        raise UsageError(f"{source} needs --repo OWNER/NAME")


def _asset(github: GitHub, options: GitHubOptions, tag: str) -> Any:
    path = "latest" if tag == "latest" else f"tags/{quote(tag, safe='')}"
    release = _get_existing(github, f"/repos/{options.repo}/releases/{path}", f"{options.repo} has no release {tag}")
    return only_match(release["assets"], options.asset, f"release {tag}", "asset")


def _get_existing(github: GitHub, path: str, absent: str) -> Any:
    try:
        return github.call(path)
    except HttpError as error:
        if error.status == 404:
            raise SweeperError(absent + ("" if github.token else ", or it is private; set GITHUB_TOKEN")) from error
        raise


def only_match(items: list[Any], pattern: str, owner: str, kind: str) -> Any:
    """A run that is repeated uploads under the same name, so the newest item of a name counts."""
    oldest_first = sorted(items, key=lambda item: item["id"])
    matching = {item["name"]: item for item in oldest_first if fnmatch.fnmatchcase(item["name"], pattern)}
    if len(matching) != 1:
        names = ", ".join(item["name"] for item in items) or "none"
        raise SweeperError(
            f"{owner} has {len(matching) or 'no'} {kind}s that match '{pattern}'; "
            f"choose one with --{kind} (it has: {names})"
        )
    return matching.popitem()[1]
