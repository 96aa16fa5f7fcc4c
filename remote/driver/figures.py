"""Takes a workload's figures from its jobs' output."""

from __future__ import annotations

import math
import re
import statistics
from typing import NamedTuple

from ..spec import Spec, TrialFailed
from . import gathered
from .block import Block, key_part
from .ledger import Job

PAIR = re.compile(r"^([A-Z][A-Z0-9_]*)=([-+]?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?)\s*$", re.MULTILINE)


def add(block: Block, spec: Spec, jobs: list[Job]) -> None:
    by_figure: dict[str, dict[str, list[float]]] = {}
    positions = {node.name: position for position, node in enumerate(spec.nodes, 1)}
    printed = {job: _printed(spec, job) for job in jobs if job.job_class.command and not job.cancelled}
    required = _required_by_class(spec, printed)
    for job, texts in printed.items():
        # By position, so that a metric's name does not change with a host's, or give it away.
        node = f"NODE{positions.get(job.record.node if job.record else '', 0)}"
        for name, value in _numbers(spec, job, texts, required[job.job_class.name]).items():
            by_figure.setdefault(name, {}).setdefault(node, []).append(value)
    for name, by_node in by_figure.items():
        medians = {node: statistics.median(values) for node, values in by_node.items()}
        block.add(f"WORKLOAD_{name}", f"{statistics.median(medians.values()):.15g}")
        for node, value in medians.items():
            block.add(f"{node}_{name}", f"{value:.15g}")


class _Printed(NamedTuple):
    pairs: dict[str, str]
    matches: dict[str, str]  # By figure, for the patterns that matched.


def _printed(spec: Spec, job: Job) -> _Printed:
    output = gathered.job_output(spec, job)
    searches = {name: re.search(pattern, output, re.MULTILINE) for name, pattern in spec.figures.items()}
    return _Printed(dict(PAIR.findall(output)), {name: found[1] for name, found in searches.items() if found})


def _required_by_class(spec: Spec, printed: dict[Job, _Printed]) -> dict[str, list[str]]:
    """A class that never prints a figure is not asked for it, unless no class prints it."""
    required: dict[str, list[str]] = {job.job_class.name: [] for job in printed}
    for name in spec.figures:
        printing = {job.job_class.name for job, each in printed.items() if name in each.matches}
        for job_class in printing or required:
            required[job_class].append(name)
    return required


def _numbers(spec: Spec, job: Job, printed: _Printed, required: list[str]) -> dict[str, float]:
    texts = printed.pairs | {key_part(name): printed.matches.get(name, "") for name in required}
    figures = {}
    for name, text in texts.items():
        try:
            figures[name] = float(text)
        except (TypeError, ValueError):
            figures[name] = math.nan
        if not math.isfinite(figures[name]):
            print(gathered.job_output(spec, job)[-3000:])
            raise TrialFailed(f"the output of job {job.id} has no number for the figure {name}")
    return figures
