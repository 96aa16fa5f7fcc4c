import re
import shlex
import sys
from typing import TYPE_CHECKING, Any

import click

from . import options

if TYPE_CHECKING:
    from ..planning.plan import Plan


@click.command("run")
@options.load
@options.builds
@options.hosts
@options.network
@options.conduct
@options.judging
@options.output()
@options.config
@click.option("--dry-run", is_flag=True, help="Print the plan, and touch no host.")
@click.pass_context
def command(context: click.Context, /, dry_run: bool, **flags: Any) -> None:
    """Measure one build, or compare two, on fresh clusters.

    With only --tiers, it runs a real Slurm on this machine, over a private SSH server.
    Each flag is also a key in sweeper.toml and a SWEEPER_* variable.
    """
    from ..analysis import judging
    from ..base.errors import SweeperError, UsageError
    from ..planning.settings import gather
    from ..running import sweep
    from ..running.outdir import OutDir
    from . import delivery, hosted

    destination = delivery.Delivery.take_from(flags)
    settings = gather(flags)
    if not settings.tiers:
        raise UsageError("--tiers is needed, as in --tiers 100,1000")
    destination.spare(settings.out, *settings.files)
    delivery.check_publishing(settings)
    with hosted.progress_for(settings) as progress:
        out = OutDir(settings, progress.redactor)
        stopped: BaseException | None = None
        with hosted.plan_for(settings, progress) as plan:
            if dry_run:
                click.echo(progress.redactor.text(_describe(plan)))
                return
            try:
                sweep.run(plan, out, progress, _command_line(context))
            except (SweeperError, KeyboardInterrupt) as error:
                if not out.has_begun:
                    raise
                stopped = error
        judgement = judging.of_results(progress.redactor.results(out.results), settings)
        try:
            out.save_report(judgement)
            progress.say(f"results saved in {out.path}")
        except SweeperError as error:
            stopped = stopped or error
        destination.deliver(judgement, progress, out.path)
        if not isinstance(stopped, KeyboardInterrupt):
            delivery.publish(judgement, settings, progress)
        if stopped:
            raise stopped
    sys.exit(judging.exit_code(judgement, settings, just_ran=True))


def _command_line(context: click.Context) -> str:
    """With the SWEEPER_* settings that were in force, so that it can be run again as it stands."""
    from ..planning.settings import variables, without_secrets

    chosen = [f"{name}={shlex.quote(without_secrets(value))}" for name, value in variables().items()]
    words = [without_secrets(word) for word in context.meta["arguments"]]
    line = " ".join([*chosen, shlex.join(["sweeper", *words])])
    return re.sub(r"[\ud800-\udfff]", "?", line)


def _describe(plan: "Plan") -> str:
    from tabulate import tabulate

    settings = plan.settings
    trials = len(settings.tiers) * len(plan.sides) * plan.checkpoints[0]
    more = f", and up to {plan.checkpoints[-1]} where undecided" * (len(plan.checkpoints) > 1)
    clusters = (
        "the running cluster"
        if settings.existing
        else "one cluster a build"
        if settings.warm
        else "a fresh cluster each"
    )
    rows = [
        ["scheduler", plan.scheduler.name],
        ["hosts", ", ".join(map(str, settings.hosts)) or "this machine, over a private SSH server"],
        [
            "scenario",
            plan.scenario_name + f": {plan.scenario.description}" * bool(plan.scenario.description and not plan.script),
        ],
        ["tiers", ", ".join(map(str, settings.tiers))],
        ["trials", f"{trials}: {plan.checkpoints[0]} a tier and build{more}; {clusters}"],
        ["load", f"{settings.parallel} submitters, jobs sleep {settings.sleep:g} s"],
    ]
    for side in (side for side in plan.sides if side.build):
        assert side.build
        rows.append(
            [side.role or "build", f"{side.label} ({side.build.size_mb:,.0f} MB, SHA-256 {side.build.sha256[:16]})"]
        )
        rows += [
            ["", f"{key}={value}"] for key, value in (plan.scheduler.defaults(side.settings) | side.settings).items()
        ]
    return tabulate(rows, tablefmt="plain", disable_numparse=True)
