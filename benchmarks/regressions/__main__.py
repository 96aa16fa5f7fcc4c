"""Builds real regressions from the schedulers' histories, proves each with a bare load, and sweeps those that hold.

It takes hours, so it saves each build, proof and sweep in a folder and goes on from there when it is started again.
It needs root for the bare clusters' namespaces, an otherwise idle machine, and what the schedulers need to be built:
a C compiler, make and munge's headers for Slurm, and cargo and protoc for Spur.
"""

import argparse
from pathlib import Path

from . import builds, proof, report, sweeps
from .cases import CASES


def absolute(text: str) -> Path:
    return Path(text).resolve()


def main() -> None:
    names = [case.name for case in CASES]
    parser = argparse.ArgumentParser(prog="python -m benchmarks.regressions", description=__doc__)
    parser.add_argument("folder", type=absolute)
    parser.add_argument("--slurm", type=absolute, metavar="CLONE", help="of SchedMD/slurm, with its tags")
    parser.add_argument("--spur", type=absolute, metavar="CLONE", help="of ROCm/spur")
    parser.add_argument("--cases", nargs="+", choices=names, default=names)
    parser.add_argument("--sweeps", type=int, default=3, help="a case; 0 only builds, proves and reports")
    options = parser.parse_args()
    folder, clones = options.folder, {"slurm": options.slurm, "spur": options.spur}
    cases = [case for case in CASES if case.name in options.cases]
    needed = [build for case in cases for build in (case.baseline, case.candidate)]
    for build in needed:
        if not clones[build.scheduler] and not builds.prefix(folder, build).exists():
            parser.error(f"--{build.scheduler} is needed to build {build.name}")
    for build in needed:
        builds.obtain(folder, build, clones[build.scheduler])
    proofs = {case: proof.obtain(folder, case) for case in cases}
    sweeps.measure(folder, [case for case in cases if proofs[case].holds], options.sweeps)
    print(report.render(folder, proofs))


if __name__ == "__main__":
    main()
