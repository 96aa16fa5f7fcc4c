from __future__ import annotations

import math
import re
import signal
import statistics

from ...spec import Spec, TrialFailed
from ..ledger import Job
from . import gathered
from .block import Block, key_part

PAIR = re.compile(r"^[ \t]*([A-Z][A-Z0-9_]*)[ \t]*=(.*)", re.MULTILINE)
# A sound pattern reads a megabyte in milliseconds.
PATTERN_CPU_S = PATTERN_CPU_S_PER_MB = 1.0

Values = dict[str, list[float]]  # The keys are nodes.


def add(block: Block, spec: Spec, jobs: list[Job]) -> None:
    by_figure: dict[str, dict[str, Values]] = {}
    positions = {node.name: position for position, node in enumerate(spec.nodes, 1)}
    printed = {job: _printed(spec, job) for job in jobs if job.job_class.command and not job.cancelled}
    required = _required_by_class(spec, printed)
    for job, texts in printed.items():
        # A node goes by its position, so that a metric's name does not change with a host's, or give it away.
        node = f"NODE{positions.get(job.record.node if job.record else '', 0)}"
        for name, value in _numbers(spec, job, texts, required[job.job_class.name]).items():
            by_figure.setdefault(name, {}).setdefault(job.job_class.name, {}).setdefault(node, []).append(value)
    for name, by_class in by_figure.items():
        _add_figure(block, spec, name, by_class)
        if any(len(set(texts.get(name, ()))) > 1 for texts in printed.values()):
            print(f"WARNING: a job printed several values for the figure {name}; the last one counts")


def _add_figure(block: Block, spec: Spec, name: str, by_class: dict[str, Values]) -> None:
    pooled: Values = {}
    for by_node in by_class.values():
        for node, values in by_node.items():
            pooled.setdefault(node, []).extend(values)
    block.add(f"WORKLOAD_{name}", _median(*pooled.values()))
    if sum(bool(job_class.command) for job_class in spec.classes) > 1:
        for job_class, by_node in by_class.items():
            block.add(f"WORKLOAD_{name}_OF_CLASS_{key_part(job_class)}", _median(*by_node.values()))
    for node, values in pooled.items():
        block.add(f"{node}_{name}", _median(values))


def _median(*of_nodes: list[float]) -> str:
    return f"{statistics.median(map(statistics.median, of_nodes)):.15g}"


def _printed(spec: Spec, job: Job) -> dict[str, list[str]]:
    """Each figure has every text that the job gave for it. Under an undeclared key, only numbers are figures."""
    output, declared = gathered.job_output(spec, job), set(map(key_part, spec.figures))
    texts: dict[str, list[str]] = {}
    for key, text in PAIR.findall(output):
        if key in declared or _number(text) is not None:
            texts.setdefault(key, []).append(text.strip())
    for name, pattern in spec.figures.items():
        if pattern:
            texts[key_part(name)] = _matches(name, pattern, output) or texts.get(key_part(name), [])
    return {name: found for name, found in texts.items() if found}


def _matches(name: str, pattern: str, output: str) -> list[str]:
    limit_s = PATTERN_CPU_S + PATTERN_CPU_S_PER_MB * len(output) / 1e6

    def give_up(*_: object) -> None:
        raise TrialFailed(
            f"the pattern of the figure {name} was still searching one job's output after {limit_s:.0f} s of CPU; "
            "look for a repeat within a repeat, such as (a+)+"
        )

    previous = signal.signal(signal.SIGVTALRM, give_up)
    signal.setitimer(signal.ITIMER_VIRTUAL, limit_s)
    try:
        return re.findall(pattern, output, re.MULTILINE)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)


def _required_by_class(spec: Spec, printed: dict[Job, dict[str, list[str]]]) -> dict[str, list[str]]:
    """A class that never prints a figure is not asked for it, unless no class prints it."""
    required: dict[str, list[str]] = {job.job_class.name: [] for job in printed}
    for name in map(key_part, spec.figures):
        for job_class in {job.job_class.name for job, texts in printed.items() if name in texts} or required:
            required[job_class].append(name)
    return required


def _numbers(spec: Spec, job: Job, printed: dict[str, list[str]], required: list[str]) -> dict[str, float]:
    figures = {}
    for name, text in (dict.fromkeys(required, "") | {name: texts[-1] for name, texts in printed.items()}).items():
        if (number := _number(text)) is None:
            print(gathered.job_output(spec, job)[-3000:])
            instead = f": it gives {text!r:.40}, where one such as 1234.5 is needed" if text else ""
            raise TrialFailed(f"the output of job {job.id} has no number for the figure {name}{instead}")
        figures[name] = number
    return figures


def _number(text: str) -> float | None:
    try:
        number = float(text)
    except ValueError:
        return None
    return number if math.isfinite(number) and "_" not in text else None
