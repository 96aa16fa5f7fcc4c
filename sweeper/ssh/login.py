"""Logs in with the agent, key files or a password, in OpenSSH's order."""

import base64
import contextlib
import getpass
import os
import socket
import sys
import threading
from collections.abc import Iterator
from pathlib import Path

import paramiko
from cryptography.exceptions import UnsupportedAlgorithm
from paramiko.agent import AgentSSH
from paramiko.pkey import UnknownKeyType

from ..base.errors import SweeperError
from .target import Target

PASSWORD_VARIABLE = "SWEEPER_SSH_PASSWORD"
PASSPHRASE_VARIABLE = "SWEEPER_SSH_PASSPHRASE"
UNREADABLE_KEY = (OSError, ValueError, paramiko.SSHException, UnknownKeyType, UnsupportedAlgorithm)


class Secrets:
    """Asks for each password and passphrase once, however many hosts connect at the same time."""

    def __init__(self) -> None:
        self._asking = threading.RLock()
        self._passwords: dict[str, str | None] = {}
        self._keys: dict[Path, paramiko.PKey | None] = {}

    def passwords(self, target: Target, is_jump: bool) -> Iterator[str]:
        """First the one that this user gave for another host, then this host's own. A jump host shares none."""
        group = f"jump {target.user}@{target.name}" if is_jump else target.user
        with self._asking:
            if group not in self._passwords:
                self._passwords[group] = _obtain(PASSWORD_VARIABLE, f"{target.user}@{target.name}'s password: ", target)
        shared = self._passwords[group]
        if shared is None:
            return
        yield shared
        with self._asking:
            own = f"{target.user}@{target.name}"
            if own not in self._passwords:
                self._passwords[own] = _obtain(None, f"Refused. {own}'s password: ", target)
        yield from filter(None, [self._passwords[own]])

    def key(self, path: Path, target: Target) -> paramiko.PKey | None:
        with self._asking:
            if path not in self._keys:
                self._keys[path] = None
                with contextlib.suppress(*UNREADABLE_KEY):
                    self._keys[path] = _load_key(path, target)
            return self._keys[path]


class Login:
    """An auth strategy, as paramiko's client understands one."""

    def __init__(self, target: Target, secrets: Secrets, is_jump: bool) -> None:
        self._target, self._secrets, self._is_jump = target, secrets, is_jump
        self._methods = ["publickey", "password", "keyboard-interactive"]
        self._tried: list[str] = []

    def authenticate(self, transport: paramiko.Transport) -> None:
        if self._target.use_keys:
            self._try_keys(transport)
        if self._target.use_password and not transport.is_authenticated() and transport.is_active():
            self._try_passwords(transport)
        if not transport.is_active() and len(self._tried) <= 1:  # Later, it may have had enough of wrong keys.
            raise EOFError("the connection was closed during the login")
        if not transport.is_authenticated():
            tried = ", ".join(dict.fromkeys(self._tried)) or "nothing: no key was found"
            raise SweeperError(
                f"{self._target.name} refused the login as {self._target.user} (tried {tried}); pass --identity, "
                f"load a key into ssh-agent, or set {PASSPHRASE_VARIABLE} or {PASSWORD_VARIABLE}"
            )

    def _try_keys(self, transport: paramiko.Transport) -> None:
        with contextlib.closing(_Agent(self._target.agent_socket)) as agent:
            for name, key in self._keys(agent):
                self._tried.append(name)
                try:
                    self._methods = transport.auth_publickey(self._target.user, key)
                    return
                except paramiko.BadAuthenticationType as error:
                    self._methods = list(error.allowed_types)
                    return
                except paramiko.SSHException:
                    if not transport.is_active():
                        return

    def _keys(self, agent: AgentSSH) -> Iterator[tuple[str, paramiko.PKey]]:
        files = [path for path in self._target.identity_files if path.is_file()]
        blobs = {path: _public_blob(path) for path in files}
        held: dict[bytes, paramiko.PKey] = {key.blob: key for key in agent.get_keys()}
        # Named keys go first: a server hangs up after a few refusals, and an agent may hold many.
        waiting = []
        for path in files:
            for blob in map(_public_blob, self._certificates(path)):
                if blob in held:
                    yield "the agent", held.pop(blob)
            if blobs[path] in held and not any(map(Path.is_file, self._certificates(path))):
                yield "the agent", held.pop(blobs[path])
            elif held and _is_encrypted(path):
                waiting.append(path)
            else:
                yield from self._file_keys(path)
        if not self._target.identities_only:
            yield from (("the agent", key) for key in held.values())
        for path in waiting:
            yield from self._file_keys(path)

    def _certificates(self, path: Path) -> list[Path]:
        return [*self._target.certificate_files, Path(f"{path}-cert.pub")]

    def _file_keys(self, path: Path) -> Iterator[tuple[str, paramiko.PKey]]:
        key = self._secrets.key(path, self._target)
        if key is None:
            self._tried.append(f"{path}, which could not be read or decrypted")
            return
        for certificate in self._certificates(path):
            with contextlib.suppress(*UNREADABLE_KEY):
                certified = object.__new__(type(key))  # A copy, since hosts share the key and log in at once.
                certified.__dict__.update(key.__dict__)
                certified.load_certificate(certificate.read_text())
                yield str(certificate), certified
        yield str(path), key

    def _try_passwords(self, transport: paramiko.Transport) -> None:
        if not {"password", "keyboard-interactive"} & set(self._methods):
            return
        for password in self._secrets.passwords(self._target, self._is_jump):
            self._tried.append("a password")
            with contextlib.suppress(paramiko.SSHException):
                transport.auth_password(self._target.user, password, fallback=True)
                return


class _Agent(AgentSSH):
    """paramiko's own agent class knows only SSH_AUTH_SOCK, not IdentityAgent."""

    def __init__(self, path: str | None) -> None:
        super().__init__()
        self._socket = socket.socket(socket.AF_UNIX)
        if path:
            with contextlib.suppress(OSError, paramiko.SSHException):
                self._socket.connect(path)
                self._connect(self._socket)  # type: ignore[attr-defined]

    def close(self) -> None:
        self._socket.close()


def _obtain(variable: str | None, prompt: str, target: Target) -> str | None:
    if variable and variable in os.environ:
        return os.environ[variable]
    if target.may_prompt and sys.stdin and sys.stdin.isatty():
        with contextlib.suppress(EOFError):
            return getpass.getpass(prompt)
    return None


def _load_key(path: Path, target: Target) -> paramiko.PKey | None:
    if _is_encrypted(path):
        passphrase = _obtain(PASSPHRASE_VARIABLE, f"Passphrase for {path}: ", target)
        # The stubs say str, but paramiko hands it to cryptography, which takes only bytes.
        key = paramiko.PKey.from_path(path, passphrase.encode()) if passphrase else None  # type: ignore[arg-type]
    else:
        key = paramiko.PKey.from_path(path)
    if key:
        key.public_blob = None  # from_path attaches a certificate; the plain key must be tried too.
    return key


def _is_encrypted(path: Path) -> bool:
    try:
        paramiko.PKey.from_path(path)
    except TypeError:
        return True
    except UNREADABLE_KEY as error:
        return "password" in str(error).lower()
    return False


def _public_blob(path: Path) -> bytes:
    with contextlib.suppress(OSError, ValueError, IndexError):
        return base64.b64decode((path if path.suffix == ".pub" else Path(f"{path}.pub")).read_text().split()[1])
    return b""
