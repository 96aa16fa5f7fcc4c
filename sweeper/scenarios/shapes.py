"""Gives each job of a class its own size, length and time of arrival."""

import itertools
import math
from dataclasses import replace
from typing import Any

from ..remote import spec
from .distributions import Distribution

# A job that ran up to its limit would be killed, and a trial needs every job to complete.
LIMIT_MARGIN_S = 5
WITH_NO_LARGEST = ("user", "account", "partition", "qos", "task_runs_s")


def drawn(job_class: spec.JobClass, distributions: dict[str, Distribution], seed: int) -> spec.JobClass:
    """Each key has a stream of its own, so that changing one leaves the others' values as they were."""
    tasks, count = job_class.array or 1, job_class.count
    columns = {
        key: each.draw(math.ceil(count / tasks), f"{seed} {job_class.name} {key}", is_whole=key in ("cpus", "nodes"))
        for key, each in distributions.items()
    }
    if "interval_s" in columns:
        columns["arrives_s"] = list(itertools.accumulate(columns.pop("interval_s"), initial=0.0))[:-1]
    return with_columns(job_class, {key: [each[at // tasks] for at in range(count)] for key, each in columns.items()})


def with_columns(job_class: spec.JobClass, columns: dict[str, list[Any]]) -> spec.JobClass:
    """`columns` holds each job's own value of some fields."""
    if not columns or not job_class.count:
        return job_class
    varied = replace(job_class, varied=dict(columns))
    cpus, nodes, run_s, limits_s = (_column(varied, key) for key in ("cpus", "nodes", "run_s", "time_limit_s"))
    varied.varied["units"] = [(job_class.devices or each) * count for each, count in zip(cpus, nodes, strict=True)]
    is_drawn = columns.keys() & {"run_s", "time_limit_s"} and "logged_start_s" not in columns
    if is_drawn and any(limit is not None for limit in limits_s):
        varied.varied["time_limit_s"] = [
            None if limit is None else max(limit, length + LIMIT_MARGIN_S)
            for limit, length in zip(limits_s, run_s, strict=True)
        ]
    largest: dict[str, Any] = {
        key: max(value or 0 for value in values) for key, values in varied.varied.items() if key not in WITH_NO_LARGEST
    }
    return replace(varied, **largest)


def sizes(job_class: spec.JobClass) -> list[tuple[int, int]]:
    """Returns each combination of CPUs a node and nodes that the class's jobs ask for, the largest first."""
    if not job_class.varied:
        return [(job_class.cpus, job_class.nodes)]
    return sorted(set(zip(_column(job_class, "cpus"), _column(job_class, "nodes"), strict=True)), reverse=True)


def work_s(job_class: spec.JobClass) -> float:
    """Returns the class's work, as the seconds for which it would hold one unit of the cluster."""
    if not job_class.varied:
        return job_class.count * job_class.units * job_class.run_s
    return float(sum(a * b for a, b in zip(_column(job_class, "units"), _column(job_class, "run_s"), strict=True)))


def _column(job_class: spec.JobClass, key: str) -> list[Any]:
    return job_class.varied.get(key) or [getattr(job_class, key)] * job_class.count


def first_of(columns: dict[str, list[Any]], count: int) -> dict[str, list[Any]]:
    """An array that the count cuts through loses its last tasks."""
    kept = {key: values[:count] for key, values in columns.items()}
    if "task_runs_s" in kept:
        kept["task_runs_s"] = [runs_s and runs_s[: count - at] for at, runs_s in enumerate(kept["task_runs_s"])]
    return kept
