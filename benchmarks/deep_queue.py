"""Holds, lists and cancels 100,000 jobs on real Slurm, and gives the time and sweeper's own memory."""

import argparse
import tempfile
import time
from pathlib import Path

from sweeper import scenarios
from sweeper.remote import procfs
from tests.rigs import program

PATHS = """paths = [
    {{ name = "hold", action = "submit", held = true, jobs = {{ count = {jobs} }} }},
    {{ name = "list", action = "list", of = "queue", times = 1 }},
    {{ name = "cancel", action = "cancel", classes = ["hold"], milestones = ["finished"] }},
]
"""


def own_memory_mb(folder: str) -> float:
    """The command, the agent and the driver each count. The first is known by its folder, and the others by descent."""
    parents = {pid: int(stat[1]) for pid in procfs.pids() if (stat := procfs.stat(pid))}
    family = {pid for pid in parents if folder in procfs.read(f"/proc/{pid}/cmdline")}
    while more := {pid for pid, parent in parents.items() if parent in family} - family:
        family |= more
    pythons = (pid for pid in family if procfs.read(f"/proc/{pid}/comm").startswith(("python", "sweeper")))
    return sum(usage.memory_mb for pid in pythons if (usage := procfs.usage(pid)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=100_000)
    jobs = parser.parse_args().jobs
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        Path(folder, "own.toml").write_text(PATHS.format(jobs=jobs) + scenarios.BUILT_IN["burst"].read_text())
        began, most_mb = time.monotonic(), 0.0
        run = program.Sweeper(folder, "run", "--tiers", 1, "--scenario", "own.toml", "--remote-dir", folder)
        while run.process.poll() is None:
            most_mb = max(most_mb, own_memory_mb(folder))
            time.sleep(0.25)
        found = run.exits(0).metrics
    print(f"{found['PATH_CANCEL_UNITS']:,} jobs in {time.monotonic() - began:.0f} s (target: 300 s)")
    print(f"{found['INGEST_TPUT_JPS']:,.0f} held a second; at most {most_mb:.0f} MB of memory (target: 300 MB)")


if __name__ == "__main__":
    main()
