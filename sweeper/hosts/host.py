import re
import threading
import time
import zlib
from pathlib import PurePosixPath

from ..base import Say, interrupts
from ..base.errors import SweeperError
from ..builds.contents import Build
from ..remote import protocol
from ..ssh.connection import Dialer
from ..ssh.target import Target
from .session import Session

UPLOAD_CHUNK_BYTES = 4 << 20
CLOCK_READINGS = 5
# A path this short leaves room for a cluster's own names within the 107 bytes of a socket's address.
SHORT_PATH = re.compile(r"[A-Za-z0-9_./-]{1,70}")

_packing = threading.Lock()


class Host:
    def __init__(self, index: int, target: Target, dialer: Dialer, python: str, say: Say) -> None:
        self.index = index
        self.name = target.name
        self.target = target
        self.session = Session(dialer, target, python, say)
        self.agent = self.session.agent
        try:
            self.machine = self.agent.describe()
        except BaseException:
            self.session.close(wait=False)
            raise
        self.address = "127.0.0.1"
        self.directory = self.short_path = ""
        self.network_entry: str | None = None  # This command enters the host's private network, if it has one.
        self.uploaded_mb = 0.0

    def open(self, root: str | None, is_private: bool) -> bool:
        """Makes the fleet's directory once, and a private network if asked. Returns whether programs can run there."""
        self.directory, alias, executable = self.agent.open(root)
        self.short_path = self.directory if SHORT_PATH.fullmatch(self.directory) else alias
        if is_private:
            if ":" in self.directory:
                raise SweeperError(f"{self.name}: {self.directory} has a colon in it, so it cannot be on a PATH")
            self.network_entry = self.agent.isolate()
            self.short_path = self.directory  # The alias cannot be followed from a user namespace.
        return executable

    def module_argv(self, module: str, *arguments: str) -> list[str]:
        """Returns the command that runs a module of `remote`, which lies in the fleet's directory."""
        return [self.machine.python, "-S", "-X", "utf8", "-m", module, *arguments]

    def fetch(self, folder: str, patterns: list[str], whole: bool = False) -> dict[str, bytes]:
        """A log that is only to be kept or shown may lose its beginning. One that is parsed must be `whole`."""
        files = self.agent.fetch(folder, patterns, whole)
        for path in map(PurePosixPath, files):
            if path.is_absolute() or ".." in path.parts:
                raise SweeperError(f"{self.name} sent a file from outside its directory: {path}")
        return {name: zlib.decompress(data) for name, data in files.items()}

    def run_alone(self, argv: list[str], env: dict[str, str], timeout_s: float) -> tuple[int | None, str]:
        """Runs a command that belongs to no cluster, and ends whatever it leaves running."""
        try:
            return self.agent.run("alone", argv, env, timeout_s)
        finally:
            self.agent.end_cluster("alone")

    def has(self, build: Build) -> bool:
        return self.agent.find_build(build.sha256)[1]

    def _find_or_upload(self, build: Build) -> str:
        path, is_cached = self.agent.find_build(build.sha256)
        if not is_cached:
            with _packing:
                archive, archive_sha256 = build.archive
            with archive.open("rb") as file:
                while chunk := file.read(UPLOAD_CHUNK_BYTES):
                    interrupts.check()
                    self.agent.append_upload(chunk, at=file.tell() - len(chunk))
            self.agent.install_upload(archive_sha256, path)
            self.uploaded_mb += build.size_mb
        return path

    def install(self, build: Build, folder: str) -> dict[str, str]:
        """Links the build into a folder of the fleet's directory. Returns the environment that runs it."""
        place = f"{self.short_path}/{folder}"
        links = {f"{place}/{name}": target for name, target in build.links().items()}
        self.agent.write({}, [], links | {f"{place}/build": self._find_or_upload(build)})
        env = self.machine.base_environment() | {"PATH": f"{place}/bin:{protocol.SYSTEM_PATH}"}
        if libraries := build.library_path(place):
            env["LD_LIBRARY_PATH"] = libraries
        return env

    def clock_offset(self) -> float:
        """Returns the host's clock minus ours, from the quickest of a few round trips."""
        readings = []
        for _ in range(CLOCK_READINGS):
            sent = time.time()
            theirs = self.agent.clock()
            received = time.time()
            readings.append((received - sent, theirs - (sent + received) / 2))
        return min(readings)[1]
