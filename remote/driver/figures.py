"""Takes a workload's figures from its jobs' output."""

from __future__ import annotations

import math
import re
import statistics

from ..spec import Spec, TrialFailed
from . import gathered
from .block import Block, key_part
from .ledger import Job

PAIR = re.compile(r"^([A-Z][A-Z0-9_]*)=([-+]?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?)\s*$", re.MULTILINE)


def add(block: Block, spec: Spec, jobs: list[Job]) -> None:
    by_figure: dict[str, dict[str, list[float]]] = {}
    positions = {node.name: position for position, node in enumerate(spec.nodes, 1)}
    for job in jobs:
        if job.job_class.command and job.record and not job.cancelled:
            # By position, so that a metric's name does not change with a host's, or give it away.
            node = f"NODE{positions.get(job.record.node, 0)}"
            for name, value in _extract(spec, job).items():
                by_figure.setdefault(name, {}).setdefault(node, []).append(value)
    for name, by_node in by_figure.items():
        medians = {node: statistics.median(values) for node, values in by_node.items()}
        block.add(f"WORKLOAD_{name}", statistics.median(medians.values()), digits=9)
        for node, value in medians.items():
            block.add(f"{node}_{name}", value, digits=9)


def _extract(spec: Spec, job: Job) -> dict[str, float]:
    output = gathered.job_output(spec, job)
    texts = dict(PAIR.findall(output))
    for name, pattern in spec.figures.items():
        found = re.search(pattern, output, re.MULTILINE)
        texts[key_part(name)] = found[1] if found else ""
    figures = {}
    for name, text in texts.items():
        try:
            figures[name] = float(text)
        except (TypeError, ValueError):
            figures[name] = math.nan
        if not math.isfinite(figures[name]):
            print(output[-3000:])
            raise TrialFailed(f"the output of job {job.id} has no number for the figure {name}")
    return figures
