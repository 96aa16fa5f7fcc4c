"""What cuts the noise between trials of one and the same Slurm build. The variants take turns."""

import argparse
import math
import statistics
import tempfile
from pathlib import Path

from tabulate import tabulate

from sweeper import scenarios
from sweeper.analysis.comparing.comparison import DEFAULT_GATES, WAITS
from sweeper.analysis.stats import t_quantile
from tests.rigs.program import Sweeper

GATES = (*DEFAULT_GATES, WAITS[0])
TRIALS = 4
# A `before` command's parent is the agent, whose children inherit its CPUs.
VARIANTS = {
    "plain": "true",
    "controller and submitters pinned apart": "taskset -acp 0 $(cat ../slurmctld.pid); taskset -acp 1 $PPID",
    "state in memory": "true",
    "host left to go quiet": "sync; sleep 2",
}


def sweep(before: str, tier: int, in_memory: bool) -> list[dict[str, float]]:
    with tempfile.TemporaryDirectory(dir="/dev/shm" if in_memory else "/var/tmp") as folder:
        Path(folder, "own.toml").write_text(f"before = ['{before}']\n" + scenarios.BUILT_IN["burst"].read_text())
        run = Sweeper(
            folder,
            "run",
            "--tiers",
            tier,
            "--repeat",
            TRIALS,
            "--scenario",
            "own.toml",
            "--settle",
            0,
            "--remote-dir",
            folder,
        ).exits(0)
        return [{name: math.log(trial["metrics"][name]) for name in GATES} for trial in run.trials]


def spread(groups: list[list[float]]) -> float:
    return math.sqrt(statistics.fmean(map(statistics.variance, groups)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sweeps", type=int, default=3)
    parser.add_argument("--tier", type=int, default=100)
    options = parser.parse_args()
    runs: dict[str, list[list[dict[str, float]]]] = {name: [] for name in VARIANTS}
    for _ in range(options.sweeps):
        for name, before in VARIANTS.items():
            runs[name].append(sweep(before, options.tier, in_memory="memory" in name))

    def margins(sweeps: list[list[dict[str, float]]], freedom: int = 8) -> list[str]:
        """What five trials a side would give, at the level of twelve comparisons."""
        factor = t_quantile(freedom, 1 - 0.05 / 12) * math.sqrt(2 / 5)
        return [f"{factor * spread([[trial[name] for trial in each] for each in sweeps]):.1%}" for name in GATES]

    plain = runs["plain"]
    rows = [[name, *margins(sweeps)] for name, sweeps in runs.items()]
    rows.append(["first trial discarded", *margins([each[1:] for each in plain])])
    rows.append(
        ["adjacent trials as pairs", *margins([each[at : at + 2] for each in plain for at in (0, 2)], freedom=4)]
    )
    print(tabulate(rows, ["Margin with five trials a side", *GATES], "pipe"))
    for name, sweeps in runs.items():
        rate = math.exp(statistics.fmean(trial["SUBMIT_TPUT_JPS"] for each in sweeps for trial in each))
        print(f"{name}: {rate:.0f} submits/s")


if __name__ == "__main__":
    main()
