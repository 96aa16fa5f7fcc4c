"""Builds a commit of the repository in the current folder, in a clone, so that the user's checkout is left alone."""

import contextlib
import fcntl
import hashlib
import os
import shutil
import signal
import subprocess
from pathlib import Path
from typing import NamedTuple

import platformdirs

from ..base import Say
from ..base.errors import SweeperError, UsageError

LOG_LINES = 5


class Commit(NamedTuple):
    sha: str
    subject: str


class BuildFailed(SweeperError):
    pass


def resolve(revision: str) -> str:
    _git("rev-parse", "--git-dir")
    try:
        return _git("rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")
    except UsageError:
        raise UsageError(f"{revision} is not a commit of this repository") from None


def first_parents(good: str, bad: str) -> list[Commit]:
    """Oldest first, with both ends. If `good` is on a side branch, the commit that merged it comes next."""
    old, new = resolve(good), resolve(bad)
    if old == new or _git("rev-list", "--max-count=1", f"{new}..{old}"):
        raise UsageError(f"--good {good} is not an ancestor of --bad {bad}")
    after_good = set(_git("rev-list", "--ancestry-path", f"{old}..{new}").split())
    log = ("log", "--no-show-signature", "--format=%H %s")
    lines = [_git(*log, "-1", old), *_git(*log, "--first-parent", "--reverse", f"{old}..{new}").split("\n")]
    return [
        Commit(sha, subject)
        for sha, _, subject in (line.partition(" ") for line in lines)
        if sha == old or sha in after_good
    ]


def build(sha: str, command: str | None, say: Say) -> Path:
    """Where the commit is installed. The clone has the same path every time, which a compiler's cache relies on."""
    if not command:
        raise UsageError("a git: build needs --build-command, which installs into $SWEEPER_PREFIX")
    top, within = _git("rev-parse", "--show-toplevel"), _git("rev-parse", "--show-prefix")
    cache = platformdirs.user_cache_path("sweeper", ensure_exists=True) / "commits"
    prefix, clone = cache / f"{sha[:12]}-{_digest(sha, within, command)}", cache / f"clone-{_digest(top)}"
    done, log = prefix.with_suffix(".done"), prefix.with_suffix(".log")
    cache.mkdir(exist_ok=True)
    with clone.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if done.exists() and prefix.exists():
            return prefix
        say(f"building {sha[:12]}; its output is in {log}")
        done.unlink(missing_ok=True)
        for stale in (prefix, clone):
            shutil.rmtree(stale, ignore_errors=True)
        prefix.mkdir()
        try:
            _git("clone", "--quiet", "--shared", "--no-checkout", top, str(clone))
            _git("-C", str(clone), "checkout", "--quiet", "--detach", sha)
            status = _run(command, clone / within, prefix, log)
        finally:
            shutil.rmtree(clone, ignore_errors=True)
        if status or not any(prefix.iterdir()):
            shutil.rmtree(prefix, ignore_errors=True)
            outcome = f"exited with {status}" if status else "put nothing in $SWEEPER_PREFIX"
            ending = " / ".join(log.read_text(errors="replace").strip().splitlines()[-LOG_LINES:])[-400:]
            raise BuildFailed(f"the build command {outcome} at {sha[:12]}" + f": {ending}" * bool(ending))
        done.touch()
    return prefix


def _run(command: str, folder: Path, prefix: Path, log: Path) -> int:
    """Whatever the command leaves running ends with it."""
    env = os.environ | {"SWEEPER_PREFIX": str(prefix)}
    if not folder.is_dir():
        raise BuildFailed(f"the commit has no folder {folder.name}")
    with (
        log.open("wb") as output,
        subprocess.Popen(
            command,
            shell=True,
            cwd=folder,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            process_group=0,
        ) as process,
    ):
        try:
            return process.wait()
        finally:
            with contextlib.suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)


def _git(*arguments: str) -> str:
    try:
        done = subprocess.run(["git", *arguments], capture_output=True, text=True, errors="replace")
    except FileNotFoundError:
        raise UsageError("this needs git, which is not installed") from None
    if done.returncode:
        raise UsageError(f"git: {done.stderr.strip().removeprefix('fatal: ')}")
    return done.stdout.strip("\n")


def _digest(*parts: str) -> str:
    return hashlib.sha256(os.fsencode("\0".join(parts))).hexdigest()[:12]
