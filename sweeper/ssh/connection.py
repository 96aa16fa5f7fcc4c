"""Connects with fabric and runs on a raw paramiko channel, which is many times faster than `run`."""

import contextlib
import functools
import logging
import select
import socket
import subprocess
import threading
import time
from typing import Any

import fabric
import paramiko

from ..base.errors import ConnectionLost
from .known_hosts import KnownHosts
from .login import Login, Secrets
from .quoting import command_line
from .target import Target

NETWORK_ERRORS = (OSError, EOFError, paramiko.SSHException)
WINDOW_BYTES = 16 << 20
# sshd's MaxStartups drops connections at random when many arrive at once.
HANDSHAKE_ATTEMPTS = 4

logging.getLogger("paramiko").addHandler(logging.NullHandler())


class Stream:
    """A remote command's stdin and stdout, on a connection of its own."""

    def __init__(self, link: "_Link", argv: list[str], stall_limit_s: float) -> None:
        self.stderr = b""
        self._link = link
        self._channel = link.transport.open_session(window_size=WINDOW_BYTES, timeout=stall_limit_s)
        self._channel.settimeout(stall_limit_s)
        self._channel.exec_command(command_line(argv))
        self._readable = select.poll()
        self._readable.register(self._channel.fileno(), select.POLLIN)

    def send(self, data: bytes) -> None:
        try:
            for start in range(0, len(data), 1 << 18):  # sendall copies what is left for every packet.
                self._channel.sendall(data[start : start + (1 << 18)])
        except NETWORK_ERRORS as error:
            raise ConnectionLost(f"the connection was lost ({str(error) or 'timed out'})") from error

    def receive(self, timeout_s: float) -> bytes | None:
        """What has arrived, perhaps nothing; None once the command or the connection has ended."""
        channel = self._channel
        if not channel.closed:
            self._readable.poll(timeout_s * 1000)
        ended = channel.closed or channel.eof_received
        while channel.recv_stderr_ready():
            self.stderr = (self.stderr + channel.recv_stderr(1 << 16))[-4000:]
        if channel.recv_ready():
            return channel.recv(WINDOW_BYTES)
        return None if ended else b""

    def exit_status(self) -> int | None:
        """None if it was the connection that ended."""
        self._channel.status_event.wait(2)
        self.receive(0)
        return None if self._channel.exit_status == -1 else self._channel.exit_status

    def close_input(self) -> None:
        with contextlib.suppress(*NETWORK_ERRORS):
            self._channel.shutdown_write()

    def close(self) -> None:
        self._link.close()


class Dialer:
    """Opens streams. Hosts behind one jump host share one connection to it."""

    def __init__(self, quiet_proxies: bool) -> None:
        self._quiet_proxies = quiet_proxies
        self._secrets = Secrets()
        self._jumps: dict[Target, _Link] = {}
        self._stale: list[_Link] = []
        self._jumping = threading.RLock()

    def start(self, target: Target, argv: list[str], stall_limit_s: float) -> Stream:
        link = self._connect(target)
        try:
            return Stream(link, argv, stall_limit_s)
        except NETWORK_ERRORS as error:
            link.close()
            raise ConnectionLost(f"{target.name} would not run a command: {error}") from error

    def close(self) -> None:
        with self._jumping:
            for link in reversed([*self._stale, *self._jumps.values()]):
                link.close()

    def _connect(self, target: Target, is_jump: bool = False, attempts: int = HANDSHAKE_ATTEMPTS) -> "_Link":
        link = _Link()
        try:
            link.open(target, self._socket_to(target, link), Login(target, self._secrets, is_jump))
        except BaseException as error:
            link.close()
            if not isinstance(error, NETWORK_ERRORS):
                raise
            dropped = isinstance(error, ConnectionResetError | EOFError) or "banner" in str(error)
            if dropped and attempts > 1 and link.age_s < target.timeout_s / 2:
                time.sleep(0.5)
                return self._connect(target, is_jump, attempts - 1)
            reason = getattr(error, "strerror", None) or str(error) or "the connection was closed"
            raise ConnectionLost(
                f"cannot reach {target.name} ({target.hostname} port {target.port}): {reason}"
            ) from error
        return link

    def _socket_to(self, target: Target, link: "_Link") -> socket.socket | paramiko.Channel:
        if target.jump:
            with self._jumping:
                if target.jump not in self._jumps or not self._jumps[target.jump].transport.is_active():
                    self._jumps[target.jump] = self._connect(target.jump, is_jump=True)
                gateway = self._jumps[target.jump].transport
            try:
                return gateway.open_channel(
                    "direct-tcpip", (target.hostname, target.port), ("", 0), timeout=target.timeout_s
                )
            except paramiko.ChannelException:
                raise  # The jump host answered; it is the host behind it that is down.
            except paramiko.SSHException:
                with self._jumping:  # It may be dead and not know it. Hosts that still use it keep it open.
                    if stale := self._jumps.pop(target.jump, None):
                        self._stale.append(stale)
                raise
        if target.proxy_command:
            return link.start_proxy(target.proxy_command, self._quiet_proxies)
        direct = socket.create_connection((target.hostname, target.port), target.timeout_s)
        direct.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return direct


class _Link:
    transport: paramiko.Transport

    def __init__(self) -> None:
        self._began = time.monotonic()
        self._resources = contextlib.ExitStack()

    @property
    def age_s(self) -> float:
        return time.monotonic() - self._began

    def start_proxy(self, command: str, quiet: bool) -> socket.socket:
        ours, theirs = socket.socketpair()
        with theirs:
            # Ctrl-C reaches the whole terminal, and the proxy is still needed to clean up.
            proxy = subprocess.Popen(
                ["/bin/sh", "-c", f"trap '' INT TERM HUP; exec {command}"],
                stdin=theirs.fileno(),
                stdout=theirs.fileno(),
                stderr=subprocess.DEVNULL if quiet else None,
            )
        self._resources.callback(proxy.wait)
        self._resources.callback(proxy.kill)
        return ours

    def open(self, target: Target, sock: socket.socket | paramiko.Channel, login: Login) -> None:
        self._resources.callback(_close_quietly, sock)
        known_hosts = KnownHosts(target)
        connection = fabric.Connection(
            target.hostname,
            user=target.user,
            port=target.port,
            config=_blank_config(),
            connect_timeout=target.timeout_s,
            connect_kwargs={
                "sock": sock,
                "banner_timeout": target.timeout_s,
                "auth_strategy": login,
                "transport_factory": functools.partial(_Transport, known_hosts),
            },
        )
        connection.client.set_missing_host_key_policy(known_hosts)
        self._resources.callback(_close_quietly, connection.client)
        connection.open()
        self.transport = connection.transport

    def close(self) -> None:
        self._resources.close()


class _Transport(paramiko.Transport):
    def __init__(self, known_hosts: KnownHosts, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._known_hosts = known_hosts

    @property
    def preferred_keys(self) -> tuple[str, ...]:
        return self._known_hosts.by_preference(tuple(super().preferred_keys))


@functools.cache
def _blank_config() -> Any:
    """Keeps fabric from reading ssh_config and its own config files."""
    return fabric.Config(ssh_config=paramiko.SSHConfig(), lazy=True)


def _close_quietly(resource: Any) -> None:
    with contextlib.suppress(*NETWORK_ERRORS):
        resource.close()
