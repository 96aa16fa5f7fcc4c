"""sweeper's submit rates against a bare `xargs -P32 sbatch`: 1,000 held jobs, fresh clusters, taking turns."""

import argparse
import statistics
import tempfile
from dataclasses import replace
from pathlib import Path
from unittest import mock

import sweeper
from sweeper.planning import plan
from tests.rigs import program, slurm

from .trial_cost import CLIENTS, JOBS, STATE, bare, rotated

SUBMIT_ONLY = """phases = [
    { name = "submit", action = "submit", held = true },
    { name = "clear", action = "cancel", milestones = ["finished"] },
]"""

TARGETS = {**dict.fromkeys(CLIENTS, 0.95), "kept-open": 3.5}


def with_xargs(build: Path) -> float:
    return bare(build, "submit-only")["rate"]


def with_sweeper(build: Path, client: str) -> float:
    with tempfile.TemporaryDirectory(dir=STATE) as folder:
        Path(folder, "own.toml").write_text(SUBMIT_ONLY)
        options = ("--tiers", JOBS, "--build", build, "--scenario", "own.toml", "--remote-dir", folder)
        run = program.Sweeper(folder, "run", *options, "--ssh-client", client)
        return run.exits(0).metrics["SUBMIT_TPUT_JPS"]


def kept_open(build: Path) -> float:
    """No flag gives a plain submit phase the kept-open client, so the plan is changed."""
    make = plan.make
    with tempfile.TemporaryDirectory(dir=STATE) as folder:
        (scenario := Path(folder, "own.toml")).write_text(SUBMIT_ONLY)
        places = {"build": str(build), "scenario": str(scenario), "remote_dir": folder, "out": f"{folder}/out"}
        with mock.patch.object(plan, "make", lambda *given: replace(make(*given), kept_open=True)):
            results = sweeper.run(tiers=[JOBS], quiet=True, **places)
    assert results.trials[0].metrics["KEPT_OPEN"], results.warnings
    return results.trials[0].metrics["SUBMIT_TPUT_JPS"]


def rate_of(side: str, build: Path) -> float:
    if side in CLIENTS:
        return with_sweeper(build, side)
    return with_xargs(build) if side == "xargs" else kept_open(build)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--build", help="a build of Slurm, as for `sweeper run`")
    given = parser.parse_args()
    rates: dict[str, list[float]] = {side: [] for side in ("xargs", *TARGETS)}
    with tempfile.TemporaryDirectory() as folder:
        build = slurm.export_build(Path(folder), given.build)
        for number in range(given.rounds):
            for side in rotated(list(rates), number):
                rates[side].append(rate_of(side, build))
                print(f"{side}: {rates[side][-1]:.0f}", flush=True)
    theirs = statistics.median(rates["xargs"])
    for side, target in TARGETS.items():
        ours = statistics.median(rates[side])
        print(f"{side}: {ours:.0f} against {theirs:.0f} jobs/s, {ours / theirs:.2f}x (target: {target}x or more)")


if __name__ == "__main__":
    main()
