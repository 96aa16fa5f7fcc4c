"""A sweep leases its host, so test processes that run side by side each need a network namespace, and so root."""

import ctypes
import fcntl
import socket
import struct

from sweeper.builds import packages
from sweeper.hosts import sandbox
from sweeper.schedulers.abilities import Site
from sweeper.schedulers.programs import Packaged
from sweeper.schedulers.slurm import Slurm, accounting, fast_clock, munge
from sweeper.schedulers.slurm.hosting import Hosted

CLONE_NEWNET = 0x40000000
SIOCSIFFLAGS, SIOCSIFADDR, IFF_UP = 0x8914, 0x8916, 1
SSH_CLIENT = Packaged(
    "OpenSSH's client", ("openssh-client",), {name: (name,) for name in ("ssh", "ssh-keygen", "ssh-agent", "ssh-add")}
)


def unpack_programs():
    """Beforehand, since nothing can be downloaded from within a namespace."""
    of_a_site = (
        Hosted(Site(has_accounting=True)).default_build(Slurm.default_build),
        accounting.MARIADB,
        fast_clock.PACKAGE,
    )
    for wanted in (SSH_CLIENT, sandbox.SSHD, sandbox.NSS_WRAPPER, Slurm.default_build, munge.PACKAGE, *of_a_site):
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
