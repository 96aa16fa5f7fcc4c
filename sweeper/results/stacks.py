"""Reads folded stacks. Each line has a stack's frames, from the outermost in, and its microseconds of CPU."""

import io
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from .model import Function, Profile, Trial, trial_file

FILE = "controller.folded"
UNSAMPLED = "[not sampled]"
MOST_FUNCTIONS = 300
# A flame graph takes no more than this from one file, however large the file is.
MOST_STACKS, DEEPEST = 10_000, 60

Stacks = dict[tuple[str, ...], float]


def mean_of(trials: list[Trial]) -> Stacks:
    """Returns each stack's microseconds a job, as the mean of the trials whose file is still there."""
    files = [(path, trial) for trial in trials if (path := trial_file(trial, FILE))]
    mean: Stacks = defaultdict(float)
    for path, trial in files:
        jobs = trial.metrics.get("ACCEPTED") or trial.tier
        for stack, cost_us in _thinned(path):
            frames = stack.split(";", DEEPEST)[:DEEPEST]
            mean[tuple(map(sys.intern, frames))] += cost_us / jobs / len(files)
    return mean


def summarize(folded: bytes, trial: Trial) -> Profile:
    """The CPU time that no sample covers gets a row too, so that a rise there is not missed."""
    jobs = trial.metrics["ACCEPTED"]
    own_us: Counter[str] = Counter()
    sample_us = 0
    for stack, cost_us in _parse(io.BytesIO(folded)):
        own_us[stack.rpartition(";")[2]] += cost_us
        sample_us = min(sample_us or cost_us, cost_us)
    costs = {name: cost_us / jobs for name, cost_us in own_us.most_common(MOST_FUNCTIONS)}
    costs[UNSAMPLED] = max(0, trial.metrics.get("CONTROLLER_CPU_PER_JOB_US", 0) - own_us.total() / jobs)
    costliest = sorted(costs, key=lambda name: -costs[name])[:MOST_FUNCTIONS]
    callers = _chief_callers(folded, costliest)
    functions = {name: Function(own_us=round(costs[name], 3), caller=callers.get(name)) for name in costliest}
    return Profile(sample_us=sample_us / jobs, functions=functions)


def _parse(lines: Iterable[bytes]) -> Iterator[tuple[str, int]]:
    for line in lines:
        stack, _, count = line.rstrip().rpartition(b" ")
        if count.isdigit():
            yield stack.decode(errors="replace"), int(count)


def _chief_callers(folded: bytes, functions: list[str]) -> dict[str, str | None]:
    callers: dict[str, Counter[str | None]] = {name: Counter() for name in functions}
    for stack, cost_us in _parse(io.BytesIO(folded)):
        frames = stack.rsplit(";", 2)
        if frames[-1] in callers:
            callers[frames[-1]][frames[-2] if len(frames) > 2 else None] += cost_us  # The first frame is the daemon.
    return {name: costs.most_common(1)[0][0] for name, costs in callers.items() if costs}


def _thinned(path: Path) -> Iterator[tuple[str, int]]:
    """A stack that is too thin to draw gives its time to the next one.

    The file is sorted, so the stacks of a frame are neighbours, and its time is out by under one part in MOST_STACKS
    of the whole.
    """
    with path.open("rb") as file:
        least_us = sum(cost_us for _, cost_us in _parse(file)) / MOST_STACKS
        file.seek(0)
        carried_us = 0
        for stack, cost_us in _parse(file):
            carried_us += cost_us
            if carried_us > least_us:
                yield stack, carried_us
                carried_us = 0
