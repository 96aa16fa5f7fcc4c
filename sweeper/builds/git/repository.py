import os
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from ...base.errors import UsageError

UNSHALLOW = "this clone is shallow; run `git fetch --unshallow`"


class Commit(NamedTuple):
    sha: str
    subject: str


def git(*arguments: str | Path, env: Mapping[str, str] = os.environ, stdin: str = "") -> str:
    """Returns what a short git command prints. It fetches nothing, since that would write to a partial clone."""
    try:
        done = subprocess.run(
            ["git", *arguments],
            env={**env, "GIT_NO_LAZY_FETCH": "1"},
            input=stdin,
            capture_output=True,
            text=True,
            errors="surrogateescape",
        )
    except FileNotFoundError:
        raise UsageError("this needs git, which is not installed") from None
    if done.returncode:
        raise UsageError(f"git: {done.stderr.strip().removeprefix('fatal: ')}")
    return done.stdout.strip("\n")


def neutral_environment() -> dict[str, str]:
    """Returns our variables without those that point git at a repository, as it sets them for a hook or an alias."""
    pointing = set(git("rev-parse", "--local-env-vars").split()) - {"GIT_CONFIG_PARAMETERS", "GIT_CONFIG_COUNT"}
    pointing |= {"GIT_NAMESPACE", "GIT_QUARANTINE_PATH", "OLDPWD", "PWD"}
    return {name: value for name, value in os.environ.items() if name not in pointing}


def resolve(revision: str) -> str:
    is_shallow = bool(_shallow_commits())
    try:
        return git("rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")
    except UsageError:
        advice = f": {UNSHALLOW}" if is_shallow else ""
        raise UsageError(f"{revision} is not a commit of this repository{advice}") from None


def describe(sha: str) -> Commit:
    return _log("-1", sha)[0]


def first_parents(good: str, bad: str) -> list[Commit]:
    """Returns the commits from the merge base of the two to `bad`, oldest first, with both ends.

    If the base is on a side branch, the commit that merged it comes next.
    """
    old, new = resolve(good), resolve(bad)
    if _shallow_commits() & set(git("rev-list", f"{old}...{new}").split()):
        raise UsageError(f"the history between --good {good} and --bad {bad} is not all here: {UNSHALLOW}")
    try:
        base = git("merge-base", old, new)
    except UsageError:
        raise UsageError(f"--good {good} and --bad {bad} have no ancestor in common") from None
    if base == new:
        raise UsageError(f"--bad {bad} has no commit that --good {good} lacks; --bad names the later one")
    after_base = set(git("rev-list", "--ancestry-path", f"{base}..{new}").split())
    line = _log("--first-parent", "--reverse", f"{base}..{new}")
    return [describe(base), *(commit for commit in line if commit.sha in after_base)]


def _log(*arguments: str) -> list[Commit]:
    text = git("log", "--no-show-signature", "--format=%H %s", *arguments, "--")
    lines = text.encode(errors="replace").decode().split("\n")
    return [Commit(sha, subject) for sha, _, subject in (line.partition(" ") for line in lines)]


def _shallow_commits() -> set[str]:
    """Returns the commits whose parents a shallow clone lacks."""
    path = Path(git("rev-parse", "--git-path", "shallow"))
    return set(path.read_text().split()) if path.exists() else set()
