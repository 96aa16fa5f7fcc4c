"""Fits the jobs of a log to a cluster and to a few minutes, and says what that changed."""

import itertools
import math
from dataclasses import dataclass
from typing import Any

from .traces import Trace
from .traces.entries import LoggedJob, Machine

# By default the largest tier would take this long, or this long for each job, if no job had to wait.
TARGET_S, TARGET_S_PER_JOB = 120, 0.1
# Schedulers tick once a second, and take time limits in whole minutes.
TICK_S, LIMIT_STEP_S = 1, 60
MOST_SLOTS = 10_000
DAY_S = 86400


@dataclass(frozen=True)
class Replay:
    nodes: int
    slots: int
    speedup: float
    columns: dict[str, list[Any]]  # The columns hold each job's own value of some fields of a class.
    notes: list[str]


def fit(trace: Trace, nodes: int | None, slots: int | None, speedup: float | None, node_range: range) -> Replay:
    """What is not given is chosen so that the cluster has as many CPUs as the log's machine."""
    (jobs, early), machine = _without_stragglers(trace.jobs), trace.machine or _machine_at_busiest(trace.jobs)
    fitting = math.ceil(machine.cpus / slots) if slots else machine.nodes
    nodes = nodes or min(max(fitting, node_range[0]), node_range[-1])
    slots = slots or min(MOST_SLOTS, math.ceil(machine.cpus / nodes))
    widths = [min(nodes, max(job.nodes or 1, math.ceil(job.cpus / slots))) for job in jobs]
    cpus = [min(slots, math.ceil(job.cpus / width)) for job, width in zip(jobs, widths, strict=True)]
    sizes = [each * width for each, width in zip(cpus, widths, strict=True)]
    speedup = speedup or _default_speedup(jobs, sizes, nodes * slots)
    columns: dict[str, list[Any]] = {
        "arrives_s": [round((job.submit_s - jobs[0].submit_s) / speedup, 6) for job in jobs],
        "run_s": [round(job.run_s / speedup, 6) for job in jobs],
        "time_limit_s": [job.limit_s and job.limit_s / speedup for job in jobs],
        "cpus": cpus,
        "nodes": widths,
    }
    source = "The log's machine has" if trace.machine else "At their busiest, the log's jobs fill"
    cluster = f"{source} {machine.cpus:,} CPUs on {machine.nodes:,} nodes, and the cluster has {nodes:,} × {slots:,}."
    notes = [_note_on_jobs(trace, early), cluster + _note_on_sizes(jobs, sizes), _note_on_times(columns, speedup)]
    return Replay(nodes, slots, speedup, columns, notes)


def _without_stragglers(jobs: list[LoggedJob]) -> tuple[list[LoggedJob], int]:
    """sacct lists every job that was in the queue during its window, however long before it was submitted.

    Those would stretch the replay to weeks of nothing, so they arrive with the first of the rest. Returns their number.
    """
    settled_s = jobs[len(jobs) // 10].submit_s
    earliest_s = settled_s - max(DAY_S, jobs[-1].submit_s - settled_s)
    early = sum(job.submit_s < earliest_s for job in jobs)
    return [job._replace(submit_s=jobs[early].submit_s) for job in jobs[:early]] + jobs[early:], early


def _machine_at_busiest(jobs: list[LoggedJob]) -> Machine:
    """Infers the machine of a log that describes none, from the most CPUs that its jobs held at once."""
    starts = [(job.submit_s + job.wait_s, job.cpus) for job in jobs]
    ends = [(job.submit_s + job.wait_s + job.run_s, -job.cpus) for job in jobs]
    cpus = max(*itertools.accumulate(change for _, change in sorted(starts + ends)), *(job.cpus for job in jobs))
    of_a_node = max(math.ceil(job.cpus / (job.nodes or job.cpus)) for job in jobs)
    nodes = max(math.ceil(cpus / of_a_node), *(job.nodes or 1 for job in jobs))
    return Machine(nodes * of_a_node, nodes)


def _default_speedup(jobs: list[LoggedJob], sizes: list[int], capacity: int) -> float:
    span_s = max(job.submit_s + job.run_s for job in jobs) - jobs[0].submit_s
    work_s = sum(job.run_s * size for job, size in zip(jobs, sizes, strict=True)) / capacity
    return max(1, float(f"{max(span_s, work_s) / max(TARGET_S, TARGET_S_PER_JOB * len(jobs)):.2g}"))


def _note_on_jobs(trace: Trace, early: int) -> str:
    note = f"The largest tier, which the counts below are of, is the first {len(trace.jobs):,} of {trace.usable:,} jobs"
    if left_out := ", ".join(f"{reason}: {count:,}" for reason, count in sorted(trace.left_out.items())):
        note += f". Left out of the log are {left_out}"
    if early:
        note += f". Jobs that were submitted long before the rest, and arrive at the start: {early:,}"
    return f"{note}."


def _note_on_sizes(jobs: list[LoggedJob], sizes: list[int]) -> str:
    note = ""
    if grown := sum(size > job.cpus for job, size in zip(jobs, sizes, strict=True)):
        note += f" Jobs rounded up to the same CPUs on each of their nodes: {grown:,}."
    if cut := sum(size < job.cpus for job, size in zip(jobs, sizes, strict=True)):
        note += f" Jobs cut down to the whole cluster: {cut:,}."
    return note


def _note_on_times(columns: dict[str, list[Any]], speedup: float) -> str:
    lengths_s, limits_s = columns["run_s"], list(filter(None, columns["time_limit_s"]))
    note = f"Times are divided by {speedup:,g}. " if speedup != 1 else ""
    note += f"Jobs that last under the scheduler's tick of 1 s: {sum(each < TICK_S for each in lengths_s):,}."
    if limits_s:
        note += " Time limits are rounded up to whole minutes, and to more than the job's own length."
    if alike := sum(limit_s <= LIMIT_STEP_S for limit_s in limits_s):
        note += f" Of them, {alike:,} of {len(limits_s):,} are a minute or less, and backfill cannot tell those apart."
    if unlimited := len(lengths_s) - len(limits_s):
        note += f" Jobs with no time limit: {unlimited:,}."
    return note
