"""Verifies host keys. fabric does not, and paramiko's loader raises at a @cert-authority line."""

import base64
import contextlib
import hmac
import os
import re
import subprocess
import threading
import time
from pathlib import Path
from typing import NamedTuple

import paramiko
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization

from ..base.errors import SweeperError
from .target import Target

CERTIFICATE_SUFFIX = "-cert-v01@openssh.com"

_appending = threading.Lock()


class Entry(NamedTuple):
    marker: str
    key_type: str
    key: str
    place: str


class KnownHosts(paramiko.MissingHostKeyPolicy):
    """The client is given no known keys, so that every host key comes here."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._entries = [entry for path in target.known_hosts for entry in _matching(path, target.known_as.lower())]
        self._pinned = self._marked("")
        if not self._pinned and not target.host_key_alias and target.port != 22:
            # As OpenSSH does: what is known without the port can vouch for a key, but cannot call it changed.
            self._entries += [
                entry for path in target.known_hosts for entry in _matching(path, target.hostname.lower())
            ]

    def by_preference(self, algorithms: tuple[str, ...]) -> tuple[str, ...]:
        """A host has several keys; ask for one that can be checked."""
        known_types = {entry.key_type for entry in self._marked("")}
        plain = [name for name in algorithms if not name.endswith(CERTIFICATE_SUFFIX)]
        plain.sort(key=lambda name: re.sub(r"rsa-sha2-\d+", "ssh-rsa", name) not in known_types)
        certificates = [name + CERTIFICATE_SUFFIX for name in plain if self._marked("@cert-authority")]
        return (*certificates, *plain)

    def missing_host_key(self, client: paramiko.SSHClient, hostname: str, key: paramiko.PKey) -> None:
        target, offered = self._target, key.get_base64()
        described = f"the host key of {target.name} ({key.get_name()} {key.fingerprint})"
        if any(entry.key == offered for entry in self._marked("@revoked")) or self._is_on_a_revocation_list(key):
            raise SweeperError(f"{described} is revoked")
        if any(entry.key == offered for entry in self._marked("")) or self._is_certified(key):
            return
        if self._pinned:
            raise SweeperError(
                f"{described} has changed: it is not the one at {self._pinned[0].place}. "
                "If the host was reinstalled, remove that line"
            )
        if not target.accept_new:
            raise SweeperError(f"{described} is not known; check it, then pass --accept-new-host-keys")
        self._remember(key)

    def _marked(self, marker: str) -> list[Entry]:
        return [entry for entry in self._entries if entry.marker == marker]

    def _is_on_a_revocation_list(self, key: paramiko.PKey) -> bool:
        """A list is plain keys or a KRL, which only ssh-keygen reads."""
        blob = key.public_blob
        line = (
            f"{blob.key_type} {base64.b64encode(blob.key_blob).decode()}"
            if blob
            else f"{key.get_name()} {key.get_base64()}"
        )
        for path in self._target.revoked_keys:
            content = path.read_bytes()
            if not content.startswith(b"SSHKRL"):
                return key.get_base64().encode() in content
            query = ["ssh-keygen", "-Q", "-f", str(path), "/dev/stdin"]
            return subprocess.run(query, input=line.encode() + b"\n", capture_output=True).returncode != 0
        return False

    def _is_certified(self, key: paramiko.PKey) -> bool:
        if key.public_blob is None:
            return False
        try:
            certificate = serialization.load_ssh_public_identity(
                str(key.public_blob.key_type).encode() + b" " + base64.b64encode(key.public_blob.key_blob)
            )
            if not isinstance(certificate, serialization.SSHCertificate):
                return False
            certificate.verify_cert_signature()
        except (ValueError, InvalidSignature, UnsupportedAlgorithm):
            return False
        signer = certificate.signature_key().public_bytes(
            serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH
        )
        trusted = {entry.key for entry in self._marked("@cert-authority")} - {
            entry.key for entry in self._marked("@revoked")
        }
        name = (self._target.host_key_alias or self._target.hostname).lower()
        principals = [principal.decode(errors="replace") for principal in certificate.valid_principals]
        return (
            signer.split()[1].decode() in trusted
            and certificate.type == serialization.SSHCertificateType.HOST
            and certificate.valid_after <= time.time() < certificate.valid_before
            and not certificate.critical_options
            and (not principals or any(_is_like(principal, name) for principal in principals))
        )

    def _remember(self, key: paramiko.PKey) -> None:
        path, name = self._target.known_hosts[0], self._target.known_as.lower()
        if self._target.hash_known_hosts:
            name = _hashed(name, os.urandom(20))
        try:
            with _appending:
                path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                unfinished = path.is_file() and path.read_bytes()[-1:] not in (b"", b"\n")
                with path.open("a") as file:
                    file.write("\n" * unfinished + f"{name} {key.get_name()} {key.get_base64()}\n")
        except OSError as error:
            raise SweeperError(f"cannot add {self._target.name} to {path}: {error.strerror}") from error


def _matching(path: Path, name: str) -> list[Entry]:
    entries = []
    with contextlib.suppress(OSError):
        for number, line in enumerate(path.read_text(errors="replace").splitlines(), 1):
            fields = line.split()
            marker = fields.pop(0) if line.lstrip().startswith("@") else ""
            if len(fields) >= 3 and not fields[0].startswith("#") and _names(fields[0], name):
                entries.append(Entry(marker, fields[1], fields[2], f"{path}:{number}"))
    return entries


def _names(field: str, name: str) -> bool:
    if field.startswith("|1|"):
        try:
            return field == _hashed(name, base64.b64decode(field.split("|")[2]))
        except ValueError:
            return False
    matched = [pattern for pattern in field.split(",") if _is_like(pattern.lstrip("!"), name)]
    return bool(matched) and not any(pattern.startswith("!") for pattern in matched)


def _is_like(pattern: str, name: str) -> bool:
    """Not fnmatch: the brackets of [host]:port are plain text."""
    if "*" not in pattern and "?" not in pattern:
        return pattern.lower() == name
    return bool(re.fullmatch(re.escape(pattern.lower()).replace(r"\*", ".*").replace(r"\?", "."), name))


def _hashed(name: str, salt: bytes) -> str:
    digest = hmac.digest(salt, name.encode(), "sha1")
    return f"|1|{base64.b64encode(salt).decode()}|{base64.b64encode(digest).decode()}"
