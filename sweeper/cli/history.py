import sys
from datetime import datetime
from pathlib import Path
from typing import Any

import click

from . import options


@click.command("history")
@click.argument("folders", metavar="DIR...", nargs=-1, required=True, type=click.Path(path_type=Path))
@options.shared(
    "history",
    options.BASIC_FORMATS,
    threshold="The smallest shift that is shown. Repeatable.  [default: 10]",
    gate="The metrics that can fail it.  [default: those of the latest run]",
    fail_on_regression="Exit 1 if the latest run failed or a gate's loss is not mended, and 3 if that cannot be told.",
)
@click.option(
    "--since",
    metavar="DATE",
    help="Leave out the runs before this day, in UTC, to accept a change that is to stay.",
    type=click.DateTime(["%Y-%m-%d"]),
)
def command(folders: tuple[Path, ...], since: datetime | None, **flags: Any) -> None:
    """Show metrics over the runs stored below each DIR, and what is wrong with them now."""
    from ..analysis import stored
    from ..base.errors import GATE_FAILED, NOT_MEASURED
    from ..running.progress import Progress
    from . import delivery

    destination, settings = delivery.prepare(flags, *folders)
    found = stored.over_time(folders, since and since.date(), settings)
    destination.deliver_found(found, Progress())
    # Only the flag counts, because fail_on_regression in sweeper.toml is about one comparison's verdict.
    if flags["fail_on_regression"] and not found.passed:
        sys.exit(GATE_FAILED if found.regressed else NOT_MEASURED)
