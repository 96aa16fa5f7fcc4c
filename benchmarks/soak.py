"""Interrupts sweeps at seeded random moments, and looks for anything left behind."""

import argparse
import contextlib
import random
import signal
import sys
import tempfile
import time
from pathlib import Path

import sweeper
from tests.rigs import program

# Long enough to reach a second round.
LATEST_S = 12


def interrupt_sweeps(count: int, folder: Path, seed: int) -> list[str]:
    generator, problems = random.Random(seed), []
    ports = program.listening()
    for number in range(count):
        chosen, delay = (
            generator.choice([signal.SIGINT, signal.SIGTERM, signal.SIGKILL]),
            generator.uniform(0.3, LATEST_S),
        )
        (place := folder / str(number)).mkdir()
        run = program.Sweeper(
            place,
            "run",
            "--tiers",
            "100",
            "--repeat",
            "9",
            *["--candidate-set", "MailProg=/bin/false"] * (number % 2),  # Two clusters, in turns.
            "--remote-dir",
            place / "remote",
            env={"TMPDIR": str(place)},
        )
        time.sleep(delay)
        run.signal(chosen).exits(-chosen, 130)

        def left(place: Path = place) -> list[object]:
            return [*program.leftovers(place / "remote"), *program.listening() - ports, *place.glob("sweeper-ssh-*")]

        with contextlib.suppress(AssertionError):
            program.wait_until(lambda: not left(), 60)
        found = left()
        if (run.out / "results.json").exists():
            found += [trial.reason for trial in sweeper.load(run.out).trials if trial.status == "failed"]
        print(
            f"{number + 1}: {chosen.name} after {delay:.1f} s, exit {run.process.returncode}: {found or 'clean'}",
            flush=True,
        )
        problems += [f"sweep {number + 1}: {each}" for each in found]
    return problems


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sweeps", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit("\n".join(interrupt_sweeps(options.sweeps, Path(scratch), options.seed)) or 0)
