"""Whole comparisons on real Slurm, with slowdowns of known size planted in the candidate.

It takes hours, so it saves each sweep in a folder and goes on from there when it is started again.
It needs a C compiler, patchelf and an otherwise idle machine.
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
from collections.abc import Iterator, Mapping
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
NODE, KEPT = "NODE_CPU_PER_JOB_US", "CONTROLLER_KEPT_PER_JOB_KB"
NOISE_OF = (CPU, SUBMIT, "NET_TPUT_JPS", "E2E_TPUT_JPS", NODE, KEPT)
LOOPS = {CPU: "loop", NODE: "step"}  # A loop that raises the metric is planted under this name.
CALIBRATION_ROUNDS, CALIBRATING_SWEEPS = "4", 5
PROBE_TURNS, PROBE_SLEEP_US = {"loop": 2_000_000, "step": 30_000_000}, 6000
WHY = ("--tiers", "100", "--scenario", "burst", "--repeat", "4")


class Row(NamedTuple):
    title: str
    wanted: str  # A verdict, or the first function of a profile.
    within_s: float
    metric: str = CPU
    change: float = 0  # Of that metric, as planted.
    flags: tuple[str, ...] = ()
    bursts: bool = False
    planted: Mapping[str, int] = {}  # The plant has these sizes, if it needs no calibration.


ROWS = {
    "same": Row("The same build", "unchanged", 900),
    "bursts": Row("The same build, with bursts of other load", "regressed", math.inf, bursts=True),
    "cpu20": Row("20% more controller CPU", "regressed", 300, CPU, 0.2),
    "node30": Row("30% more CPU on the node for each job", "regressed", 300, NODE, 0.3),
    "leak": Row("A leak of 32 KiB a job", "regressed", 300, KEPT, planted={"leak_kb": 32}),
    "cpu5": Row("5% more, with `--threshold 2`", "regressed", 900, CPU, 0.05, ("--threshold", "2")),
    "sleep": Row("A sleep that cuts submit throughput by 20%", "regressed", 300, SUBMIT, -0.2),
    # The rest are about the cause, so they take the shortest way to a verdict.
    "why-sleep": Row("A sleep of 10 ms a request", "planted_sleep", math.inf, flags=WHY, planted={"sleep_us": 10_000}),
    "why-sync": Row("An fsync of 4 MiB a request", "planted_sync", math.inf, flags=WHY, planted={"sync_kb": 4096}),
    "why-lock": Row("The jobs' lock held for 20 ms", "planted_hold", math.inf, flags=WHY, planted={"hold_us": 20_000}),
    "why-step": Row("CPU in slurmstepd", "planted_loop", math.inf, NODE, flags=WHY, planted={"step_turns": 50_000_000}),
    "why-sbatch": Row("CPU in sbatch", "planted_loop", math.inf, flags=WHY, planted={"client_turns": 20_000_000}),
    "why-same": Row("The same build, profiled", "no function", math.inf, flags=(*WHY, "--profile")),
}
BISECTED_BUILDS, CULPRITS = 16, (11, 2, 16, 7, 5)


def compare(folder: Path, out: Path, candidate: Path, *flags: str) -> sweeper.Comparison:
    shutil.rmtree(out, ignore_errors=True)
    builds = ["--baseline", f"baseline={build(folder, 'same')}", "--candidate", f"candidate={candidate}"]
    argv = [sys.executable, "-m", "sweeper", "run", *builds, "--out", out, *flags]
    # A row about the verdict is timed without the search for its cause.
    argv += [] if flags[: len(WHY)] == WHY else ["--tiers", TIER, "--no-profile"]
    subprocess.run(argv, check=True, capture_output=True)
    if flags == WHY and sweeper.compare(sweeper.load(out)).verdict == "inconclusive":  # The report asks for this.
        subprocess.run([*argv, "--resume", "--repeat", "8"], check=True, capture_output=True)
    shutil.rmtree(out / "trials")
    return sweeper.compare(sweeper.load(out))


def outcome(compared: sweeper.Comparison) -> str:
    if not compared.candidate_results.profiled:
        return compared.verdict
    named = (
        [cause.function for cause in compared.causes]
        if compared.causes
        else [each.function for each in compared.functions]
    )
    return next(filter(None, named), "no function")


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
        compare(folder, folder / name, candidate, "--repeat", CALIBRATION_ROUNDS, "--scenario", "burst")
    return folder / name


def with_loop(folder: Path, change: float, metric: str = CPU) -> Path:
    """A large plant is measured, and scaled down. Its share of the CPU drifts, so the latest sweeps then take over."""
    kind = LOOPS[metric]

    def planted(turns: int) -> Path:
        return build(folder, f"{kind}{turns}", **{f"{kind}_turns": turns})

    def turns_of(out: Path) -> int:
        return int(sweeper.load(out).builds[-1].source.rpartition(kind)[2])

    first = probe(folder, f"{kind}-probe", planted(PROBE_TURNS[kind]))
    rows = [name for name, row in ROWS.items() if row.metric == metric and row.change]
    finished = sorted((each for name in rows for each in folder.glob(f"{name}-*/seconds")), key=os.path.getmtime)
    measured = [each.parent for each in finished[-CALIBRATING_SWEEPS:]] or [first]
    pct_a_turn = sum(change_of(out, metric).change_pct for out in measured) / sum(map(turns_of, measured))
    return planted(round(100 * change / pct_a_turn))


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
    row = ROWS[name]
    if row.planted:
        return build(folder, name, **row.planted)
    if not row.change:
        return build(folder, "same")
    return with_sleep(folder, row.change) if row.metric == SUBMIT else with_loop(folder, row.change, row.metric)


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
        pairs = [pair for each in sides for of_tier in pairing.rounds(*each).values() for pair in of_tier]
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
