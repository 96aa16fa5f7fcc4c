"""Writes results in other tools' formats. A tool that tracks one build gets the candidate, or each by its label."""

import csv
import io
import json
import re
import statistics
from collections.abc import Iterator
from xml.etree import ElementTree

from ..analysis.comparing.verdicts import Change
from ..analysis.judging import Judgement
from ..results import metrics, model
from ..results.metrics import Better, Metric
from ..results.model import Results
from .documents.answer import change_of
from .documents.sections import is_detail

NOT_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def as_json(judgement: Judgement) -> str:
    if judgement.comparison:
        document = judgement.comparison.model_dump(mode="json")
    else:
        document = judgement.sides[0].model_dump(mode="json", exclude_none=True)
    document["warnings"] = judgement.notes + document["warnings"]
    if judgement.breaches is not None:
        document["breaches"] = [breach.model_dump() for breach in judgement.breaches]
    return _json(document)


def as_csv(judgement: Judgement) -> str:
    """Writes a row for each trial of every variant. An empty cell was not measured."""
    trials = [trial for side in judgement.sides for trial in side.trials]
    names = metrics.in_table_order(name for trial in trials for name in trial.metrics)
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["build", "tier", "round", "status", "reason", *map(_text_cell, names)])
    for trial in trials:
        about = [_text_cell(trial.build), trial.tier, trial.round, trial.status, _text_cell(trial.reason or "")]
        writer.writerow(about + [trial.metrics.get(name, "") for name in names])
    return text.getvalue()


def as_junit(judgement: Judgement) -> str:
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", name="sweeper")
    for group, name, problem, message in _test_cases(judgement):
        case = ElementTree.SubElement(suite, "testcase", classname=NOT_XML.sub("", group), name=NOT_XML.sub("", name))
        if problem:
            ElementTree.SubElement(case, problem, message=NOT_XML.sub("", message))
    suite.set("tests", str(len(suite)))
    for attribute, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        suite.set(attribute, str(len(suite.findall(f"testcase/{tag}"))))
    ElementTree.indent(root)
    return '<?xml version="1.0" encoding="utf-8"?>\n' + ElementTree.tostring(root, "unicode") + "\n"


def as_bencher(judgement: Judgement) -> str:
    document: dict[str, dict[str, object]] = {}
    for name, metric, values in _tracked(judgement):
        measure = {"value": statistics.median(values)}
        if len(values) > 1:
            measure |= {"lower_value": min(values), "upper_value": max(values)}
        document.setdefault(name, {})[metric.name.lower().replace("_", "-")] = measure
    return _json(document)


def as_github_action_benchmark(judgement: Judgement, better: Better) -> str:
    entries = []
    for name, metric, values in _tracked(judgement):
        if metric.better == better:
            spread = {"range": f"± {statistics.stdev(values):.4g}"} if len(values) > 1 else {}
            entry = {
                "name": f"{name}/{metric.name}",
                "unit": metric.unit or "count",
                "value": statistics.median(values),
            }
            entries.append(entry | spread | {"extra": f"median of {len(values)}"})
    return _json(entries)


def as_perfdash(judgement: Judgement) -> str:
    """Writes the latencies, in milliseconds. perf-dash plots whichever percentiles an item has."""
    items: dict[tuple[str, str], dict[str, float]] = {}
    for name, metric, values in _tracked(judgement):
        parts = metrics.parse(metric.name)
        stem, _, unit = str(parts._replace(statistic="*")).partition("_*_")
        if parts.statistic in ("P50", "P95", "P99") and unit in ("S", "MS"):
            milliseconds = statistics.median(values) * (1000 if unit == "S" else 1)
            items.setdefault((name, stem.lower()), {})[f"Perc{parts.statistic[1:]}"] = round(milliseconds, 3)
    data = [
        {"data": data, "unit": "ms", "labels": {"Metric": metric, "Benchmark": name}}
        for (name, metric), data in items.items()
    ]
    return _json({"version": "v1", "dataItems": data})


