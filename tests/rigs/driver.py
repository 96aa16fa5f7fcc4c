"""Made-up trials for the driver. Each begins at 100 s on the driver's clock."""

import math
from dataclasses import replace
from types import SimpleNamespace

from sweeper.remote.clients.base import COMPLETED, PENDING, RUNNING, Counts, Record
from sweeper.remote.driver.ledger import Job
from sweeper.remote.spec import JobClass, Node, Phase, Spec

NEVER = math.inf


def job_class(name="job", **changes):
    """Jobs of one CPU, two of which fill the cluster."""
    return replace(JobClass(name, 4, 2, 1, 0, 1, 2, 0, None, None, False), **changes)


def make_spec(**changes):
    """One node of two CPUs. The trial's files are in the current folder, which is each test's own."""
    phases = [Phase("submit", "submit", True, ["job"], []), Phase("drain", "release", False, ["job"], [])]
    spec = Spec(".", {}, "made-up", 4, 2, 1, 1, 5, False, [Node("n1", ".", 2)], [], [job_class()], phases, {}, None, [])
    return replace(spec, **changes)


def record(state=COMPLETED, submitted=None, started=None, ended=None, node="n1", **rest):
    return Record("job", state, state.upper(), submitted, started, ended, node, **rest)


def job(number, of=None, **fields):
    made = Job(of or job_class(), number - 1)
    for name, value in ({"id": str(number), "submitted": 100, "accepted": 100, "record": record()} | fields).items():
        setattr(made, name, value)
    return made


def probe(kind, spec=None, **seen):
    """Returns a probe as it reaches the summary, with what it saw."""
    made = kind(SimpleNamespace(spec=spec or make_spec()))
    vars(made).update(seen)
    return made


def values(block):
    """The block's values as they are printed. A spread is min/p50/p95/p99/max."""
    return {line.partition("=")[0].split()[0]: line.partition("=")[2] for line in str(block).splitlines()[1:-1]}


class Cluster:
    """A scheduler's client whose jobs start and end at given times. It is also the clock, which only sleep moves."""

    def __init__(self, runs):
        self.runs = {str(number): run for number, run in enumerate(runs, 1)}
        self.time = 100.0
        self.polls, self.listings = [], []

    def monotonic(self):
        return self.time

    def sleep(self, seconds):
        self.time += seconds
        assert self.time < 1000, "the wait never ends"

    def counts(self):
        """Includes 50 jobs from before the trial."""
        self.polls.append(self.time)
        return Counts(*(50 + sum(run[at] <= self.time for run in self.runs.values()) for at in (0, 1)))

    def records(self):
        self.listings.append(self.time)
        return {
            name: record(PENDING) if self.time < start else record(RUNNING if self.time < end else COMPLETED, 0, start)
            for name, (start, end) in self.runs.items()
        }

    def trouble(self):
        return None
