"""Writes the parts of docs/ that follow from the code: `make docs`."""

import json

from sweeper.results import metrics
from sweeper.results.model import Results

from .program import ROOT

TABLE_HEADING = "## The table\n"


def pages():
    rows = [
        f"| `{each.name.replace('{}', 'x')}` | {each.unit} | {each.better or ''} | "
        f"{each.resolution or ''} | {each.formula} |"
        for each in metrics.TABLE
    ]
    prose = (ROOT / "docs/metrics.md").read_text().partition(TABLE_HEADING)[0]
    table = "\n".join(["", "| Name | Unit | Better | Resolution | Formula |", "|---|---|---|---|---|", *rows, ""])
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema", **Results.model_json_schema()}
    return {
        ROOT / "docs/metrics.md": prose + TABLE_HEADING + table,
        ROOT / "docs/results.schema.json": json.dumps(schema, indent=2) + "\n",
    }


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text)
