"""Which rounds a sweep runs, on made-up results."""

import itertools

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


def test_a_long_round_that_fits_the_budget_is_run():
    assert rounds_run(107, t1={"noise": 0.5}) == [5]


def test_every_tier_gets_the_fewest_rounds_whatever_the_budget():
    assert rounds_run(1, t1={"noise": 0.5}, t2={"noise": 0.5}) == [4, 4]


def test_a_regression_at_one_tier_ends_the_sweep():
    assert rounds_run(900, t1={"noise": 0.001, "E2E_TPUT_JPS": 20}, t2={"noise": 0.5}) == [4, 4]


def test_a_resumed_sweep_counts_the_time_that_it_has_had():
    assert rounds_run(300, have=10, t1={"noise": 0.5}) == [14]


@pytest.mark.parametrize(("budget_s", "most", "rounds_had"), [(None, 50, 50), (400, 9, 9), (400, 50, 15)])
def test_an_undecided_tier_stops_at_the_cap_or_the_budget_whichever_comes_first(budget_s, most, rounds_had):
    assert rounds_run(budget_s, most=most, t1={"noise": 0.001}, t2={"noise": 0.5}) == [4, rounds_had]


LISTING, PLACING = "PATH_LIST_QUEUE_WALL_US", "PATH_PLACE_WIDE_WALL_US"
ALL, LISTING_ALONE = None, {"list_queue"}


def paths_played(listing_factors, most=1000, budget_s=900, stops=(None,)):
    """The candidate's listing costs so many times the baseline's in each round. A round takes 20 s.

    The sweep is begun or resumed once for each of `stops`, and runs that many rounds.
    """
    usual = {LISTING: 1000, PLACING: 1000}
    stock = in_turns(trials=len(listing_factors), noise=0.001, gating=OPEN_ENDED, baseline=usual, **usual)
    results, played = stock.model_copy(update={"trials": [], "planned_tiers": [100]}), []
    for stop in stops:
        batches = schedule.batches(Rounds(4, most, budget_s), lambda: results, has_paths=True)
        for slot in itertools.islice(itertools.chain.from_iterable(batches), stop):
            played.append(slot.paths)
            for trial in (trial for trial in stock.trials if trial.round == slot.round):
                trial.metrics[LISTING] *= listing_factors[slot.round - 1] if trial.build == "pr" else 1
                if slot.paths is not None:
                    del trial.metrics[PLACING]
                results.trials.append(trial.model_copy(update={"all_paths": slot.paths is None}))
    return played, sweeper.compare(results).verdict


@pytest.mark.parametrize("stop_after", [(), (1,), (3,), (2, 2)], ids=str)
@pytest.mark.parametrize(
    ("factors", "played", "verdict"),
    [
        ([1, 1, 1, 1], [ALL] * 4, "unchanged"),
        ([2, 2, 2, 2], [ALL, ALL, LISTING_ALONE, LISTING_ALONE], "regressed"),
        ([1.3, 1.3, 1.3, 1.3], [ALL] * 4, "regressed"),
        ([2.4, 1, 0.5, 1, 1], [ALL, ALL, LISTING_ALONE, ALL, ALL], "unchanged"),
    ],
)
def test_a_far_worse_path_is_pursued_and_a_pass_still_has_four_whole_rounds(factors, played, verdict, stop_after):
    assert paths_played(factors, stops=(*stop_after, None)) == (played, verdict)


def test_a_loss_that_needs_the_other_paths_gets_them_back():
    played, verdict = paths_played([2, 2, 1, *[2] * 30])
    assert played[:3] == [ALL, ALL, LISTING_ALONE] and set(played[3:]) == {ALL} and verdict == "regressed"


def test_a_sweep_that_is_stopped_in_a_pursuit_does_not_pass():
    assert paths_played([2.4, 1, 0.5, 1, 1], stops=[4]) == ([ALL, ALL, LISTING_ALONE, ALL], "inconclusive")


@pytest.mark.parametrize(
    ("limit", "pursuits"), [({}, 4), ({"most": 5}, 1), ({"budget_s": 120}, 1), ({"budget_s": 80}, 0)]
)
def test_a_pursuit_leaves_room_for_the_whole_rounds(limit, pursuits):
    played, _ = paths_played([4, 1.2] * 30, **limit)
    assert played[: 4 + pursuits] == [ALL, ALL, *[LISTING_ALONE] * pursuits, ALL, ALL]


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


def test_a_dry_run_says_if_the_fewest_rounds_cannot_fit_the_budget(cli):
    plan = ("run", "--dry-run", "--scenario", "burst", "--tiers", "4000", "--candidate-set", "A=b", "--budget")
    text = cli(*plan, "8m").stdout
    assert "The first 4 rounds will take about 14 min 08 s in all, and --budget leaves 8 min for them" in text
    assert "start again with a smaller --tiers" in text
    assert "--budget leaves" not in cli(*plan, "15m").stdout


@pytest.mark.parametrize(
    ("wanted", "paths"),
    [(["SUBMIT_TPUT_JPS"], set()), (["PATH_LIST_QUEUE_WALL_US"], {"list_queue"}), (["INGEST_TPUT_JPS"], None)],
)
def test_only_the_paths_that_give_a_metric_are_needed_for_it(wanted, paths):
    assert schedule.paths_that_give(wanted) == paths
