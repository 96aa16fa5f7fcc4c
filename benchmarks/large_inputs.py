"""How sweeper's own work grows: a 100,000-job trial, 1,000 stored runs, 400 tiers, an awkward log, and `--help`."""

import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import asdict
from pathlib import Path

from sweeper.remote.clients.base import COMPLETED, Record
from sweeper.remote.driver.ledger import Job, Ledger, PlayedPhase, Reached
from sweeper.remote.spec import Node, Spec

from sweeper import scenarios
from sweeper.analysis import judging
from sweeper.analysis.rules import Rules
from sweeper.report import formats
from sweeper.results import block, metrics, store
from sweeper.results.model import Results, Trial
from sweeper.results.redaction import Redactor
from sweeper.running.output.outdir import OutDir
from sweeper.scenarios import sizing
from tests.rigs import synthetic
from tests.rigs.program import FIXTURES

ROUNDS = 3
MANY = {name: 2 for name in metrics.FIXED_NAMES if name.endswith("_S") and name not in metrics.INPUTS}


def timed(*argv: object, stdout: object = subprocess.DEVNULL) -> tuple[float, float]:
    """Seconds and peak MB."""
    began = time.monotonic()
    _, status, usage = os.wait4(subprocess.Popen(list(map(str, argv)), stdout=stdout).pid, 0)
    assert status == 0
    return time.monotonic() - began, usage.ru_maxrss / 1024


def write_trial(folder: Path, count: int) -> None:
    """What the driver holds when the clock stops, with made-up times."""
    generator = random.Random(0)
    workload = sizing.size(scenarios.load("burst")[1], count, [sizing.Node("n1", 64, 1, 0)], "cpus", 0, None)
    nodes = [Node("n1", str(folder), 64)]
    spec = Spec(
        str(folder), {}, "job", count, 0, 32, 1, 60, False, nodes, [], workload.classes, workload.phases, {}, None, []
    )
    ledger = Ledger([Job(workload.classes[0], index) for index in range(count)])
    with (folder / "stamps.n1").open("w") as stamps:
        for job in ledger.jobs:
            times = sorted(1e9 + step * 100 + generator.uniform(0, 100) for step in (0, 0, 1, 1, 2))
            job.id, (job.submitted, job.accepted, job.released, job.release_returned, start) = str(job.index), times
            job.record = Record("job", COMPLETED, "COMPLETED", int(job.submitted), int(start), int(start), "n1")
            print(job.id, "start,end", start, file=stamps)
    for step, phase in enumerate(workload.phases):
        began, until = 1e9 + step * 100, phase.milestones[0].until
        ledger.phases.append(
            PlayedPhase(phase.name, ["job"], began, began + 100, [Reached(until, until, began, began + 100, count)])
        )
    (folder / "spec.json").write_text(json.dumps(asdict(spec)))
    ledger.save(str(folder / "measured"))


def store_and_report(folder: Path) -> None:
    (measured,) = block.parse_log((folder / "output.log").read_text(), "output.log")
    out = OutDir(Path(tempfile.mkdtemp(dir=folder)), False, Redactor())
    out.begin(Results(trials=[]))
    trial = Trial(build="x", tier=int(measured["TIER_N"]), status="ok", metrics=measured)
    out.add([trial], [{"jobs.csv": (folder / "jobs.csv").read_bytes()}])
    judgement = judging.of_results(store.load(out.path), Rules())
    out.save_report(judgement)
    formats.render(judgement, "html")


def large_trial(count: int) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as name:
        timed(sys.executable, "-m", __spec__.name, "write", name, count)  # Apart, or its memory would be inherited.
        with Path(name, "output.log").open("w") as log:
            steps = [timed(sys.executable, "-m", "sweeper.remote.driver", "summarize", f"{name}/spec.json", stdout=log)]
        steps.append(timed(sys.executable, "-m", __spec__.name, "report", name))
    return sum(seconds for seconds, _ in steps), max(memory for _, memory in steps)


def many_runs(count: int) -> float:
    with tempfile.TemporaryDirectory() as name:
        for number in range(count):
            Path(name, str(number)).mkdir()
            Path(name, str(number), "results.json").write_bytes((FIXTURES / "results-v1/results.json").read_bytes())
        return min(timed(sys.executable, "-m", "sweeper", "history", name)[0] for _ in range(ROUNDS))


def many_tiers(count: int) -> float:
    with tempfile.TemporaryDirectory() as name:
        tiers = range(1, count + 1)
        old, new = (synthetic.stored(Path(name, label), synthetic.sweep(label, tiers, **MANY)) for label in "ab")
        argv = (sys.executable, "-m", "sweeper", "compare", "--baseline", old, "--candidate", new)
        return min(timed(*argv)[0] for _ in range(ROUNDS))


def awkward_log(length: int) -> float:
    """Runs of carriage returns, spaces and digits, each of that length."""
    with tempfile.NamedTemporaryFile("w") as log:
        print(
            "TIER_N=1\nOWN=1",
            "\r" * length + "x",
            f"A=a{' ' * length}b",
            f"B={'1' * length}x",
            sep="\n",
            file=log,
            flush=True,
        )
        return min(timed(sys.executable, "-m", "sweeper", "report", log.name)[0] for _ in range(ROUNDS))


def main() -> None:
    (small, _), (large, memory) = (min(large_trial(count) for _ in range(ROUNDS)) for count in (10_000, 100_000))
    print(
        f"100,000 jobs against 10,000: {large:.2f} and {small:.2f} s, {large / small:.1f}x (target: 12x), "
        f"{memory:.0f} MB (target: 300)"
    )
    few, many = many_runs(100), many_runs(1000)
    print(f"history of 1,000 runs against 100: {many:.2f} and {few:.2f} s, {many / few:.1f}x (target: 12x)")
    few, many = many_tiers(40), many_tiers(400)
    print(f"compare on 400 tiers against 40: {many:.2f} and {few:.2f} s, {many / few:.1f}x (target: 12x)")
    few, many = awkward_log(300_000), awkward_log(3_000_000)
    print(f"runs of 3,000,000 characters against 300,000: {many:.2f} and {few:.2f} s, {many / few:.1f}x (target: 12x)")
    command = Path(sys.executable).with_name("sweeper")
    pairs = [(timed(command, "--help")[0], timed(sys.executable, "-c", "import click")[0]) for _ in range(20)]
    ours, click = (1000 * statistics.median(side) for side in zip(*pairs, strict=True))
    print(f"--help against importing click: {ours:.0f} and {click:.0f} ms, {ours / click:.1f}x (target: 3x)")


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["write", folder, count]:
            write_trial(Path(folder), int(count))
        case ["report", folder]:
            store_and_report(Path(folder))
        case _:
            main()
