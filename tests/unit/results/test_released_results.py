"""What the release d639234 stored must open whole.

It measured real Slurm, with a slowdown planted in the build v3. Only the machine's names and paths were changed since.
"""

import json
import shutil

import jsonschema
import pytest

import sweeper
from sweeper.analysis.searches.bisection import Bisection
from sweeper.analysis.searches.capacity import Capacity
from sweeper.report import formats

from ...rigs.program import FIXTURES, ROOT

STORED = FIXTURES / "results-d639234"
COMPARISON = STORED / "comparison"


@pytest.fixture
def comparison(tmp_path):
    """An HTML report saves its charts in the result folder, so the tests get a copy."""
    return shutil.copytree(COMPARISON, tmp_path / "comparison")


@pytest.mark.parametrize("run", ["comparison", "history/1"])
def test_every_stored_field_of_a_sweep_survives_a_load(run):
    stored = json.loads((STORED / run / "results.json").read_text())
    assert sweeper.load(STORED / run).model_dump(mode="json", exclude_unset=True) == stored
    jsonschema.validate(stored, json.loads((ROOT / "docs/results.schema.json").read_text()))


@pytest.mark.parametrize("form", formats.OF_SWEEPS)
def test_a_comparison_renders_in_every_format(form, cli, comparison):
    direction = ["--direction", "bigger"] if form == "github-action-benchmark" else []
    expected = "burst/10" if form in ("bencher", "github-action-benchmark", "perfdash") else "v3"
    assert expected in cli("report", comparison, "--format", form, *direction).stdout


def test_a_comparison_keeps_its_verdict_and_its_profile(cli, comparison):
    compared = json.loads(cli("report", comparison, "--format", "json").stdout)
    (gate,) = (change for change in compared["changes"] if change["gated"])
    assert (compared["verdict"], round(gate["change_pct"])) == ("regressed", 1373)
    assert (compared["functions"][0]["function"], compared["functions"][0]["caller"]) == ("planted_loop", "accept4")
    assert "Differential flame graph" in cli("report", comparison, "--format", "html").stdout


def test_a_history_finds_the_slow_build(cli):
    history = json.loads(cli("history", STORED / "history", "--format", "json").stdout)
    assert (history["runs"], history["regressed"], history["unjudged"], history["warnings"]) == (4, True, [], [])
    assert {finding["after"]["build"] for finding in history["findings"]} == {"v3"}


@pytest.mark.parametrize(
    ("kind", "file", "answer"),
    [
        (Bisection, "bisect/bisect.json", "Culprit: `v3`"),
        (Capacity, "capacity/capacity.json", "sustains 1 jobs a second; at 1.09, the slots gave out"),
    ],
)
def test_a_search_keeps_every_field_and_its_answer(kind, file, answer):
    stored = json.loads((STORED / file).read_text())
    found = kind.model_validate(stored)
    assert found.model_dump(mode="json", exclude_unset=True) == stored
    assert answer in formats.render_found(found, "markdown")[0]
    assert "<svg" in formats.render_found(found, "html")[0]
