import contextlib
import os
import queue
import resource
import signal
import sys
import threading
import time
import traceback
from typing import Any

from .. import protocol
from . import Refused
from .requests import Agent

HEARTBEAT_S = 1
# The limit lets TCP recover from a 20 s outage, and still leaves the host clean within a minute.
SILENCE_LIMIT_S = 45


class Server:
    def __init__(self, sources: dict[str, str]) -> None:
        self._agent = Agent(sources, self.end, lambda text: self._send(protocol.encode({"notice": text})))
        self._requests: queue.SimpleQueue[dict[str, Any]] = queue.SimpleQueue()
        self._last_heard = time.monotonic()
        self._hung_up = threading.Event()
        self._writing = threading.Lock()
        self._serving = threading.Lock()
        self._ending = threading.Lock()

    def run(self) -> None:
        for task in (self._listen, self._answer, self._beat):
            threading.Thread(target=task, daemon=True).start()
        while not self._hung_up.wait(1) and time.monotonic() - self._last_heard < SILENCE_LIMIT_S:
            pass
        time.sleep(max(0, self._agent.kept_until - time.monotonic()))
        self.end()

    def end(self) -> None:
        if not self._ending.acquire(blocking=False):
            threading.Event().wait()  # Another thread is cleaning up, and will end the process.
        try:
            self._agent.announce_end()
            self._serving.acquire(timeout=5)  # A request under way may yet start a process.
            self._agent.close()
        finally:
            os._exit(0)

    def _listen(self) -> None:
        with contextlib.suppress(OSError, ValueError):
            for line in sys.stdin.buffer:
                self._last_heard = time.monotonic()
                if line == protocol.STOP_HOOKS:
                    self._agent.runner.hooks_are_stopped.set()
                elif line.strip():
                    self._requests.put(protocol.decode(line, self._read_payload))
        self._hung_up.set()

    def _read_payload(self, size: int) -> bytes:
        data = bytearray()
        while len(data) < size:
            chunk = sys.stdin.buffer.read(min(1 << 16, size - len(data)))
            if not chunk:
                raise OSError("the connection ended inside a message")
            data += chunk
            self._last_heard = time.monotonic()
        return bytes(data)

    def _answer(self) -> None:
        while True:
            request = self._requests.get()
            with self._serving:
                reply = self._serve(request)
            self._send(protocol.encode(reply))

    def _serve(self, request: dict[str, Any]) -> dict[str, Any]:
        try:
            return {"result": getattr(self._agent, request["name"])(*request["positional"], **request["named"])}
        except (Refused, OSError) as error:
            return {"error": str(error)}
        except Exception:
            return {"error": traceback.format_exc()}

    def _beat(self) -> None:
        while True:
            self._send(b"\n")
            time.sleep(HEARTBEAT_S)

    def _send(self, message: bytes) -> None:
        with self._writing, contextlib.suppress(OSError):
            sys.stdout.buffer.write(protocol.FRAME + message)
            sys.stdout.buffer.flush()


def serve(sources: dict[str, str]) -> None:
    os.umask(0o077)
    os.chdir("/")
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    # Slurm closes every possible descriptor at each job start, so a huge limit would slow it down.
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 65536), most_files))
    server = Server(sources)
    signal.signal(signal.SIGHUP, lambda *_: None)
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: threading.Thread(target=server.end).start())
    server.run()
