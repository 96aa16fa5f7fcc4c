"""What `history` finds in seeded made-up years, each night with one trial of the four gates."""

import argparse
import math
from collections.abc import Callable

from tabulate import tabulate

from sweeper.analysis import findings, history
from sweeper.results.model import Gating
from tests.rigs.synthetic import sweep

NIGHTS = 365
# End-to-end throughput by night, and the kinds of finding that would be right.
YEARS: dict[str, tuple[Callable[[int], float], tuple[str, ...]]] = {
    "Steady": (lambda night: 1, ()),
    "7% less every ten nights, for the last 50": (
        lambda night: 0.93 ** max(0, math.ceil((night - 314) / 10)),
        ("drift", "shift"),
    ),
    "15% less over the year, evenly": (lambda night: 1 - 0.15 * night / NIGHTS, ("drift",)),
    "The last night 40% less": (lambda night: 0.6 if night == NIGHTS - 1 else 1, ("latest",)),
    "15% less for the last ten nights": (lambda night: 0.85 if night >= NIGHTS - 10 else 1, ("shift",)),
}


def share_found(year: str, noise: float, years: int, length: int = NIGHTS) -> float:
    """For a steady year, the share with any finding at all. A shorter `length` takes the end of each year."""
    (level, kinds), count = YEARS[year], 0
    for seed in range(years):
        nights = [
            sweep(trials=1, noise=noise, seed=(seed, day), day=day, E2E_TPUT_JPS=50 * level(day))
            for day in range(NIGHTS - length, NIGHTS)
        ]
        found = findings.find(
            history.over_time([history.Run(str(day), each) for day, each in enumerate(nights)], Gating())
        )
        count += (
            any(each.kind in kinds and each.metric == "E2E_TPUT_JPS" for each in findings.alarms(found))
            if kinds
            else bool(found)
        )
    return count / years


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--years", type=int, default=400)
    years = parser.parse_args().years
    rows = [[year, *(f"{share_found(year, noise, years):.1%}" for noise in (0.03, 0.08))] for year in YEARS]
    for year in ("Steady", "The last night 40% less"):
        rows.append(
            [f"{year}, one week only", *(f"{share_found(year, noise, 10 * years, 7):.1%}" for noise in (0.03, 0.08))]
        )
    print(tabulate(rows, ["Year", "3% noise", "8% noise"], "pipe"))


if __name__ == "__main__":
    main()
