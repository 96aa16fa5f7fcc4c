"""Tells whether the number of slots, and not the scheduler, set a trial's pace."""

from ..results import metrics, model
from ..results.model import Results

# Slots that bind are still empty between a job's end and the scheduler's next tick.
FULL_PCT = 33.4
TICK_S = 1
# Short jobs leave their slots empty for most of a tick, so there the rate shows what the samples miss.
TURNOVER_SHARE = 0.5
# A CPU starts and ends at most about this many jobs a second.
JOBS_A_CPU_SECOND = 32
FEWEST_SLOTS, MOST_SLOTS = 64, 1024
# These quantities of a trial, a class or a phase include a job's wait for a slot.
WAITING = {
    *("DRAIN_WALL_S", "TOTAL_WALL_S", "MAKESPAN_S", "E2E_TPUT_JPS", "NET_TPUT_JPS", "DISPATCH_TPUT_JPS"),
    *("QUEUE_WAIT_*_S", "DISPATCH_WAIT_*_S", "ADMITTED_WAIT_*_S", "SCHEDULED_WAIT_*_S", "TURNAROUND_*_S"),
    *("BOUNDED_SLOWDOWN_*", "WAIT_*_S", "FINISH_*_S", "WALL_S", "UTILIZATION_PCT"),
}
BEFORE_ANY_WAIT = {"PHASE_SUBMIT_WALL_S", "PHASE_RELEASE_WALL_S", "MILESTONE_ACCEPTED_S", "MILESTONE_RELEASED_S"}


def enough_slots(cpus: int, turnover_s: float) -> int:
    """Returns as many slots as a host's CPUs can keep full, if each job holds its slot for that long."""
    return min(MOST_SLOTS, max(FEWEST_SLOTS, round(JOBS_A_CPU_SECOND * cpus * turnover_s)))


def limited_tiers(results: Results) -> list[int]:
    """Returns the tiers at which slots limited most trials. A replay has none: its slots are the logged machine's."""
    if results.setup.speedup:
        return []
    found = []
    enough = sum(enough_slots(host.cpus or 1, TICK_S) for host in results.hosts if not host.only_submits)
    for tier, each in model.by_tier(results).items():
        trials = model.ok_trials(each)
        if 2 * sum(_was_limited(trial.metrics, tier, enough or FEWEST_SLOTS) for trial in trials) > len(trials):
            found.append(tier)
    return found


def can_limit(metric: str) -> bool:
    name = metrics.parse(metric)
    if name.family == "MILESTONE":
        return metric not in BEFORE_ANY_WAIT
    return name.family in ("TRIAL", "CLASS", "PHASE") and name.quantity in WAITING and metric not in BEFORE_ANY_WAIT


def _was_limited(found: dict[str, float], tier: int, enough_for_no_length: int) -> bool:
    """A scenario that cancels jobs has filled the cluster with them on purpose, and would fill a larger one too."""
    if "SLOTS_FULL_PCT" not in found or "CANCELLED" in found:
        return False
    slots, sleep_s = found.get("CAPACITY", 0), found.get("JOB_SLEEP_S", 0)
    jobs_take_time = sleep_s > 0 or "UTILIZATION_PCT" in found
    if found["SLOTS_FULL_PCT"] > FULL_PCT:
        return True
    if not jobs_take_time and slots >= enough_for_no_length:
        return False
    had_a_backlog = 0 < slots < tier and "ARRIVAL_LAG_MAX_S" not in found
    return had_a_backlog and found.get("DISPATCH_TPUT_JPS", 0) * (sleep_s + TICK_S) > TURNOVER_SHARE * slots
