"""No side of a round gains from its order, its ports or its folder."""

import contextlib
import random
from collections import Counter, defaultdict
from unittest.mock import Mock, patch

from sweeper.running import lifecycle
from sweeper.running.clusters.deployed import Fresh

from ...rigs.synthetic import sweep

STEPS = ("install", "start", "settle", "launch", "await_end_of_turn", "take_turn", "collect")


def test_each_side_is_first_at_each_step_about_half_the_time(monkeypatch):
    """A cluster takes its ports as it is installed, so those are drawn with the order."""
    calls = defaultdict(list)

    class Recorded:
        is_ok, stage, noting_failure = True, 0, contextlib.nullcontext

        def __init__(self, name):
            self.name = name

        def stop_if_hosts_failed(self, other):
            pass

        def end(self):
            return sweep().trials[0]

    def recorder(step):
        def record(trial):
            calls[step].append(trial.name)
            if step == "take_turn":
                trial.stage = None

        return record

    for step in STEPS:
        setattr(Recorded, step, recorder(step))
    monkeypatch.setattr(lifecycle, "LiveTrial", Recorded)
    monkeypatch.setattr(lifecycle, "random", random.Random(0))
    for _ in range(200):
        lifecycle.run([Recorded("baseline"), Recorded("candidate")])
    for step in ("install", "start", "take_turn"):
        firsts = Counter(calls[step][::2])
        assert firsts.total() == 200 and 80 <= firsts["baseline"] <= 120


def test_a_side_that_is_ahead_waits_for_the_other_before_the_next_path():
    turns = []

    class Staged(Mock):
        def take_turn(self):
            turns.append(self.stage)
            self.stage = next(self.stages, None)

    def side(*stages):
        return Staged(
            stage=0, stages=iter(stages), noting_failure=contextlib.nullcontext, end=lambda: sweep().trials[0]
        )

    with patch.object(lifecycle, "LiveTrial", Mock(take_turn=Staged.take_turn)):
        lifecycle.run([side(1, 2, 2, 2), side(0, 0, 0, 1, 1, 2)])
    assert turns == [0] * 5 + [1] * 3 + [2] * 4


def test_folders_are_of_one_length_and_in_no_order():
    folders = [Fresh(None, None, None, None).folder for _ in range(120)]
    assert len(set(map(len, folders))) == 1 and sorted(folders) != folders
