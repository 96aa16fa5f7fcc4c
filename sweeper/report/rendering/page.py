"""Renders a Document and its charts as one HTML file that needs no network."""

from collections.abc import Sequence

import jinja2

from ..charts.drawing import Chart
from ..document import Code, Document, FlameGraph, Listing, Strong, Table


def render(document: Document, charts: Sequence[Chart]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("sweeper.report", "rendering"), autoescape=True, trim_blocks=True
    )
    environment.tests["instance"] = isinstance
    environment.globals |= {kind.__name__: kind for kind in (Code, Strong, Table, Listing, FlameGraph)}
    return environment.get_template("report.html.j2").render(document=document, charts=charts) + "\n"
