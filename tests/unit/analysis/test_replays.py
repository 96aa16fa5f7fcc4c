"""A replay is judged on what a site's users feel, unless the host fell behind."""

import pytest

import sweeper

from ...rigs.synthetic import in_turns

FELT = {"REPLAY_MEAN_WAIT_MINUTES": 30, "REPLAY_TAIL_WAIT_MINUTES": 90, "REPLAY_UTILIZATION_PCT": 80}
USUAL = FELT | {"REPLAY_LOGGED_WAIT_MINUTES": 40, "REPLAY_ORDER_CORRELATION": 0.9, "REPLAY_LAG_PCT": 2}


@pytest.mark.parametrize(
    ("changed", "verdict", "words"),
    [
        (
            {"E2E_TPUT_JPS": 20},
            "unchanged",
            "**Against the log:** the mean wait was 30.0 minutes with `nightly`, and 40",
        ),
        ({"REPLAY_MEAN_WAIT_MINUTES": 45}, "regressed", "`pr` serves the jobs worse than `nightly` (Mean wait +50%"),
        ({"REPLAY_MEAN_WAIT_MINUTES": 45, "REPLAY_LAG_PCT": 30}, "inconclusive", "the host fell behind the replay"),
        ({"REPLAY_LAG_PCT": 30}, "inconclusive", "or with `--speedup 1` and twice the `--budget`."),
        ({"REPLAY_LAG_PCT": 30}, "inconclusive", "by 2% with `nightly`, and 30% with `pr`."),
    ],
)
def test_the_verdict(changed, verdict, words):
    compared = sweeper.compare(in_turns(noise=0.0005, baseline=USUAL, **USUAL | changed))
    assert compared.verdict == verdict and words in sweeper.render(compared)


def test_the_wait_against_the_log_is_the_one_in_the_table():
    results = in_turns(trials=4, baseline=USUAL, **USUAL)
    for trial, minutes in zip(results.trials[::2], (10, 40, 160, 640), strict=True):
        trial.metrics["REPLAY_MEAN_WAIT_MINUTES"] = minutes
    first = sweeper.render(sweeper.compare(results)).partition("<details")[0]
    assert "the mean wait was 80.0 minutes" in first and first.count(" 80.0 ") >= 2


@pytest.mark.parametrize(
    ("replayed", "logged", "is_far"), [(0, 13, True), (26, 9, True), (14, 9, False), (0.05, 0.6, False)]
)
def test_a_group_whose_wait_is_far_from_the_logs_is_pointed_out(replayed, logged, is_far):
    figures = {"JOBS": 70, "MEAN_WAIT_MINUTES": replayed, "LOGGED_WAIT_MINUTES": logged}
    groups = {f"GROUP_PARTITION_GPU_{name}": value for name, value in figures.items()}
    groups |= {f"GROUP_CPUS_1_{name}": 8 for name in figures}
    text = sweeper.render(sweeper.compare(in_turns(noise=0.0005, baseline=USUAL | groups, **USUAL | groups)))
    assert ("In 1 of the 2 groups of jobs below, the mean wait is over twice" in text) == is_far
    assert " 70 |" in text


def test_a_replay_is_not_said_to_have_many_submitters():
    results = in_turns(baseline=USUAL, **USUAL)
    setup = results.setup.model_copy(update={"speedup": 60, "parallel": 32, "sleep_s": 0, "slots": 64})
    text = sweeper.render(sweeper.compare(results.model_copy(update={"setup": setup})))
    assert "64 slots" in text and "submitters" not in text


def test_a_lagging_hosts_other_figures_stay_out_of_the_headline():
    def headline(lag_pct):
        before, after = (USUAL | {"DRAIN_WALL_S": drain_s, "REPLAY_LAG_PCT": lag_pct} for drain_s in (5, 20))
        return sweeper.render(sweeper.compare(in_turns(baseline=before, **after))).partition("\n")[0]

    assert "worse but not gated" in headline(2) and "worse but not gated" not in headline(30)
