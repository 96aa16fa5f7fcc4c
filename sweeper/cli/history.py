from pathlib import Path
from typing import Any

import click

from . import options


@click.command("history", short_help="Show metrics over many runs, and where they shifted.")
@click.argument("folders", metavar="DIR...", nargs=-1, required=True, type=click.Path(path_type=Path))
@options.value(
    "--threshold", "[METRIC=]PERCENT", "The smallest shift that is shown. Repeatable.  [default: 10]", multiple=True
)
@options.redaction
@options.output("markdown", "html")
@options.config
def command(folders: tuple[Path, ...], **flags: Any) -> None:
    """Show metrics over the runs stored below each DIR, and where they shifted."""
    from ..analysis import history, judging
    from ..analysis.rules import gating_of
    from ..base.errors import SweeperError
    from ..planning.settings import of_command
    from ..report import history as report
    from ..report import markdown
    from ..running.progress import Progress
    from . import stored
    from .delivery import Delivery

    destination, settings = Delivery.take_from(flags), of_command(flags)
    destination.spare(*folders, *settings.files)
    runs, problems = stored.load_runs(folders)
    sweeps = judging.prepared([run.results for run in runs], settings)
    kinds = {name: kind for each in sweeps for name, kind in each.metric_kinds.items()}
    runs = [history.Run(run.name, each) for run, each in zip(runs, sweeps, strict=True)]
    series = history.over_time(runs, gating_of(settings, kinds)) if runs else []
    if not series:
        raise SweeperError("\n".join(["there is no finished trial in these folders", *problems]))
    document = report.document(series, problems)
    text, drawn = markdown.render(document, fit=False), []
    if destination.form == "html" or destination.charts:
        from ..report import charts, page

        drawn = charts.of_history(series)
        text = page.render(document, drawn) if destination.form == "html" else text
    destination.write(text, drawn, Progress())
