from typing import Any

import click

from ..base.options import START
from . import options


@click.command("bisect", cls=options.CommandWithHeadings)
@options.shared("bisect", options.BASIC_FORMATS, budget="How long to measure for, building aside.  [default: 1h]")
@options.option("--good", "--old", heading=START, metavar="REV", help="A commit from before the change.")
@options.option("--bad", "--new", heading=START, metavar="REV", help="A later one, which has it.")
@options.option("--faster", heading=START, is_flag=True, help="Look for an improvement, and not a slowdown.")
@options.option(
    "--builds", heading=START, is_flag=True, help="Search the BUILDs that follow, oldest first, and not commits."
)
@click.argument("references", metavar="[BUILD]...", nargs=-1, type=options.PATH)
def command(
    good: str | None, bad: str | None, faster: bool, builds: bool, references: tuple[str, ...], **flags: Any
) -> None:
    """Find the commit or build that brought a slowdown or an improvement, and confirm it against the one before.

    \b
    sweeper bisect --tiers 300 --good v1.0 --bad main --build-command 'make install PREFIX=$SWEEPER_PREFIX'
    sweeper bisect --tiers 300 --builds nightly-*.tar.gz
    sweeper bisect --tiers 300 --faster --old v1.0 --new v1.1 --build-command ./build.sh
    """
    from ..base.errors import UsageError
    from ..running import entry
    from ..searching import bisect
    from . import delivery

    destination, settings = delivery.prepare(flags)
    if builds != bool(references):
        raise UsageError("name commits with --good and --bad, or builds with --builds A B C")
    lineup = bisect.lineup_of(good, bad, references, faster)
    if flags["build_command"] and not any(each.source.startswith("git:") for each in lineup.entries):
        raise UsageError("--build-command is for commits, and builds named git:REV")
    with entry.progress_for(settings) as progress:
        folder, found, stopped_by = bisect.run(lineup, settings, progress)
        destination.deliver_found(found, progress, folder)
        if stopped_by:
            raise stopped_by
