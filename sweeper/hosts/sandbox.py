"""Makes a host of this machine, with a private OpenSSH server on loopback and throwaway keys."""

import contextlib
import os
import pwd
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from .. import remote
from ..base import Say
from ..base.errors import SweeperError
from ..base.values import HostName
from ..builds import packages
from ..remote import protocol
from ..schedulers.programs import Packaged
from ..schedulers.templating import render_beside
from ..ssh.target import Resolver, Target

SSHD = Packaged("OpenSSH's server", ("openssh-server",), {"sshd": ("sshd",)})
NSS_WRAPPER = Packaged("nss_wrapper", ("libnss-wrapper",), {}, ("libnss_wrapper.so",))
START_TIMEOUT_S = 10
SSHD_ACCOUNT = "sshd:*:65533:65533::/:/bin/false"

GUARD = "import sys; sys.path.append(sys.argv[1]); from remote.guard import guard; guard(*sys.argv[2:])"


@contextlib.contextmanager
def private_server(say: Say, client: str = "auto") -> Iterator[Target]:
    if sys.platform != "linux":
        raise SweeperError("a run on this machine needs Linux; name Linux hosts with --hosts")
    with tempfile.TemporaryDirectory(prefix="sweeper-ssh-", ignore_cleanup_errors=True) as scratch:
        folder, port = Path(scratch), _free_port()
        target, argv, env = configure(folder, "127.0.0.1", port, say)
        if client == "openssh":  # paramiko needs no ssh on this machine, so it is the default.
            target = Resolver(folder / "ssh_config", None, False, client).resolve(HostName("localhost"))
        with (folder / "sshd.log").open("w") as log:
            guard = subprocess.Popen(
                [sys.executable, "-I", "-S", "-B", "-c", GUARD, Path(remote.__file__).parents[1], folder, *argv],
                env=env,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        with guard, contextlib.ExitStack() as undo:
            undo.callback(guard.send_signal, signal.SIGCONT)  # The guard cannot continue itself until it has started.
            _wait_for(port, folder / "sshd.log")
            yield target


def configure(folder: Path, address: str, port: int, say: Say) -> tuple[Target, list[str], dict[str, str]]:
    """Writes keys and config into `folder`. Returns how to reach the server, and its argv and environment."""
    installation = packages.obtain(SSHD, say)
    user, env = _account(folder, say)
    host_key, _ = _new_key(folder / "host_key"), _new_key(folder / "user_key")
    values = {"address": address, "port": port, "folder": str(folder).replace("%", "%%"), "user": user}
    for name in ("ssh_config", "sshd_config"):
        (folder / name).write_text(render_beside(__file__, f"{name}.j2", installation=installation, **values))
    target = Target("localhost", address, port, user, [str(folder / "user_key")], host_keys={host_key: str(folder)})
    (folder / "known_hosts").write_text(f"{target.known_as} {host_key}\n")
    if os.getuid() == 0:
        Path("/run/sshd").mkdir(mode=0o755, exist_ok=True)  # A root sshd confines itself to this empty folder.
    argv = [str(installation.programs["sshd"]), "-D", "-e", "-f", str(folder / "sshd_config")]
    return target, argv, {"PATH": protocol.SYSTEM_PATH, **installation.environment(), **env}


def _account(folder: Path, say: Say) -> tuple[str, dict[str, str]]:
    """sshd turns away a locked account or one without a shell, and as root needs an account of its own.
    Where /etc does not provide for that, sshd alone is shown a private list of accounts."""
    try:
        account = pwd.getpwuid(os.getuid())
    except KeyError:
        raise SweeperError(f"user id {os.getuid()} has no account on this machine, which sshd needs") from None
    shell = account.pw_shell or "/bin/sh"
    welcome = os.access(shell, os.X_OK) and Path(shell).name not in ("nologin", "false")
    if os.getuid() == 0:
        shadow = Path("/etc/shadow")
        locked = shadow.exists() and f"\n{account.pw_name}:!" in "\n" + shadow.read_text()
        welcome = welcome and not locked and any(each.pw_name == "sshd" for each in pwd.getpwall())
    if welcome:
        return account.pw_name, {}
    home = account.pw_dir if os.path.isdir(account.pw_dir) else "/"
    tables = {
        "PASSWD": f"{account.pw_name}:*:{account.pw_uid}:{account.pw_gid}::{home}:/bin/sh\n{SSHD_ACCOUNT}\n",
        "GROUP": f"{account.pw_name}:*:{account.pw_gid}:\n",
        "SHADOW": f"{account.pw_name}:*:::::::\n",
    }
    for name, text in tables.items():
        (folder / name).write_text(text)
    library = packages.obtain(NSS_WRAPPER, say).find_library(NSS_WRAPPER.plugins[0])
    (folder / "nss_wrapper.so").symlink_to(str(library))  # LD_PRELOAD splits a path at a space.
    paths = {f"NSS_WRAPPER_{name}": str(folder / name) for name in tables}
    return account.pw_name, {"LD_PRELOAD": str(folder / "nss_wrapper.so"), **paths}


def _new_key(path: Path) -> str:
    key = Ed25519PrivateKey.generate()
    path.touch(0o600)
    path.write_bytes(
        key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.OpenSSH, serialization.NoEncryption())
    )
    public = key.public_key().public_bytes(serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH).decode()
    Path(f"{path}.pub").write_text(public + "\n")
    return public


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def _wait_for(port: int, log: Path) -> None:
    deadline = time.monotonic() + START_TIMEOUT_S
    while time.monotonic() < deadline:
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port), 1):
            return
        time.sleep(0.01)
    raise SweeperError(f"the private sshd did not start: {log.read_text().strip()[-400:]}")
