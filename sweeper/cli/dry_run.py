"""The plan, as --dry-run prints it."""

import math

from tabulate import tabulate

from ..base.options import HostOptions
from ..planning.plan import Plan
from ..report.numbers import duration

DEPLOYMENT_S, JOBS_PER_S, SLOTS = 6, 40, 64


def _expected_s(plan: Plan) -> float:
    """Before any host is known, so from what Slurm takes on two cores."""
    trial_s = sum(DEPLOYMENT_S + tier / JOBS_PER_S + plan.load.sleep * math.ceil(tier / SLOTS) for tier in plan.tiers)
    if plan.replay:
        ends_s = list(map(sum, zip(plan.replay.columns["arrives_s"], plan.replay.columns["run_s"], strict=True)))
        trial_s += sum(max(ends_s[:tier]) for tier in plan.tiers)
    return trial_s * len(plan.variants) * plan.rounds.checkpoints[0]


def describe(plan: Plan, hosts: HostOptions) -> str:
    checkpoints, budget_s = plan.rounds
    trials = len(plan.tiers) * len(plan.variants) * checkpoints[0]
    more = f", and up to {checkpoints[-1]} where undecided" * (len(checkpoints) > 1)
    if budget_s:
        more = f", then more where undecided while under {duration(budget_s)} are spent"
    clusters = {"existing": "the running cluster", "warm": "one cluster a build", "fresh": "a fresh cluster each"}
    about = f": {plan.scenario.description}" if plan.scenario.description and not plan.script else ""
    rows = [
        ["scheduler", plan.scheduler.name],
        ["hosts", ", ".join(map(str, hosts.hosts)) or "this machine, over a private SSH server"],
        *[["submit hosts", ", ".join(map(str, hosts.submit_hosts))]] * bool(hosts.submit_hosts),
        ["scenario", plan.scenario_name + about],
        ["tiers", ", ".join(map(str, plan.tiers))],
        [
            "trials",
            f"{trials}: {checkpoints[0]} a tier and build{more}; {clusters[plan.mode]}" + ", in turns" * plan.in_turns,
        ],
    ]
    rows.append(
        ["time", f"roughly {duration(60 * math.ceil(_expected_s(plan) / 60))} for those {trials}, on a small host"]
    )
    if not plan.replay:
        rows.append(["load", f"{plan.load.parallel} submitters, jobs sleep {plan.load.sleep:g} s"])
    for variant in plan.variants:
        if build := variant.build:
            identity = f"{variant.label} ({build.size_mb:,.0f} MB, SHA-256 {build.sha256[:16]})"
            rows.append([plan.roles.get(variant.label, "build"), identity])
            settings = plan.scheduler.defaults(variant.settings) | variant.settings
            rows += [["", f"{key}={value}" if value else f"{key} is left out"] for key, value in settings.items()]
    return "\n\n".join([tabulate(rows, tablefmt="plain", disable_numparse=True), *plan.notes])
