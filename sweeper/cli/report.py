import functools
import sys
from pathlib import Path
from typing import Any

import click

from . import options


@click.command("report")
@click.argument("results", type=click.Path(path_type=Path))
@options.shared("report", options.ALL_FORMATS)
def command(results: Path, **flags: Any) -> None:
    """Render stored RESULTS again, in any format."""
    from ..analysis import judging
    from ..base.errors import GATE_FAILED, SweeperError, UsageError
    from ..results import model, store
    from ..running.progress import Progress
    from . import delivery

    destination, settings = delivery.prepare(flags, results)
    progress = Progress()
    sweep = store.load_deciding(results)
    judge = functools.partial(judging.of_results, sweep)
    judgement = judge(settings)
    if not model.has_two_sides(sweep) and (flags["gate"] or flags["threshold"]):
        raise UsageError(f"--gate and --threshold are for a comparison, and {results} holds one build")
    if not judgement.comparison and (flags["strict"] or flags["fail_on_regression"]):
        raise SweeperError(f"{results} holds no comparison of two builds, so there is no verdict to gate on")
    destination.deliver(judgement, progress, results if results.is_dir() else None)
    if settings.comment_on:
        delivery.publish(judge, settings, progress)
    # A failed sweep does not fail the command that only renders it.
    sys.exit(GATE_FAILED if judging.exit_code(judgement, settings) == GATE_FAILED else 0)
