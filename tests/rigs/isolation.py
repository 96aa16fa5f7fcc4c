"""A sweep leases its host, so test processes that run side by side each need a network namespace, and so root."""

import ctypes
import fcntl
import socket
import struct

from sweeper.builds import packages
from sweeper.hosts import sandbox
from sweeper.schedulers.slurm import Slurm, munge

CLONE_NEWNET = 0x40000000
SIOCSIFFLAGS, SIOCSIFADDR, IFF_UP = 0x8914, 0x8916, 1


def unpack_programs():
    """Beforehand, since nothing can be downloaded from within a namespace."""
    for wanted in (sandbox.SSHD, sandbox.NSS_WRAPPER, Slurm.default_build, munge.PACKAGE):
        packages.obtain(wanted, print)


def enter():
    """Whether this process now has a loopback of its own, with the second address that Slurm needs."""
    if ctypes.CDLL(None).unshare(CLONE_NEWNET):
        return False
    with socket.socket() as handle:
        fcntl.ioctl(handle, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
        address = struct.pack("16sHH4s16x", b"lo:1", socket.AF_INET, 0, socket.inet_aton("127.0.0.2"))
        fcntl.ioctl(handle, SIOCSIFADDR, address)
    return True