def as_benchstat(judgement: Judgement) -> str:
    """Writes Go's benchmark format. Each metric is a unit, which is what benchstat makes a table of."""
    measured = {metric.name: metric for side in judgement.sides for _, metric, _ in _measures(side)}
    units = {name: re.sub(r"[^a-z0-9]+", "-", name.lower()) for name in measured}
    lines = [f"Unit {units[name]} better={metric.better}" for name, metric in measured.items()]
    for side in judgement.sides:
        lines += ["", "build: " + " ".join(model.label_of(side).split())]
        scenario = _scenario(side)
        for trial in model.ok_trials(side):
            pairs = " ".join(f"{trial.metrics[name]} {unit}" for name, unit in units.items() if name in trial.metrics)
            if pairs:
                lines.append(f"BenchmarkSweep/scenario={scenario}/tier={trial.tier} 1 {pairs}")
    return "\n".join(lines) + "\n"


def is_empty(judgement: Judgement, form: str, better: Better) -> bool:
    """Says whether `form` carries only figures, and would have none."""
    if form == "benchstat":
        return not any(any(_measures(side)) for side in judgement.sides)
    if form == "perfdash":
        return not json.loads(as_perfdash(judgement))["dataItems"]
    if form == "github-action-benchmark":
        return not any(metric.better == better for _, metric, _ in _tracked(judgement))
    return form == "bencher" and not any(_tracked(judgement))


def _scenario(results: Results) -> str:
    """A tracker follows a figure by its name, and the totals of checkup are those of burst."""
    name = results.setup.scenario
    return "burst" if name in (None, "checkup") else re.sub(r"[^\w.-]+", "_", str(name))


def _tracked(judgement: Judgement) -> Iterator[tuple[str, Metric, list[float]]]:
    """Yields nothing if only the baseline ran, since a tracker would take its numbers for the candidate's."""
    sides = judgement.sides[1:] or judgement.sides
    for results in sides:
        if judgement.comparison or not any(build.role == "baseline" for build in results.builds):
            suffix = f"/{model.label_of(results)}" if len(sides) > 1 else ""
            yield from ((name + suffix, metric, values) for name, metric, values in _measures(results))


def _measures(results: Results) -> Iterator[tuple[str, Metric, list[float]]]:
    """A measure is named without the build's label, so that a tracker sees one line across builds."""
    declared = model.declared(results)
    for tier, of_tier in model.by_tier(results).items():
        for name in model.metric_names(of_tier):
            metric = metrics.describe(name, declared)
            if metric.better and not is_detail(name):
                yield f"{_scenario(results)}/{tier}", metric, model.values(of_tier, tier, name)


def _test_cases(judgement: Judgement) -> Iterator[tuple[str, str, str | None, str]]:
    problems = {
        "failed": "error",
        "interrupted": "skipped",
        "skipped": "skipped",
        "regressed": "failure",
        "inconclusive": "skipped",
    }
    for trial in (trial for side in judgement.sides for trial in side.trials):
        name = f"{trial.build}, tier {trial.tier}, trial {trial.round}"
        yield "trials", name, problems.get(trial.status), trial.reason or trial.status
    if compared := judgement.comparison:
        yield "gates", "verdict", problems.get(compared.verdict), " ".join([f"{compared.verdict}.", *compared.warnings])
        for each in compared.per_candidate:
            prefix = f"{each.candidate}, " if compared.comparisons else ""
            for change in each.gates:
                name = f"{prefix}{change.metric}, tier {change.tier}"
                problem = problems.get(str(change.verdict)) if change.is_leading else None
                yield "gates", name, problem, _described(change)
    for breach in judgement.breaches or []:
        prefix = f"{breach.build}, " if breach.build else ""
        name = f"{prefix}{breach.metric}, tier {breach.tier}, trial {breach.round}"
        value = "not measured" if breach.value is None else f"{breach.value:g}"
        yield "limits", name, "failure", f"{value} is outside its limit"


def _described(change: Change) -> str:
    if change.change_pct is None:
        return f"{change.verdict}: not measured on both sides"
    size = f"{change.change_pct:+.1f}%" if change.baseline else change_of(change)
    return f"{change.verdict}: {change.baseline:g} to {change.candidate:g} ({size})"


def _text_cell(text: str) -> str:
    """A spreadsheet runs a cell that starts like a formula."""
    return "'" + text if re.match(r"\s*[=+\-@]|[\t\r]", text) else text


def _json(document: object) -> str:
    return json.dumps(document, indent=2, ensure_ascii=False) + "\n"
