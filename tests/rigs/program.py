"""Runs `sweeper` as a user would, and looks for what it left behind."""

import contextlib
import json
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

from sweeper.remote import procfs

ROOT = Path(__file__).parents[2]
FIXTURES = ROOT / "tests/fixtures"
TOOLS = ROOT / ".tools"
PATIENCE_S = 240


def wait_until(condition, patience_s=60):
    deadline = time.monotonic() + patience_s
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still waiting after {patience_s} s"
        time.sleep(0.05)
    return value


class Sweeper:
    """One running command. Its results go to `folder`/out."""

    def __init__(self, folder, *arguments, env=None, prefix=()):
        self.out = Path(folder) / "out"
        self._logs = [Path(folder) / f"{time.monotonic_ns()}.{name}" for name in ("stdout", "stderr")]
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(("SWEEPER_", "GITHUB_"))}
        with self._logs[0].open("w") as stdout, self._logs[1].open("w") as stderr:
            self.process = subprocess.Popen(
                [*prefix, sys.executable, "-m", "sweeper", *map(str, arguments)],
                cwd=folder,
                env=inherited | {"SWEEPER_OUT": str(self.out)} | (env or {}),
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
            )

    @property
    def stdout(self):
        return self._logs[0].read_text()

    @property
    def stderr(self):
        return self._logs[1].read_text()

    @property
    def results(self):
        return json.loads((self.out / "results.json").read_text())

    @property
    def trials(self):
        return self.results["trials"]

    @property
    def metrics(self):
        return self.trials[0]["metrics"]

    def file(self, name, trial=0):
        return self.out / self.trials[trial]["directory"] / name

    def until(self, pattern):
        wait_until(lambda: re.search(pattern, self.stderr) or self.process.poll() is not None)
        assert re.search(pattern, self.stderr), self.stderr
        return self

    def signal(self, number):
        """To its whole process group, as a terminal would."""
        os.killpg(self.process.pid, number)
        return self

    def exits(self, *codes, patience_s=PATIENCE_S):
        try:
            self.process.wait(patience_s)
        except subprocess.TimeoutExpired:
            self.signal(signal.SIGKILL).process.wait()
        assert self.process.returncode in codes, f"exit {self.process.returncode}\n{self.stderr}\n{self.stdout[:3000]}"
        assert "Traceback" not in self.stderr and "a bug in sweeper" not in self.stderr, self.stderr
        return self


def mentioning(text):
    """Live processes in this network namespace with this in their command line or their log's path: their names."""
    here, found = os.stat("/proc/self/ns/net").st_ino, {}
    for pid in procfs.pids():
        with contextlib.suppress(OSError):
            traces = procfs.read(f"/proc/{pid}/cmdline") + os.readlink(f"/proc/{pid}/fd/2")
            if os.stat(f"/proc/{pid}/ns/net").st_ino == here and text in traces:
                found[pid] = procfs.read(f"/proc/{pid}/comm").strip()
    return found


def started_by_sweeper(namespace="/proc/self/ns/net"):
    """Live processes that carry an agent's tag in this network namespace: their names, by id."""
    wanted, found = os.stat(namespace).st_ino, {}
    for pid in procfs.pids():
        try:
            here = os.stat(f"/proc/{pid}/ns/net").st_ino == wanted
        except OSError:
            continue
        if here and re.search(r"Max file locks\s+\d{19}", procfs.read(f"/proc/{pid}/limits")):
            found[pid] = procfs.read(f"/proc/{pid}/comm").strip()
    return found


def daemon(name, namespace="/proc/self/ns/net"):
    return wait_until(lambda: [pid for pid, comm in started_by_sweeper(namespace).items() if comm == name])[0]


def agent():
    """That of the one sweep here, once it has started a daemon."""
    return int(procfs.stat(daemon("munged"))[1])


def listening():
    """The TCP addresses, as /proc writes them, and the lease, that something listens on here."""
    tables = procfs.read("/proc/net/tcp") + procfs.read("/proc/net/tcp6")
    ports = {row[1] for row in map(str.split, tables.splitlines()) if row[3] == "0A"}
    return ports | set(re.findall(r"@sweeper-lease", procfs.read("/proc/net/unix")))


def leftovers(remote_dir):
    return [
        *started_by_sweeper().values(),
        *map(str, Path(remote_dir).glob("sweeper-run-*")),
        *listening() & {"@sweeper-lease"},
    ]
