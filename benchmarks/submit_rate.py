"""sweeper's submit rate against a bare `xargs -P32 sbatch`: 1,000 held jobs, fresh clusters, taking turns."""

import argparse
import statistics
import tempfile
from pathlib import Path

from tests.rigs import program, slurm

from .trial_cost import CLIENTS, JOBS, STATE, bare, rotated

SUBMIT_ONLY = """phases = [
    { name = "submit", action = "submit", held = true },
    { name = "clear", action = "cancel", milestones = ["finished"] },
]"""


def with_xargs(build: Path) -> float:
    return bare(build, "submit-only")["rate"]


def with_sweeper(build: Path, client: str) -> float:
    with tempfile.TemporaryDirectory(dir=STATE) as folder:
        Path(folder, "own.toml").write_text(SUBMIT_ONLY)
        options = ("--tiers", JOBS, "--build", build, "--scenario", "own.toml", "--remote-dir", folder)
        run = program.Sweeper(folder, "run", *options, "--ssh-client", client)
        return run.exits(0).metrics["SUBMIT_TPUT_JPS"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=10)
    rates: dict[str, list[float]] = {side: [] for side in ("xargs", *CLIENTS)}
    with tempfile.TemporaryDirectory() as folder:
        build = slurm.export_build(Path(folder))
        for number in range(parser.parse_args().rounds):
            for side in rotated(list(rates), number):
                rates[side].append(with_sweeper(build, side) if side in CLIENTS else with_xargs(build))
                print(f"{side}: {rates[side][-1]:.0f}", flush=True)
    theirs, *clients = map(statistics.median, rates.values())
    for client, ours in zip(CLIENTS, clients, strict=True):
        print(f"{client}: {ours:.0f} against {theirs:.0f} jobs/s, {ours / theirs:.2f}x (target: 0.95x or more)")


if __name__ == "__main__":
    main()
