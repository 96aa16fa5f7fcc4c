"""Which rounds a sweep runs, on made-up results."""

import pytest

import sweeper
from sweeper.planning import rounds
from sweeper.planning.rounds import Rounds
from sweeper.planning.settings import gather
from sweeper.results.model import Gating
from sweeper.running import schedule

from ...rigs.synthetic import in_turns, stored

OPEN_ENDED = Gating(open_ended=True)


def rounds_run(budget_s, have=0, most=1000, **by_tier):
    """Each tier's trials come from a stock of made-up ones, of 10 s each."""
    stock = [
        trial
        for tier, options in by_tier.items()
        for trial in in_turns(trials=60, tiers=[int(tier[1:])], seed=int(tier[1:]), **options).trials
    ]
    results = in_turns(gating=OPEN_ENDED).model_copy(
        update={
            "trials": [trial for trial in stock if trial.round <= have],
            "planned_tiers": [int(tier[1:]) for tier in by_tier],
        }
    )
    for batch in schedule.batches(Rounds(4, most, budget_s), lambda: results):
        for slot in batch:
            results.trials.extend(trial for trial in stock if (trial.tier, trial.round) == slot[:2])
    return [sum(trial.tier == tier for trial in results.trials) // 2 for tier in results.planned_tiers]


def test_rounds_go_to_the_undecided_tier_until_the_budget_is_spent():
    assert rounds_run(400, t1={"noise": 0.001}, t2={"noise": 0.5}) == [4, 15]


def test_every_tier_gets_the_fewest_rounds_whatever_the_budget():
    assert rounds_run(1, t1={"noise": 0.5}, t2={"noise": 0.5}) == [4, 4]


def test_a_regression_at_one_tier_ends_the_sweep():
    assert rounds_run(900, t1={"noise": 0.001, "E2E_TPUT_JPS": 20}, t2={"noise": 0.5}) == [4, 4]


def test_a_resumed_sweep_counts_the_time_that_it_has_had():
    assert rounds_run(300, have=10, t1={"noise": 0.5}) == [14]


@pytest.mark.parametrize(("budget_s", "most", "rounds_had"), [(None, 50, 50), (400, 9, 9), (400, 50, 15)])
def test_an_undecided_tier_stops_at_the_cap_or_the_budget_whichever_comes_first(budget_s, most, rounds_had):
    assert rounds_run(budget_s, most=most, t1={"noise": 0.001}, t2={"noise": 0.5}) == [4, rounds_had]


@pytest.mark.parametrize(
    ("flags", "expected", "open_ended"),
    [
        ({"max_repeat": 15}, Rounds(4, 15), True),
        ({"max_repeat": 15, "budget": "1h"}, Rounds(4, 15, 3600), True),
        ({"max_repeat": 15, "repeat": 6}, Rounds(6, 15), True),
        ({"max_repeat": 6, "repeat": 6}, Rounds(6, 6), False),
        ({"max_repeat": 3, "repeat": 2}, Rounds(3, 3), False),
    ],
)
def test_a_capped_sweep_is_judged_as_open_ended_if_it_can_stop_early(flags, expected, open_ended):
    chosen = rounds.chosen(gather(flags, {}), is_comparison=True)
    assert (chosen, chosen.applied_to(Gating()).open_ended) == (expected, open_ended)


def test_a_stored_sweep_with_several_looks_still_pays_for_each(tmp_path):
    def confidence(**gating):
        folder = stored(tmp_path / str(gating), in_turns(trials=8, gating=Gating(**gating)))
        return sweeper.compare(sweeper.load(folder)).confidence_pct

    assert confidence(looks=4, risk_share=0.8) == confidence(risk_share=0.2) > confidence(risk_share=0.8)


def test_a_stored_sweep_with_several_looks_resumes_on_the_share_that_it_kept():
    resumed = rounds.extended(Gating(looks=4, risk_share=0.8), OPEN_ENDED)
    assert (resumed.open_ended, resumed.looks, resumed.risk_share) == (True, 1, pytest.approx(0.1))


def test_however_often_a_planned_sweep_is_extended_its_shares_add_up_to_one():
    gatings = [Rounds(5, 5).applied_to(Gating())]
    for count in range(6, 40):
        gatings.append(rounds.extended(gatings[-1], Rounds(count, count).applied_to(Gating())))
    assert sum(each.risk_share for each in gatings) == pytest.approx(1)
    assert rounds.extended(OPEN_ENDED, gatings[0]) == OPEN_ENDED


@pytest.mark.parametrize(("text", "seconds"), [("90s", 90), ("15m", 900), ("2h", 7200), ("1h30m", 5400), ("1.5m", 90)])
def test_a_budget_is_a_time_and_displaces_a_repeat_from_below(text, seconds):
    settings = gather({"budget": text}, {"SWEEPER_REPEAT": "3"})
    assert rounds.chosen(settings, is_comparison=True).budget_s == seconds


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--budget", "15", "--candidate-set", "A=b"], "with its unit"),
        (["--budget", "0s", "--candidate-set", "A=b"], "above zero"),
        (["--budget", "5m"], "needs something to compare"),
        (["--budget", "5m", "--repeat", "3", "--candidate-set", "A=b"], "takes no --repeat"),
    ],
)
def test_a_budget_that_cannot_be_used_is_refused(cli, flags, message):
    assert message in cli("run", "--tiers", "1", *flags, exits=2).stderr
