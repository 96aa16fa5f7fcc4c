"""Whole comparisons on real Slurm, with slowdowns of known size planted in the candidate's controller.

It takes hours, so it saves each sweep in a folder and goes on from there when it is started again.
It needs a C compiler and an otherwise idle machine.
"""

import argparse
import contextlib
import json
import math
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from tabulate import tabulate

import sweeper
from sweeper.analysis import pairing
from sweeper.results import model
from tests.rigs import slurm

TIER = "300"
CPU, SUBMIT = "CONTROLLER_CPU_PER_JOB_US", "SUBMIT_TPUT_JPS"
NOISE_OF = (CPU, SUBMIT, "SUBMITJOB_RPC_AVG_US", "E2E_TPUT_JPS", "DISPATCH_WAIT_P50_S")
CALIBRATION_ROUNDS = "4"
PROFILE_ONLY = ("--repeat", "1", "--profile")


class Row(NamedTuple):
    title: str
    wanted: str  # A verdict, or the first function of a profile.
    within_s: float
    metric: str = CPU
    change: float = 0  # Of that metric, as planted.
    flags: tuple[str, ...] = ()
    bursts: bool = False


ROWS = {
    "same": Row("The same build", "unchanged", 900),
    "bursts": Row("The same build, with bursts of other load", "regressed", math.inf, bursts=True),
    "cpu20": Row("20% more controller CPU", "regressed", 180, CPU, 0.2),
    "cpu5": Row("5% more, with `--threshold 2`", "regressed", 900, CPU, 0.05, ("--threshold", "2")),
    "sleep": Row("A sleep that cuts submit throughput by 20%", "regressed", 300, SUBMIT, -0.2),
    # These two are about the profile, so they skip the rounds that a verdict would take.
    "named": Row("20% more controller CPU, profiled", "planted_loop", math.inf, CPU, 0.2, PROFILE_ONLY),
    "unnamed": Row("The same build, profiled", "no function", math.inf, flags=PROFILE_ONLY),
}
BISECTED_BUILDS, CULPRITS = 16, (11, 2, 16, 7, 5)


def compare(folder: Path, out: Path, candidate: Path, *flags: str) -> sweeper.Comparison:
    shutil.rmtree(out, ignore_errors=True)
    builds = ["--baseline", f"baseline={folder / 'builds/same'}", "--candidate", f"candidate={candidate}"]
    # The time is that of the verdict. Where a row asks for a profile, its own flag comes later and wins.
    argv = [sys.executable, "-m", "sweeper", "run", "--tiers", TIER, *builds, "--out", out, "--no-profile", *flags]
    subprocess.run(argv, check=True, capture_output=True)
    shutil.rmtree(out / "trials")
    return sweeper.compare(sweeper.load(out))


def outcome(compared: sweeper.Comparison) -> str:
    if not compared.candidate_results.profiled:
        return compared.verdict
    return compared.functions[0].function if compared.functions else "no function"


def build(folder: Path, name: str, **sizes: int) -> Path:
    """Every side loads the same library, so that only the size of the plant differs."""
    plain, path = folder / "builds/plain", folder / "builds" / name
    if not plain.exists():
        slurm.export_build(plain)
    return path if path.exists() else slurm.with_slowdown(plain, path, **sizes)


def calibrate(folder: Path) -> dict[str, float]:
    """A large plant is measured, and scaled down to each row's."""
    saved = folder / "calibration.json"
    if not saved.exists():
        build(folder, "same")
        turns, sleep_us = 2_000_000, 8000
        probes = {
            CPU: build(folder, "loop-probe", loop_turns=turns),
            SUBMIT: build(folder, "sleep-probe", sleep_us=sleep_us),
        }
        loop, sleep = (
            next(
                each
                for each in compare(folder, folder / metric, probe, "--repeat", CALIBRATION_ROUNDS).changes
                if each.metric == metric
            )
            for metric, probe in probes.items()
        )
        # The controller accepts one connection at a time, so the sleep and a fixed cost set the submit rate.
        fixed_us = 1e6 / sleep.candidate - sleep_us
        sizes = {
            "turns_to_double": turns / (loop.change_pct / 100),
            "submit_us": 1e6 / sleep.baseline,
            "fixed_us": fixed_us,
        }
        saved.write_text(json.dumps(sizes))
    return json.loads(saved.read_text())


def candidate(folder: Path, name: str) -> Path:
    if not (row := ROWS[name]).change:
        return build(folder, "same")
    sizes = calibrate(folder)
    if row.metric == CPU:
        return build(
            folder, f"cpu{row.change:.0%}".rstrip("%"), loop_turns=round(row.change * sizes["turns_to_double"])
        )
    return build(folder, name, sleep_us=round(sizes["submit_us"] / (1 + row.change) - sizes["fixed_us"]))


