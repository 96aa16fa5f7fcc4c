from typing import Any

import click

from ..base.options import START
from . import options


@click.command("capacity", cls=options.CommandWithHeadings)
@options.option(
    "--max-wait",
    heading=START,
    metavar="SECONDS",
    help="The most that the 95th percentile of the wait may be.  [default: 5]",
)
@options.shared("capacity", options.BASIC_FORMATS)
def command(max_wait: str | None, **flags: Any) -> None:
    """Find the highest rate of arrivals that a cluster sustains, and what gives out above it.

    \b
    sweeper capacity --slots 12 --sleep 2
    sweeper capacity --hosts 'node[01-08]' --build ./dist --submit-hosts 'login[1-3]'
    """
    from ..running import entry
    from ..searching import capacity
    from . import delivery

    destination, settings = delivery.prepare(flags)
    with entry.progress_for(settings) as progress:
        folder, found, stopped_by = capacity.run(settings, max_wait, progress)
        destination.deliver_found(found, progress, folder)
        if stopped_by:
            raise stopped_by
