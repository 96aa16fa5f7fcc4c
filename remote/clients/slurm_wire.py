"""The request that the build's own sbatch makes is recorded once, and can then be sent many times.

A message is its length, a header, a credential and a body. The request's body changes with every release, and is
never read here. The credential holds a hash of it, so only the very bytes that sbatch sent are accepted.
"""

from __future__ import annotations

import contextlib
import os
import re
import socket
import struct
import tempfile
from concurrent.futures import ThreadPoolExecutor

from . import spawn
from .base import CallFailed, Recorder, Request
from .munge import Credentials

LENGTH = struct.Struct("!I")
HEADER = struct.Struct("!4xHI")  # The message's type and its body's length follow the version and the flags.
SUBMIT, SUBMITTED, REFUSALS = 4003, 4004, (8001, 8002)
MUNGE_CREDENTIAL = re.compile(rb"\0\0\0\x65(....)(MUNGE:[\w+/=]+:)\0\Z", re.DOTALL)  # 0x65 is the plugin's number.
# In a reply the job's id comes just before this step number. From 25.11 a longer id of 8 bytes precedes both.
BATCH_STEP, ID_OFFSETS = b"\xff\xff\xff\xfb", (8, 0)
TIME_OPTION = re.compile(r"--be|--dea|-[Osv]*b")
LONGEST_MESSAGE = 1 << 26


class SlurmRecorder(Recorder):
    def __init__(self, config: str, sbatch: list[str], timeout_s: float) -> None:
        """The config is what `scontrol show config` printed."""
        if re.search(r"^SlurmctldParameters *=.*rl_enable", config, re.MULTILINE | re.IGNORECASE):
            raise CallFailed("the controller limits each user's rate of calls, which only sbatch waits for")
        host = _found(r"SlurmctldHost\[0\] *= \S+\((\S+)\)", config)
        self.address = host, int(_found(r"SlurmctldPort *= (\d+)", config))
        self._munge_socket, self._timeout_s = _found(r"AuthInfo *= socket=([^,\s]+)", config), timeout_s
        # A wrapper that chose its own config would submit a real job, so a harmless call is overheard first.
        self._overhear([*sbatch, "--test-only", "--wrap=true"])

    def record(self, command: list[str]) -> Request:
        if any(map(TIME_OPTION.match, command)):
            raise CallFailed("sbatch must work out each job's --begin or --deadline")
        return SlurmRequest(self._overhear(command), self._munge_socket, command, self._timeout_s)

    def _overhear(self, command: list[str]) -> bytes:
        """The command takes a listener of ours for the controller, and gets no answer."""
        real = os.environ["SLURM_CONF"]
        family, loopback = (socket.AF_INET6, "::1") if ":" in self.address[0] else (socket.AF_INET, "127.0.0.1")
        with contextlib.ExitStack() as stack:
            listener = stack.enter_context(socket.create_server((loopback, 0), family=family))
            # Slurm looks for its other files beside the config.
            config = stack.enter_context(tempfile.NamedTemporaryFile("w", dir=os.path.dirname(real), suffix=".conf"))
            config.write(f"Include {real}\nSlurmctldAddr={loopback}\nSlurmctldPort={listener.getsockname()[1]}\n")
            config.flush()
            heard = stack.enter_context(ThreadPoolExecutor(1)).submit(self._messages, listener)
            try:
                output = spawn.call(command, self._timeout_s, env={b"SLURM_CONF": os.fsencode(config.name)})
            except CallFailed as error:
                output = str(error)
            finally:
                listener.shutdown(socket.SHUT_RDWR)
        if not heard.result():
            raise CallFailed(f"sbatch's request could not be recorded: {' '.join(output.split()) or 'no output'}")
        return heard.result()[0]

    def _messages(self, listener: socket.socket) -> list[bytes]:
        """Listening ends when the listener is shut down. What is no message, such as TLS, is given as empty."""
        messages = []
        with contextlib.suppress(OSError):
            while True:
                with listener.accept()[0] as connection, connection.makefile("rb") as stream:
                    connection.settimeout(self._timeout_s)
                    length = int.from_bytes(stream.read(LENGTH.size), "big")
                    messages.append(stream.read(length) if length <= LONGEST_MESSAGE else b"")
        return messages


class SlurmRequest(Request):
    def __init__(self, message: bytes, munge_socket: str, command: list[str], timeout_s: float) -> None:
        kind, front, self._body = _parts(message)
        if kind != SUBMIT:
            raise CallFailed(f"sbatch began with a message of type {kind}, which is not a submit")
        found = MUNGE_CREDENTIAL.search(front)
        if not found or found[1] != LENGTH.pack(len(found[2]) + 1):
            raise CallFailed("sbatch's request has no munge credential")
        self._header, self._credentials = front[: found.start(1)], Credentials(munge_socket, found[2])
        self._command, self._timeout_s = command, timeout_s
        self._refusals: dict[bytes, str] = {}

    def message(self) -> bytes:
        credential = self._credentials.fresh() + b"\0"
        message = b"".join((self._header, LENGTH.pack(len(credential)), credential, self._body))
        return LENGTH.pack(len(message)) + message

    def job_id(self, reply: bytes) -> str | None:
        if len(reply) < LENGTH.size or len(reply) < LENGTH.size + LENGTH.unpack_from(reply)[0]:
            return None
        kind, _, body = _parts(reply[LENGTH.size :])
        if kind == SUBMITTED:
            for at in ID_OFFSETS:
                if body[at + 4 : at + 8] == BATCH_STEP:
                    return str(LENGTH.unpack_from(body, at)[0])
        if kind in REFUSALS:
            raise CallFailed(self._refusal(body[:4]))
        raise CallFailed(f"slurmctld's reply of type {kind} names no job")

    def _refusal(self, code: bytes) -> str:
        """Only Slurm has the words for its error numbers, so sbatch is asked once what it makes of the same job."""
        if code not in self._refusals:
            self._refusals[code] = f"slurmctld refused the job with error {int.from_bytes(code, 'big')}"
            try:
                spawn.call([self._command[0], "--test-only", *self._command[1:]], self._timeout_s)
            except CallFailed as error:
                self._refusals[code] += f"; {error}"
        return self._refusals[code]


def _found(pattern: str, config: str) -> str:
    if found := re.search(f"^{pattern}", config, re.MULTILINE):
        return found[1]
    raise CallFailed("scontrol does not show where the controller and munged listen")


def _parts(message: bytes) -> tuple[int, bytes, bytes]:
    """The parts are the type, all that precedes the body, and the body."""
    if len(message) >= HEADER.size:
        kind, body_length = HEADER.unpack_from(message)
        if (body_at := len(message) - body_length) >= HEADER.size:
            return kind, message[:body_at], message[body_at:]
    raise CallFailed("Slurm's messages are encrypted, or of an unknown form")
