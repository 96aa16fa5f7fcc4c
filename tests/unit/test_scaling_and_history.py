import random
import shutil

import pytest

import sweeper
from sweeper.analysis import history, scaling

from ..rigs.synthetic import stored, sweep

TIERS = (100, 1000, 10000)


def growth(cost, **options):
    return scaling.growth(sweep(**{"tiers": TIERS, "noise": 0.02} | options, TOTAL_WALL_S=cost))[-1]


@pytest.mark.parametrize(
    ("exponent", "reading"), [(0.8, "linear or better"), (1, "linear or better"), (1.5, "worse"), (2, "worse")]
)
def test_a_known_exponent_is_found(exponent, reading):
    found = growth(lambda tier: 0.1 * tier**exponent)
    for estimate in (found.plain, found.net):
        assert estimate.low < exponent < estimate.high < estimate.low + 0.1
    assert found.reading == reading


def test_a_fixed_cost_does_not_pass_for_good_scaling():
    def cost(tier):
        return 30 + 3e-4 * tier**1.5

    found = growth(cost)
    assert found.plain.value < 1 and found.net.low < 1.5 < found.net.high and found.reading == "worse"
    assert growth(cost, tiers=TIERS[1:]).reading == "unknown"


def test_one_trial_a_tier_has_no_interval_and_no_certainty():
    found = growth(lambda tier: tier**2, trials=1)
    assert (found.plain.low, found.reading) == (None, "possibly worse")


def test_a_steeper_candidate_is_named_though_the_small_tiers_agree():
    old = sweep(tiers=TIERS, TOTAL_WALL_S=lambda tier: 3 + tier / 100)
    new = sweep("pr", tiers=TIERS, TOTAL_WALL_S=lambda tier: 3 + tier / 100 + (tier / 1500) ** 2)
    assert [(each.metric, each.to_tier) for each in sweeper.compare(old, new).scales_worse] == [("TOTAL_WALL_S", 10000)]
    quicker_start = sweep("pr", tiers=TIERS, TOTAL_WALL_S=lambda tier: tier / 100)
    assert sweeper.compare(old, quicker_start).scales_worse == []


def noisy(levels, seed=0):
    generator = random.Random(seed)
    return [level * generator.gauss(1, 0.04) for level in levels]


@pytest.mark.parametrize(
    ("levels", "places"),
    [
        ([100] * 12 + [70] * 8, [12]),
        ([100] * 10 + [140] * 6 + [100] * 10, [10, 16]),
        ([100] * 9 + [300] + [100] * 9, []),
    ],
)
def test_shifts_are_found_where_they_are(levels, places):
    assert [step.at for step in history.steps(noisy(levels), 0.001, 10)] == places


def test_noise_alone_seldom_shifts():
    assert sum(bool(history.steps(noisy([100] * 30, seed), 0.001, 10)) for seed in range(100)) <= 2


@pytest.fixture
def nights(tmp_path):
    for day in range(10):
        stored(tmp_path / f"runs/night-{day}", sweep(f"n{day}", day=day, E2E_TPUT_JPS=50 if day < 6 else 35))
        stored(tmp_path / f"runs/other-{day}", sweep("x", day=day + 0.5, seed=day, host="node9", E2E_TPUT_JPS=500))
    return tmp_path / "runs"


def test_history_keeps_hosts_apart_and_names_the_run(cli, nights):
    (nights / "broken").mkdir()
    (nights / "broken/results.json").write_text("{")
    text = cli("history", nights).stdout
    assert "History of 20 runs: metrics shifted at 1 run" in text and "Left out" in text
    (shift,) = [line for line in text.splitlines() if "**worse**" in line]
    assert "`night-6`" in shift and "End-to-end" in shift and "-30%" in shift
    assert cli("history", nights, "--format", "html").stdout.count("<svg") == 2


def test_history_counts_a_copied_run_once_and_takes_thresholds_by_metric(cli, nights):
    shutil.copytree(nights / "night-9", nights / "latest")
    assert "20 runs: metrics shifted at 0 runs" in cli("history", nights, "--threshold", "E2E_TPUT_JPS=50").stdout
    assert "unknown metric BOGUS" in cli("history", nights, "--threshold", "BOGUS=5", exits=2).stderr


def test_a_folder_of_runs_gives_its_latest_match_as_the_baseline(cli, nights, tmp_path):
    candidate = stored(tmp_path / "pr", sweep("pr", day=20, E2E_TPUT_JPS=35))
    assert (
        "Unchanged: `pr` is not slower than `n9`"
        in cli("compare", "--baseline", nights, "--candidate", candidate).stdout
    )
    assert "than `n8`" in cli("compare", "--baseline", nights, "--candidate", nights / "night-9").stdout
    assert "ran after the candidate" in cli("compare", "--baseline", nights, "--candidate", nights / "night-6").stdout
    cli("compare", "--baseline", nights, "--candidate", stored(tmp_path / "far", sweep(host="node5")), exits=3)
