from __future__ import annotations

import contextlib
import hashlib
import os
import pwd
import resource
import socket
import sys
from collections.abc import Container

from .. import private, procfs
from ..protocol import Machine
from . import Refused, network

CPU_LIST = "/sys/devices/system/cpu/online"


def host_id() -> str:
    """A machine has the same id under any SSH name, and the id gives its name away to nobody."""
    identity = procfs.read("/etc/machine-id") + socket.gethostname()
    return hashlib.sha256(identity.encode()).hexdigest()[:12]


def describe() -> Machine:
    system = os.uname()
    connection = os.environ.get("SSH_CONNECTION", "").split()
    return Machine(
        id=host_id(),
        hostname=system.nodename,
        hostname_address=_address_of(system.nodename),
        has_ipv4=_has_ipv4(),
        has_mount_namespaces=private.is_possible(lambda: private.enter({CPU_LIST: CPU_LIST})),
        ssh_address=connection[2] if len(connection) == 4 else None,
        user=_user(),
        uid=os.getuid(),
        kernel=system.release,
        arch=system.machine,
        cpu_model=procfs.field("/proc/cpuinfo", "model name") or system.machine,
        cpus=os.sysconf("SC_NPROCESSORS_ONLN"),
        memory_mb=int((procfs.field("/proc/meminfo", "MemTotal") or "0").split()[0]) // 1024,
        load=os.getloadavg()[0],
        open_files=resource.getrlimit(resource.RLIMIT_NOFILE)[0],
        python=sys.executable,
        python_version=sys.version.split()[0],
        environment=dict(os.environ),
        has_network_namespaces=private.is_possible(network.make),
    )


def free_ports(count: int, low: int, high: int, taken: Container[int] = ()) -> list[int]:
    span = high - low + 1
    first = int.from_bytes(os.urandom(4), "big")
    ports: list[int] = []
    for step in range(span):
        if len(ports) == count:
            break
        port = low + (first + step) % span
        if port in taken:
            continue
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            probe.bind(("", port))
            ports.append(port)
    if len(ports) < count:
        raise Refused(f"{count} free ports are needed between {low} and {high}, and {len(ports)} are free")
    return ports


def accepts(address: str, port: int, timeout: float) -> bool:
    try:
        socket.create_connection((address, port), timeout).close()
    except OSError:
        return False
    return True


def _address_of(name: str) -> str | None:
    with contextlib.suppress(OSError):
        return socket.gethostbyname(name)
    return None


def _has_ipv4() -> bool:
    """The answer is getaddrinfo's, for which 127.0.0.1 does not count."""
    with contextlib.suppress(OSError):
        return bool(socket.getaddrinfo("127.0.0.1", None, socket.AF_INET, flags=socket.AI_ADDRCONFIG))
    return False


def _user() -> str:
    with contextlib.suppress(KeyError):
        return pwd.getpwuid(os.getuid()).pw_name
    return str(os.getuid())
