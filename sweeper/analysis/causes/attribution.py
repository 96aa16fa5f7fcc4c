"""Picks the controller's counters that moved most under a regression."""

from ...results import metrics
from ..comparing.comparison import Comparison
from ..comparing.verdicts import Change

MOST_RPCS = 3
ALWAYS_SHOWN = (
    "SCHED_CYCLES",
    "SCHED_CYCLE_AVG_US",
    "CONTROLLER_CPU_S",
    "CONTROLLER_CPU_PER_JOB_US",
    "CONTROLLER_PEAK_RSS_MB",
)


def suspects(comparison: Comparison) -> list[Change]:
    """Explains the largest tier that regressed. RPCs are ranked by the controller's time, not by percent."""
    tier = max((change.tier for change in comparison.gates if change.verdict == "regressed"), default=0)
    changes = {change.metric: change for change in comparison.changes if change.tier == tier}
    totals = [changes[name] for name in metrics.select(changes, "RPC", "TOTAL_US")]
    if not all(any(getattr(change, side) for change in totals) for side in ("baseline", "candidate")):
        totals = []  # One side has no counters at all, which is not the same as no calls.
    totals.sort(key=lambda change: -abs((change.candidate or 0) - (change.baseline or 0)))
    costliest = [metrics.parse(change.metric) for change in totals[:MOST_RPCS]]
    rpcs = [str(name._replace(quantity=quantity)) for name in costliest for quantity in ("TOTAL_US", "COUNT")]
    slower = [name for name in metrics.select(changes, "PHASE", "WALL_S") if changes[name].verdict == "regressed"]
    moved = [name for name in rpcs if name in changes and changes[name].baseline != changes[name].candidate]
    fresh = [name for name in (*slower, *ALWAYS_SHOWN, *moved) if metrics.REPEATS.get(name) not in changes]
    return [changes[name] for name in fresh if name in changes]
