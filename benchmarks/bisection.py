"""How often a search names the right commit, on seeded made-up readings with the noise of real rounds."""

import argparse
import math
import random
import statistics
from collections import Counter
from collections.abc import Callable

from tabulate import tabulate

from sweeper.analysis.stats import FEWEST_OPEN_ENDED_ROUNDS, Risk
from sweeper.searching.search import Search, Unmeasurable

from .verdicts import CPU, MEASURED_NOISE, TRIAL_S

COMMITS, SLOWDOWN, THRESHOLD, GATES = 64, math.log(1.2), math.log(1.1), 40
ROUNDS_IN_AN_HOUR = 3600 // (2 * TRIAL_S)
WILD_SHARE = 0.02  # Of readings, which have five times the noise.

# Each commit's level, given three places in order.
HISTORIES: dict[str, Callable[[int, list[int]], float]] = {
    "One step": lambda commit, places: SLOWDOWN if commit >= places[1] else 0,
    "Nothing regressed": lambda commit, places: 0,
    "Two steps of half the size": lambda commit, places: SLOWDOWN / 2 * sum(commit >= each for each in places[:2]),
    "Went away and came back": lambda commit, places: SLOWDOWN * (sum(commit >= each for each in places) % 2),
}


class MadeUpLab:
    def __init__(self, generator: random.Random, levels: list[float], broken: tuple[int, ...] = ()) -> None:
        self.rounds = 0
        self._generator, self._levels, self._broken = generator, levels, broken

    @property
    def has_time(self) -> bool:
        return self.rounds < ROUNDS_IN_AN_HOUR

    def probe(self, old: int, new: int) -> list[float]:
        for build in {old, new} & {*self._broken}:
            raise Unmeasurable(build, "it does not build")
        self.rounds += 1
        noise = MEASURED_NOISE[CPU] * (5 if self._generator.random() < WILD_SHARE else 1)
        return [self._generator.gauss(self._levels[new] - self._levels[old], noise)]

    def confirm(self, old: int, new: int, least: float, gates: int = 1) -> tuple[list[float], bool | None]:
        """As an open-ended sweep decides one gate."""
        values: list[float] = []
        while self.has_time:
            values += self.probe(old, new)
            if len(values) >= FEWEST_OPEN_ENDED_ROUNDS:
                mean, error = statistics.fmean(values), statistics.stdev(values) / math.sqrt(len(values))
                if mean > max(least, error * Risk(0.05 / gates, True).quantile(len(values) - 1)):
                    return values, True
                if mean + error * Risk(0.05, True).quantile(len(values) - 1) < least:
                    return values, False
        return values, None


def searched(lab: MadeUpLab, count: int) -> Search | None:
    between_ends, regressed = lab.confirm(0, count - 1, THRESHOLD, GATES)
    if not regressed:
        return None
    search = Search(count, between_ends)
    for _ in search.run(lab):
        pass
    return search


def outcomes(history: str, searches: int) -> tuple[dict[str, float], float]:
    """The share of each, and the median number of rounds."""
    generator, found, rounds = random.Random(history), Counter[str](), []
    for _ in range(searches):
        places = sorted(generator.sample(range(1, COMMITS), 3))
        levels = [HISTORIES[history](commit, places) for commit in range(COMMITS)]
        search = searched(lab := MadeUpLab(generator, levels), COMMITS)
        if search and (search.stray is not None or (search.is_over and not search.step)):
            found["not one commit"] += 1
        elif search and search.step:
            found[
                "a commit that slowed it" if levels[search.step[1]] > levels[search.step[0]] else "another commit"
            ] += 1
        else:
            found["nobody"] += 1
        rounds.append(lab.rounds)
    kinds = ("a commit that slowed it", "another commit", "not one commit", "nobody")
    return {kind: found[kind] / searches for kind in kinds}, statistics.median(rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--searches", type=int, default=1000)
    found = {history: outcomes(history, parser.parse_args().searches) for history in HISTORIES}
    rows = [
        [history, *(f"{share:.1%}" for share in shares.values()), rounds] for history, (shares, rounds) in found.items()
    ]
    print(tabulate(rows, ["History", *found["One step"][0], "rounds"], "pipe"))


if __name__ == "__main__":
    main()
