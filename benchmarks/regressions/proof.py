"""Shows what a case costs under its bare load, on fresh clusters of each side in turn."""

import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from sweeper.builds import packages
from sweeper.schedulers.slurm import munge
from tests.rigs.program import ROOT

from . import builds, loads
from .cases import Case

PAIRS, LEAST_RATIO = 6, 1.2
NAMESPACES = ("unshare", "--net", "--uts", "--pid", "--mount-proc", "--kill-child")


class Proof(NamedTuple):
    baseline: list[float]
    candidate: list[float]

    @property
    def ratios(self) -> list[float]:
        return [new / old for old, new in zip(self.baseline, self.candidate, strict=True)]

    @property
    def holds(self) -> bool:
        """The typical pair must show the whole cost, and every pair some of it."""
        return statistics.median(self.ratios) >= LEAST_RATIO and min(self.ratios) > 1


def cost(load: str, prefix: Path) -> float:
    with tempfile.TemporaryDirectory(prefix="bare-") as scratch:
        argv = [*NAMESPACES, "env", f"PYTHONPATH={ROOT}", sys.executable, "-m", __name__, load, prefix]
        if (done := subprocess.run(argv, cwd=scratch, stdout=subprocess.PIPE)).returncode:
            logs = "".join(f"\n{log.name}:\n{log.read_text()[-2000:]}" for log in Path(scratch).glob("*.log"))
            raise SystemExit(f"{load} failed with {prefix}{logs}")
        return float(done.stdout)


def obtain(folder: Path, case: Case) -> Proof:
    saved = folder / "proofs" / f"{case.name}.json"
    if not saved.exists():
        if case.baseline.scheduler == "slurm":
            packages.obtain(munge.PACKAGE, print)  # Nothing can be downloaded from within the namespaces.
        proof = Proof([], [])
        sides = [(proof.baseline, case.baseline), (proof.candidate, case.candidate)]
        for _ in range(PAIRS):
            for costs, build in sides:
                costs.append(cost(case.load.__name__, builds.prefix(folder, build)))
            print(f"{case.name}: {proof.baseline[-1]:.3g} against {proof.candidate[-1]:.3g}", flush=True)
            sides.reverse()
        saved.parent.mkdir(exist_ok=True)
        saved.write_text(json.dumps(proof._asdict()))
    return Proof(**json.loads(saved.read_text()))


if __name__ == "__main__":
    print(getattr(loads, sys.argv[1])(Path(sys.argv[2])))
