"""A guard runs a program on sweeper's machine until its input closes, which it does even if sweeper is killed."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import threading

from . import linux, procfs
from .agent.processes import descendants, kill_until_gone


def supervise(*argv: str) -> None:
    """The supervisor runs a step of a build, ends all that the step started, and exits as the step did."""
    linux.adopt_orphans()
    linux.never_stay_stopped()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    step = subprocess.Popen(argv, stdin=subprocess.DEVNULL, start_new_session=True)

    def end_with_sweeper() -> None:
        os.read(sys.stdin.fileno(), 1)
        step.kill()

    threading.Thread(target=end_with_sweeper, daemon=True).start()
    try:
        status = step.wait()
    finally:
        kill_until_gone(descendants)
    sys.exit(status if status >= 0 else 128 - status)


def guard(folder: str, *sshd: str) -> None:
    """The guard runs the private sshd, and then removes the folder that holds its keys."""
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
    """sshd's processes are killed from the top down and their children adopted, so that none changes parent unseen.

    A login is only continued: its agent cleans up, or keeps a cluster.
    """
    while servers := [
        pid for pid in procfs.children_of(os.getpid()) if procfs.read(f"/proc/{pid}/comm").startswith("sshd")
    ]:
        for pid in servers:
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
    for pid in procfs.children_of(os.getpid()):
        with contextlib.suppress(PermissionError):  # A hook may have started the process as another user.
            os.kill(pid, signal.SIGCONT)
