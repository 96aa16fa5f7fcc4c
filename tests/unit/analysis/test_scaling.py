import pytest

import sweeper
from sweeper.analysis import scaling

from ...rigs.synthetic import sweep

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
