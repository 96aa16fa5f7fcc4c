"""A judgement in each of the formats."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from ..analysis.judging import Judgement
from ..results.metrics import Better
from . import comparison, exports, markdown, ranking, sweep
from .document import Document

if TYPE_CHECKING:
    from .charts import Chart

EXPORTS: dict[str, Callable[[Judgement], str]] = {
    "json": exports.as_json,
    "csv": exports.as_csv,
    "junit": exports.as_junit,
    "bencher": exports.as_bencher,
    "perfdash": exports.as_perfdash,
    "benchstat": exports.as_benchstat,
}


def document(judgement: Judgement) -> Document:
    if compared := judgement.comparison:
        return (ranking.document if compared.comparisons else comparison.document)(judgement, compared)
    return sweep.document(judgement)


def render(judgement: Judgement, form: str, better: Better = "higher") -> tuple[str, list["Chart"]]:
    """The text, and the charts in it."""
    if form == "markdown":
        return markdown.render(document(judgement)), []
    if form == "html":
        from . import charts, page

        compared = judgement.comparison
        opening = (charts.of_ranking if compared.comparisons else charts.of_gates)(compared) if compared else []
        drawn = charts.of_sweep(judgement.sides)
        return page.render(document(judgement), drawn, opening), opening + drawn
    if form == "github-action-benchmark":
        return exports.as_github_action_benchmark(judgement, better), []
    return EXPORTS[form](judgement), []
