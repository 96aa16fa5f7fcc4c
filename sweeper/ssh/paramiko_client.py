"""Opens a stream through fabric, on a raw paramiko channel, which is many times faster than fabric's `run`."""

import contextlib
import logging
import os
import socket
from collections.abc import Iterator
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any

import fabric
import paramiko
from paramiko.hostkeys import HostKeyEntry, InvalidHostKey

from . import stream
from .secrets import Secrets
from .target import Target

WINDOW_BYTES = 16 << 20
ALGORITHMS = {"kex": "kexalgorithms", "ciphers": "ciphers", "macs": "macs"}
PASSWORD_METHODS = {"password", "keyboard-interactive"}

logging.getLogger("paramiko").addHandler(logging.NullHandler())


class ParamikoStream(stream.Stream):
    _data: paramiko.Channel

    def open(self, command: str, stall_limit_s: float) -> None:
        try:
            self._data = self._connect(self._target).open_session(WINDOW_BYTES, timeout=stall_limit_s)
            self._data.settimeout(stall_limit_s)
            self._data.exec_command(f"exec {command}")  # A shell that stayed could be stopped, and left behind.
        except stream.NETWORK_ERRORS as error:
            if isinstance(error, paramiko.ssh_exception.IncompatiblePeer) and self._target.may_use_openssh:
                raise stream.NeedsOpenssh("the server's algorithms") from error
            reason = getattr(error, "strerror", None) or str(error) or "the connection was closed"
            dropped = isinstance(error, ConnectionResetError | EOFError) or "banner" in reason
            raise stream.unreachable(self._target, reason, dropped) from error

    def receive(self, timeout_s: float) -> bytes | None:
        if not self._data.closed:
            wait([self._data.fileno()], timeout_s)
        ended = self._data.closed or self._data.eof_received
        while self._data.recv_stderr_ready():
            self.stderr = (self.stderr + self._data.recv_stderr(1 << 16))[-4000:]
        return self._data.recv(WINDOW_BYTES) if self._data.recv_ready() else None if ended else b""

    def exit_status(self) -> int | None:
        self._data.status_event.wait(2)
        self.receive(0)
        return None if self._data.exit_status == -1 else self._data.exit_status

    def _connect(self, hop: Target) -> Any:
        address = (hop.hostname, hop.port)
        if hop.jump:
            sock = self._connect(hop.jump).open_channel("direct-tcpip", address, ("", 0), timeout=hop.timeout_s)
        else:
            sock = self.enter_context(socket.create_connection(address, hop.timeout_s))
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        barred = {
            kind: set(getattr(paramiko.Transport, f"_preferred_{kind}")) - set(hop.ssh_settings[setting].split(","))
            for kind, setting in ALGORITHMS.items()
            if setting in hop.ssh_settings
        }
        login = _Login(hop, self._secrets, None if hop is self._target else f"{hop.user}@{hop.name}")
        options = {"sock": sock, "auth_strategy": login, "disabled_algorithms": barred}
        options["timeout"] = options["banner_timeout"] = hop.timeout_s
        no_files = fabric.Config(ssh_config=paramiko.SSHConfig(), lazy=True)
        connection = fabric.Connection(hop.hostname, hop.user, hop.port, no_files, connect_kwargs=options)
        connection.client.set_missing_host_key_policy(login)
        for known in sorted(hop.host_keys, key=len):  # paramiko asks for the first type, and this is ssh's order.
            with contextlib.suppress(InvalidHostKey, paramiko.SSHException, ValueError):
                entry: Any = HostKeyEntry.from_line(f"{hop.known_as} {known}")
                connection.client.get_host_keys().add(hop.known_as, known.split()[0], entry.key)
        self.enter_context(contextlib.suppress(*stream.NETWORK_ERRORS))  # Closing through a lost jump host raises.
        self.callback(connection.client.close)
        try:
            connection.open()
        except paramiko.BadHostKeyException as error:
            verdict = stream.CHANGED.format(*hop.host_keys.values())
            raise stream.refused_key(hop, error.key.fingerprint, verdict) from error
        return connection.transport


