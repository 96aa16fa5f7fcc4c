from pathlib import Path
from typing import Any

import click

from . import options


@click.command("history")
@click.argument("folders", metavar="DIR...", nargs=-1, required=True, type=click.Path(path_type=Path))
@options.value("--threshold", "PERCENT", "The smallest shift that is shown.  [default: 10]")
@options.redaction
@options.output("markdown", "html")
@options.config
def command(folders: tuple[Path, ...], **flags: Any) -> None:
    """Show metrics over the runs stored below each DIR, and where they shifted."""
    from .. import outcomes
    from ..analysis import history
    from ..config.settings import gather
    from ..errors import SweeperError
    from ..progress import Progress
    from ..report import history as report
    from ..report import markdown
    from ..results.model import Gating
    from .delivery import Delivery

    destination, settings = Delivery.take_from(flags), gather(flags)
    runs, problems = outcomes.load_runs(folders)
    runs = [history.Run(run.name, outcomes.prepared(run.results, settings)) for run in runs]
    series = history.over_time(runs, settings.threshold.get("", Gating().threshold_pct))
    if not series:
        raise SweeperError("\n".join(["there is no finished trial in these folders", *problems]))
    document = report.document(series, problems)
    text, drawn = markdown.render(document, fit=False), []
    if destination.form == "html" or destination.charts:
        from ..report import charts, page

        drawn = charts.of_history(series)
        text = page.render(document, drawn) if destination.form == "html" else text
    destination.write(text, drawn, Progress())
