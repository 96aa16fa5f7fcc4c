import sys
from pathlib import Path
from typing import Any

import click

from . import options


@click.command("report")
@click.argument("results", type=click.Path(path_type=Path))
@options.judging
@options.output()
@options.config
def command(results: Path, **flags: Any) -> None:
    """Render stored RESULTS again, in any format."""
    from ..base.errors import GATE_FAILED, SweeperError
    from ..planning.settings import of_command
    from ..results import store
    from ..running import outcomes
    from ..running.progress import Progress
    from . import delivery

    destination, settings, progress = delivery.Delivery.take_from(flags), of_command(flags), Progress()
    destination.spare(results, *settings.files)
    delivery.check_publishing(settings)
    outcome = outcomes.of_results(store.load(results), settings)
    if not outcome.comparison and (flags["strict"] or flags["fail_on_regression"]):
        raise SweeperError(f"{results} holds no comparison of two builds, so there is no verdict to gate on")
    destination.deliver(outcome, progress, results if results.is_dir() else None)
    if settings.comment_on:
        delivery.publish(outcome, settings, progress)
    # Rendering a failed sweep has not itself failed.
    sys.exit(GATE_FAILED if outcomes.exit_code(outcome, settings) == GATE_FAILED else 0)
