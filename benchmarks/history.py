"""What `history` finds in seeded made-up years, each night with one trial of the four gates."""

import argparse
import math
import random
from collections.abc import Callable, Sequence
from datetime import timedelta

from tabulate import tabulate

from sweeper.analysis.trends import findings, history
from sweeper.results.model import Build, Gating, MetricKind, Results
from tests.rigs.synthetic import in_turns, sweep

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
PATH_COSTS = [
    f"PATH_P{number}_{cost}_US" for number in range(9) for cost in ("CONTROLLER_CPU", "CLIENT_CPU", "NODE_CPU", "WALL")
]
# The costs of paths vary by these shares from trial to trial, and from night to night.
PATH_NOISES = ((0.05, 0.03), (0.3, 0.03), (0.1, 0.15))


def share_found(year: str, noise: float, years: int, length: int = NIGHTS) -> float:
    """For a steady year, the share with any finding at all. A shorter `length` takes the end of each year."""
    (level, kinds), count = YEARS[year], 0
    for seed in range(years):
        nights = [
            sweep(trials=1, noise=noise, seed=(seed, day), day=day, E2E_TPUT_JPS=50 * level(day))
            for day in range(NIGHTS - length, NIGHTS)
        ]
        found = _findings(nights)
        count += (
            any(each.kind in kinds and each.metric == "E2E_TPUT_JPS" for each in findings.alarms(found))
            if kinds
            else bool(found)
        )
    return count / years


def against_references(level: Callable[[int], float], noise: float, seed: int, is_measured: bool) -> list[Results]:
    """A year in which every eighth nightly becomes the reference. `noise` is that of one night's ratio.

    A reference that is not measured is another build of that nightly's commit.
    """
    nights = []
    for day in range(NIGHTS):
        released = day - (day - NIGHTS) % 8 - 1
        night = in_turns(
            trials=1,
            noise=noise / math.sqrt(2),
            seed=f"{seed} {day}",
            baseline={"E2E_TPUT_JPS": 50 * level(released)},
            E2E_TPUT_JPS=50 * level(day),
        )
        builds = [
            Build(label="nightly", role="baseline", sha256=str(released) if is_measured else f"release {released}"),
            Build(label="pr", role="candidate", sha256=str(day)),
        ]
        nights.append(night.model_copy(update={"builds": builds, "started": night.started + timedelta(days=day)}))
    return nights


def share_alarming(year: str, noise: float, years: int, is_measured: bool) -> float:
    count = 0
    for seed in range(years):
        nights = against_references(YEARS[year][0], noise, seed, is_measured)
        count += bool(findings.alarms(_findings(nights)))
    return count / years


def share_alarming_with_paths(levels: list[float], noises: tuple[float, float], histories: int) -> float:
    """Each night has five trials with 40 gates, and its level of end-to-end throughput."""
    (of_trials, of_nights), count = noises, 0
    kinds = dict.fromkeys(PATH_COSTS, MetricKind(better="lower"))
    for seed in range(histories):
        generator, nights = random.Random(seed), []
        for day, level in enumerate(levels):
            night = sweep(noise=0.03, seed=(seed, day), day=day, E2E_TPUT_JPS=50 * level)
            for name in PATH_COSTS:
                tonight = 100 * generator.lognormvariate(0, of_nights)
                for trial in night.trials:
                    trial.metrics[name] = tonight * generator.lognormvariate(0, of_trials)
            nights.append(night.model_copy(update={"metric_kinds": kinds}))
        count += bool(findings.alarms(_findings(nights, PATH_COSTS)))
    return count / histories


def _findings(nights: list[Results], also_gated: Sequence[str] = ()) -> list[findings.Finding]:
    runs = [history.Run(str(day), each) for day, each in enumerate(nights)]
    return findings.find(history.over_time(runs, Gating(also_gated=list(also_gated))))


def _table_with_paths(histories: int) -> str:
    kinds: dict[str, list[float]] = {
        "A steady week": [1] * 7,
        "A steady month": [1] * 30,
        "Six nights, the last a third less": [1] * 5 + [2 / 3],
    }
    rows = [
        [kind, *(f"{share_alarming_with_paths(levels, noises, histories):.1%}" for noises in PATH_NOISES)]
        for kind, levels in kinds.items()
    ]
    return tabulate(rows, ["With 40 gates", *(f"{one:.0%} and {other:.0%}" for one, other in PATH_NOISES)], "pipe")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--years", type=int, default=400)
    years = parser.parse_args().years
    rows = [[year, *(f"{share_found(year, noise, years):.1%}" for noise in (0.03, 0.08))] for year in YEARS]
    for year in ("Steady", "The last night 40% less"):
        rows.append(
            [f"{year}, one week only", *(f"{share_found(year, noise, 10 * years, 7):.1%}" for noise in (0.03, 0.08))]
        )
    for year in list(YEARS)[:2]:
        for is_measured, references in ((True, "nightlies as references"), (False, "references never measured")):
            shares = (share_alarming(year, noise, years, is_measured) for noise in (0.03, 0.08))
            rows.append([f"{year}, {references}", *(f"{share:.1%}" for share in shares)])
    print(tabulate(rows, ["Year", "3% noise", "8% noise"], "pipe"))
    print(f"\n{_table_with_paths(5 * years)}")


if __name__ == "__main__":
    main()
