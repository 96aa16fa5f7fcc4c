"""What the commands that touch hosts have in common."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

from ..base.errors import SweeperError
from ..planning import plan
from ..planning.settings import Settings
from ..running import preflight
from ..running.progress import Progress


@contextlib.contextmanager
def progress_for(settings: Settings) -> Iterator[Progress]:
    """Errors are redacted too: in a workflow, stderr is a public log."""
    progress = Progress()
    preflight.hide_names(settings, progress.redactor)
    try:
        yield progress
    except SweeperError as error:
        error.args = (progress.redactor.text(str(error)),)
        raise


@contextlib.contextmanager
def plan_for(settings: Settings, progress: Progress) -> Iterator[plan.Plan]:
    with tempfile.TemporaryDirectory(prefix="sweeper-") as scratch:
        yield plan.make(settings, Path(scratch), progress.say)
