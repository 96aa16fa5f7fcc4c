"""Runs the private sshd for as long as its own input is open, which ends even if sweeper is killed outright."""

from __future__ import annotations

import contextlib
import os
import shutil
import signal
import subprocess
import sys

from . import linux, procfs


def guard(folder: str, *sshd: str) -> None:
    """`folder` holds the keys."""
    linux.adopt_orphans()
    linux.never_stay_stopped()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    listener = subprocess.Popen(sshd, stdin=subprocess.DEVNULL, preexec_fn=linux.die_with_parent)
    try:
        sys.stdin.read()
    finally:
        listener.kill()
        listener.wait()
        _end_sessions()
        shutil.rmtree(folder, ignore_errors=True)


def _end_sessions() -> None:
    """Kills sshd's processes from the top down, adopting the children of each, so that none changes parent unseen.

    A login is only continued: its agent cleans up, or keeps a cluster.
    """
    while servers := [pid for pid in _children() if procfs.read(f"/proc/{pid}/comm").startswith("sshd")]:
        for pid in servers:
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
    for pid in _children():
        with contextlib.suppress(PermissionError):  # A hook may have started it as another user.
            os.kill(pid, signal.SIGCONT)


def _children() -> list[int]:
    return [pid for pid in procfs.pids() if procfs.stat(pid)[1:2] == [str(os.getpid())]]
