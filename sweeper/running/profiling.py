"""Decides whether a sweep goes on to profile its controller, and at which tier."""

from ..analysis.comparing import ranking
from ..analysis.comparing.comparison import Comparison
from ..base.errors import ConnectionLost, SweeperError
from ..hosts.host import Host
from ..planning.plan import Plan
from ..results import model
from ..results.model import Results

# A comparison is profiled for the most rounds only if no function stands out after the fewest.
FEWEST_ROUNDS, MOST_ROUNDS = 2, 3


def next_round(plan: Plan, results: Results) -> tuple[int, int, list[int]] | None:
    """Returns the next profiled round's tier, number and variants, which are the baseline and the worst candidate.

    The tier is the smallest that regressed, which is the quickest, or else the largest.
    """
    if plan.profile is False:
        return None
    if len(plan.variants) == 1:
        tiers = [tier for tier in plan.tiers if model.ok_trials(results, tier)]
        return (tiers[-1], 1, [0]) if plan.profile and tiers and not results.profiled else None
    whole = [each for each in ranking.of_sweep(results).values() if _finished_tiers(each)]
    if not whole:
        return None
    compared = ranking.worst([each for each in whole if each.candidate_results.profiled] or whole)
    done = len(compared.candidate_results.profiled)
    regressed = [change.tier for change in compared.gates if change.verdict == "regressed"]
    if not (regressed or plan.profile) or done >= (FEWEST_ROUNDS if compared.functions else MOST_ROUNDS):
        return None
    tier = results.profiled[0].tier if done else min(regressed, default=max(_finished_tiers(compared)))
    return tier, done + 1, [0, model.labels(results).index(compared.candidate)]


def _finished_tiers(compared: Comparison) -> set[int]:
    old, new = (
        {trial.tier for trial in model.ok_trials(side)}
        for side in (compared.baseline_results, compared.candidate_results)
    )
    return old & new


def obstacle(plan: Plan, host: Host) -> str | None:
    """Says why the controller's host cannot profile it, and what to do. perf is tried, since much can forbid it."""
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
