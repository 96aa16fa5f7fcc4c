"""Kills or stops a sweep's own processes and cuts its connection at seeded random moments, and resumes it.

Nothing may be left behind, no finished trial may be lost, and no ok trial may have missed a job.
"""

import argparse
import contextlib
import csv
import os
import random
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from sweeper.remote import procfs
from tests.rigs import isolation, program

TIER = 40
ROUNDS_AN_ATTEMPT = 2  # More each time, so that a resumed sweep is never over before its fault.
TROUBLED_ATTEMPTS = 2
# A fault comes soon after one of these lines of progress, so that every stage is hit on a machine of any speed.
STAGES = (
    "",
    "starting the cluster",
    ": (submit|release|waiting)",
    ": (release|waiting)",
    ": waiting",
    "collecting",
    "ok in",
)
LATEST_S = 2
FAULTS = ("interrupt", "suspend", "cut", "kill", "kill", "stop", "stop")
IN_NEW_NETWORK = (
    "unshare",
    "--net",
    "sh",
    "-c",
    'ip link set lo up; ip address add 127.0.0.2/8 dev lo; exec "$@"',
    "sh",
)


class Soaked:
    """One sweep, begun and resumed until it is complete."""

    def __init__(self, place: Path, seed: int, faults: Sequence[str]) -> None:
        self._has_accounting = seed % 4 > 1
        self.story: list[str] = []
        self._place, self._random, self._faults = place, random.Random(seed), faults
        self._variants = 1 + seed % 2  # Two take turns.
        self._ports = program.listening()
        self._finished: set[tuple[str, str, str]] = set()
        self._rounds = self._latest_round = 0
        self._may_fail = self._needs_clean = False

    def play(self) -> None:
        """Raises AssertionError at the first thing that is wrong."""
        for _ in range(TROUBLED_ATTEMPTS):
            self._rounds = ROUNDS_AN_ATTEMPT + self._latest_round
            run = self._start()
            self._await_stage(run, self._random.choice(STAGES))
            time.sleep(LATEST_S * self._random.random() ** 2)
            self._check_trials(run)
            self._await(run, *self._trouble(run))
        run = self._start()
        self._await(run, 0, 3)
        failed = [trial for trial in run.trials if trial["status"] == "failed"]
        # A candidate's own failure stays on the record, with its exit 3.
        assert run.process.returncode == 0 or failed, run.stderr
        done = {(trial["build"], trial["round"]) for trial in run.trials if trial["status"] == "ok"}
        assert len(done) == self._variants * self._rounds, run.stderr

    def _sweeper(self, *arguments: object) -> program.Sweeper:
        env = {"TMPDIR": str(self._place)}
        return program.Sweeper(self._place, *arguments, "--remote-dir", self._place / "remote", env=env)

    def _start(self) -> program.Sweeper:
        flags = ["--tiers", TIER, "--repeat", self._rounds, "--sleep", 1, "--settle", 0]
        flags += ["--timeout", 30, "--call-timeout", 10]
        if self._has_accounting:
            flags.append("--accounting")
        if self._variants > 1:
            flags += ["--candidate-set", "MailProg=/bin/false", "--scenario", "burst"]
        if (self._place / "out/results.json").exists():
            flags.append("--resume")
        return self._sweeper("run", *flags)

    def _await_stage(self, run: program.Sweeper, stage: str) -> None:
        def is_there() -> bool:
            return bool(re.search(stage, run.stderr) and list(self._place.glob("sweeper-ssh-*/sshd.log")))

        program.wait_until(lambda: is_there() or run.process.poll() is not None, program.PATIENCE_S)

    def _trouble(self, run: program.Sweeper) -> tuple[int, ...]:
        """Returns the exit codes that may follow."""
        fault, codes = self._random.choice(self._faults), (0, 3) if self._may_fail else (0,)
        if run.process.poll() is not None:
            return codes
        if fault == "suspend":
            self.story.append("suspend")
            run.signal(signal.SIGSTOP)
            time.sleep(self._random.uniform(0, 8))
            run.signal(signal.SIGCONT)
        elif fault == "cut":
            self._cut()
        elif fault != "interrupt":
            self._signal_one(run, signal.SIGKILL if fault == "kill" else signal.SIGSTOP)
        self._may_fail |= fault in ("kill", "stop")
        codes = (0, 3) if self._may_fail or fault == "cut" else (0,)
        if fault == "interrupt" or self._random.random() < 0.3:
            if fault != "interrupt":
                time.sleep(self._random.uniform(0, 2))
            # With its guard gone too, nobody is left to remove the private sshd's keys.
            outright = [] if self.story[-1:] == ["SIGKILL guard"] else [signal.SIGKILL]
            number = self._random.choice([signal.SIGINT, signal.SIGTERM, *outright])
            self.story.append(f"{number.name} sweeper")
            with contextlib.suppress(ProcessLookupError):
                run.signal(number)
            return (*codes, 130, -number)
        return codes

    def _cut(self) -> None:
        for config in self._place.glob("sweeper-ssh-*/ssh_config"):
            for port in re.findall(r"^Port (\d+)", procfs.read(str(config)), re.MULTILINE):
                self.story.append("cut")
                subprocess.run(["ss", "--kill", "--tcp", "dst", f"127.0.0.1:{port}"], capture_output=True, check=True)

    def _signal_one(self, run: program.Sweeper, number: signal.Signals) -> None:
        """Each kind of process is as likely as any other, however many there are of it."""
        kinds = _descendants_by_kind(run.process.pid)
        if kinds:
            kind = self._random.choice(sorted(kinds))
            self.story.append(f"{number.name} {kind}")
            self._needs_clean |= (number, kind) == (signal.SIGKILL, "agent")
            with contextlib.suppress(ProcessLookupError):
                os.kill(self._random.choice(kinds[kind]), number)

    def _await(self, run: program.Sweeper, *codes: int) -> None:
        run.exits(*codes)
        self.story.append(f"exit {run.process.returncode}")
        if self._needs_clean:
            self._sweeper("clean").exits(0)
            self._needs_clean = False
        with contextlib.suppress(AssertionError):
            program.wait_until(lambda: not self._left())
        assert not self._left(), f"left behind: {self._left()}"
        for trial in self._check_trials(run):
            assert self._may_fail or trial["status"] != "failed", trial["reason"]
            if trial["status"] == "ok":
                _check_jobs(run, trial)

    def _left(self) -> list[object]:
        return [
            *program.leftovers(self._place / "remote"),
            *program.mentioning(f"{self._place}/").values(),
            *program.mentioning("remote/boot.py").values(),
            *program.listening() - self._ports,
            *self._place.glob("sweeper-ssh-*"),
        ]

    def _check_trials(self, run: program.Sweeper) -> list[dict[str, Any]]:
        trials: list[dict[str, Any]] = run.trials if (run.out / "results.json").exists() else []
        finished = {(each["build"], each["started"], str(each["metrics"])) for each in trials if each["status"] == "ok"}
        assert self._finished <= finished, f"lost: {self._finished - finished}"
        self._finished, self._latest_round = finished, max((each["round"] for each in trials), default=0)
        return trials


