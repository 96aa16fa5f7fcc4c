"""A replay's metrics are what the site's users would feel, in the site's own minutes."""

from __future__ import annotations

import statistics
from collections import defaultdict
from itertools import groupby

from ...spec import Spec
from ..ledger import Job
from .block import Block, key_part, nearest_rank

# Submitting and launching a job takes up to this much real time, which the speed-up would turn into a wait.
LAUNCH_S = 0.25
SLOWDOWN_BOUND_S = 600  # This is in the site's time, and keeps the shortest jobs from deciding the mean.
SIZES = {1: "1", 16: "2_TO_16", 128: "17_TO_128", 1024: "129_TO_1024"}
MOST_PARTITIONS = 12


class Played:
    """The times are real seconds since the phase began."""

    def __init__(self, job: Job) -> None:
        self.job, own = job, job.job_class
        self.arrival_s, self.logged_start_s, self.run_s = own.arrives_s or 0, own.logged_start_s or 0, own.run_s
        self.start_s = (start_of(job) or 0) - (job.planned or 0) + self.arrival_s
        self.wait_s = waited_s if (waited_s := self.start_s - self.arrival_s) > LAUNCH_S else 0
        self.logged_wait_s = logged_s if (logged_s := self.logged_start_s - self.arrival_s) > LAUNCH_S else 0


def start_of(job: Job) -> float | None:
    """The last jobs may be cancelled before their scripts have left a stamp, and the scheduler's times then tell."""
    if job.start is None and job.record and job.record.started and job.record.submitted:
        return job.accepted + job.record.started - job.record.submitted
    return job.start


def add(block: Block, spec: Spec, jobs: list[Job]) -> None:
    logged = [job for job in jobs if job.job_class.logged_start_s is not None]
    if unstarted := sum(start_of(job) is None and not job.job_class.is_carried for job in logged):
        print(f"WARNING: no wait is given, since {unstarted:,} of the log's jobs were cancelled before they started")
    everyone = [Played(job) for job in logged if start_of(job) is not None]
    own = [each for each in everyone if not each.job.job_class.is_carried]
    if unstarted or not own:
        return
    _add_waits(block, "REPLAY_", own, spec.speedup)
    block.add("REPLAY_UTILIZATION_PCT", _utilization_pct(everyone, own, spec.capacity))
    block.add("REPLAY_LAG_PCT", _lag_pct(everyone))
    block.add("REPLAY_ORDER_CORRELATION", _rank_correlation([(each.start_s, each.logged_start_s) for each in own]))
    by_partition, by_size = defaultdict(list), defaultdict(list)
    for each in sorted(own, key=lambda each: each.job.job_class.units):
        by_partition[key_part(each.job.job_class.partition) or "DEFAULT"].append(each)
        by_size[next((name for most, name in SIZES.items() if each.job.job_class.units <= most), "OVER_1024")].append(
            each
        )
    busiest = dict(sorted(by_partition.items(), key=lambda item: -len(item[1]))[:MOST_PARTITIONS])
    for kind, groups in (("PARTITION", busiest), ("CPUS", by_size)):
        for name, members in groups.items() if len(groups) > 1 else ():
            block.add(f"GROUP_{kind}_{name}_JOBS", len(members))
            _add_waits(block, f"GROUP_{kind}_{name}_", members, spec.speedup)


def _add_waits(block: Block, prefix: str, jobs: list[Played], speedup: float) -> None:
    waits = sorted(each.wait_s * speedup / 60 for each in jobs)
    block.add(prefix + "MEAN_WAIT_MINUTES", statistics.fmean(waits))
    block.add(prefix + "TAIL_WAIT_MINUTES", nearest_rank(waits, 95))
    block.add(prefix + "LOGGED_WAIT_MINUTES", statistics.fmean(each.logged_wait_s * speedup / 60 for each in jobs))
    slowdowns = ((each.wait_s + each.run_s) / max(each.run_s, SLOWDOWN_BOUND_S / speedup) for each in jobs)
    block.add(prefix + "SLOWDOWN", statistics.fmean(max(1, each) for each in slowdowns))


def _utilization_pct(everyone: list[Played], own: list[Played], capacity: int) -> float | None:
    """The stretch is the same for every variant. It ends with the last arrival, or when the log had started half."""
    began = own[0].arrival_s
    ended = max(own[-1].arrival_s, statistics.median(each.logged_start_s for each in own))
    if ended - began < 1 or not capacity:
        return None
    held = ((min(ended, each.start_s + each.run_s) - max(began, each.start_s)) * each.job.units for each in everyone)
    return min(100, 100 * sum(each for each in held if each > 0) / (capacity * (ended - began)))


def _lag_pct(jobs: list[Played]) -> float:
    """The host's own delays are sped up too. They make jobs arrive late, and hold their nodes for too long.

    They are set against the time that the jobs had within the replay, since a long job may have days left at its end.
    """
    late_s = statistics.fmean(each.job.accepted - (each.job.planned or 0) for each in jobs)
    overruns_s = [
        record.ended - record.started - each.run_s
        for each in jobs
        if (record := each.job.record) and record.native_state == "COMPLETED" and record.started and record.ended
    ]
    overrun_s = max(0, statistics.fmean(overruns_s or [0]))
    end_s = max(each.start_s for each in jobs) + statistics.median(each.run_s for each in jobs)
    played_s = {each: min(each.run_s, end_s - each.start_s) for each in jobs}
    run_s = sum(played_s[each] * each.job.units for each in jobs) / sum(each.job.units for each in jobs)
    stay_s = statistics.fmean(each.wait_s + played_s[each] for each in jobs)
    return 100 * (overrun_s / max(run_s, 0.001) + late_s / max(stay_s, 0.001))


def _rank_correlation(pairs: list[tuple[float, float]]) -> float | None:
    """This is Spearman's, with ties at their mean rank. A negative one is given as 0."""
    ranks: list[dict[float, float]] = [{}, {}]
    for side, rank_of in enumerate(ranks):
        before = -len(pairs) / 2
        for value, same in groupby(sorted(pair[side] for pair in pairs)):
            count = len(list(same))
            rank_of[value], before = before + count / 2, before + count
    ranked = [(ranks[0][one], ranks[1][other]) for one, other in pairs]
    spread = (sum(one**2 for one, _ in ranked) * sum(other**2 for _, other in ranked)) ** 0.5
    return max(0, sum(one * other for one, other in ranked) / spread) if spread else None
