import json
import sys
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import click

from . import options


@click.command("history", short_help="Show metrics over many runs, and where they shifted.")
@click.argument("folders", metavar="DIR...", nargs=-1, required=True, type=click.Path(path_type=Path))
@options.value(
    "--threshold", "[METRIC=]PERCENT", "The smallest shift that is shown. Repeatable.  [default: 10]", multiple=True
)
@options.value(
    "--gate", "METRIC,...", "The metrics that can fail it.  [default: those of the latest run]", multiple=True
)
@options.switch("--fail-on-regression", "Exit 1 if the latest run failed, or a gated metric is now worse.")
@options.value(
    "--since",
    "DATE",
    "Leave out the runs before this day, in UTC, to accept a change that is to stay.",
    type=click.DateTime(["%Y-%m-%d"]),
)
@options.redaction
@options.output("markdown", "json", "html")
@options.config
def command(folders: tuple[Path, ...], since: datetime | None, **flags: Any) -> None:
    """Show metrics over the runs stored below each DIR, and what is wrong with them now."""
    from ..analysis import findings, history, judging
    from ..analysis.rules import gating_of
    from ..base.errors import GATE_FAILED, SweeperError
    from ..planning.settings import of_command
    from ..report import history as report
    from ..report import markdown
    from ..running.progress import Progress
    from . import stored
    from .delivery import Delivery

    destination, settings = Delivery.take_from(flags), of_command(flags)
    destination.spare(*folders, *settings.files)
    runs, problems = stored.load_runs(folders)
    runs = sorted(
        (run for run in runs if not since or run.started >= since.replace(tzinfo=UTC)), key=lambda run: run.started
    )
    sweeps = judging.prepared([run.results for run in runs], settings)
    kinds = {name: kind for each in sweeps for name, kind in each.metric_kinds.items()}
    runs = [history.Run(run.name, each) for run, each in zip(runs, sweeps, strict=True)]
    series = history.over_time(runs, gating_of(settings, kinds, sweeps[-1].gating)) if runs else []
    if not series:
        raise SweeperError("\n".join(["there is no run in these folders" + " since then" * bool(since), *problems]))
    found = findings.find(series)
    document = report.document(series, found, problems)
    text, drawn = markdown.render(document, fit=False), []
    if destination.form == "html" or destination.charts:
        from ..report import charts, page

        drawn = charts.of_history(series)
        text = page.render(document, drawn) if destination.form == "html" else text
    alarms = findings.alarms(found)
    if destination.form == "json":
        listed = [each.model_dump(mode="json") for each in found]
        text = (
            json.dumps(
                {"regressed": bool(alarms), "runs": len(runs), "findings": listed, "warnings": problems}, indent=2
            )
            + "\n"
        )
    destination.write(text, drawn, Progress())
    # Only the flag counts: a sweeper.toml that says so of `run` has always let `history` exit 0.
    sys.exit(GATE_FAILED if alarms and flags["fail_on_regression"] else 0)
