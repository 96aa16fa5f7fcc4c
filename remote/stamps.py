"""The script that every job runs, and the stamps that it leaves.

Schedulers keep whole seconds, so a job notes its own start and end, in a file on its own node.
"""

from __future__ import annotations

import shlex
from collections.abc import Iterator

from .spec import JobClass, Spec


def job_script(spec: Spec, job_class: JobClass, id_variable: str, node_variable: str) -> str:
    lines = ["#!/bin/bash", "t=${EPOCHREALTIME:-$(date +%s.%N)}"]
    if len(spec.nodes) > 1:
        cases = "".join(f" {shlex.quote(node.name)}) d={shlex.quote(node.directory)};;" for node in spec.nodes)
        lines.append(f'case "${node_variable}" in{cases} *) d=/nonexistent;; esac')
    else:
        lines.append(f"d={shlex.quote(spec.nodes[0].directory if spec.nodes else spec.directory)}")
    # A file a node, because appends from several nodes to one NFS file lose lines.
    lines.append(f'note() {{ echo "${id_variable} $1 $2" >>"$d/stamps.${node_variable}"; }} 2>/dev/null')
    if job_class.command:
        work = f'(cd "$d" && exec /bin/bash -c {shlex.quote(job_class.command)}) >"$d/job.${id_variable}.log" 2>&1'
    elif job_class.run_s:
        work = f"sleep {job_class.run_s:f}"
    else:
        return "\n".join([*lines, 'note start,end "$t"', "exit 0", ""])
    end = 'note end "${EPOCHREALTIME:-$(date +%s.%N)}"'
    return "\n".join([*lines, 'note start "$t"', work, "status=$?", end, "exit $status", ""])


def parse(text: str) -> Iterator[tuple[str, str, float]]:
    """Job id, "start" or "end", and the time by the node's clock."""
    for line in text.split("\n")[:-1]:  # What follows the last newline was cut off.
        try:
            job_id, events, stamp = line.split()
            moment = float(stamp.replace(",", "."))  # bash writes the locale's decimal sign.
        except ValueError:
            continue
        for event in events.split(","):
            yield job_id, event, moment
