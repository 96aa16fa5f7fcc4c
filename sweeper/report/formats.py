"""An outcome in each of the formats."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from ..results.metrics import Better
from . import comparison, exports, markdown, sweep
from .document import Document, Outcome

if TYPE_CHECKING:
    from .charts import Chart

EXPORTS: dict[str, Callable[[Outcome], str]] = {
    "json": exports.as_json,
    "csv": exports.as_csv,
    "junit": exports.as_junit,
    "bencher": exports.as_bencher,
    "perfdash": exports.as_perfdash,
    "benchstat": exports.as_benchstat,
}


def document(outcome: Outcome) -> Document:
    return comparison.document(outcome, outcome.comparison) if outcome.comparison else sweep.document(outcome)


def render(outcome: Outcome, form: str, better: Better = "higher") -> tuple[str, list["Chart"]]:
    """The text, and the charts in it."""
    if form == "markdown":
        return markdown.render(document(outcome)), []
    if form == "html":
        from . import charts, page

        drawn = charts.of_sweep(outcome.sides)
        return page.render(document(outcome), drawn), drawn
    if form == "github-action-benchmark":
        return exports.as_github_action_benchmark(outcome, better), []
    return EXPORTS[form](outcome), []
