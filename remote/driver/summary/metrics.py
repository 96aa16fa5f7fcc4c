from __future__ import annotations

from collections import Counter
from itertools import accumulate

from ...clients.base import COMPLETED
from ...spec import Spec, TrialFailed
from ..ledger import Job, Ledger
from . import figures, gathered, paths, replay, tables, timeline
from .block import Block, key_part

SLOWDOWN_BOUND_S = 10
LULL_S = 0.1  # A scheduler that lets nothing happen to any job for longer is taken to wait for its timer.


def summarize(spec: Spec, ledger: Ledger) -> Block:
    jobs = ledger.jobs
    gathered.apply_stamps(spec, jobs, ledger.gaps)
    spans = timeline.spans(ledger)
    tables.write(spec, ledger, spans)
    _require_intended_ends(spec, jobs)
    block = Block()
    _add_tier_block(block, spec, ledger, spans[0].began, spans[-1].ended)
    if spec.kept_open:
        block.add("KEPT_OPEN", int(ledger.obstacle is None))
        if ledger.obstacle:
            print(f"WARNING: each submit started a process, since no client could be kept open: {ledger.obstacle}")
    _add_dispatch(block, spec, jobs)
    _add_arrival_rates(block, spec, jobs)
    block.add("WAIT_GROWTH_PCT", _wait_growth_pct(jobs))
    replay.add(block, spec, jobs)
    _add_queries(block, ledger)
    for probe in ledger.probes:
        probe.add_metrics(block, ledger, spans[-1].ended - spans[0].began)
    _add_capacity(block, spec, ledger, spans[-1].ended - spans[0].began)
    _add_timeline(block, ledger, spans)
    if len(spec.classes) > 1:
        for job_class in spec.classes:
            _add_class(block, spec, job_class.name, [job for job in jobs if job.job_class.name == job_class.name])
    figures.add(block, spec, jobs)
    if ledger.of_paths:
        _require_intended_ends(spec, ledger.of_paths.jobs)
        paths.add(block, spec.of_paths, ledger.of_paths)
    return block


def _require_intended_ends(spec: Spec, jobs: list[Job]) -> None:
    wrong = [job for job in jobs if not job.ended_as_intended]
    if not wrong:
        return
    states = Counter(job.record.native_state if job.record else "unknown" for job in wrong)
    print(gathered.job_output(spec, wrong[0])[-3000:])
    listed = ", ".join(f"{count} {state}" for state, count in states.items())
    where = f" on {wrong[0].record.node}" if wrong[0].record and wrong[0].record.node else ""
    raise TrialFailed(
        f"{len(wrong)} of {len(jobs)} jobs did not complete ({listed}); the first is job {wrong[0].id}{where}"
    )


def _between(start: float | None, end: float | None) -> float | None:
    # A clock offset is known only to a fraction of the round trip, which can put an end before its start.
    return None if start is None or end is None else max(0.0, end - start)


def _add_tier_block(block: Block, spec: Spec, ledger: Ledger, began: float, ended: float) -> None:
    jobs = ledger.jobs
    block.add("TIER_N", spec.tier)
    block.add("JOB_SLEEP_S", spec.sleep_s)
    block.add("SUBMITTERS", spec.parallel)
    block.add("ACCEPTED", len(jobs))
    if not any(job.planned for job in jobs):  # Otherwise the rate is the schedule's, not the scheduler's.
        actions = {phase.name: phase.action for phase in spec.phases}
        wall = sum(phase.acted - phase.began for phase in ledger.phases if actions[phase.name] == "submit")
        block.add("SUBMIT_WALL_S", wall)
        block.add_ratio("SUBMIT_TPUT_JPS", len(jobs), wall)
    block.add("PERF_JOB_NAME", spec.job_name)
    releases = [job.released for job in jobs if job.released]
    if releases:
        last = max(job.release_returned for job in jobs)
        block.add("RELEASE_WALL_S", last - min(releases))
        block.add("DRAIN_WALL_S", _between(last, ended))
    block.add("TOTAL_WALL_S", ended - began)
    block.add_ratio("E2E_TPUT_JPS", len(jobs), ended - began)
    if all(job.end and not job.planned for job in jobs):
        block.add_ratio("NET_TPUT_JPS", len(jobs), _net_of_ticks_s(jobs, ledger.tick_s))
    block.add("PEAK_IN_QUEUE", ledger.peak_in_queue)
    records = [job.record for job in jobs if job.record]
    ran = [record for record in records if record.started is not None]
    completed = sum(record.state == COMPLETED for record in records)
    completed_sampled = sum(record.state == COMPLETED for record in ran)
    block.add("SAMPLED", len(ran))
    block.add("COMPLETED_SAMPLED", completed_sampled)
    block.add("NONCOMPLETED_SAMPLED", len(ran) - completed_sampled)
    block.add_spread("QUEUE_WAIT_S", (_between(record.submitted, record.started) for record in ran))
    block.add_spread("RUN_TIME_S", (_between(record.started, record.ended) for record in ran))
    block.add_spread("TURNAROUND_S", (_between(record.submitted, record.ended) for record in ran))
    block.add("COMPLETED", completed)
    block.add("FAILED", sum(not job.ended_as_intended for job in jobs))
    if any(job.cancelled for job in jobs):
        block.add("CANCELLED", len(records) - completed)
    block.add("SUBMITS_RECONCILED", ledger.reconciled or None)


