"""The steps of every trial, which docs/running.md describes.

The trials of a group have their clusters up together, and one at a time is loaded while the others are paused.
A trial that is taken apart is a group of one, which gets all of the turns.
"""

import random
import secrets
import time
from collections.abc import Callable

from ..results.model import Trial
from .trial import LiveTrial


def run(trials: list[LiveTrial]) -> list[Trial]:
    """Every order is drawn afresh, so that no variant gains from its place or its ports."""
    began = time.monotonic()

    def step(action: Callable[[LiveTrial], None], among: list[LiveTrial]) -> None:
        for trial in random.sample(among, len(among)):
            if trial.is_ok:
                with trial.noting_failure():
                    action(trial)
                for other in trials:
                    other.stop_if_hosts_failed(trial)

    step(LiveTrial.install, trials)
    step(LiveTrial.start, trials)
    step(LiveTrial.settle, [trial for trial in trials if trial.is_ok][:1])  # The hosts need it only once.
    step(LiveTrial.launch, trials)
    step(LiveTrial.await_end_of_turn, trials)
    while playing := [trial for trial in trials if trial.is_ok and trial.stage is not None]:
        earliest = min(trial.stage or 0 for trial in playing)  # The sides begin each path together.
        step(LiveTrial.take_turn, [trial for trial in playing if trial.stage == earliest])
    step(LiveTrial.collect, trials)
    ended = [trial.end() for trial in trials]
    round_id = secrets.token_hex(6) if len(trials) > 1 else None
    shared = {"round_id": round_id, "duration_s": round((time.monotonic() - began) / len(trials), 3)}
    return [trial.model_copy(update=shared) for trial in ended]
