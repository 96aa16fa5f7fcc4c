"""Where a replay's times are divided, so are the scheduler's own."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence

from ..base.errors import UsageError
from ..scenarios.replay import Replay

# A timer that fired more often than this, in real time, would keep the controller busy.
SHORTEST_REAL_S = 0.1
NOTABLY_LONGER = 1.25  # The report names a timer that ends up this many times its share.

Timers = Mapping[str, int]  # Each setting has its seconds.


def scaled(timers: Sequence[Timers], replay: Replay, unit_s: Callable[[str], int]) -> tuple[list[dict[str, str]], str]:
    """Returns each variant's timers as they are to be written, and a note on what became of them."""
    shortest_s = max(1, round(SHORTEST_REAL_S * replay.clock_speed))

    def scale(key: str, seconds: int) -> int:
        return unit_s(key) * math.ceil(max(1, min(seconds, shortest_s), round(seconds / replay.division)) / unit_s(key))

    # Two variants whose timers were rounded to the same second would be compared in nothing, and pass.
    pairs = itertools.combinations(timers, 2)
    differences = [
        (key, one[key], other[key]) for one, other in pairs for key in one if other.get(key, one[key]) != one[key]
    ]
    for key, one_s, other_s in differences:
        if scale(key, one_s) == scale(key, other_s):
            exact = math.gcd(*(seconds for _, *pair in differences for seconds in pair))
            raise UsageError(
                f"the replay divides times by {replay.division:,.3g}, so a {key.rpartition('.')[2]} of {one_s} s and "
                f"one of {other_s} s would both run as {scale(key, one_s)} s; give --speedup "
                f"{exact if replay.clock_speed == 1 else replay.clock_speed:g}, which keeps them in proportion, "
                "and a smaller tier if that takes too long"
            )
    changes = dict.fromkeys(
        f"{key.rpartition('.')[2]} from {seconds:,} to {scale(key, seconds):,} s"
        for each in timers
        for key, seconds in each.items()
    )
    note = f"Of the scheduler's times, only these are divided, and rounded: {', '.join(changes)}."
    too_long = dict.fromkeys(
        key.rpartition(".")[2]
        for each in timers
        for key, seconds in each.items()
        if seconds > 0 and scale(key, seconds) > NOTABLY_LONGER * seconds / replay.division
    )
    if too_long:
        note += f" These could not be made short enough, and last longer than at the site: {', '.join(too_long)}."
    result = [{key: str(scale(key, seconds) // unit_s(key)) for key, seconds in each.items()} for each in timers]
    return result, note
