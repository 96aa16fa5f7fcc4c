import math

from tabulate import tabulate

from ..analysis.stats import MOST_TRIALS
from ..base.options import HostOptions
from ..planning.plan import Plan
from ..report.numbers import duration
from ..running import schedule


def _trials(plan: Plan) -> str:
    rounds, text = plan.rounds, f"{plan.rounds.fewest} a tier and build"
    if rounds.is_open_ended:
        more = f"up to {rounds.most}" if rounds.most < MOST_TRIALS else "more"
        text += f", then {more} where undecided"
    if rounds.is_open_ended and rounds.budget_s:
        text += f" while under {duration(rounds.budget_s)} are spent"
    clusters = {"existing": "the running cluster", "warm": "one cluster a build", "fresh": "a fresh cluster each"}
    text += f"; {clusters[plan.mode]}"
    return f"{text}, in turns" if plan.in_turns else text


def describe(plan: Plan, hosts: HostOptions) -> str:
    trials = len(plan.tiers) * len(plan.variants) * plan.rounds.fewest
    rough_s = sum(schedule.rough_trial_s(plan, tier) for tier in plan.tiers) * len(plan.variants) * plan.rounds.fewest
    about = f": {plan.scenario.description}" if plan.scenario.description and not plan.script else ""
    rows = [
        ["scheduler", plan.scheduler.name],
        ["hosts", ", ".join(map(str, hosts.hosts)) or "this machine, over a private SSH server"],
    ]
    if hosts.submit_hosts:
        rows.append(["submit hosts", ", ".join(map(str, hosts.submit_hosts))])
    rows += [
        ["scenario", plan.scenario_name + about],
        ["tiers", ", ".join(map(str, plan.tiers))],
        ["trials", f"{trials}: {_trials(plan)}"],
        ["time", f"roughly {duration(60 * math.ceil(rough_s / 60))} for those {trials}, on a small host"],
    ]
    if not plan.replay:
        rows.append(["load", f"{plan.load.parallel} submitters, jobs sleep {plan.load.sleep:g} s"])
    earlier: list[dict[str, str]] = []
    for variant in plan.variants:
        if build := variant.build:
            identity = f"{variant.label} ({build.size_mb:,.0f} MB, SHA-256 {build.sha256[:16]})"
            rows.append([plan.roles.get(variant.label, "build"), identity])
            settings = plan.scheduler.defaults(variant.settings) | variant.settings
            if earlier and settings == earlier[0]:
                rows.append(["", f"with the same settings as {plan.variants[0].label}"])
            else:
                rows += [["", f"{key}={value}" if value else f"{key} is left out"] for key, value in settings.items()]
            earlier.append(settings)
    parts = [tabulate(rows, tablefmt="plain", disable_numparse=True), schedule.over_budget(plan, rough_s), *plan.notes]
    return "\n\n".join(filter(None, parts))
