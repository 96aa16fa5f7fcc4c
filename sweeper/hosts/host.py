"""One host of a sweep: its agent, its directory and its cached builds."""

import re
import threading
import time
from typing import Any

from ..base import interrupts
from ..builds.contents import Build
from ..schedulers.base import SYSTEM_PATH, Machine
from ..ssh.connection import Dialer
from ..ssh.target import Target
from .session import Session

UPLOAD_CHUNK_BYTES = 4 << 20
CLOCK_READINGS = 5
# Room for a cluster's own names within the 107 bytes of a socket's address.
SHORT_PATH = re.compile(r"[A-Za-z0-9_./-]{1,70}")

_packing = threading.Lock()


class Host:
    def __init__(self, index: int, target: Target, dialer: Dialer, python: str) -> None:
        self.index = index
        self.name = target.name
        self.target = target
        self.session = Session(dialer, target, python)
        try:
            self.machine = Machine(**self.session.call("describe"))
        except BaseException:
            self.session.close(wait=False)
            raise
        self.address = "127.0.0.1"
        self.directory = self.short_path = ""
        self.uploaded_mb = 0.0

    def open(self, root: str | None) -> dict[str, Any]:
        """Makes the sweep's directory, and describes its disk."""
        opened: dict[str, Any] = self.session.call("open", root=root)
        self.directory = opened["directory"]
        self.short_path = self.directory if SHORT_PATH.fullmatch(self.directory) else opened["alias"]
        return opened

    def has(self, build: Build) -> bool:
        return bool(self.session.call("find_build", digest=build.sha256)["cached"])

    def provide(self, build: Build) -> str:
        """Where the build is on the host, uploading it only if it is not there."""
        found = self.session.call("find_build", digest=build.sha256)
        if not found["cached"]:
            with _packing:
                archive, archive_sha256 = build.archive
            with archive.open("rb") as file:
                while chunk := file.read(UPLOAD_CHUNK_BYTES):
                    interrupts.check()
                    self.session.call("append_upload", chunk, at=file.tell() - len(chunk))
            self.session.call("install_upload", archive_sha256=archive_sha256, path=found["path"])
            self.uploaded_mb += build.size_mb
        return str(found["path"])

    def link(self, build: Build, folder: str) -> tuple[dict[str, str], dict[str, str]]:
        """The links that put the build in a folder of the sweep's directory, and the environment that runs it."""
        place = f"{self.short_path}/{folder}"
        links = {f"{place}/bin/{name}": f"../build/{path}" for name, path in build.layout.programs.items()}
        links[f"{place}/build"] = self.provide(build)
        env = self.machine.base_environment() | {"PATH": f"{place}/bin:{SYSTEM_PATH}"}
        if build.layout.library_folders:
            env["LD_LIBRARY_PATH"] = ":".join(f"{place}/build/{each}" for each in build.layout.library_folders)
        return links, env

    def clock_offset(self) -> float:
        """Its clock minus ours, from the quickest of a few round trips."""
        readings = []
        for _ in range(CLOCK_READINGS):
            sent = time.time()
            theirs = self.session.call("clock")
            received = time.time()
            readings.append((received - sent, theirs - (sent + received) / 2))
        return float(min(readings)[1])
