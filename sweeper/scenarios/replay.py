"""Fits a stretch of a log to a cluster and to about a minute, and says what that changed."""

import heapq
import itertools
import math
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, NamedTuple

from . import machines
from .aliases import Aliases
from .machines import DEFAULT_PARTITION, SiteNode, Size
from .traces import Trace
from .traces.entries import LoggedJob

# By default the largest tier would take this long, or this long for each job, first come first served.
TARGET_S, TARGET_S_PER_JOB = 65, 0.04
# It takes only this long if the scheduler's clock can run that fast.
QUICK_S = 45
# A job that is already running or queued takes this long to put back.
RESTORE_RUNNING_S, RESTORE_QUEUED_S, RESTORED_S = 0.03, 0.01, 0.5
# Schedulers take time limits in whole minutes, and a job outlives its limit by a little while it is ended.
LIMIT_STEP_S, OVERRUN_S = 60, 120
LONGEST_ARRAY, MOST_NAMED_PARTITIONS = 1000, 3
DAY_S, YEAR_1990_S = 86400, 631_152_000


class Choices(NamedTuple):
    """What is None here is chosen to suit the log."""

    nodes: int | None = None
    slots: int | None = None
    speedup: float | None = None
    node_range: range = range(1, 2)
    site_nodes: Sequence[SiteNode] = ()
    fastest_clock: float = 1
    keeps_details: bool = False  # Jobs keep their partitions, memory, GPUs and arrays.
    given_partitions: Collection[str] | None = None  # Without a config's partitions, those of the log are made.
    with_whole_nodes: Collection[str] = ()  # These partitions give a job whole nodes.
    longest_s: Mapping[str, int] = {}  # These partitions allow no longer a time limit.
    runs_to_the_end: bool = False  # Otherwise the trial ends once every job has started.


@dataclass(frozen=True)
class Replay:
    nodes: list[SiteNode]
    has_the_sites_nodes: bool
    scale: float  # The nodes have this share of the site's CPUs.
    speedup: float
    clock_speed: float  # The scheduler's clock runs this many times as fast, and its times are divided by the rest.
    carried: int  # So many jobs come before those of the tier.
    length_s: float
    columns: dict[str, list[Any]]  # The columns hold each job's own value of some fields of a class.
    notes: list[str]

    @property
    def division(self) -> float:
        return self.speedup / self.clock_speed


