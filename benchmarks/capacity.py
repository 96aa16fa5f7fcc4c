"""Whole searches for the highest rate on real Slurm: one whose limit is known, and how well three agree."""

import tempfile
import time

import sweeper

CASES = {"--slots 12 --sleep 2": {"slots": 12, "sleep": 2}} | {f"default, run {at}": {} for at in (1, 2, 3)}


def main() -> None:
    for name, settings in CASES.items():
        with tempfile.TemporaryDirectory() as folder:
            began = time.monotonic()
            found = sweeper.capacity(out=folder, quiet=True, **settings)
        rate = f"{'at least ' if found.at_least else ''}{found.rate_jps} jobs/s"
        print(f"{name}: {rate}; {found.limit} at {found.failed_jps}; {time.monotonic() - began:.0f} s", flush=True)


if __name__ == "__main__":
    main()
