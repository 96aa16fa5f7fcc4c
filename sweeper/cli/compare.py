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
    from ..running.progress import Progress
    from . import delivery

    destination, settings = delivery.prepare(flags, *baseline, *candidate)
    progress = Progress()
    judge = functools.partial(stored.compare, baseline, candidate)
    judgement = judge(settings)
    destination.deliver(judgement, progress)
    delivery.publish(judge, settings, progress)
    sys.exit(judging.exit_code(judgement, settings))
