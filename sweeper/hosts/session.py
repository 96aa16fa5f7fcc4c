"""A conversation with the agent on one host. remote/agent/server.py describes the messages."""

import contextlib
import functools
import json
import threading
import time
import zlib
from pathlib import Path
from typing import Any

from .. import remote
from ..base.errors import ConnectionLost, SweeperError
from ..ssh.connection import Dialer
from ..ssh.target import Target

FRAME = b"\x1esweeper "
HEARTBEAT_S = 3
# Less than the agent's own limit, so that sweeper never trusts an agent that has given up.
SILENCE_LIMIT_S = 35
CLOSE_PATIENCE_S = 30
# One line that every login shell leaves alone. The rest comes on stdin.
BOOTSTRAP = (
    'import sys,json;s=json.loads(getattr(sys.stdin,"buffer",sys.stdin).readline());exec(s["remote/boot.py"]);boot(s)'
)


class NoPython(SweeperError):
    pass


@functools.cache
def _sources() -> bytes:
    root = Path(remote.__file__).parent
    files = {f"remote/{path.relative_to(root)}": path.read_text(encoding="utf-8") for path in root.rglob("*.py")}
    return json.dumps(files).encode() + b"\n"


class Session:
    def __init__(self, dialer: Dialer, target: Target, python: str) -> None:
        self.name = target.name
        self.lost = False
        self._python = python
        self._greeted = False
        self._waiting_since: float | None = None
        self._buffer = bytearray()
        self._calling = threading.Lock()
        self._sending = threading.Lock()
        self._closed = threading.Event()
        self._stream = dialer.start(target, [python, "-I", "-S", "-X", "utf8", "-c", BOOTSTRAP], SILENCE_LIMIT_S)
        with contextlib.suppress(ConnectionLost):  # The first call says why.
            self._stream.send(_sources())
        threading.Thread(target=self._beat, daemon=True).start()

    @property
    def silent_s(self) -> float:
        """How long a call under way has heard nothing, not even a heartbeat."""
        since = self._waiting_since
        return 0 if since is None else time.monotonic() - since

    def call(self, request: str, /, payload: bytes = b"", **arguments: object) -> Any:
        return self._exchange(request, payload, arguments)[0]

    def fetch(self, folder: str, patterns: list[str]) -> dict[str, bytes]:
        sizes, packed = self._exchange("fetch", b"", {"folder": folder, "patterns": patterns})
        data, files, start = zlib.decompress(packed), {}, 0
        for name, size in sizes.items():
            if Path(name).is_absolute() or ".." in Path(name).parts:
                raise SweeperError(f"{self.name} sent a file from outside its directory: {name}")
            files[name] = data[start : start + size]
            start += size
        return files

    def close(self, wait: bool = True) -> None:
        """The end of its input tells the agent to clean up and go."""
        self._closed.set()
        deadline = time.monotonic() + CLOSE_PATIENCE_S
        if wait and not self.lost:
            self._stream.close_input()
            with self._calling:  # A call that an interrupt left under way reads first.
                while not self.lost and time.monotonic() < deadline and self._stream.receive(0.5) is not None:
                    pass
        self.lost = True
        self._stream.close()

    def _exchange(self, request: str, payload: bytes, arguments: dict[str, object]) -> tuple[Any, bytes]:
        header = json.dumps({"name": request, "arguments": arguments, "size": len(payload)})
        with self._calling:
            if self.lost:
                raise ConnectionLost(f"the connection to {self.name} was lost")
            try:
                with contextlib.suppress(ConnectionLost), self._sending:  # Reading says what happened.
                    self._stream.send(header.encode() + b"\n" + payload)
                self._waiting_since = time.monotonic()
                reply = self._read_header()
                data = self._take(reply["size"])
            except BaseException:
                self.lost = True  # Its reply may yet come, and must not be taken for the next one's.
                raise
            finally:
                self._waiting_since = None
        if "error" in reply:
            raise SweeperError(f"{self.name}: {reply['error']}")
        return reply["result"], data

    def _read_header(self) -> Any:
        while True:
            while b"\n" not in self._buffer:
                self._fill()
            _, frame, header = self._take(self._buffer.index(b"\n") + 1).partition(FRAME)
            self._greeted |= bool(frame)
            if header.strip():
                return json.loads(header)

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
            self._waiting_since = time.monotonic()
        elif data is None and not self._greeted and self._stream.exit_status() is not None:
            said = self._stream.stderr.decode(errors="replace").strip().splitlines() or ["no message"]
            reason = "it is too old" if said[-1].startswith("SyntaxError") else said[-1]
            raise NoPython(
                f"{self.name} could not run {self._python} ({reason}); install Python 3.9 or later there, "
                "or name one with --python"
            )
        elif data is None:
            raise ConnectionLost(f"the connection to {self.name} was lost")
        elif self.silent_s > SILENCE_LIMIT_S:
            raise ConnectionLost(f"{self.name} has not answered for {SILENCE_LIMIT_S} s")

    def _beat(self) -> None:
        with contextlib.suppress(ConnectionLost):
            while not self._closed.wait(HEARTBEAT_S):
                with self._sending:
                    self._stream.send(b"\n")
