"""Runs the long steps of a build: within one time limit, into one log, and never for longer than sweeper lives."""

import subprocess
import sys
import time
from collections.abc import Mapping
from pathlib import Path

from ... import remote
from ...base.errors import SweeperError
from ...report.numbers import duration

LOG_LINES = 5
SUPERVISOR = "import sys; sys.path.append(sys.argv[1]); from remote.guard import supervise; supervise(*sys.argv[2:])"


class BuildSteps:
    def __init__(self, sha: str, log: Path, limit_s: float) -> None:
        self._sha, self._log, self._limit_s = sha, log, limit_s
        self._deadline = time.monotonic() + limit_s
        log.write_text("")

    def run(self, title: str, argv: list[str], folder: Path, env: Mapping[str, str]) -> None:
        """A step fails unless it exits 0 in time. Whatever it leaves running ends with it."""
        supervised = [sys.executable, "-I", "-S", "-B", "-c", SUPERVISOR, str(Path(remote.__file__).parents[1]), *argv]
        with (
            self._log.open("ab") as log,
            subprocess.Popen(
                supervised, cwd=folder, env=env, stdin=subprocess.PIPE, stdout=log, stderr=log, start_new_session=True
            ) as process,
        ):
            try:
                status = process.wait(self._deadline - time.monotonic())
            except subprocess.TimeoutExpired:
                raise self.failure(f"{title} ran past the --build-timeout of {duration(self._limit_s)}") from None
        if status:
            raise self.failure(f"{title} exited with {status}")

    def failure(self, problem: str) -> SweeperError:
        message = f"{problem} at {self._sha[:12]}"
        ending = " / ".join(self._log.read_text(errors="replace").strip().splitlines()[-LOG_LINES:])[-400:]
        return SweeperError(f"{message}: {ending}" if ending else message)
