import sys
from typing import Any

import click

from . import options


@click.command("doctor", cls=options.CommandWithHeadings)
@options.shared("doctor", tiers="The tiers that the disk must have room for.")
def command(**flags: Any) -> None:
    """Check that the hosts are fit for a sweep, and say what to do where they are not.

    `sweeper run` does the same first. The build is left in each host's cache.
    """
    from ..base.errors import NOT_MEASURED
    from ..base.options import HostOptions
    from ..hosts import fleet as fleets
    from ..planning.settings import gather
    from ..running import entry
    from ..running.checks import preflight
    from ..running.checks.doctor import Doctor

    settings = gather(flags)
    with (
        entry.progress_for(settings) as progress,
        entry.planned(settings, progress) as plan,
        fleets.assemble(settings.only(HostOptions), progress.say, plan.scheduler.most_hosts) as fleet,
    ):
        doctor = Doctor(plan, fleet, preflight.reach(fleet, progress))
        doctor.check_leases()
        doctor.examine()
        preflight.note_refusals(plan, fleet, progress, doctor)
        no_profile = doctor.check_profiling()
    advice = [f"(!) {text}" for text in doctor.advice("problem")] + [f"(?) {text}" for text in doctor.advice("warning")]
    lines = [doctor.table(), "", *(advice or ["No problems found."]), *no_profile]
    click.echo(progress.redactor.text("\n".join(lines)))
    sys.exit(NOT_MEASURED if doctor.advice("problem") else 0)
