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
        _end_children_of(os.getpid())
        shutil.rmtree(folder, ignore_errors=True)
        listener.kill()
        listener.wait()


def _end_children_of(parent: int) -> None:
    """Kills the listener and its sessions. A login shell is only continued: its agent cleans up, or keeps a cluster."""
    for pid in [pid for pid in procfs.pids() if procfs.stat(pid)[1:2] == [str(parent)]]:
        is_server = procfs.read(f"/proc/{pid}/comm").startswith("sshd")
        if is_server:
            _end_children_of(pid)
        with contextlib.suppress(OSError):
            os.kill(pid, signal.SIGKILL if is_server else signal.SIGCONT)
