"""The search on made-up readings, and what the command refuses before it touches a host."""

import json
import random

import pytest

import sweeper
from benchmarks import bisection as simulation
from benchmarks.bisection import SLOWDOWN, MadeUpLab
from sweeper.analysis.searches.bisection import Bisection
from sweeper.searching.search import Search

from ...rigs.program import FIXTURES
from ...rigs.repository import commit


def search_among(levels, **options):
    lab = options.pop("lab", MadeUpLab)(random.Random(1), [SLOWDOWN * 3 * level for level in levels], **options)
    return simulation.searched(lab, len(levels))


def test_a_short_form_of_the_simulation():
    found = simulation.outcomes("One step", 20)[0]
    assert found["a commit that slowed it"] >= 0.95 and found["another commit"] == 0
    assert simulation.outcomes("Nothing regressed", 200)[0]["nobody"] >= 0.98


def test_one_wrong_reading_does_not_send_it_the_wrong_way_for_good():
    class LyingOnce(MadeUpLab):
        def probe(self, old, new):
            return [0] * len(truth) if (truth := super().probe(old, new)) and self.rounds == 5 else truth

    search = search_among([0] * 2 + [1] * 14, lab=LyingOnce)
    assert search.readings[4].worsening == 0 and (search.step, search.stray) == ((1, 2), None)


def test_a_build_that_cannot_be_measured_is_skipped_and_can_hide_the_culprit():
    levels = [0] * 5 + [1] * 5
    assert search_among(levels, broken=(2, 3, 7)).step == (4, 5)
    hidden = search_among(levels, broken=(4, 5))
    assert hidden.step == (3, 6) and hidden.skipped.keys() == {4, 5}


@pytest.mark.parametrize("levels", [[0] * 5 + [0.5] * 6 + [1] * 5, [0] * 2 + [1] * 4 + [0] * 6 + [1] * 4])
def test_two_steps_or_a_slowdown_that_came_back_is_not_one_commit(levels):
    assert search_among(levels).stray is not None


@pytest.mark.parametrize(("stray", "between"), [("v2", "`v1` and `v2`"), ("v3", "`v3` and `v4`")])
def test_a_second_change_is_placed_on_its_side_of_the_step(stray, between):
    stored = json.loads((FIXTURES / "results-d639234/bisect/bisect.json").read_text())
    builds = [{"label": f"v{number}"} for number in range(1, 5)]
    found = Bisection.model_validate(stored | {"outcome": "not one commit", "stray": stray, "builds": builds})
    assert sweeper.render(found).splitlines()[0].endswith(f". It also changed between {between}")


def test_the_search_yields_once_for_each_measurement():
    lab = MadeUpLab(random.Random(1), [0, 0, 1, 1])
    rounds = [lab.rounds for _ in Search(4, lab.probe(0, 3)).run(lab)]
    assert len(rounds) > 1 and rounds == sorted(set(rounds)) and rounds[-1] == lab.rounds


def test_when_time_runs_out_it_gives_the_range_that_is_left():
    class Hurried(MadeUpLab):
        has_time = property(lambda self: self.rounds < 6)

    search = search_among([0] * 40 + [1] * 24, lab=Hurried)
    (before, after), chance = search.range_left()
    assert not search.is_over and before < 40 <= after < before + 32 and chance >= 0.95


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--good nonsense --bad main --build-command true", "nonsense is not a commit"),
        ("--good main --bad main~ --build-command true", "--bad names the later one"),
        ("--good main~ --bad main", "needs --build-command"),
        ("--good main~", "name commits with --good and --bad"),
        ("--builds a", "two or more"),
        ("--builds a missing b", "missing does not exist"),
        ("--builds a b --build-command true", "is for commits"),
        ("--builds a b --resume", "--resume needs --out"),
    ],
)
def test_bad_usage_is_exit_2(cli, arguments, message):
    commit("one", a="")
    commit("two", b="")
    assert message in cli("bisect", "--tiers", "1", *arguments.split(), exits=2).stderr
