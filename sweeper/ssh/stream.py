"""Both clients provide a remote command's stdin and stdout, and use the same words for each failure."""

import abc
import contextlib
import socket
import threading

import paramiko

from ..base.errors import ConnectionLost, SweeperError
from .secrets import PASSPHRASE_VARIABLE, PASSWORD_VARIABLE, Secrets
from .target import Target

NETWORK_ERRORS = (OSError, EOFError, paramiko.SSHException)
UNKNOWN = "is not known; check it, then pass --accept-new-host-keys"
CHANGED = "has changed: it is not the one at {}. If the host was reinstalled, remove that line"


class Stream(contextlib.ExitStack, abc.ABC):
    """Closing a stream ends the connection and every process that was started for it."""

    _data: socket.socket | paramiko.Channel

    def __init__(self, target: Target, secrets: Secrets, quiet: bool) -> None:
        super().__init__()
        self.stderr = b""
        self._target, self._secrets, self._quiet = target, secrets, quiet
        self._closing = threading.RLock()

    def close(self) -> None:
        """Two threads may close the stream at once, and each step needs what the later ones take away."""
        with self._closing:
            super().close()

    @abc.abstractmethod
    def open(self, command: str, stall_limit_s: float) -> None: ...

    @abc.abstractmethod
    def receive(self, timeout_s: float) -> bytes | None:
        """Returns what has arrived, perhaps nothing, or None once the command or the connection has ended."""

    @abc.abstractmethod
    def exit_status(self) -> int | None:
        """Returns None if the connection ended, and not the command."""

    def send(self, data: bytes) -> None:
        try:
            for start in range(0, len(data), 1 << 18):  # The stall limit is for each piece.
                self._data.sendall(data[start : start + (1 << 18)])
        except NETWORK_ERRORS as error:
            raise ConnectionLost(f"the connection was lost ({str(error) or 'timed out'})") from error

    def close_input(self) -> None:
        with contextlib.suppress(*NETWORK_ERRORS):
            self._data.shutdown(socket.SHUT_WR)


class Dropped(ConnectionLost):
    """The server hung up before its greeting, as sshd's MaxStartups does at random when many connect at once."""


class NeedsOpenssh(SweeperError):
    """paramiko could not log in, and ssh has other ways to try. A refused host key never raises this."""


def unreachable(target: Target, reason: str, dropped: bool = False) -> ConnectionLost:
    kind = Dropped if dropped else ConnectionLost
    return kind(f"cannot reach {target.name} ({target.hostname} port {target.port}): {reason}")


def refused_key(target: Target, key: str, verdict: str) -> SweeperError:
    return SweeperError(f"the host key of {target.name} ({key}) {verdict}")


def refused_login(target: Target, detail: str, locked_keys: list[str]) -> SweeperError:
    detail += "".join(f"; {path} could not be read or decrypted" for path in locked_keys)
    return SweeperError(
        f"{target.name} refused the login as {target.user} ({detail}); pass --identity, "
        f"load a key into ssh-agent, or set {PASSPHRASE_VARIABLE} or {PASSWORD_VARIABLE}"
    )
