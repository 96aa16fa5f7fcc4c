"""Chooses the nodes for a replay, from a site's config or from its log, and fits each job to them."""

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from ..base.errors import UsageError
from .traces.entries import LoggedJob, Machine

MOST_SLOTS = 10_000
MOST_IDLE_SHARE = 0.02  # Whole nodes may give the jobs this much more CPU time than they asked for.
DEFAULT_PARTITION = ""


class SiteNode(NamedTuple):
    name: str  # This is the site's own name for it, which reaches no cluster and no result.
    cpus: int
    memory_mb: int
    gpus: int = 0
    partitions: frozenset[str] = frozenset([DEFAULT_PARTITION])
    described: str = ""  # The scheduler's config says this much more of it.


class Size(NamedTuple):
    """A job has this much on each of its nodes."""

    nodes: int
    cpus: int
    memory_mb: int
    gpus: int


def in_proportion(nodes: Sequence[SiteNode], most: int) -> list[SiteNode]:
    """Keeps the same share of each kind of node, and at least one. Those kept are spread over the kind's range.

    Where that would be too many kinds, features and small differences in memory are given up.
    """
    if len(nodes) > most and len({node._replace(name="") for node in nodes}) > most / 2:
        nodes = [node._replace(memory_mb=int(float(f"{node.memory_mb:.2g}")), described="") for node in nodes]
    kinds = defaultdict(list)
    for node in nodes:
        kinds[node._replace(name="")].append(node)
    if len(kinds) > most:
        raise UsageError(
            f"the config has {len(kinds):,} kinds of node, which {most:,} nodes cannot stand for; raise --nodes"
        )
    counts = dict.fromkeys(kinds, 1)
    for _ in range(min(most, len(nodes)) - len(kinds)):
        counts[
            max(kinds, key=lambda kind: len(kinds[kind]) / (counts[kind] + 0.5) * (counts[kind] < len(kinds[kind])))
        ] += 1
    kept = {each[at * len(each) // counts[kind]] for kind, each in kinds.items() for at in range(counts[kind])}
    return [node for node in nodes if node in kept]


def at_busiest(jobs: Sequence[LoggedJob]) -> Machine:
    """Returns as many of the largest node as let each job start when the log says that it did."""
    import numpy  # It is slow to import, and few commands read a log.

    widths = [job.nodes or job.cpus for job in jobs]
    needs = numpy.array([(-(-job.cpus // n), -(-job.gpus // n)) for job, n in zip(jobs, widths, strict=True)])
    whole = needs.max(axis=0)
    free = numpy.empty((0, 2), int)
    running: list[tuple[float, int, list[int]]] = []
    for at in sorted(range(len(jobs)), key=lambda at: jobs[at].start_s):
        while running and running[0][0] <= jobs[at].start_s:
            _, ended, its_nodes = heapq.heappop(running)
            free[its_nodes] += needs[ended]
        lacking = widths[at] - int((free >= needs[at]).all(axis=1).sum())
        free = numpy.vstack([free, numpy.tile(whole, (lacking, 1))]) if lacking > 0 else free
        fitting = numpy.flatnonzero((free >= needs[at]).all(axis=1))
        fullest = fitting[free[fitting, 0].argsort(kind="stable")[: widths[at]]]
        free[fullest] -= needs[at]
        heapq.heappush(running, (jobs[at].end_s, at, list(fullest)))
    return Machine(len(free) * int(whole[0]), len(free))


def alike(
    jobs: Sequence[LoggedJob], machine: Machine, count: int | None, slots: int | None, allowed: range
) -> list[SiteNode]:
    """The nodes have the machine's CPUs between them. A log does not tell their memory, so it is never the limit."""
    step = 1 if any(job.nodes for job in jobs) else _largest_node_that_jobs_fill(jobs, machine)
    fitting = math.ceil(machine.cpus / slots) if slots else min(machine.nodes, machine.cpus // step)
    most = count or min(max(fitting, allowed[0]), allowed[-1])
    chosen_slots, slots = slots, slots or min(MOST_SLOTS, math.ceil(machine.cpus / most))
    count = most if count or chosen_slots else max(allowed[0], min(most, math.ceil(machine.cpus / slots)))
    gpus = math.ceil(max(math.ceil(job.gpus / (job.nodes or 1)) for job in jobs) * max(1, machine.nodes / count))
    memory_mb = slots * max(math.ceil(job.memory_mb / job.cpus) for job in jobs)
    partitions = frozenset({DEFAULT_PARTITION, *(job.partition for job in jobs)})
    return [SiteNode(str(number), slots, memory_mb, gpus, partitions) for number in range(count)]


def _largest_node_that_jobs_fill(jobs: Sequence[LoggedJob], machine: Machine) -> int:
    """Nodes that nearly all jobs fill are as good as smaller ones, and the end of a job then calls fewer daemons."""
    run_s: dict[int, float] = defaultdict(float)
    for job in jobs:
        run_s[job.cpus] += max(1, job.run_s)
    most_idle_s = MOST_IDLE_SHARE * sum(cpus * seconds for cpus, seconds in run_s.items())
    sizes = (size for size in range(min(machine.cpus, MOST_SLOTS), 0, -1) if machine.cpus % size == 0)
    return next(size for size in sizes if sum(-cpus % size * each for cpus, each in run_s.items()) <= most_idle_s)


class Fitter:
    """Shrinks a job as the machine was shrunk, and then as far as it must to fit the nodes of its partition."""

    def __init__(self, nodes: Sequence[SiteNode], scale: float) -> None:
        self._kinds, self._scale = Counter(node._replace(name="") for node in nodes), scale
        self.partitions = {name for kind in self._kinds for name in kind.partitions}

    def size(self, job: LoggedJob, partition: str) -> Size:
        kinds = [kind for kind in self._kinds if partition in kind.partitions] or list(self._kinds)
        kinds = [kind for kind in kinds if kind.gpus or not job.gpus] or kinds
        spread = max(job.nodes or 1, math.ceil(job.cpus / max(kind.cpus for kind in kinds)))
        width = min(self._count(kinds), max(1, math.floor(spread * self._scale)))
        wanted = [self._share(total, width, width == job.nodes) for total in (job.cpus, job.memory_mb, job.gpus)]

        def cut_to(kind: SiteNode) -> list[int]:
            return list(map(min, wanted, (kind.cpus, kind.memory_mb, kind.gpus)))

        needs = max(map(cut_to, kinds))
        holding = [kind for kind in kinds if all(have >= need for have, need in zip(cut_to(kind), needs, strict=True))]
        return Size(min(width, self._count(holding)), *needs)

    def with_its_load(self, job: LoggedJob, size: Size, has_whole_nodes: bool) -> LoggedJob:
        """A job that could not shrink as far as the machine did is shortened instead, so that it weighs as much."""
        if self._scale == 1:
            return job
        if has_whole_nodes and job.nodes:
            before, after = job.nodes, size.nodes
        else:
            before, after = (job.gpus, size.nodes * size.gpus) if size.gpus else (job.cpus, size.nodes * size.cpus)
        factor = min(1, before * self._scale / after)
        return job._replace(run_s=job.run_s * factor, limit_s=job.limit_s and job.limit_s * factor)

    def _share(self, total: int, width: int, is_as_logged: bool) -> int:
        """A share is rounded down where it can be, so that no job passes a limit that it kept to at its site."""
        if not total or (self._scale == 1 and not is_as_logged):
            return math.ceil(total / width)
        return max(1, math.floor(total * self._scale / width))

    def _count(self, kinds: list[SiteNode]) -> int:
        return sum(self._kinds[kind] for kind in kinds)
