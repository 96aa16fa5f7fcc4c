import functools
import sys
from pathlib import Path
from typing import Any

import click

from . import options

SIDE: dict[str, Any] = {"metavar": "PATH", "type": click.Path(path_type=Path), "multiple": True, "required": True}


@click.command("compare")
@click.option("--baseline", help="Results to compare against, or a folder of runs. Repeat it to pool trials.", **SIDE)
@click.option("--candidate", help="Results under test. Repeat it to pool trials.", **SIDE)
@options.shared("compare", options.ALL_FORMATS)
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
