"""A private network has only a loopback, and no other user of the host can enter it."""

import fcntl
import os
import socket
import struct

from .. import private, procfs
from . import Refused

CLONE_NEWNET = 0x40000000
SIOCSIFFLAGS, IFF_UP = 0x8914, 1
LISTENING = "0A"


class PrivateNetwork:
    """The network lasts as long as the agent, which stays outside and holds its namespaces open."""

    def __init__(self) -> None:
        with private.child_after(make) as pid:
            if pid is None:
                raise Refused("a private network could not be made")
            kinds = ("user", "net") if os.getuid() else ("net",)
            self._namespaces = {kind: os.open(f"/proc/{pid}/ns/{kind}", os.O_RDONLY) for kind in kinds}

    def join(self) -> None:
        """The calling process must have one thread, as a child has before it starts its program."""
        for descriptor in self._namespaces.values():
            private.check(private.libc.setns(descriptor, 0))

    @property
    def entry_command(self) -> str:
        options = (f"--{kind}=/proc/{os.getpid()}/fd/{descriptor}" for kind, descriptor in self._namespaces.items())
        return f"nsenter --preserve-credentials {' '.join(options)}"


def is_listening(pid: int, port: int) -> bool:
    """The port is looked for in that process's network."""
    rows = map(str.split, (procfs.read(f"/proc/{pid}/net/tcp") + procfs.read(f"/proc/{pid}/net/tcp6")).splitlines())
    return any(row[1].endswith(f":{port:04X}") and row[3] == LISTENING for row in rows)


def make() -> None:
    private.unshare(CLONE_NEWNET)
    with socket.socket() as handle:
        fcntl.ioctl(handle, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
