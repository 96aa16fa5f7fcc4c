"""Decides whether a cluster sustained a rate of arrivals, what gave out if not, and which rate to try next."""

import math
import re
from collections import Counter
from typing import Literal

from ...results.model import Record, Trial
from .. import slots

Limit = Literal["slots", "controller", "submitters", "host", "scheduler"]

PRECISION = 1.1
AGREEING = 2
LOWEST_JPS = 0.2
# A rate this far above the capacity adds as many seconds to the wait in each hundred. Less cannot be told from noise.
MOST_GROWTH_PCT = 4
MOST_SHORTFALL_PCT = 5
# A slot is taken for its job's length, and then stands empty until the scheduler's next tick.
SLOT_BOUND_SHARE = 0.8
CONTROLLER_BOUND_PCT = 70
# Jobs start and end in bursts at each tick, so even a host that is far over its limit reads only about 80% busy.
HOST_BOUND_PCT = 65


class Probe(Record):
    rate_jps: float
    passed: bool
    offered_jps: float | None = None
    wait_p95_s: float | None = None
    growth_pct: float | None = None
    limit: Limit | None = None
    """The limit is what gave out, if the probe did not pass."""
    failure: str | None = None
    """The failure says why the probe's trial did not finish."""


class Rate(Record):
    """The search finds one rate for each variant."""

    label: str
    rate_jps: float | None
    """This is the highest rate that passed, or null if none did."""
    at_least: bool
    """The rate is only a lower bound: sweeper could not offer more, trials failed, or the search was stopped."""
    failed_jps: float | None
    limit: Limit | None
    probes: list[Probe]


class Capacity(Record):
    """`capacity --format json` prints this record. Its first four fields are those of the last variant."""

    rate_jps: float | None
    at_least: bool
    failed_jps: float | None
    limit: Limit | None
    max_wait_s: float
    variants: list[Rate]
    warnings: list[str]
    kept_open: bool = False
    """Every probe's jobs came from a kept-open client. Otherwise each was submitted by a process of its own."""


def judge(trial: Trial, rate_jps: float, max_wait_s: float) -> Probe:
    found = trial.metrics
    wait_s, growth_pct, offered = map(found.get, ("DISPATCH_WAIT_P95_S", "WAIT_GROWTH_PCT", "ARRIVAL_REACHED_JPS"))
    if trial.status != "ok" or wait_s is None or growth_pct is None or not offered:
        return Probe(rate_jps=rate_jps, passed=False, failure=trial.reason or "the jobs' waits were not measured")
    slots_in_use = rate_jps * found["JOB_SLEEP_S"] / found["CAPACITY"]
    was_whole = found["ACCEPTED"] == trial.tier
    passed = was_whole and wait_s <= max_wait_s and growth_pct <= MOST_GROWTH_PCT and slots_in_use <= 1
    limit = None if passed else _limit(found, rate_jps, slots_in_use)
    return Probe(
        rate_jps=rate_jps, passed=passed, offered_jps=offered, wait_p95_s=wait_s, growth_pct=growth_pct, limit=limit
    )


def _limit(found: dict[str, float], rate_jps: float, slots_in_use: float) -> Limit:
    if slots_in_use > 1:
        return "slots"
    if 100 * found.get("CONTROLLER_CPU_S", 0) / found["TOTAL_WALL_S"] > CONTROLLER_BOUND_PCT:
        return "controller"
    # Submits that fall behind make the wait grow by just their shortfall.
    shortfall_pct = 100 * (rate_jps / found["ARRIVAL_REACHED_JPS"] - 1)
    if shortfall_pct > min(MOST_SHORTFALL_PCT, max(MOST_GROWTH_PCT, found["WAIT_GROWTH_PCT"]) / 2):
        # A submit is also slow when the controller keeps it waiting, which its own timer then shows.
        is_kept_waiting = found.get("SUBMITJOB_RPC_AVG_US", 0) / 1000 > found["SUBMIT_LATENCY_P50_MS"] / 2
        return "scheduler" if is_kept_waiting else "submitters"
    are_few = rate_jps * (found["JOB_SLEEP_S"] + slots.TICK_S) > SLOT_BOUND_SHARE * found["CAPACITY"]
    if found.get("SLOTS_FULL_PCT", 0) > slots.FULL_PCT or (are_few and found["JOB_SLEEP_S"] >= slots.TICK_S):
        return "slots"
    if found.get("HOST_BUSY_PCT", 0) > HOST_BOUND_PCT:
        return "host"
    return "slots" if are_few else "scheduler"


def next_rate(probes: list[Probe], first_jps: float, highest_jps: float) -> float | None:
    """Doubles or halves the rate, and then narrows in. Each of the last two rates needs two probes that agree.

    A machine's slow spell can fail one probe, and a fast one pass it, so neither may settle the answer alone.
    """
    passes, fails, unfinished = _counts(probes)
    if probes:
        last = probes[-1].rate_jps
        if unfinished[last] < AGREEING and (probes[-1].failure or passes[last] == fails[last]):
            return last
    passed, failed = _bounds(probes)
    if not passed:
        wanted = failed / 2 if failed else first_jps
        return _rounded(wanted) if wanted >= LOWEST_JPS or not failed else None
    if not failed and 2 * passed <= highest_jps:
        return _rounded(2 * passed)
    if failed and failed > PRECISION * passed:
        return _rounded(math.sqrt(passed * failed))
    if failed and max(fails[failed], unfinished[failed]) < AGREEING:
        return failed
    return passed if passes[passed] < AGREEING else None


def rate_of(label: str, probes: list[Probe], is_finished: bool) -> Rate:
    passed, failed = _bounds(probes)
    limit = next((probe.limit for probe in probes if probe.rate_jps == failed and probe.limit), None)
    at_least = not is_finished or limit in (None, "submitters")
    return Rate(label=label, rate_jps=passed, at_least=at_least, failed_jps=failed, limit=limit, probes=probes)


def of_variants(rates: list[Rate], max_wait_s: float, warnings: list[str], kept_open: bool) -> Capacity:
    last = rates[-1].model_dump(exclude={"label", "probes"})
    kinds = {re.sub(r"[\d.]+", "", warning): warning for warning in warnings}  # Each probe has its own figures.
    return Capacity(**last, max_wait_s=max_wait_s, variants=rates, warnings=list(kinds.values()), kept_open=kept_open)


def _counts(probes: list[Probe]) -> tuple[Counter[float], Counter[float], Counter[float]]:
    """Counts, at each rate, the probes that passed, that were measured to fail, and that did not finish."""
    return (
        Counter(probe.rate_jps for probe in probes if probe.passed),
        Counter(probe.rate_jps for probe in probes if probe.limit),
        Counter(probe.rate_jps for probe in probes if probe.failure),
    )


def _bounds(probes: list[Probe]) -> tuple[float | None, float | None]:
    """Returns the highest rate that passed and the lowest that failed.

    A rate goes by most of its probes. One trial that did not finish says nothing of its rate, but two fail it.
    """
    passes, fails, unfinished = _counts(probes)
    failed = min([*(fails - passes), *(rate for rate in unfinished if unfinished[rate] >= AGREEING)], default=None)
    return max((rate for rate in passes - fails if rate < (failed or math.inf)), default=None), failed


def _rounded(rate_jps: float) -> float:
    return float(f"{rate_jps:.3g}")
