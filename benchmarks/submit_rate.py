"""sweeper's submit rate against a bare `xargs -P32 sbatch`: 1,000 held jobs, fresh clusters, taking turns."""

import argparse
import statistics
import tempfile
from pathlib import Path

from tests.rigs import program, slurm

from .trial_cost import JOBS, STATE, bare

SUBMIT_ONLY = """phases = [
    { name = "submit", action = "submit", held = true },
    { name = "clear", action = "cancel", milestones = ["finished"] },
]"""


def with_xargs(build: Path) -> float:
    return bare(build, "submit-only")["rate"]


def with_sweeper(build: Path) -> float:
    with tempfile.TemporaryDirectory(dir=STATE) as folder:
        Path(folder, "own.toml").write_text(SUBMIT_ONLY)
        options = ("--tiers", JOBS, "--build", build, "--scenario", "own.toml", "--remote-dir", folder)
        run = program.Sweeper(folder, "run", *options)
        return run.exits(0).metrics["SUBMIT_TPUT_JPS"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=10)
    rates: dict[object, list[float]] = {with_xargs: [], with_sweeper: []}
    with tempfile.TemporaryDirectory() as folder:
        build = slurm.export_build(Path(folder))
        for number in range(parser.parse_args().rounds):
            for side in (with_xargs, with_sweeper)[:: -1 if number % 2 else 1]:
                rates[side].append(side(build))
                print(f"{side.__name__}: {rates[side][-1]:.0f}", flush=True)
    theirs, ours = map(statistics.median, rates.values())
    print(f"submit rate: {ours:.0f} against {theirs:.0f} jobs/s, {ours / theirs:.2f}x (target: 0.95x or more)")


if __name__ == "__main__":
    main()
