"""The line that shows how far a trial has come."""

import json

import pytest

from sweeper.running import progress


@pytest.mark.parametrize(("sweep_left_s", "is_shown"), [(600, True), (60, False)])
def test_the_sweep_is_never_said_to_end_before_its_activity(capsys, monkeypatch, sweep_left_s, is_shown):
    monkeypatch.setattr(progress, "PLAIN_INTERVAL_S", -1)
    shown = progress.Progress()
    shown.begin_trial("tier 1,000", sweep_left_s)
    for seconds, done in ((0, 0), (10, 100)):
        shown.show_driver("a", json.dumps({"activity": "drain", "time": seconds, "done": done, "total": 1000}))
    line = capsys.readouterr().err.splitlines()[-1]
    assert "100/1,000 jobs, 10.0/s, 1 min 30 s left" in line and ("sweep: about" in line) == is_shown
