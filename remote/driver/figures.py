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
    ran = [job for job in jobs if job.job_class.command and not job.cancelled]
    patterns = _patterns_by_class(spec, ran)
    for job in ran:
        # By position, so that a metric's name does not change with a host's, or give it away.
        node = f"NODE{positions.get(job.record.node if job.record else '', 0)}"
        for name, value in _extract(spec, job, patterns[job.job_class.name]).items():
            by_figure.setdefault(name, {}).setdefault(node, []).append(value)
    for name, by_node in by_figure.items():
        medians = {node: statistics.median(values) for node, values in by_node.items()}
        block.add(f"WORKLOAD_{name}", f"{statistics.median(medians.values()):.15g}")
        for node, value in medians.items():
            block.add(f"{node}_{name}", f"{value:.15g}")


def _patterns_by_class(spec: Spec, jobs: list[Job]) -> dict[str, dict[str, str]]:
    """A class that never prints a figure is not asked for it, unless no class prints it."""
    patterns: dict[str, dict[str, str]] = {job.job_class.name: {} for job in jobs}
    for name, pattern in spec.figures.items():
        printing = {job.job_class.name for job in jobs if re.search(pattern, gathered.job_output(spec, job), re.M)}
        for job_class in printing or patterns:
            patterns[job_class][name] = pattern
    return patterns


def _extract(spec: Spec, job: Job, patterns: dict[str, str]) -> dict[str, float]:
    output = gathered.job_output(spec, job)
    texts = dict(PAIR.findall(output))
    for name, pattern in patterns.items():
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