def fit(trace: Trace, choices: Choices, aliases: Aliases) -> Replay:
    own, early = _without_stragglers(trace.jobs)
    began_s = own[0].submit_s
    running = [job for job in trace.carried if job.start_s <= began_s < job.end_s]
    queued = [job for job in trace.carried if job.start_s > began_s]
    jobs, carried = [*running, *queued, *own], len(running) + len(queued)
    if not choices.keeps_details:
        jobs = [job._replace(partition="", qos="", memory_mb=0, gpus=0) for job in jobs]
    jobs = [job._replace(partition=_plain(job.partition), qos=_plain(job.qos)) for job in jobs]
    nodes, scale, machine_note = _nodes(trace, jobs, choices)
    fitter = machines.Fitter(nodes, scale)
    known = fitter.partitions.intersection(choices.given_partitions or fitter.partitions)
    partitions = [job.partition if job.partition in known else DEFAULT_PARTITION for job in jobs]
    sizes = list(map(fitter.size, jobs, partitions))
    loads = [
        fitter.with_its_load(job, size, name in choices.with_whole_nodes)
        for job, size, name in zip(jobs, sizes, partitions, strict=True)
    ]
    shortened = sum(new.run_s < 0.9 * old.run_s for old, new in zip(jobs, loads, strict=True))
    left = [(job.end_s - began_s) / job.run_s for job in running] + [1] * (len(jobs) - len(running))
    jobs, left_s = loads, [job.run_s * share for job, share in zip(loads, left, strict=True)]
    in_order_s = _length_s(jobs, sizes, left_s, sum(node.cpus for node in nodes), began_s, choices.runs_to_the_end)
    # The log knows of what that leaves out, such as GPUs and limits. Its last few starts may have been held by hand.
    length_s = max(in_order_s, sorted(job.start_s - began_s for job in own)[len(own) * 95 // 100])
    speedup = choices.speedup or _default_speedup(length_s, len(own), choices.fastest_clock)
    clock_speed = max(1, min(speedup, choices.fastest_clock))
    columns = _times(jobs, len(running), carried, left_s, speedup, clock_speed)
    lead_s = columns["arrives_s"][carried]
    allowed_s = [choices.longest_s.get(name, math.inf) for name in partitions]
    limits_s = list(zip(columns["time_limit_s"], allowed_s, strict=True))
    columns["time_limit_s"] = [limit_s and min(limit_s, most_s) for limit_s, most_s in limits_s]
    cut_short = sum(
        run_s * clock_speed > most_s + OVERRUN_S for run_s, most_s in zip(columns["run_s"], allowed_s, strict=True)
    )
    columns |= {key: [getattr(size, key) for size in sizes] for key in Size._fields}
    columns["partition"], columns["qos"] = partitions, [job.qos.lower() for job in jobs]
    has_owners = any(job.user or job.account for job in jobs)
    columns["user"] = [aliases.user(job.user) if has_owners else "" for job in jobs]
    columns["account"] = [aliases.account(job.account) if has_owners else "" for job in jobs]
    if choices.keeps_details:
        columns |= _arrays(jobs, columns, len(running))
    notes = [
        _note_on_jobs(trace, len(running), len(queued), early),
        machine_note + _note_on_sizes(jobs, sizes, scale, partitions, shortened),
        _note_on_times(columns, speedup, clock_speed)
        + (f" Jobs that their partition's MaxTime ends early: {cut_short:,}." if cut_short else ""),
    ]
    used = {
        key: values for key, values in columns.items() if any(values) or key in ("arrives_s", "run_s", "logged_start_s")
    }
    return Replay(
        nodes,
        bool(choices.site_nodes),
        scale,
        speedup,
        clock_speed,
        carried,
        lead_s + length_s / speedup,
        used,
        notes,
    )


def _default_speedup(length_s: float, jobs: int, fastest_clock: float) -> float:
    quick, usual = (length_s / max(target_s, TARGET_S_PER_JOB * jobs) for target_s in (QUICK_S, TARGET_S))
    return max(1, float(f"{max(usual, min(quick, fastest_clock)):.2g}"))


def _plain(name: str) -> str:
    """A name from a log goes into a config, a command line and a CSV file."""
    return re.sub(r"^\W|[^\w.-]", "_", name, flags=re.ASCII)[:60]


def _nodes(trace: Trace, jobs: list[LoggedJob], choices: Choices) -> tuple[list[SiteNode], float, str]:
    if whole := choices.site_nodes:
        nodes = machines.in_proportion(whole, choices.nodes or choices.node_range[-1])
        if len(nodes) == len(whole):
            return nodes, 1, f"The cluster has the config's {len(nodes):,} nodes."
        scale = sum(node.cpus for node in nodes) / sum(node.cpus for node in whole)
        note = f"The cluster has {len(nodes):,} of the config's {len(whole):,} nodes, each kind in proportion."
        if any(node.described for node in whole) and not any(node.described for node in nodes):
            note += " Their features, weights and sockets are left out, since those made too many kinds."
        return nodes, scale, note
    machine = trace.machine or machines.at_busiest(jobs)
    nodes = machines.alike(jobs, machine, choices.nodes, choices.slots, choices.node_range)
    source = "The log's machine has" if trace.machine else "At their busiest, the log's jobs fill"
    cluster = f"the cluster has {len(nodes):,} × {nodes[0].cpus:,}"
    return nodes, 1, f"{source} {machine.cpus:,} CPUs on {machine.nodes:,} nodes, and {cluster}."


def _without_stragglers(jobs: list[LoggedJob]) -> tuple[list[LoggedJob], int]:
    """A tier as large as the log has the jobs that were left over from weeks before its window.

    Those would stretch the replay to weeks of nothing, so they arrive with the first of the rest. Returns their number.
    """
    settled_s = jobs[len(jobs) // 10].submit_s
    earliest_s = settled_s - max(DAY_S, jobs[-1].submit_s - settled_s)
    early = sum(job.submit_s < earliest_s for job in jobs)
    return [job._replace(submit_s=jobs[early].submit_s) for job in jobs[:early]] + jobs[early:], early


def _length_s(
    jobs: list[LoggedJob], sizes: list[Size], runs_s: list[float], capacity: int, began_s: float, to_the_end: bool
) -> float:
    """Returns how long the jobs would take to start, or to end, if each waited for those before it."""
    moment_s, free = 0.0, capacity
    running: list[tuple[float, int]] = []
    for job, size, run_s in zip(jobs, sizes, runs_s, strict=True):
        moment_s, cpus = max(moment_s, job.submit_s - began_s), size.nodes * size.cpus
        while free < cpus:
            end_s, freed = heapq.heappop(running)
            moment_s, free = max(moment_s, end_s), free + freed
        free -= cpus
        heapq.heappush(running, (moment_s + run_s, cpus))
    return max(running)[0] if to_the_end else moment_s


def _times(
    jobs: list[LoggedJob], running: int, carried: int, left_s: list[float], speedup: float, clock_speed: float
) -> dict[str, list[Any]]:
    """The jobs that were carried over are put back before the stretch begins, and those that run last that much longer.

    Limits are by the scheduler's clock, and the other times are real.
    """
    steps_s = [RESTORE_RUNNING_S] * running + [RESTORE_QUEUED_S] * (carried - running)
    *arrives_s, lead_s = itertools.accumulate(steps_s, initial=0.0)
    lead_s, began_s = lead_s + (RESTORED_S if carried else 0), jobs[carried].submit_s
    arrives_s += [lead_s + (job.submit_s - began_s) / speedup for job in jobs[carried:]]
    runs_s, limits_s = [], []
    for at, job in enumerate(jobs):
        runs_s.append(round(left_s[at] / speedup + (lead_s - arrives_s[at] if at < running else 0), 6))
        limit_s = job.limit_s and (job.limit_s if job.run_s <= job.limit_s + OVERRUN_S else job.run_s)
        unused_s = max(0, (limit_s or 0) - job.run_s) * clock_speed / speedup
        # Only a job that is put back may get more than its own limit.
        longest_s = math.inf if at < running else (limit_s or 0) * clock_speed / speedup
        limits_s.append(limit_s and round(min(longest_s, runs_s[at] * clock_speed + unused_s), 2))
    return {
        "arrives_s": [round(each, 6) for each in arrives_s],
        "run_s": runs_s,
        "time_limit_s": limits_s,
        "logged_start_s": [round(lead_s + (job.start_s - began_s) / speedup, 6) for job in jobs],
        "is_carried": [at < carried for at in range(len(jobs))],
    }


def _arrays(jobs: list[LoggedJob], columns: dict[str, list[Any]], running: int) -> dict[str, list[Any]]:
    """The tasks of an array that became eligible together, and are alike but for their length, go in one call."""

    def call(at: int) -> object:
        if at < running or not jobs[at].array:
            return at
        alike = [columns[key][at] for key in (*Size._fields, "time_limit_s", "partition", "qos", "is_carried")]
        return jobs[at].array, jobs[at].submit_s, alike

    tasks: list[list[float] | None] = []
    for _, same in itertools.groupby(range(len(jobs)), call):
        whole = list(same)
        for part in (whole[at : at + LONGEST_ARRAY] for at in range(0, len(whole), LONGEST_ARRAY)):
            runs_s = [columns["run_s"][at] for at in part]
            tasks += [runs_s, *[[]] * (len(part) - 1)] if len(part) > 1 else [None]
            for at in part:
                columns["arrives_s"][at] = columns["arrives_s"][part[0]]
    return {"task_runs_s": tasks}


def _note_on_jobs(trace: Trace, running: int, queued: int, early: int) -> str:
    began_s = trace.jobs[0].submit_s
    moment = (
        f"{datetime.fromtimestamp(began_s, UTC):%Y-%m-%dT%H:%M:%S}Z" if began_s > YEAR_1990_S else f"{began_s:.0f} s"
    )
    note = f"The replay has {len(trace.jobs):,} of the log's {trace.usable:,} jobs, from {moment} on"
    if (calls := len({job.array or job.id for job in trace.jobs})) < len(trace.jobs) / 10:
        note += f" (only {calls:,} arrays and single jobs; --from or a larger tier gives others)"
    if running or queued:
        note += f". It begins by putting back the {running:,} that were then running and the {queued:,} queued"
    if left_out := ", ".join(f"{reason}: {count:,}" for reason, count in sorted(trace.left_out.items())):
        note += f". Left out of the log are {left_out}"
    if early:
        note += f". Jobs that were submitted long before the rest, and arrive at the start: {early:,}"
    return f"{note}."


def _note_on_sizes(
    jobs: list[LoggedJob], sizes: list[Size], scale: float, partitions: list[str], shortened: int
) -> str:
    note, pairs = "", [(size.nodes * size.cpus, job) for job, size in zip(jobs, sizes, strict=True)]
    if scale != 1:
        note += f" That is {scale:.0%} of its CPUs, and the jobs shrink with it."
        note += f" Jobs that were too small for that, and are shortened instead: {shortened:,}." if shortened else ""
    elif grown := sum(cpus > job.cpus for cpus, job in pairs):
        note += f" Jobs rounded up to the same CPUs on each of their nodes: {grown:,}."
    if scale == 1 and (cut := sum(cpus < job.cpus for cpus, job in pairs)):
        note += f" Jobs cut down to fit: {cut:,}."
    if moved := [job.partition for job, name in zip(jobs, partitions, strict=True) if job.partition != name]:
        own = ", ".join(name for name, _ in Counter(moved).most_common(MOST_NAMED_PARTITIONS))
        note += f" Jobs that go to the default partition, and not to their own, such as {own}: {len(moved):,}."
    return note


def _note_on_times(columns: dict[str, list[Any]], speedup: float, clock_speed: float) -> str:
    limits_s, division = list(filter(None, columns["time_limit_s"])), speedup / clock_speed
    note = "The replay runs in real time."
    if speedup != 1:
        note = f"The replay runs {speedup:,g} times as fast as the site, "
        note += f"so a wait of under {speedup / 240:.2g} minutes counts as none."
    if clock_speed != 1:
        note += f" The scheduler's clock runs {clock_speed:g} times as fast, and its timeouts are stretched to match."
    if division != 1:
        note += (
            f" The jobs' times are divided by {division:,.3g}, and their limits are then rounded up to whole minutes."
        )
        if alike := sum(limit_s <= LIMIT_STEP_S for limit_s in limits_s):
            note += (
                f" That gives {alike:,} of {len(limits_s):,} jobs a limit of one minute, which backfill takes as alike."
            )
    if unlimited := len(columns["run_s"]) - len(limits_s):
        note += f" Jobs with no time limit: {unlimited:,}."
    return note
