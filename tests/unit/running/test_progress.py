"""The line that shows how far a trial has come."""

import json

import pytest

from sweeper.running import progress


def report(activity, done=0, total=0, seconds=0, unit="jobs"):
    return json.dumps({"activity": activity, "time": seconds, "done": done, "total": total, "unit": unit})


@pytest.mark.parametrize(("sweep_left_s", "is_shown"), [(600, True), (60, False)])
def test_the_sweep_is_never_said_to_end_before_its_activity(capsys, monkeypatch, sweep_left_s, is_shown):
    monkeypatch.setattr(progress, "PLAIN_INTERVAL_S", -1)
    shown = progress.Progress()
    shown.begin_trial("tier 1,000", sweep_left_s)
    for seconds, done in ((0, 0), (10, 100)):
        shown.show_driver("a", report("drain", done, 1000, seconds))
    line = capsys.readouterr().err.splitlines()[-1]
    assert "100/1,000 jobs, 10.0/s, 1 min 30 s left" in line and ("sweep: about" in line) == is_shown


def test_a_warning_that_every_trial_gives_is_shown_once(capsys):
    shown = progress.Progress()
    for _ in range(3):
        shown.warn("no libdw")
    assert capsys.readouterr().err == "warning: no libdw\n" and shown.warnings == ["no libdw"]


def test_two_sides_that_are_in_different_paths_print_each_path_once(capsys):
    shown = progress.Progress()
    shown.begin_trial("tier 10", None, in_turns=True)
    for _ in range(3):
        shown.show_driver("a", report("steps", 0, 8, unit="calls"))
        shown.show_driver("b", report("restart"))
    assert capsys.readouterr().err.splitlines() == ["tier 10: steps | a: 0/8 calls", "tier 10: restart | b"]
