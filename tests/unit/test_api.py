"""The Python API gives what the commands do."""

import json
from datetime import date
from pathlib import Path

import pytest

import sweeper

from ..rigs.synthetic import in_turns, of_many, stored, sweep


@pytest.mark.parametrize("form", ["markdown", "json", "csv"])
@pytest.mark.parametrize("results", [sweep(), in_turns(E2E_TPUT_JPS=20), of_many(a={}, b={"E2E_TPUT_JPS": 20})])
def test_render_gives_the_commands_report(cli, results, form):
    folder = stored(Path("out"), results)
    assert sweeper.render(sweeper.load(folder), form) == cli("report", folder, "--format", form).stdout


def test_a_comparison_is_rendered_with_its_own_threshold():
    results = in_turns(E2E_TPUT_JPS=40)
    assert "Regressed" in sweeper.render(results)
    assert "Unchanged" in sweeper.render(sweeper.compare(results, threshold=50))


def test_history_finds_what_the_command_does(cli):
    for day in range(12):
        stored(Path(f"runs/{day}"), sweep(day=day, seed=day, E2E_TPUT_JPS=50 if day < 8 else 30))
    found = sweeper.history("runs")
    assert found.regressed and json.loads(sweeper.render(found, "json")) == json.loads(
        cli("history", "runs", "--format", "json").stdout
    )
    assert not sweeper.history(Path("runs"), since=date(2026, 1, 9)).regressed


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sweeper.render(sweep(), "pdf"), "should be one of markdown"),
        (lambda: sweeper.bisect(tiers=[10], good="v1"), "--good and --bad"),
        (lambda: sweeper.bisect(tiers=[10], builds=[Path("a"), Path("b")]), "the build a does not exist"),
        (lambda: sweeper.history(".", since="March"), "should be a date"),
        (lambda: sweeper.history(".", threshold=-1), "^threshold: '-1'"),
        (lambda: sweeper.run(tiers=[10], max_repet=3), "^max_repet: unknown key"),
        (lambda: sweeper.capacity(existing=True), "--existing"),
        (lambda: sweeper.capacity(scenario="busy"), "scenario is for sweeper.run"),
        (lambda: sweeper.bisect(tiers=[10], builds=["a", "b"], repeat=3), "repeat is for sweeper.run"),
    ],
)
def test_bad_arguments_raise_the_apis_error(call, message):
    with pytest.raises(sweeper.SweeperError, match=message):
        call()
