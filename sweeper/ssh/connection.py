import contextlib
import threading
import time

from .openssh import OpensshStream
from .paramiko_client import ParamikoStream
from .quoting import command_line
from .secrets import Secrets
from .stream import Dropped, NeedsOpenssh, Stream, unreachable
from .target import Target

HANDSHAKE_ATTEMPTS = 4
LOGINS_THROUGH_JUMPS = 8  # No more log in at once, since by default sshd starts to drop connections at ten.


class Dialer:
    def __init__(self, quiet_proxies: bool) -> None:
        self._quiet, self._secrets = quiet_proxies, Secrets()
        self._jumping = threading.Semaphore(LOGINS_THROUGH_JUMPS)
        self._streams: list[Stream] = []
        self._closed = False

    def start(self, target: Target, argv: list[str], stall_limit_s: float, attempt: int = 1) -> Stream:
        client = OpensshStream if target.client == "openssh" else ParamikoStream
        stream, began = client(target, self._secrets, self._quiet), time.monotonic()
        self._streams.append(stream)
        try:
            with contextlib.ExitStack() as undo, self._jumping if target.jump else contextlib.nullcontext():
                if self._closed:
                    raise unreachable(target, "sweeper is stopping")
                undo.callback(stream.close)
                stream.open(command_line(argv), stall_limit_s)
                undo.pop_all()
                return stream
        except NeedsOpenssh as reason:
            target.client, target.why_openssh = "openssh", str(reason)
        except Dropped:
            if attempt >= HANDSHAKE_ATTEMPTS or time.monotonic() - began > target.timeout_s / 2:
                raise
            time.sleep(0.5)
        return self.start(target, argv, stall_limit_s, attempt + 1)

    def close(self) -> None:
        """Ends every stream, even one that is logging in or waiting for its turn to."""
        self._closed = True
        for stream in self._streams:
            stream.close()
