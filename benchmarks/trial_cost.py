"""What sweeper adds to a 1,000-job Slurm trial, against a bare script on fresh clusters, taking turns."""

import argparse
import os
import shlex
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

from sweeper import scenarios
from sweeper.remote import procfs, stamps
from sweeper.scenarios import sizing
from tests.rigs import program, slurm

JOBS = 1000
CLIENTS = ("paramiko", "openssh")
# Where both sides keep their state. /dev/shm takes the disk's noise out of the ratio.
STATE = Path(os.environ.get("STATE", "/var/tmp"))


def bare(build: Path, *only: str) -> dict[str, float]:
    with tempfile.TemporaryDirectory(dir=STATE) as name:
        folder = Path(name)
        daemons, env = slurm.lay_out(build, folder, JOBS)
        for daemon in daemons:
            (folder / f"{daemon.name}.command").write_text(f"exec {shlex.join(daemon.argv)}")
        spec = SimpleNamespace(directory=name, nodes=[])
        (job,) = sizing.size(scenarios.load("burst")[1], JOBS, [sizing.Node("n1", 64, 1, 0)], "cpus", 0, None).classes
        (folder / "job.sh").write_text(
            stamps.job_script(spec, job, stamps.Variables("$SLURM_JOB_ID", "$SLURMD_NODENAME"))
        )
        began = time.monotonic()
        script = Path(__file__).with_name("bare_trial.sh")
        submit_s = float(subprocess.check_output(["bash", script, str(JOBS), *only], cwd=folder, env=env))
        return {"rate": JOBS / submit_s, "whole": time.monotonic() - began}


def rotated(sides: list[str], number: int) -> list[str]:
    """So that each side has each place in a round."""
    return sides[number % len(sides) :] + sides[: number % len(sides)]


def family(root: int) -> list[int]:
    parents = {pid: int(stat[1]) for pid in procfs.pids() if (stat := procfs.stat(pid))}
    found = [root]
    for pid in found:
        found += [child for child, parent in parents.items() if parent == pid]
    return found


def with_sweeper(build: Path, client: str) -> dict[str, float]:
    with tempfile.TemporaryDirectory(dir=STATE) as folder:
        began = time.monotonic()
        options = ("--tiers", JOBS, "--build", build, "--remote-dir", folder, "--ssh-client", client)
        run = program.Sweeper(folder, "run", *options).until("starting")
        # The driver counts itself and its agent. sweeper and the SSH server are counted here.
        near = set(family(run.process.pid)) - program.started_by_sweeper().keys()

        def cpu_s() -> float:
            return sum(usage.cpu_s for usage in map(procfs.usage, near) if usage)

        before = run.until(": (submit|release|waiting|collecting)") and cpu_s()
        near_cpu_s = run.until("collecting") and cpu_s() - before
        found = run.exits(0).metrics
        return {
            "whole": run.trials[0]["duration_s"],
            "command": time.monotonic() - began,
            "cpu": found["HARNESS_CPU_PCT"] * (1 + near_cpu_s / found["HARNESS_CPU_S"]),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    runs: dict[str, list[dict[str, float]]] = {side: [] for side in ("bare", *CLIENTS)}
    with tempfile.TemporaryDirectory() as folder:
        build = slurm.export_build(Path(folder))
        for number in range(parser.parse_args().rounds):
            for side in rotated(list(runs), number):
                runs[side].append(with_sweeper(build, side) if side in CLIENTS else bare(build))
                print(side, {key: round(value, 2) for key, value in runs[side][-1].items()}, flush=True)
    theirs, *clients = ({key: statistics.median(run[key] for run in side) for key in side[0]} for side in runs.values())
    for client, ours in zip(CLIENTS, clients, strict=True):
        whole, command = (f"{ours[key]:.1f} s, {ours[key] / theirs['whole']:.2f}x" for key in ("whole", "command"))
        print(f"{client}: whole trial, against {theirs['whole']:.1f} s: {whole} (target: 1.15x or less)")
        print(f"{client}: whole command, with start-up, doctor and report: {command}")
        print(f"{client}: harness CPU while the clock ran: {ours['cpu']:.1f}% (target: under 5%)")


if __name__ == "__main__":
    main()
