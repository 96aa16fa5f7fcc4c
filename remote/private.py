"""usage: python3 private.py [--hostname NAME] [SOURCE TARGET]... -- PROGRAM [ARGUMENT]...

Runs a program in a mount namespace of its own, where it sees each SOURCE at its TARGET, and perhaps another hostname.
"""

from __future__ import annotations

import contextlib
import ctypes
import os
import signal
import socket
import sys
from collections.abc import Callable, Iterator

CLONE_NEWNS, CLONE_NEWUTS, CLONE_NEWUSER = 0x20000, 0x4000000, 0x10000000
MS_BIND, MS_REC, MS_SLAVE = 0x1000, 0x4000, 0x80000

libc = ctypes.CDLL(None, use_errno=True)


def unshare(namespaces: int) -> None:
    """A user other than root needs a user namespace too, and stays that user in it."""
    uid, gid = os.getuid(), os.getgid()
    check(libc.unshare(namespaces | CLONE_NEWUSER if uid else namespaces))
    if uid:
        for name, text in (("setgroups", "deny"), ("uid_map", f"{uid} {uid} 1"), ("gid_map", f"{gid} {gid} 1")):
            with open(f"/proc/self/{name}", "w") as file:
                file.write(text)


def enter(binds: dict[str, str], hostname: str | None = None) -> None:
    """`binds` maps each target to its source."""
    unshare(CLONE_NEWNS | CLONE_NEWUTS if hostname else CLONE_NEWNS)
    if hostname:
        check(libc.sethostname(hostname.encode(), len(hostname)))
    check(libc.mount(None, b"/", None, MS_REC | MS_SLAVE, None))
    for target, source in binds.items():
        with contextlib.suppress(OSError):
            os.mkdir(target)
        if os.path.exists(target):  # A folder that cannot be made needs no private copy: nobody shares it.
            check(libc.mount(os.fsencode(source), os.fsencode(target), None, MS_BIND, None))


@contextlib.contextmanager
def child_after(step: Callable[[], None]) -> Iterator[int | None]:
    """A child takes the step and lives as long as the block. The block gets its id, or None if the step failed."""
    ours, theirs = socket.socketpair()
    if not (pid := os.fork()):
        try:
            ours.close()
            step()
            theirs.send(b"y")
            theirs.recv(1)
        finally:
            os._exit(0)
    theirs.close()
    with ours:  # The child answers here, since the agent's own thread reaps it.
        yield pid if ours.recv(1) else None


def is_possible(step: Callable[[], None]) -> bool:
    with child_after(step) as pid:
        return pid is not None


def check(result: int) -> None:
    if result:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


if __name__ == "__main__":
    pairs, argv = sys.argv[1 : sys.argv.index("--")], sys.argv[sys.argv.index("--") + 1 :]
    hostname, pairs = (pairs[1], pairs[2:]) if pairs[:1] == ["--hostname"] else (None, pairs)
    enter(dict(zip(pairs[1::2], pairs[::2])), hostname)
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, which the program would inherit.
        signal.signal(number, signal.SIG_DFL)
    os.execv(argv[0], argv)
