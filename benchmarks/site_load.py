#!/usr/bin/env python3
"""A seeded load for a Slurm with accounting, in real time. It is run as a --script, and writes out what a site would.

It uses nothing of sweeper's. The files go to the folder that holds this script.
"""

import math
import random
import subprocess
import sys
import time
from pathlib import Path

ARRIVALS_S = 1500
SIZES = [(1, 1), (1, 2), (1, 4), (2, 4), (4, 4)]  # Each is a number of nodes, and the CPUs on each.


def run(command: str) -> str:
    return subprocess.check_output(command, shell=True, text=True, cwd=Path(__file__).parent)


def main(jobs: int) -> None:
    for account, shares in (("flood", 1), ("steady", 2), ("rare", 1)):
        run(f"sacctmgr -i add account {account} fairshare={shares} && sacctmgr -i add user $USER account={account}")
    run("sacctmgr -i add qos capped GrpTRES=cpu=8 && sacctmgr -i modify user $USER set qos+=capped")
    time.sleep(5)
    draw, began = random.Random(1), time.monotonic()
    for arrival_s in sorted(draw.uniform(0, ARRIVALS_S) for _ in range(jobs)):
        account, run_s = draw.choices(["flood", "steady", "rare"], [6, 3, 1])[0], draw.randint(20, 140)
        nodes, cpus = draw.choices(SIZES, [3, 3, 3, 2, 1])[0]
        qos = "capped" if nodes <= 2 and draw.random() < 0.4 else "normal"
        shape = f"-N {nodes} -c {cpus} -t {math.ceil(run_s * draw.uniform(1.2, 3) / 60)}"
        time.sleep(max(0, began + arrival_s - time.monotonic()))
        run(f"sbatch -A {account} -q {qos} {shape} -o /dev/null -D /tmp --wrap 'sleep {run_s}'")
    while run("squeue -h"):
        time.sleep(2)
    time.sleep(10)
    run("sh export.sh && cp $SLURM_CONF slurm.conf && sdiag >sdiag.txt")
    print(f"TIER_N={jobs}")


if __name__ == "__main__":
    main(int(sys.argv[1]))
