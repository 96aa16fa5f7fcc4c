"""Whether a sweep goes on to profile its controller, at which tier, and what stands in the way."""

from ..analysis.comparison import compare_sides
from ..base.errors import ConnectionLost, SweeperError
from ..hosts.host import Host
from ..planning.plan import Plan
from ..results import model
from ..results.model import Results

# A comparison stops after the fewer as soon as a function stands out.
FEWEST_ROUNDS, MOST_ROUNDS = 2, 3
PROBE_FOLDER = "perf-probe"


def next_round(plan: Plan, results: Results) -> tuple[int, int] | None:
    """Its tier and number. The tier is the smallest that regressed, which is the quickest, or else the largest."""
    tiers = [
        tier
        for tier in plan.tiers
        if len({trial.build for trial in model.ok_trials(results, tier)}) == len(plan.variants)
    ]
    if plan.profile is False or not tiers:
        return None
    done = len(results.profiled) // len(plan.variants)
    if len(plan.variants) == 1:
        return (tiers[-1], 1) if plan.profile and not done else None
    compared = compare_sides(results, results.gating)
    regressed = [change.tier for change in compared.changes if change.gated and change.verdict == "regressed"]
    if not (regressed or plan.profile) or done >= (FEWEST_ROUNDS if compared.functions else MOST_ROUNDS):
        return None
    return results.profiled[0].tier if done else min(regressed, default=tiers[-1]), done + 1


def obstacle(plan: Plan, host: Host) -> str | None:
    """Why the controller's host cannot profile it, with the remedy. perf is tried, since many things can forbid it."""
    if not plan.scheduler.needs_perf:
        return None
    argv = ["perf", "record", "-B", "-N", "-e", "cpu-clock", "-g", "--user-callchains", "-o", "/dev/null", "--", "true"]
    try:
        status, output = host.agent.run(
            PROBE_FOLDER, argv, host.machine.base_environment() | {"HOME": host.directory}, 30
        )
    except ConnectionLost:
        raise
    except SweeperError:
        return f"{host.name} has no perf; install it (linux-perf on Debian, linux-tools on Ubuntu, perf elsewhere)"
    finally:
        host.agent.end_cluster(PROBE_FOLDER)
    if status == 0:
        return None
    said = next((line.strip() for line in output.splitlines() if len(line.split()) > 1), "no message")
    return (
        f"perf cannot sample on {host.name} ({said[:120]}); it must match the kernel, "
        "and an administrator can allow it with `sysctl kernel.perf_event_paranoid=1`"
    )