def _net_of_ticks_s(jobs: list[Job], tick_s: float) -> float:
    """Whether a drain just meets a tick or just misses it is luck, so one tick of each lull is not counted.

    Work that is slower still counts in full, and so does the part of a lull that a slower timer adds.
    """
    of_jobs = ((job.submitted, job.accepted, job.released, job.release_returned, job.start, job.end) for job in jobs)
    moments = sorted(moment for each in of_jobs for moment in each if moment)
    lulls = (later - earlier for earlier, later in zip(moments, moments[1:]))
    return sum(max(min(lull, LULL_S), lull - tick_s) for lull in lulls)


def _add_dispatch(block: Block, spec: Spec, jobs: list[Job]) -> None:
    block.add_spread("SUBMIT_LATENCY_MS", ((job.accepted - (job.planned or job.submitted)) * 1000 for job in jobs))
    block.add_spread("DISPATCH_WAIT_S", (_between(job.eligible, job.start) for job in jobs))
    ends = [job.end for job in jobs if job.end is not None]
    if len(ends) == len(jobs):
        makespan_s = max(ends) - min(job.eligible for job in jobs)
        block.add_ratio("DISPATCH_TPUT_JPS", len(jobs), makespan_s)
        block.add("MAKESPAN_S", max(0, makespan_s))
    if any(job_class.run_s or job_class.command for job_class in spec.classes):
        block.add_spread("BOUNDED_SLOWDOWN", (_bounded_slowdown(job, spec.speedup) for job in jobs))
    block.add("ARRIVAL_LAG_MAX_S", max((job.submitted - job.planned for job in jobs if job.planned), default=None))
    _add_stage_waits(block, "", jobs)


def _bounded_slowdown(job: Job, speedup: float) -> float | None:
    """The bound keeps the shortest jobs from deciding the slowdown. It shrinks with a replay's times, down to 1 s."""
    turnaround_s, run_s = _between(job.eligible, job.end), _between(job.start, job.end)
    if turnaround_s is None or run_s is None:
        return None
    return max(1, turnaround_s / max(run_s, SLOWDOWN_BOUND_S / speedup, 1))


def _add_arrival_rates(block: Block, spec: Spec, jobs: list[Job]) -> None:
    """Each phase counts from its first arrival to its last, so that one call's latency is no shortfall."""
    intervals, planned_s, taken_s = 0, 0.0, 0.0
    for phase in (phase for phase in spec.phases if phase.action == "submit"):
        times = [(job.planned, job.accepted) for job in jobs if job.planned and job.job_class.name in phase.classes]
        if times:
            planned, accepted = zip(*times)
            intervals += len(times) - 1
            planned_s += max(planned) - min(planned)
            taken_s += max(accepted) - min(accepted)
    if planned_s:
        block.add_ratio("ARRIVAL_PLANNED_JPS", intervals, planned_s)
        block.add_ratio("ARRIVAL_REACHED_JPS", intervals, taken_s)


