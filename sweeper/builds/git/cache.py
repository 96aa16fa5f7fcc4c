"""Builds a commit, or finds it already built under the same conditions."""

import contextlib
import fcntl
import hashlib
import json
import os
import shutil
import subprocess
from pathlib import Path

import platformdirs

from ...base import Say
from ...base.errors import SweeperError, UsageError
from ...base.options import SourceOptions
from ..contents import read_tree, tree_sha256
from . import conditions
from .checkout import check_out
from .repository import git, neutral_environment
from .steps import BuildSteps

MOST_NAMED_CHANGES = 5


def build(sha: str, options: SourceOptions, say: Say) -> Path:
    """Returns the folder in which the commit is installed."""
    if not options.build_command:
        raise UsageError("a git: build needs --build-command, which installs into $SWEEPER_PREFIX")
    try:
        cache = platformdirs.user_cache_path("sweeper", ensure_exists=True) / "commits"
    except PermissionError as error:
        raise SweeperError(f"builds cannot be cached: {error}; set XDG_CACHE_HOME to a folder of your own") from None
    cache.mkdir(mode=0o700, exist_ok=True)
    # The checkout has the same path every time, which a compiler's cache relies on.
    checkout = cache / f"clone-{_digest(os.path.realpath(git('rev-parse', '--git-common-dir')))}"
    wanted = conditions.current(options.build_command)
    prefix = cache / f"{sha[:12]}-{_digest([sha, wanted])}"
    record, log = prefix.with_suffix(".json"), prefix.with_suffix(".log")
    with _locked(checkout), _locked(prefix):
        if prefix.is_dir() and _read(record).get("contents") == tree_sha256(read_tree(prefix)):
            return prefix
        say(f"building {sha[:12]}{_why_again(record, wanted)}; its output is in {log}")
        record.unlink(missing_ok=True)
        with conditions.noting_products(options.build_command):
            _install(sha, options.build_command, checkout, prefix, BuildSteps(sha, log, options.build_timeout))
        record.write_text(json.dumps(wanted | {"contents": tree_sha256(read_tree(prefix))}))
    return prefix


def _install(sha: str, command: str, checkout: Path, prefix: Path, steps: BuildSteps) -> None:
    for stale in (prefix, checkout):
        _remove(stale)
        if stale.exists():
            raise SweeperError(f"cannot remove {stale}, whose files would get into the build; remove it by hand")
    prefix.mkdir()
    folder = checkout / git("rev-parse", "--show-prefix")
    try:
        check_out(sha, checkout, steps)
        if not folder.is_dir():
            raise steps.failure(f"there is no folder {folder.name}")
        env = neutral_environment() | {"SWEEPER_PREFIX": str(prefix)}
        steps.run("the build command", ["/bin/sh", "-c", command], folder, env)
        if not any(prefix.iterdir()):
            raise steps.failure("the build command put nothing in $SWEEPER_PREFIX")
    except BaseException:
        _remove(prefix)
        raise
    finally:
        _remove(checkout)


def _remove(folder: Path) -> None:
    """A build may leave folders that are read-only, as Go does."""
    subprocess.run(["chmod", "-R", "u+rwX", folder], capture_output=True)
    shutil.rmtree(folder, ignore_errors=True)


def _why_again(record: Path, wanted: dict[str, str]) -> str:
    if record.exists():
        return " again, since the cached copy was altered"
    others = record.parent.glob(f"{record.name.partition('-')[0]}-*.json")
    if not (latest := max(others, key=os.path.getmtime, default=None)):
        return ""
    earlier = _read(latest)
    changed = [name for name in earlier | wanted if name != "contents" and earlier.get(name) != wanted.get(name)]
    return f" again, for a change in {', '.join(changed[:MOST_NAMED_CHANGES])}"


def _locked(path: Path) -> contextlib.AbstractContextManager[object]:
    lock = path.with_suffix(".lock").open("w")
    fcntl.flock(lock, fcntl.LOCK_EX)
    return lock


def _read(record: Path) -> dict[str, str]:
    with contextlib.suppress(OSError, ValueError):
        return dict(json.loads(record.read_text()))
    return {}


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:12]
