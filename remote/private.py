"""usage: python3 private.py [--hostname NAME] [SOURCE TARGET]... -- PROGRAM [ARGUMENT]...

Runs a program in a mount namespace of its own, where it sees each SOURCE at its TARGET, and perhaps another hostname.
"""

from __future__ import annotations

import contextlib
import ctypes
import os
import signal
import sys

CLONE_NEWNS, CLONE_NEWUTS, CLONE_NEWUSER = 0x20000, 0x4000000, 0x10000000
MS_BIND, MS_REC, MS_SLAVE = 0x1000, 0x4000, 0x80000
CPU_LIST = "/sys/devices/system/cpu/online"

_libc = ctypes.CDLL(None, use_errno=True)


def enter(binds: dict[str, str], hostname: str | None = None) -> None:
    """`binds` are sources by target. A user other than root needs a user namespace too, and stays that user in it."""
    uid, gid = os.getuid(), os.getgid()
    _check(_libc.unshare(CLONE_NEWNS | (CLONE_NEWUSER if uid else 0) | (CLONE_NEWUTS if hostname else 0)))
    if hostname:
        _check(_libc.sethostname(hostname.encode(), len(hostname)))
    for name, text in (
        (("setgroups", "deny"), ("uid_map", f"{uid} {uid} 1"), ("gid_map", f"{gid} {gid} 1")) if uid else ()
    ):
        with open(f"/proc/self/{name}", "w") as file:
            file.write(text)
    _check(_libc.mount(None, b"/", None, MS_REC | MS_SLAVE, None))
    for target, source in binds.items():
        with contextlib.suppress(OSError):
            os.mkdir(target)
        if os.path.exists(target):  # A folder that cannot be made needs no private copy: nobody shares it.
            _check(_libc.mount(os.fsencode(source), os.fsencode(target), None, MS_BIND, None))


def is_possible() -> bool:
    """Tried in a child. It answers through a pipe, since the agent's own thread may reap it."""
    reader, writer = os.pipe()
    if not os.fork():
        try:
            enter({CPU_LIST: CPU_LIST})
            os.write(writer, b"y")
        finally:
            os._exit(0)
    os.close(writer)
    with open(reader, "rb") as answer:
        return bool(answer.read())


def _check(result: int) -> None:
    if result:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


if __name__ == "__main__":
    pairs, argv = sys.argv[1 : sys.argv.index("--")], sys.argv[sys.argv.index("--") + 1 :]
    hostname, pairs = (pairs[1], pairs[2:]) if pairs[:1] == ["--hostname"] else (None, pairs)
    enter(dict(zip(pairs[1::2], pairs[::2])), hostname)
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores them, which the program would inherit.
        signal.signal(number, signal.SIG_DFL)
    os.execv(argv[0], argv)
