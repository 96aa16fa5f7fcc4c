"""A sweep leases its host, so test processes that run side by side each need a network namespace.

Run as a program, this enters one and then becomes Python, with the same arguments. A user other than root needs a user
namespace too, which a process cannot enter once it has a second thread, as pytest's workers have.
"""

import fcntl
import os
import shlex
import socket
import struct
import sys

from sweeper.remote.agent import network

from sweeper.builds import packages
from sweeper.hosts import sandbox
from sweeper.remote import private
from sweeper.schedulers.abilities import Site
from sweeper.schedulers.programs import Packaged
from sweeper.schedulers.slurm import Slurm, accounting, fast_clock, munge
from sweeper.schedulers.slurm.hosting import Hosted

SIOCSIFADDR = 0x8916
IS_ISOLATED = "SWEEPER_TEST_ISOLATED"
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


def python():
    """Returns the command for a Python in a namespace of its own, or None if this system allows none."""
    return shlex.join([sys.executable, "-P", __file__]) if private.is_possible(enter) else None


def enter():
    """Gives this process a loopback of its own, with the second address that Slurm needs."""
    network.make()
    with socket.socket() as handle:
        address = struct.pack("16sHH4s16x", b"lo:1", socket.AF_INET, 0, socket.inet_aton("127.0.0.2"))
        fcntl.ioctl(handle, SIOCSIFADDR, address)


if __name__ == "__main__":
    enter()
    os.execve(sys.executable, [sys.executable, *sys.argv[1:]], os.environ | {IS_ISOLATED: "1"})
