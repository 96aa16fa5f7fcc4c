"""How true a replay is. A load runs twice on real Slurm in real time, and the first run's export is then replayed.

The two real runs take half an hour side by side, in network namespaces, which needs root. They are kept in the folder.
"""

import argparse
import re
import shutil
import statistics
import subprocess
import sys
from pathlib import Path

from scipy.stats import spearmanr
from tabulate import tabulate

import sweeper
from sweeper.scenarios import traces
from sweeper.scenarios.traces.columns import COMMAND

JOBS = 150
SITE = """\
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageEnforce=associations,limits,qos
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
PriorityType=priority/multifactor
PriorityWeightFairshare=10000
PriorityWeightAge=1000
PriorityMaxAge=60
PriorityCalcPeriod=1
PriorityDecayHalfLife=30
"""
EXPORT = f"{COMMAND} >jobs.log\nsacctmgr dump sweeper file=accounts.txt\nsacctmgr -P show qos >>accounts.txt\n"
IN_A_NAMESPACE = 'ip link set lo up && ip address add 127.0.0.2/8 dev lo && exec "$@"'


def start_real_run(folder: Path) -> subprocess.Popen[bytes]:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    load = shutil.copy(Path(__file__).with_name("site_load.py"), folder)
    (folder / "site.conf").write_text(SITE)
    (folder / "export.sh").write_text(EXPORT)
    (folder / "load.sh").write_text(f'#!/bin/sh\nexec python3 {load} "$1"\n')
    flags = ["--tiers", str(JOBS), "--nodes", "8", "--slots", "4", "--timeout", "4000", "--out", "out"]
    argv = [sys.executable, "-m", "sweeper", "run", *flags, "--scheduler-config", "site.conf", "--script", "load.sh"]
    return subprocess.Popen(["unshare", "--net", "sh", "-c", IN_A_NAMESPACE, "-", *argv], cwd=folder)


def logged(folder: Path) -> tuple[float, list[float]]:
    """Returns the mean wait in minutes, and each job's start, in the order of their ids."""
    jobs = sorted(traces.read(folder / "jobs.log", JOBS).jobs, key=lambda job: int(job.id))
    return statistics.fmean(job.wait_s for job in jobs) / 60, [job.start_s for job in jobs]


def what_bound(folder: Path) -> str:
    """Backfill, fair share and the QOS's limit must all have had a part in the real run."""
    jobs = traces.read(folder / "jobs.log", JOBS).jobs
    backfilled = re.findall(r"Total backfilled jobs.*: (\d+)", (folder / "sdiag.txt").read_text())[0]
    lines = [f"Backfill started {backfilled} of {JOBS} jobs."]
    for key, name in sorted({(key, getattr(job, key)) for job in jobs for key in ("account", "qos")}):
        minutes = statistics.fmean(job.wait_s for job in jobs if getattr(job, key) == name) / 60
        lines.append(f"Jobs of the {key} {name} waited {minutes:.1f} minutes.")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=lambda text: Path(text).resolve())
    parser.add_argument("--replays", type=int, default=5)
    options = parser.parse_args()
    first, second = options.folder / "first", options.folder / "second"
    for process in [start_real_run(each) for each in (first, second) if not (each / "sdiag.txt").exists()]:
        process.wait()
    (wait, starts), (other_wait, other_starts) = logged(first), logged(second)
    print(what_bound(first))
    order = spearmanr(starts, other_starts).statistic
    rows = [["The real run", wait, 0, 1, None], ["A second real run", other_wait, other_wait / wait - 1, order, None]]
    if options.replays:
        shutil.rmtree(out := options.folder / "replays", ignore_errors=True)
        site = {"scheduler_config": first / "slurm.conf", "associations": first / "accounts.txt"}
        results = sweeper.run(tiers=JOBS, trace=first / "jobs.log", repeat=options.replays, out=out, quiet=True, **site)
        for found in (trial.metrics for trial in results.trials):
            replayed, order = found["REPLAY_MEAN_WAIT_MINUTES"], found["REPLAY_ORDER_CORRELATION"]
            rows.append(["A replay", replayed, replayed / wait - 1, order, found["TOTAL_WALL_S"]])
    headers = ["Run", "Mean wait, minutes", "Off by", "Rank correlation of starts", "Seconds"]
    print(tabulate(rows, headers, "pipe", floatfmt=("", ".2f", "+.1%", ".3f", ".0f")))


if __name__ == "__main__":
    main()
