"""A lease lets one sweep at a time use a host.

The lease is a listening socket in Linux's abstract namespace. Every user of the host sees the same
one, it needs no file, and the kernel frees it the moment its holder dies.
"""

from __future__ import annotations

import contextlib
import errno
import json
import os
import socket
import struct
import threading
import time
from collections.abc import Callable
from typing import Any

NOTICING_S = 1.5
ENDING_PATIENCE_S = 30
ADDRESS = "\0sweeper-lease"
RELEASE = b"release"
SILENT = "a process that does not answer"


class Lease:
    def __init__(self, on_release: Callable[[], None]) -> None:
        self.holder: dict[str, Any] = {}
        self._on_release = on_release

    def take(self, holder: dict[str, Any]) -> dict[str, Any] | None:
        """The result is None once the lease is ours, and otherwise its holder."""
        listener = socket.socket(socket.AF_UNIX)
        try:
            listener.bind(ADDRESS)
        except OSError as error:
            listener.close()
            if error.errno != errno.EADDRINUSE:
                raise
            return current_holder() or {"who": "a sweep that is just ending"}
        listener.listen()
        self.holder = holder
        threading.Thread(target=self._answer, args=(listener,), daemon=True).start()
        return None

    def _answer(self, listener: socket.socket) -> None:
        while True:
            with contextlib.suppress(OSError), listener.accept()[0] as peer:
                peer.settimeout(1)
                peer.sendall(json.dumps(self.holder).encode() + b"\n")
                _, uid, _ = struct.unpack("3i", peer.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
                if peer.recv(len(RELEASE)) == RELEASE and uid == os.getuid():
                    self._on_release()


def lasting_holder() -> dict[str, Any] | None:
    """A holder is given time to notice that its sweep has gone, and then to clean up."""
    began = time.monotonic()
    while (holder := current_holder()) and holder.get("who") != SILENT:
        if time.monotonic() - began > (ENDING_PATIENCE_S if holder.get("is_ending") else NOTICING_S):
            break
        time.sleep(0.1)
    return holder


def current_holder(release: bool = False) -> dict[str, Any] | None:
    """With `release`, the holder is also asked to clean up, and the call waits until it has."""
    with socket.socket(socket.AF_UNIX) as peer:
        peer.settimeout(3)
        try:
            peer.connect(ADDRESS)
            holder = dict(json.loads(peer.makefile("rb").readline(4096)))
        except ConnectionError:
            return None
        except (OSError, ValueError, TypeError):
            return {"who": SILENT}
        if release:
            peer.settimeout(ENDING_PATIENCE_S)
            with contextlib.suppress(OSError):
                peer.sendall(RELEASE)
                peer.recv(1)
        return holder
