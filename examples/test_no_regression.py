"""A pytest test that fails if the scheduler got slower.

BASELINE=./nightly CANDIDATE=./dist pytest examples/test_no_regression.py
"""

import os

import sweeper


def test_the_candidate_is_not_slower(tmp_path):
    results = sweeper.run(
        tiers=os.environ.get("TIERS", "100,1000"),
        baseline=os.environ["BASELINE"],
        candidate=os.environ["CANDIDATE"],
        out=tmp_path / "results",
    )
    assert [trial.reason for trial in results.trials if trial.status != "ok"] == []

    comparison = sweeper.compare(results, threshold=10)
    slower = [(each.tier, each.metric) for each in comparison.changes if each.gated and each.verdict == "regressed"]
    assert slower == []
