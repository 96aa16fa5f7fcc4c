"""A session is a conversation with the agent on one host. remote/protocol.py describes the messages."""

import binascii
import contextlib
import functools
import json
import threading
import time
import zlib
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, cast, get_type_hints

from pydantic import TypeAdapter, ValidationError

from .. import remote
from ..base import Say, interrupts
from ..base.errors import ConnectionLost, SweeperError
from ..remote import protocol
from ..ssh.connection import Dialer
from ..ssh.target import Target

if TYPE_CHECKING:  # A type checker knows the package only by its folder's name.
    from remote.agent.requests import Agent
else:
    from ..remote.agent.requests import Agent

HEARTBEAT_S = 3
# This limit is less than the agent's own, so that sweeper never trusts an agent that has given up.
SILENCE_LIMIT_S = 35
CLOSE_PATIENCE_S = 30
# The agent sends a heartbeat every second, whatever it is doing.
NOTABLE_SILENCE_S = 5
# Every login shell leaves this one line alone. The rest of the agent comes on stdin.
BOOTSTRAP = (
    'import sys,json,zlib,binascii;s=binascii.a2b_base64(getattr(sys.stdin,"buffer",sys.stdin).readline());'
    's=json.loads(zlib.decompress(s));exec(s["remote/boot.py"]);boot(s)'
)

_packing = threading.Lock()  # Hosts connect side by side.


class NoPython(SweeperError):
    pass


def _sources() -> dict[str, str]:
    root = Path(remote.__file__).parent
    return {f"remote/{path.relative_to(root)}": path.read_text(encoding="utf-8") for path in root.rglob("*.py")}


def _packed(sources: dict[str, str]) -> bytes:
    """Returns the sources as one line. A new connection is slow at first, so the line is compressed."""
    return binascii.b2a_base64(zlib.compress(json.dumps(sources).encode()))


@functools.cache
def _packed_agent() -> bytes:
    return _packed(_sources())


@functools.cache
def _reply_type(request: str) -> TypeAdapter[Any]:
    return TypeAdapter(get_type_hints(getattr(Agent, request))["return"])


class Session:
    def __init__(self, dialer: Dialer, target: Target, python: str, say: Say) -> None:
        self.name = target.name
        self.lost = False
        calls = {name: functools.partial(self.exchange, name) for name in vars(Agent) if not name.startswith("_")}
        self.agent = cast(Agent, SimpleNamespace(**calls))  # This stub sends each call of a method to the host.
        self._python, self._say = python, say
        self._greeted = self._has_said_silence = False
        self._waiting_since: float | None = None
        self._buffer = bytearray()
        self._calling = threading.Lock()
        self._sending = threading.Lock()
        self._closed = threading.Event()
        self._stream = dialer.start(target, [python, "-I", "-S", "-X", "utf8", "-c", BOOTSTRAP], SILENCE_LIMIT_S)
        with _packing:
            agent = _packed_agent()
        with contextlib.suppress(ConnectionLost):  # The first call says why.
            self._stream.send(agent)
        threading.Thread(target=self._send_heartbeats, daemon=True).start()

    @property
    def silent_s(self) -> float:
        """Returns how long a call under way has heard nothing, not even a heartbeat."""
        since = self._waiting_since
        return 0 if since is None else time.monotonic() - since

    def close(self, wait: bool = True) -> None:
        """Ends the agent's input, which tells it to clean up and go."""
        self._closed.set()
        if wait and not self.lost:
            self._stream.close_input()
            if self._calling.acquire(timeout=NOTABLE_SILENCE_S):  # A call that an interrupt left under way reads first.
                self._await_end()
                self._calling.release()
        self.lost = True
        self._stream.close()

    def stop_hooks(self) -> None:
        """The agent hears this even in the middle of a request."""
        with contextlib.suppress(ConnectionLost), self._sending:
            self._stream.send(protocol.STOP_HOOKS)

    def exchange(self, name: str, /, *positional: object, **named: object) -> object:
        request = protocol.encode({"name": name, "positional": positional, "named": named})
        with self._calling:
            if self.lost:
                raise ConnectionLost(f"the connection to {self.name} was lost")
            try:
                with contextlib.suppress(ConnectionLost), self._sending:  # Reading says what happened.
                    self._stream.send(request)
                self._waiting_since = time.monotonic()
                while "notice" in (reply := protocol.decode(self._read_header(), self._take)):
                    self._say(f"{self.name}: {reply['notice']}")
            except BaseException:
                self.lost = True  # The reply may yet come, and must not be taken for that of the next request.
                raise
            finally:
                self._waiting_since = None
        if "error" in reply:
            raise SweeperError(f"{self.name}: {reply['error']}")
        try:
            return _reply_type(name).validate_python(reply["result"])
        except ValidationError as error:
            raise SweeperError(f"{self.name} gave a malformed answer to {name}") from error

    def _await_end(self) -> None:
        began = heard = time.monotonic()
        while not self.lost and (data := self._stream.receive(0.5)) is not None:
            now = time.monotonic()
            heard = now if data else heard
            if now - heard > NOTABLE_SILENCE_S or now - began > CLOSE_PATIENCE_S or interrupts.is_requested():
                self._say(f"{self.name} has not confirmed its clean-up, and will finish it by itself")
                return

    def _read_header(self) -> bytes:
        while True:
            while b"\n" not in self._buffer:
                self._fill()
            _, frame, header = self._take(self._buffer.index(b"\n") + 1).partition(protocol.FRAME)
            self._greeted |= bool(frame)
            if header.strip():
                return header

    def _take(self, size: int) -> bytes:
        while len(self._buffer) < size:
            self._fill()
        taken = bytes(self._buffer[:size])
        del self._buffer[:size]
        return taken

    def _fill(self) -> None:
        data = self._stream.receive(1)
        if data:
            self._buffer += data
            self._waiting_since, self._has_said_silence = time.monotonic(), False
        elif data is None and not self._greeted and self._stream.exit_status() is not None:
            said = self._stream.stderr.decode(errors="replace").strip().splitlines() or ["no message"]
            reason = "it is too old" if said[-1].startswith("SyntaxError") else said[-1]
            raise NoPython(
                f"{self.name} could not run {self._python} ({reason}); install Python 3.9 or later there, "
                "or name one with --python"
            )
        elif data is None:
            raise ConnectionLost(f"the connection to {self.name} was lost")
        elif self.silent_s > (limit_s := NOTABLE_SILENCE_S if interrupts.is_requested() else SILENCE_LIMIT_S):
            raise ConnectionLost(f"{self.name} has not answered for {limit_s} s")
        elif self.silent_s > NOTABLE_SILENCE_S and not self._has_said_silence:
            self._has_said_silence = True
            self._say(f"{self.name} is silent; giving it up to {SILENCE_LIMIT_S} s")

    def _send_heartbeats(self) -> None:
        with contextlib.suppress(ConnectionLost):
            while not self._closed.wait(HEARTBEAT_S):
                with self._sending:
                    self._stream.send(b"\n")