@contextlib.contextmanager
def bursts_of_load(seed: int) -> Iterator[None]:
    """One to four busy processes for up to 5 s, then up to 10 s of quiet."""
    generator, done = random.Random(seed), threading.Event()

    def disturb() -> None:
        while not done.wait(generator.uniform(0, 10)):
            spin = ["timeout", f"{generator.uniform(0.2, 5):.1f}", "sh", "-c", "while :; do :; done"]
            for process in [subprocess.Popen(spin) for _ in range(generator.randint(1, 4))]:
                process.wait()

    thread = threading.Thread(target=disturb)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def measure(folder: Path, names: list[str], sweeps: int) -> None:
    """The rows take turns, so that a run that is cut short has some of each."""
    for number in range(1, sweeps + 1):
        for name in names:
            row, out = ROWS[name], folder / f"{name}-{number:02}"
            if not (out / "seconds").exists():
                build(folder, "same")
                chosen = candidate(folder, name)
                with bursts_of_load(number) if row.bursts else contextlib.nullcontext():
                    began = time.monotonic()
                    verdict = outcome(compare(folder, out, chosen, *row.flags))
                    (out / "seconds").write_text(f"{time.monotonic() - began:.0f}")
                print(f"{out.name}: {verdict} in {(out / 'seconds').read_text()} s", flush=True)


def bisect(folder: Path, searches: int) -> None:
    """Every build differs by a file, so that each is uploaded and hashed as a real one would be."""
    for culprit in CULPRITS[:searches]:
        out = folder / f"bisect-{culprit:02}"
        if not (out / "seconds").exists():
            shutil.rmtree(out, ignore_errors=True)
            with tempfile.TemporaryDirectory() as scratch:
                builds = [Path(scratch, f"nightly-{number:02}") for number in range(1, BISECTED_BUILDS + 1)]
                for number, path in enumerate(builds, 1):
                    shutil.copytree(candidate(folder, "cpu20" if number >= culprit else "same"), path)
                    (path / "VERSION").write_text(path.name)
                began = time.monotonic()
                argv = [sys.executable, "-m", "sweeper", "bisect", "--tiers", TIER, "--out", out, "--builds", *builds]
                subprocess.run(argv, check=True, capture_output=True)
            (out / "seconds").write_text(f"{time.monotonic() - began:.0f}")
        found = json.loads((out / "bisect.json").read_text())
        print(f"planted at {culprit}: {found['outcome']}, {found['culprit']}, {(out / 'seconds').read_text()} s")


def rank(folder: Path, sweeps: int) -> None:
    """The builds are named out of order, so that the order of the flags cannot be what is found."""
    for number in range(1, sweeps + 1):
        out = folder / f"ranking-{number:02}"
        if not (out / "seconds").exists():
            turns = round(0.6 * calibrate(folder)["turns_to_double"])
            began = time.monotonic()
            compare(
                folder,
                out,
                build(folder, "cpu60", loop_turns=turns),
                "--candidate",
                f"+20%={candidate(folder, 'cpu20')}",
            )
            (out / "seconds").write_text(f"{time.monotonic() - began:.0f}")
        found = sweeper.compare(sweeper.load(out))
        order = ", ".join(found.ranking).replace("candidate", "+60%")
        print(f"{out.name}: {order}; alike: {found.alike}; {(out / 'seconds').read_text()} s", flush=True)


def report(folder: Path) -> str:
    rates, noises = [], []
    for name, row in ROWS.items():
        runs = [
            (sweeper.load(each.parent), float(each.read_text())) for each in sorted(folder.glob(f"{name}-*/seconds"))
        ]
        if not runs:
            continue
        verdicts = [(outcome(sweeper.compare(results)), seconds) for results, seconds in runs]
        sides = [[model.side(results, role) for role in ("baseline", "candidate")] for results, _ in runs]
        pairs = [pair for each in sides for pair in pairing.rounds(*each)[int(TIER)]]
        logs = {
            metric: [math.log(new / old) for old, new in zip(*pairing.values(pairs, metric), strict=True)]
            for metric in NOISE_OF
        }
        in_time = sum(verdict == row.wanted and seconds <= row.within_s for verdict, seconds in verdicts)
        counts = [
            sum(found == verdict for found, _ in verdicts) for verdict in ("regressed", "unchanged", "inconclusive")
        ]
        times = sorted(seconds for _, seconds in runs)
        planted = f"{math.expm1(statistics.fmean(logs[row.metric])):+.1%}"
        rates.append(
            [
                row.title,
                planted,
                f"`{row.wanted}` in {in_time} of {len(runs)}",
                *counts,
                statistics.median(times),
                times[-1],
            ]
        )
        noises.append([row.title, len(pairs), *(f"{statistics.stdev(each):.1%}" for each in logs.values())])
    headers = [
        "Candidate",
        "Measured change",
        "In time",
        "Regressed",
        "Unchanged",
        "Inconclusive",
        "Median s",
        "Longest s",
    ]
    return (
        tabulate(rates, headers, "pipe") + "\n\n" + tabulate(noises, ["Noise of a round", "Rounds", *NOISE_OF], "pipe")
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=lambda text: Path(os.path.abspath(text)))
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--sweeps", type=int, default=20, help="a row; 0 only reports")
    parser.add_argument("--searches", type=int, default=len(CULPRITS), help="runs of `sweeper bisect`")
    parser.add_argument("--rankings", type=int, default=5, help="sweeps of three builds")
    options = parser.parse_args()
    measure(options.folder, options.rows, options.sweeps)
    print(report(options.folder))
    rank(options.folder, options.rankings)
    bisect(options.folder, options.searches)


if __name__ == "__main__":
    main()
