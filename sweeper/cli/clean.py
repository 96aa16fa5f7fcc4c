from typing import Any

import click

from . import options


@click.command("clean")
@click.option(
    "--older-than",
    metavar="DAYS",
    help="Remove cached builds not used for this long; 0 for all.",
    type=click.FloatRange(0),
    default=7,
    show_default=True,
)
@click.option("--leave-kept", is_flag=True, help="Do not end a cluster left by --keep-cluster.")
@options.shared("clean")
def command(older_than: float, leave_kept: bool, **flags: Any) -> None:
    """Remove leftovers and old cached builds from the hosts.

    It ends a cluster left by --keep-cluster. It never touches a running sweep, or what sweeper did not make.
    It exits 3 if it had to leave something.
    """
    from ..base.errors import SweeperError
    from ..base.options import HostOptions
    from ..hosts import fleet as fleets
    from ..planning.settings import of_command
    from ..running import entry
    from ..running.checks import preflight

    settings = of_command(flags)
    with entry.progress_for(settings) as progress, fleets.assemble(settings.only(HostOptions), progress.say) as fleet:
        problems = list(map(str, preflight.reach(fleet, progress).values()))
        cleaned = fleet.each_with_hooks(
            lambda host: host.agent.clean(settings.remote_dir, older_than, end_kept=not leave_kept)
        )
        for host, done in zip(fleet.hosts, cleaned, strict=True):
            lines = ["ended a kept cluster"] if done.ended_kept else []
            lines += [f"removed {path}" for path in done.undone.removed]
            lines += [f"warning: {warning}" for warning in done.undone.warnings]
            if done.busy:
                lines.append(f"its builds were left alone: it is {fleet.describe_lease(done.busy)}")
            if not lines and not done.undone.problems:
                lines.append("nothing to remove")
            for line in lines:
                click.echo(progress.redactor.text(f"{host.name}: {line}"))
            problems += [f"{host.name}: {problem}" for problem in done.undone.problems]
        if problems:
            raise SweeperError("\n".join(problems))
