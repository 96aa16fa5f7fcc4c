"""Renders a Document and its charts as one HTML file that needs no network."""

from collections.abc import Callable, Sequence

import jinja2

from ..charts.drawing import Chart
from ..document import Code, Document, FlameGraph, Listing, Strong, Table


def render(document: Document, charts: Sequence[Chart], opening: Sequence[Chart] = ()) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("sweeper.report", "rendering"), autoescape=True, trim_blocks=True
    )
    for kind in (Code, Strong, Table, Listing, FlameGraph):
        environment.tests[kind.__name__.lower()] = _is_a(kind)
    return environment.get_template("report.html.j2").render(document=document, charts=charts, opening=opening) + "\n"


def _is_a(kind: type) -> Callable[[object], bool]:
    return lambda value: isinstance(value, kind)