def _check_jobs(run: program.Sweeper, trial: dict[str, Any]) -> None:
    assert [trial["metrics"][name] for name in ("ACCEPTED", "COMPLETED", "FAILED")] == [TIER, TIER, 0], trial
    table = run.out / trial["directory"] / "jobs.csv"
    if table.exists():  # The numbers are saved first, and sweeper may have been killed just then.
        jobs = list(csv.DictReader(table.read_text().splitlines()))
        ran = {job["id"] for job in jobs if job["state"] == "COMPLETED" and job["start_s"] and job["end_s"]}
        assert len(ran) == len(jobs) == TIER, f"{table}: {len(ran)} jobs ran to their end"


def _descendants_by_kind(root: int) -> dict[str, list[int]]:
    parents = {pid: int(stat[1]) for pid in procfs.pids() if (stat := procfs.stat(pid)) and stat[0] != "Z"}
    found = [root]
    for parent in found:
        found += [pid for pid in parents if parents[pid] == parent]
    kinds: dict[str, list[int]] = {}
    marks = {"remote.guard": "guard", "remote/boot.py": "agent", "remote.driver": "driver"}
    for pid in found[1:]:
        words, name = procfs.read(f"/proc/{pid}/cmdline"), procfs.read(f"/proc/{pid}/comm").strip()
        kinds.setdefault(next((kind for mark, kind in marks.items() if mark in words), name), []).append(pid)
    return kinds


def soak(seeds: range, folder: Path, faults: Sequence[str] = FAULTS) -> list[str]:
    """The result lists what was wrong, each problem with its sweep's seed."""
    problems = []
    for seed in seeds:
        (place := folder / str(seed)).mkdir()
        sweep, outcome = Soaked(place, seed, faults), "sound"
        try:
            sweep.play()
        except AssertionError as error:
            problems.append(f"seed {seed}: {error}")
            outcome = "WRONG"
        print(f"seed {seed}: {', '.join(sweep.story)}: {outcome}", flush=True)
    return problems


def soak_in_new_network(seed: int) -> int:
    argv = [*IN_NEW_NETWORK, sys.executable, "-m", "benchmarks.soak", "--sweeps", "1", "--seed", str(seed)]
    return subprocess.run(argv, cwd=program.ROOT, check=False).returncode


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sweeps", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0, help="of the first sweep; the others count on from it")
    parser.add_argument("--at-once", type=int, help="sweeps, each in a network namespace of its own; needs root")
    options = parser.parse_args()
    chosen = range(options.seed, options.seed + options.sweeps)
    if options.at_once:
        isolation.unpack_programs()
        with ThreadPoolExecutor(options.at_once) as pool:
            wrong = [seed for seed, status in zip(chosen, pool.map(soak_in_new_network, chosen), strict=True) if status]
        sys.exit(f"wrong with these seeds: {wrong}" if wrong else 0)
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit("\n".join(soak(chosen, Path(scratch))) or 0)
