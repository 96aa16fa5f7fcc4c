"""Decides whether a sweep goes on to profiled rounds, and what they look at."""

from typing import NamedTuple

from ..analysis.causes import leads, profiles
from ..analysis.comparing import ranking
from ..analysis.comparing.comparison import Comparison
from ..base.errors import ConnectionLost, SweeperError
from ..hosts.host import Host
from ..planning.plan import Plan
from ..results import model
from ..results.model import Focus, Results

# A comparison is profiled for the most rounds only if nothing stands out after the fewest, and there is time.
FEWEST_ROUNDS, MOST_ROUNDS_OF_CPU, TIME_S = 2, 3, 100
MOST_ROUNDS = 10  # A short phase has few samples of its waits, so it may need this many.
# A process that ends within a period may never be sampled, so a unit of work gets several.
SAMPLES_A_UNIT, SHORTEST_PERIOD_US, LONGEST_PERIOD_US = 16, 200, 10_000


class Round(NamedTuple):
    tier: int
    number: int
    variants: list[int]  # These are the baseline and the worst candidate.
    focus: Focus = Focus()
    period_us: int = SHORTEST_PERIOD_US


def next_round(plan: Plan, results: Results) -> Round | None:
    """With no loss of time to follow, --profile samples the controller through the phases of the largest tier."""
    if plan.profile is False:
        return None
    if len(plan.variants) == 1:
        tiers = [tier for tier in plan.tiers if model.ok_trials(results, tier)]
        return Round(tiers[-1], 1, [0]) if plan.profile and tiers and not results.profiled else None
    whole = [each for each in ranking.of_sweep(results).values() if _finished_tiers(each)]
    if not whole:
        return None
    compared = ranking.worst([each for each in whole if each.candidate_results.profiled] or whole)
    variants = [0, model.labels(results).index(compared.candidate)]
    if lead := _lead(compared):
        chosen = Round(lead.gate.tier, 1, variants, lead.focus, _period_us(lead))
        has_an_answer = any(cause.explains_much and cause.kind != "memory" for cause in compared.causes)
    elif plan.profile:
        chosen, has_an_answer = Round(max(_finished_tiers(compared)), 1, variants), bool(compared.functions)
    else:
        return None
    profiled = compared.candidate_results.profiled
    earlier = [trial for trial in profiled if _is_of(trial, chosen)]
    if len(earlier) >= FEWEST_ROUNDS:
        has_waits = any(trial.profile and trial.profile.waits for trial in earlier)
        has_had_most = len(profiled) >= (MOST_ROUNDS if has_waits else MOST_ROUNDS_OF_CPU)
        if has_had_most or has_an_answer or not _has_time_for(1, compared):
            return None
    return chosen._replace(number=len(profiled) + 1)


def _lead(compared: Comparison) -> leads.Lead | None:
    """CPU time that perf may not sample is the kernel's, as in an fsync. The threads' waits often show its caller."""
    lead = leads.follow(compared.changes, compared.candidate_results)
    if not lead or lead.focus.waits:
        return lead
    waiting = leads.in_wall_time(lead, compared.changes, compared.candidate_results)
    followed = [profile.focus.gate for profile in profiles.of(compared.candidate_results)]
    has_time = followed.count(lead.gate.metric) == 1 or _has_time_for(FEWEST_ROUNDS, compared)
    is_unsampled = has_time and any(cause.is_unsampled for cause in compared.causes)
    return waiting if waiting and (is_unsampled or waiting.gate.metric in followed[-1:]) else lead


def _has_time_for(rounds: int, compared: Comparison) -> bool:
    """Each further round is taken to last as long as the latest."""
    spent_s = [2 * (trial.duration_s or 0) for trial in compared.candidate_results.profiled]
    return sum(spent_s) + rounds * sum(spent_s[-1:]) <= TIME_S


def _is_of(trial: model.Trial, chosen: Round) -> bool:
    """A sweep that was resumed may have found another loss since it was profiled."""
    return bool(trial.profile and (trial.tier, trial.profile.focus.gate) == (chosen.tier, chosen.focus.gate))


def _period_us(lead: leads.Lead) -> int:
    """A path has few units, and a controller may have a thread for each request, so those get the shortest."""
    if lead.focus.path or lead.focus.role in ("controller", "accounting"):
        return SHORTEST_PERIOD_US
    return round(min(LONGEST_PERIOD_US, max(SHORTEST_PERIOD_US, lead.role_cpu_us / SAMPLES_A_UNIT)))


def _finished_tiers(compared: Comparison) -> set[int]:
    old, new = (
        {trial.tier for trial in model.ok_trials(side)}
        for side in (compared.baseline_results, compared.candidate_results)
    )
    return old & new


def obstacle(plan: Plan, host: Host) -> str | None:
    """Says why a host cannot sample CPU time, and what to do. perf is tried, since much can forbid it."""
    if not plan.scheduler.needs_perf:
        return None
    argv = ["perf", "record", "-B", "-N", "-e", "cpu-clock", "-g", "--user-callchains", "-o", "/dev/null", "--", "true"]
    try:
        status, output = host.run_alone(argv, host.machine.base_environment() | {"HOME": host.directory}, 30)
    except ConnectionLost:
        raise
    except SweeperError:
        return f"{host.name} has no perf; install it (linux-perf on Debian, linux-tools on Ubuntu, perf elsewhere)"
    if status == 0:
        return None
    said = next((line.strip() for line in output.splitlines() if len(line.split()) > 1), "no message")
    return (
        f"perf cannot sample on {host.name} ({said[:120]}); it must match the kernel, "
        "and an administrator can allow it with `sysctl kernel.perf_event_paranoid=1`"
    )