class _Login(paramiko.MissingHostKeyPolicy):
    """paramiko asks this object what to do about a host that is not known, and has it log in."""

    def __init__(self, hop: Target, secrets: Secrets, jump_name: str | None) -> None:
        self._hop, self._secrets, self._jump_name = hop, secrets, jump_name
        self._locked: list[str] = []

    def missing_host_key(self, client: paramiko.SSHClient, hostname: str, key: paramiko.PKey) -> None:
        hop, line = self._hop, f"{key.get_name()} {key.get_base64()}"
        if not hop.accept_new:
            raise stream.refused_key(hop, key.fingerprint, stream.UNKNOWN)
        name = paramiko.HostKeys.hash_host(hostname) if hop.ssh_settings["hashknownhosts"] == "yes" else hostname
        path = Path(hop.ssh_settings["userknownhostsfile"].split()[0]).expanduser()
        try:
            path.parent.mkdir(mode=0o700, exist_ok=True)
            with path.open("a") as file:  # paramiko would rewrite the file, without the lines that it cannot read.
                if path.read_bytes()[-1:] not in (b"", b"\n"):
                    file.write("\n")
                file.write(f"{name} {line}\n")
        except OSError as error:
            raise stream.refused_key(hop, key.fingerprint, f"cannot be added to {path}: {error.strerror}") from error
        hop.host_keys[line] = str(path)

    def authenticate(self, transport: paramiko.Transport) -> None:
        hop, methods, refused = self._hop, [], False
        try:
            transport.auth_none(hop.user)
        except paramiko.BadAuthenticationType as refusal:
            methods = refusal.allowed_types
        if "publickey" in methods:
            for key in self._keys():
                with contextlib.suppress(*stream.NETWORK_ERRORS):
                    methods = transport.auth_publickey(hop.user, key)
                    break
        nothing_else = set(methods) <= {"publickey", "password"} and not self._locked
        if PASSWORD_METHODS & set(methods) and transport.is_active() and (nothing_else or not hop.may_use_openssh):
            for password in self._secrets.passwords(hop, self._jump_name):
                with contextlib.suppress(*stream.NETWORK_ERRORS):
                    methods, refused = transport.auth_password(hop.user, password), False
                    break
                refused = True
        if not transport.is_authenticated() and hop.may_use_openssh and not refused:
            raise stream.NeedsOpenssh("a locked key" if self._locked else f"a login by {' or '.join(methods)}")
        if not transport.is_authenticated():
            raise stream.refused_login(hop, f"paramiko was asked for {' or '.join(methods)}", self._locked)

    def _keys(self) -> Iterator[paramiko.PKey]:
        """Named keys go first, since a server hangs up after a few refusals and an agent may hold many."""
        for path in map(os.path.expanduser, self._hop.identity_files):
            if key := _load(path):
                yield key
            elif os.path.exists(path) or os.path.exists(f"{path}.pub"):
                self._locked.append(path)
        if self._hop.ssh_settings.get("identitiesonly") != "yes":
            with contextlib.suppress(*stream.NETWORK_ERRORS), contextlib.closing(paramiko.Agent()) as agent:
                yield from agent.get_keys()
        if self._hop.may_use_openssh:  # Locked keys are left to ssh, which asks only for a key that the server takes.
            return
        for path in self._locked.copy():
            if key := _load(path, self._secrets.passphrase(path, self._hop)):
                self._locked.remove(path)
                yield key


def _load(path: str, passphrase: str | None = None) -> paramiko.PKey | None:
    with contextlib.suppress(Exception):  # Each format of key fails in a way of its own.
        return paramiko.PKey.from_path(path, passphrase.encode() if passphrase else None)  # type: ignore[arg-type]
    return None
