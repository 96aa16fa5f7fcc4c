"""What was begun with burst, which the release d639234 had as its default, goes on whatever the default is now."""

import json
import shutil

import pytest

import sweeper
from sweeper.planning.settings import gather
from sweeper.running import entry
from sweeper.running.output.outdir import OutDir
from sweeper.running.progress import Progress
from sweeper.searching.folder import SearchFolder

from ....rigs.program import FIXTURES

RELEASED = FIXTURES / "results-d639234/comparison"
COMPARISON = {"tiers": "10", "candidate_set": ["A=b"]}


def stopped_sweep(settings):
    shutil.copytree(RELEASED, settings.out)
    return OutDir(settings.out, True, Progress().redactor)


def stopped_search(settings):
    shutil.copytree(RELEASED, settings.out / "steps/001-builds-1-4")
    (settings.out / "search.json").write_text(json.dumps({}))
    return SearchFolder(settings, "bisect", Progress())


@pytest.mark.parametrize("stopped", [stopped_sweep, stopped_search])
@pytest.mark.parametrize(("flags", "scenario"), [({}, "burst"), ({"scenario": "busy"}, "busy")])
def test_burst_goes_on_unless_another_scenario_is_named(stopped, flags, scenario):
    settings = gather({**COMPARISON, "out": "out", "resume": True, **flags}, {})
    folder = stopped(settings)
    folder.read()
    assert folder.as_begun(settings).model_dump(exclude_unset=True)["scenario"] == scenario


def test_burst_has_the_fingerprint_that_was_released():
    with entry.planned(gather({**COMPARISON, "scenario": "burst"}, {}), Progress()) as plan:
        released = sweeper.load(RELEASED).plan
        assert plan.fingerprint["scenario"] == released["scenario"] and plan.fingerprint.keys() <= {
            *released,
            *COMPARISON,
        }


def test_the_default_of_a_comparison_has_the_totals_that_were_released():
    """Every stored history depends on this hash to keep its lines."""
    with entry.planned(gather(COMPARISON, {}), Progress()) as plan:
        assert plan.scenario_sha256 == sweeper.load(RELEASED).setup.scenario_sha256
