"""Every job runs a script that leaves stamps.

Schedulers keep whole seconds, so a job notes its own start and end, in a file on its own node.
"""

from __future__ import annotations

import shlex
from collections.abc import Iterator
from typing import NamedTuple

from .spec import JobClass, Spec


class Variables(NamedTuple):
    """These shell expressions tell a job's script where it is."""

    job_id: str
    node: str
    task_id: str | None = None  # An array's tasks use this, if their ids are not the job's.
    task_number: str = "0"
    rank: str | None = None  # This ranks the job's nodes, if the scheduler runs the script on them all.


def job_script(spec: Spec, job_class: JobClass, variables: Variables) -> str:
    lines = ["#!/bin/bash", "t=${EPOCHREALTIME:-$(date +%s.%N)}", _choice_of_directory(spec, variables.node)]
    has_arrays = job_class.array or "task_runs_s" in job_class.varied
    job_id = (has_arrays and variables.task_id) or variables.job_id
    sleep = 'sleep "$1"' if "run_s" in job_class.varied else f"sleep {job_class.run_s:f}"
    if "task_runs_s" in job_class.varied:  # The arguments are the lengths of all of the array's tasks.
        lines.append(f"shift {variables.task_number}")
    if variables.rank and job_class.nodes > 1:
        lines.append(f'[ "{variables.rank}" = 0 ] || exec {sleep}')
    # Each node has its own file, because appends from several nodes to one NFS file lose lines.
    lines.append(f'note() {{ echo "{job_id} $1 $2" >>"$d/stamps.{variables.node}"; }} 2>/dev/null')
    if job_class.command:
        work = f'(cd "$d" && exec /bin/bash -c {shlex.quote(job_class.command)}) >"$d/job.{job_id}.log" 2>&1'
    elif job_class.run_s:
        work = sleep
    else:
        return "\n".join([*lines, 'note start,end "$t"', "exit 0", ""])
    end = 'note end "${EPOCHREALTIME:-$(date +%s.%N)}"'
    return "\n".join([*lines, 'note start "$t"', work, "status=$?", end, "exit $status", ""])


def _choice_of_directory(spec: Spec, node_variable: str) -> str:
    by_directory: dict[str, list[str]] = {}
    for node in spec.nodes:
        by_directory.setdefault(shlex.quote(node.directory), []).append(shlex.quote(node.name))
    if len(by_directory) < 2:
        return f"d={next(iter(by_directory), shlex.quote(spec.directory))}"
    cases = "".join(f" {'|'.join(names)}) d={directory};;" for directory, names in by_directory.items())
    return f'case "{node_variable}" in{cases} *) d=/nonexistent;; esac'


def parse(text: str) -> Iterator[tuple[str, str, float]]:
    """A stamp is a job id, "start" or "end", and the time by the node's clock."""
    for line in text.split("\n")[:-1]:  # What follows the last newline was cut off.
        try:
            job_id, events, stamp = line.split()
            moment = float(stamp.replace(",", "."))  # bash writes the locale's decimal sign.
        except ValueError:
            continue
        for event in events.split(","):
            yield job_id, event, moment