def _wait_growth_pct(jobs: list[Job]) -> float | None:
    """Growth is the wait's slope over the time of arrival. The first fifth, while the cluster fills, is left out."""
    points = sorted((job.planned, job.start - job.planned) for job in jobs if job.planned and job.start)
    times, waits = [[point[at] for point in points[len(points) // 5 :]] for at in (0, 1)]
    if len(points) < len(jobs) or len(set(times)) < 2:
        return None
    middle = sum(times) / len(times)
    covariance = sum((time - middle) * wait for time, wait in zip(times, waits))
    return 100 * max(0, covariance / sum((time - middle) ** 2 for time in times))


def _add_queries(block: Block, ledger: Ledger) -> None:
    """A failed query counts with the time that it took, or a controller that times out would look good."""
    for kind in sorted({query.kind for query in ledger.queries}):
        asked, prefix = [query for query in ledger.queries if query.kind == kind], f"QUERY_{key_part(kind)}_"
        failures = [query.failure for query in asked if query.failure]
        block.add(prefix + "COUNT", len(asked))
        block.add(prefix + "FAILED", len(failures))
        block.add_spread(prefix + "LATENCY_MS", (1000 * query.latency_s for query in asked))
        if failures:
            print(f"WARNING: some {kind} queries failed, such as: {' '.join(failures[0].split())}")


def _add_stage_waits(block: Block, prefix: str, jobs: list[Job]) -> None:
    for stage in ("admitted", "scheduled"):
        waits = (_between(job.eligible, job.event(stage)) for job in jobs)
        block.add_spread(f"{prefix}{stage.upper()}_WAIT_S", waits, mean=bool(prefix))


def _occupancy(jobs: list[Job]) -> list[tuple[float, float, int]] | None:
    """The result is the start, end and size of each job that ran, or None unless all of them are known."""
    runs = []
    for job in jobs:
        end = job.end or job.cancelled
        if job.start is not None and end is not None:
            runs.append((job.start, max(job.start, end), job.units))
        elif not job.cancelled:
            return None
    return runs


def _add_capacity(block: Block, spec: Spec, ledger: Ledger, wall: float) -> None:
    if not spec.capacity:
        return
    block.add("CAPACITY", spec.capacity)
    runs = _occupancy(ledger.jobs)
    if runs and any(job_class.run_s or job_class.command for job_class in spec.classes):
        used = sum((end - start) * units for start, end, units in runs)
        block.add_ratio("UTILIZATION_PCT", 100 * used, spec.capacity * wall)
    if runs and len(runs) == len(ledger.jobs):
        block.add("STALLED_S", _stalled_s(ledger.jobs, runs, spec.capacity))
    sizes = {(job.units, job.job_class.fitting) for job in ledger.jobs if job.record and job.record.started is not None}
    if len(sizes) == 1 and all(job_class.nodes == 1 for job_class in spec.classes):
        ((units, fitting),) = sizes
        slots = min(fitting, sum(node.units // units for node in spec.nodes))
        queued = [sample for sample in ledger.samples if sample.waiting]
        if len(queued) >= 2:
            full = sum(sample.running >= 0.95 * slots for sample in queued)
            block.add_ratio("SLOTS_FULL_PCT", 100 * full, len(queued))


def _stalled_s(jobs: list[Job], runs: list[tuple[float, float, int]], capacity: int) -> float:
    """A stall is a lull in which jobs wait, although half of the cluster is free."""
    changes = [(job.eligible, 1, 0) for job in jobs]
    changes += [change for start, end, units in runs for change in ((start, -1, units), (end, 0, -units))]
    changes.sort()
    stalled_s, waiting, used = 0.0, 0, 0
    for (moment, more_waiting, more_used), (later, _, _) in zip(changes, changes[1:]):
        waiting, used = waiting + more_waiting, used + more_used
        if waiting > 0 and 2 * used <= capacity and later - moment > LULL_S:
            stalled_s += later - moment
    return stalled_s


def _add_timeline(block: Block, ledger: Ledger, spans: list[timeline.Span]) -> None:
    for position, span in enumerate(spans):
        prefix = f"PHASE_{key_part(span.name)}_"
        block.add(prefix + "WALL_S", span.ended - span.began)
        for probe in ledger.probes:
            probe.add_phase_metrics(block, ledger, position, prefix)
        for name, moment in span.milestones.items():
            block.add(f"MILESTONE_{key_part(name)}_S", moment - spans[0].began)


def _add_class(block: Block, spec: Spec, name: str, jobs: list[Job]) -> None:
    prefix = f"CLASS_{key_part(name)}_"
    block.add(prefix + "COUNT", len(jobs))
    block.add_spread(prefix + "WAIT_S", (_between(job.eligible, job.start) for job in jobs), mean=True)
    block.add_spread(prefix + "RUN_S", (_between(job.start, job.end) for job in jobs), mean=True)
    block.add_spread(prefix + "FINISH_S", (_between(job.eligible, job.end) for job in jobs), mean=True)
    _add_stage_waits(block, prefix, jobs)
    if jobs and all(job.start is not None for job in jobs):
        reported = (job.record.requeues if job.record else None for job in jobs)
        block.add(prefix + "REQUEUES", sum(job.starts - 1 if n is None else n for job, n in zip(jobs, reported)))
    runs = _occupancy(jobs) or []
    changes = [(start, units) for start, _, units in runs] + [(end, -units) for _, end, units in runs]
    peak = max(accumulate(change for _, change in sorted(changes)), default=0)
    block.add_ratio(prefix + "PEAK_CAPACITY_PCT", 100 * peak or None, spec.capacity)
