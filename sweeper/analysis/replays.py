"""Tells whether a host kept up with a replay's pace. If it did not, the waits are its own and not the site's."""

import statistics

from ..results import model
from ..results.model import Results

MEAN_WAIT, LAG = "REPLAY_MEAN_WAIT_MINUTES", "REPLAY_LAG_PCT"
MOST_LAG_PCT = 10


def is_felt_by_users(metric: str) -> bool:
    return metric.startswith("REPLAY_")


def lag_pct(results: Results, tier: int) -> float:
    return statistics.median(model.values(results, tier, LAG) or [0])


def fell_behind(tier: int, *sides: Results) -> bool:
    return any(lag_pct(side, tier) > MOST_LAG_PCT for side in sides)
