"""Runs a default sweep of each case, and saves what it answered."""

import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import sweeper

from . import builds
from .cases import Case

TIER = "300"
DONE, COULD_NOT_MEASURE = 0, 3


class Outcome(NamedTuple):
    verdict: str
    verdict_s: float
    """This is the start-up and the trials that count towards the verdict, without the profiled ones."""
    whole_s: float
    first_line: str


def run(folder: Path, case: Case, out: Path) -> Outcome:
    """The sweep runs where no sweeper.toml or SWEEPER_* variable can change its defaults."""
    shutil.rmtree(out, ignore_errors=True)
    out.parent.mkdir(exist_ok=True)
    argv = [sys.executable, "-m", "sweeper", "run", "--tiers", TIER, "--out", out]
    argv += ["--baseline", f"baseline={builds.prefix(folder, case.baseline)}"]
    argv += ["--candidate", f"candidate={builds.prefix(folder, case.candidate)}"]
    env = {name: value for name, value in os.environ.items() if not name.startswith("SWEEPER_")}
    began = time.time()
    done = subprocess.run(argv, cwd=out.parent, env=env, capture_output=True, text=True)
    whole_s = time.time() - began
    # A sweep whose trials failed is a miss. One that never began, as on a leased host, says nothing of the case.
    if done.returncode not in (DONE, COULD_NOT_MEASURE) or not (out / "report.md").exists():
        raise SystemExit(f"{out.name}: sweeper exited with {done.returncode}\n{done.stderr}")
    (out / "progress.log").write_text(done.stderr)
    first_line = (out / "report.md").read_text().splitlines()[0]
    if done.returncode == COULD_NOT_MEASURE:
        return Outcome("failed", whole_s, whole_s, first_line)
    results = sweeper.load(out)
    start_up_s = min(trial.started.timestamp() for trial in results.trials if trial.started) - began
    trials_s = sum(trial.duration_s or 0 for trial in results.trials)
    return Outcome(sweeper.compare(results).verdict, start_up_s + trials_s, whole_s, first_line)


def measure(folder: Path, cases: Sequence[Case], sweeps: int) -> None:
    """The cases take turns, so that a run that is cut short has some of each."""
    for number in range(1, sweeps + 1):
        for case in cases:
            out = folder / "sweeps" / f"{case.name}-{number:02}"
            if not (out / "outcome.json").exists():
                outcome = run(folder, case, out)
                (out / "outcome.json").write_text(json.dumps(outcome._asdict()))
                print(f"{out.name}: {outcome.verdict} in {outcome.verdict_s:.0f} s", flush=True)


def outcomes(folder: Path, case: Case) -> list[Outcome]:
    saved = sorted(folder.glob(f"sweeps/{case.name}-[0-9][0-9]/outcome.json"))
    return [Outcome(**json.loads(each.read_text())) for each in saved]


def named(folder: Path, case: Case) -> list[list[str]]:
    """Returns the functions in each finished sweep's cause, as this version of sweeper reads its profiles."""
    found = []
    for saved in sorted(folder.glob(f"sweeps/{case.name}-[0-9][0-9]/results.json")):
        if saved.with_name("outcome.json").exists():
            causes = sweeper.compare(sweeper.load(saved)).causes
            names = [name for cause in causes if cause.function for name in (cause.function, *cause.callers)]
            found.append([name.rpartition("::")[2] for name in names])
    return found
