import math
import re
import shlex
import sys
from typing import TYPE_CHECKING, Any

import click

from . import headings, options

if TYPE_CHECKING:
    from ..base.options import HostOptions
    from ..planning.plan import Plan

DEPLOYMENT_S, JOBS_PER_S, SLOTS = 6, 40, 64


@click.command("run", cls=headings.Command, short_help="Measure one build, or compare two, on fresh clusters.")
@options.tiers
@options.rounds
@options.load
@options.builds
@options.deployment
@options.hosts
@options.network
@options.conduct
@options.submitting
@options.sweep_conduct
@options.judging
@options.output()
@options.config
@click.option("--dry-run", is_flag=True, help="Print the plan, and touch no host.")
@click.pass_context
def command(context: click.Context, /, dry_run: bool, **flags: Any) -> None:
    """Measure one build, or compare two, on fresh clusters.

    With only --tiers, it runs a real Slurm on this machine, over a private SSH server.
    Each flag is also a key in sweeper.toml and a SWEEPER_* variable.

    \b
    sweeper run --tiers 100,1000
    sweeper run --tiers 300 --baseline nightly=./a.tar.gz --candidate pr=./dist
    sweeper run --tiers 1000 --hosts 'node[01-08]' --candidate-set SchedulerType=sched/builtin
    """
    from ..analysis import judging
    from ..base.errors import UsageError
    from ..planning.settings import gather
    from ..running import entry
    from ..running.outdir import OutDir
    from . import delivery

    destination = delivery.Delivery.take_from(flags)
    settings = gather(flags)
    if not settings.tiers:
        raise UsageError("--tiers is needed, as in --tiers 100,1000")
    if flags["build_command"] and "git:" not in f"{settings.build} {settings.baseline} {settings.candidate}":
        raise UsageError("--build-command is for builds named git:REV")
    destination.spare(settings.out, *settings.files)
    delivery.check_publishing(settings)
    with entry.progress_for(settings) as progress:
        if dry_run:
            OutDir(settings.out, settings.resume, progress.redactor).read()  # Refuses what a real run would.
            with entry.planned(settings, progress) as plan:
                click.echo(progress.redactor.text(_describe(plan, settings)))
            return
        folder, judgement, stopped_by = entry.run(settings, progress, _command_line(context))
        destination.deliver(judgement, progress, folder)
        if not isinstance(stopped_by, KeyboardInterrupt):
            delivery.publish(judgement, settings, progress)
        if stopped_by:
            raise stopped_by
    sys.exit(judging.exit_code(judgement, settings, just_ran=True))


def _command_line(context: click.Context) -> str:
    """With the SWEEPER_* settings that were in force, so that it can be run again as it stands."""
    from ..builds.references import without_secrets
    from ..planning.settings import variables

    chosen = [f"{name}={shlex.quote(without_secrets(value))}" for name, value in variables().items()]
    words = [without_secrets(word) for word in context.meta["arguments"]]
    line = " ".join([*chosen, shlex.join(["sweeper", *words])])
    return re.sub(r"[\ud800-\udfff]", "?", line)


def _expected_s(plan: "Plan") -> float:
    """Before any host is known, so from what Slurm takes on two cores."""
    trial_s = sum(DEPLOYMENT_S + tier / JOBS_PER_S + plan.load.sleep * math.ceil(tier / SLOTS) for tier in plan.tiers)
    if plan.replay:
        ends_s = list(map(sum, zip(plan.replay.columns["arrives_s"], plan.replay.columns["run_s"], strict=True)))
        trial_s += sum(max(ends_s[:tier]) for tier in plan.tiers)
    return trial_s * len(plan.variants) * plan.rounds.checkpoints[0]


def _describe(plan: "Plan", hosts: "HostOptions") -> str:
    from tabulate import tabulate

    from ..report.numbers import duration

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
