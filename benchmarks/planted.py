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
from sweeper.analysis.comparing import pairing
from sweeper.analysis.comparing.verdicts import Change
from sweeper.results import model
from tests.rigs import slurm

TIER = "300"
CPU, SUBMIT = "CONTROLLER_CPU_PER_JOB_US", "SUBMIT_TPUT_JPS"
NOISE_OF = (CPU, SUBMIT, "SUBMITJOB_RPC_AVG_US", "E2E_TPUT_JPS", "DISPATCH_WAIT_P50_S")
CALIBRATION_ROUNDS, CALIBRATING_SWEEPS = "4", 5
PROBE_TURNS, PROBE_SLEEP_US = 2_000_000, 6000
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
    builds = ["--baseline", f"baseline={build(folder, 'same')}", "--candidate", f"candidate={candidate}"]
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


def change_of(out: Path, metric: str) -> Change:
    return next(each for each in sweeper.compare(sweeper.load(out)).changes if each.metric == metric)


def probe(folder: Path, name: str, candidate: Path) -> Path:
    if not (folder / name / "report.md").exists():
        compare(folder, folder / name, candidate, "--repeat", CALIBRATION_ROUNDS)
    return folder / name


def with_loop(folder: Path, change: float) -> Path:
    """A large plant is measured, and scaled down. Its share of the CPU drifts, so the latest sweeps then take over."""
    first = probe(folder, "loop-probe", build(folder, f"loop{PROBE_TURNS}", loop_turns=PROBE_TURNS))
    finished = sorted(folder.glob("cpu*/seconds"), key=os.path.getmtime)
    measured = [each.parent for each in finished[-CALIBRATING_SWEEPS:]] or [first]
    pct_a_turn = sum(change_of(out, CPU).change_pct for out in measured) / sum(map(loop_turns_of, measured))
    turns = round(100 * change / pct_a_turn)
    return build(folder, f"loop{turns}", loop_turns=turns)


def loop_turns_of(out: Path) -> int:
    return int(sweeper.load(out).builds[-1].source.rpartition("loop")[2])


def with_sleep(folder: Path, change: float) -> Path:
    """The controller accepts one connection at a time, so the sleep adds to the time between submits.

    That time moves with the machine's speed, and the sleep does not. So it is corrected by every sweep that had one.
    """
    sleep_us = PROBE_SLEEP_US

    def corrected(out: Path) -> int:
        rates = change_of(out, SUBMIT)
        return sleep_us + round(1e6 / (rates.baseline * (1 + change)) - 1e6 / rates.candidate)

    for number in (1, 2):
        sleep_us = corrected(
            probe(folder, f"submit-probe-{number}", build(folder, f"sleep{sleep_us}", sleep_us=sleep_us))
        )
    for finished in sorted(folder.glob("sleep-*/seconds")):
        sleep_us = corrected(finished.parent)
    return build(folder, f"sleep{sleep_us}", sleep_us=sleep_us)


def candidate(folder: Path, name: str) -> Path:
    if not (row := ROWS[name]).change:
        return build(folder, "same")
    return (with_loop if row.metric == CPU else with_sleep)(folder, row.change)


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
            worst, middle = with_loop(folder, 0.6), with_loop(folder, 0.2)
            began = time.monotonic()
            compare(folder, out, worst, "--candidate", f"+20%={middle}")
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
