import functools
import sys
from pathlib import Path
from typing import Any

import click

from . import options

RESULTS = click.Path(path_type=Path)


@click.command("compare", short_help="Compare stored results or KEY=VALUE logs.")
@options.value(
    "--baseline",
    "PATH",
    "Results to compare against, or a folder of runs. Repeat it to pool trials.",
    type=RESULTS,
    multiple=True,
    required=True,
)
@options.value(
    "--candidate", "PATH", "Results under test. Repeat it to pool trials.", type=RESULTS, multiple=True, required=True
)
@options.judging
@options.output()
@options.config
def command(baseline: tuple[Path, ...], candidate: tuple[Path, ...], **flags: Any) -> None:
    """Compare stored results or KEY=VALUE logs.

    A PATH is a result folder, a results.json, a log with KEY=VALUE blocks or PERF_METRICS_JSON= lines,
    or Spur's suite JSON.
    """
    from ..analysis import judging, stored
    from ..planning.settings import of_command
    from ..running.progress import Progress
    from . import delivery

    destination, settings, progress = delivery.Delivery.take_from(flags), of_command(flags), Progress()
    destination.refuse_overwriting(*baseline, *candidate, *settings.files)
    delivery.check_publishing(settings)
    judge = functools.partial(stored.compare, baseline, candidate)
    judgement = judge(settings)
    destination.deliver(judgement, progress)
    delivery.publish(judge, settings, progress)
    sys.exit(judging.exit_code(judgement, settings))
