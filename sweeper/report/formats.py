from collections.abc import Callable
from typing import TYPE_CHECKING

from ..analysis.judging import Judgement
from ..analysis.searches.bisection import Bisection
from ..analysis.searches.capacity import Capacity
from ..analysis.trends.findings import History
from ..results.metrics import Better
from . import exports
from .document import Document
from .documents import bisection, capacity, comparison, history, ranking, sweep
from .rendering import markdown

if TYPE_CHECKING:
    from .charts.drawing import Chart

Found = Bisection | Capacity | History

EXPORTS: dict[str, Callable[[Judgement], str]] = {
    "json": exports.as_json,
    "csv": exports.as_csv,
    "junit": exports.as_junit,
    "bencher": exports.as_bencher,
    "perfdash": exports.as_perfdash,
    "benchstat": exports.as_benchstat,
}
OF_FINDINGS = ("markdown", "json", "html")
OF_SWEEPS = ("markdown", "html", "github-action-benchmark", *EXPORTS)


def document(judgement: Judgement) -> Document:
    if compared := judgement.comparison:
        return (ranking.document if compared.comparisons else comparison.document)(judgement, compared)
    return sweep.document(judgement)


def render(judgement: Judgement, form: str, better: Better = "higher") -> tuple[str, list["Chart"]]:
    if form == "markdown":
        return markdown.render(document(judgement)), []
    if form == "html":
        from .charts import answer_charts, trial_charts
        from .rendering import page

        opening = []
        if compared := judgement.comparison:
            opening = answer_charts.of_ranking(compared) if compared.comparisons else answer_charts.of_gates(compared)
        drawn = trial_charts.of_sweep(judgement.sides)
        return page.render(document(judgement), opening + drawn), opening + drawn
    if form == "github-action-benchmark":
        return exports.as_github_action_benchmark(judgement, better), []
    return EXPORTS[form](judgement), []


def render_found(found: Found, form: str) -> tuple[str, list["Chart"]]:
    if form == "json":
        return found.model_dump_json(indent=2) + "\n", []
    if form == "markdown":
        return markdown.render(_document_of(found), fit=not isinstance(found, History)), []
    from .rendering import page

    drawn = charts_of(found)
    return page.render(_document_of(found), drawn), drawn


def charts_of(found: Found) -> list["Chart"]:
    from .charts import answer_charts

    if isinstance(found, History):
        return answer_charts.of_history(found.series)
    return answer_charts.of_capacity(found) if isinstance(found, Capacity) else answer_charts.of_bisection(found)


def _document_of(found: Found) -> Document:
    if isinstance(found, History):
        return history.document(found)
    return capacity.document(found) if isinstance(found, Capacity) else bisection.document(found)
