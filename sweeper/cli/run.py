import functools
import re
import shlex
import sys
from typing import Any

import click

from . import options


@click.command("run", cls=options.CommandWithShortHelp)
@options.shared("run", options.ALL_FORMATS)
@click.option("--dry-run", is_flag=True, help="Print the plan, and touch no host.")
@click.pass_context
def command(context: click.Context, /, dry_run: bool, **flags: Any) -> None:
    """Measure one build, or compare two, on fresh clusters.

    \b
    sweeper run --tiers 100,1000
    sweeper run --tiers 300 --baseline nightly=./a.tar.gz --candidate pr=./dist
    A build is a folder, an archive, a URL, pr:NUMBER, release:TAG or git:REV.
    """
    from ..analysis import judging
    from ..base.errors import UsageError
    from ..running import entry
    from ..running.output.outdir import OutDir
    from . import delivery
    from .dry_run import describe

    destination, settings = delivery.prepare(flags)
    if not settings.tiers:
        raise UsageError("--tiers is needed, as in --tiers 100,1000")
    if flags["build_command"] and "git:" not in f"{settings.build} {settings.baseline} {settings.candidate}":
        raise UsageError("--build-command is for builds named git:REV")
    with entry.progress_for(settings) as progress:
        if dry_run:
            out = OutDir(settings.out, settings.resume, progress.redactor)
            out.read()  # This refuses what a real run would.
            with entry.planned(out.as_begun(settings), progress) as plan:
                click.echo(progress.redactor.text(describe(plan, settings)))
            return
        folder, results, judgement, stopped_by = entry.run(settings, progress, _command_line(context))
        destination.deliver(judgement, progress, folder)
        if not isinstance(stopped_by, KeyboardInterrupt):
            delivery.publish(functools.partial(judging.of_results, results), settings, progress)
        if stopped_by:
            raise stopped_by
    sys.exit(judging.exit_code(judgement, settings, just_ran=True))


def _command_line(context: click.Context) -> str:
    """The line includes the SWEEPER_* settings that were in force, so that it can be run again as it stands."""
    from ..builds.references import without_secrets
    from ..planning.settings import variables

    chosen = [f"{name}={shlex.quote(without_secrets(value))}" for name, value in variables().items()]
    words = [without_secrets(word) for word in context.meta["arguments"]]
    line = " ".join([*chosen, shlex.join(["sweeper", *words])])
    return re.sub(r"[\ud800-\udfff]", "?", line)
