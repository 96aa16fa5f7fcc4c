"""A report goes to stdout or a file, with its chart images, and may go to the job summary and a PR."""

import contextlib
import os
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..analysis.judging import Judgement
from ..analysis.rules import Rules
from ..base.errors import UsageError
from ..base.values import local_path
from ..planning.settings import Settings, of_command
from ..report import exports, formats
from ..results import store
from ..results.metrics import Better
from ..running.progress import Progress

if TYPE_CHECKING:
    from ..report.charts.drawing import Chart

FORMAT_OF_SUFFIX = {".html": "html", ".json": "json"}


@dataclass(frozen=True)
class Delivery:
    form: str
    output: Path | None
    charts: Path | None
    direction: str

    def deliver(self, judgement: Judgement, progress: Progress, home: Path | None = None) -> None:
        """`home` is the results' own folder, where charts go if nothing else says."""
        better: Better = "higher" if self.direction == "bigger" else "lower"
        text, charts = formats.render(judgement, self.form, better)
        if exports.is_empty(judgement, self.form, better):
            progress.say(f"warning: the {self.form} export is empty: no finished trial has a metric that it takes")
        if self.charts and not charts:
            from ..report.charts.trial_charts import of_sweep

            charts = of_sweep(judgement.sides)
        self.write(text, charts, progress, home)

    def deliver_found(self, found: formats.Found, progress: Progress, home: Path | None = None) -> None:
        text, charts = formats.render_found(found, self.form)
        self.write(text, charts or (formats.charts_of(found) if self.charts else []), progress, home)

    def write(self, text: str, charts: list["Chart"], progress: Progress, home: Path | None = None) -> None:
        data = text.encode(errors="replace")
        if self.output is None:
            _print(data)
        elif self.output.exists() and not self.output.is_file():  # A device like /dev/stdout must not be replaced.
            self.output.write_bytes(data)
        else:
            self.output.parent.mkdir(parents=True, exist_ok=True)
            store.write_atomically(self.output.resolve(), data)
        beside = self.output and self.output.is_file() and self.output.with_name(f"{self.output.stem}-charts")
        folder = self.charts or beside or (home and os.access(home, os.W_OK) and home / "charts")
        if charts and folder:
            folder.mkdir(parents=True, exist_ok=True)
            for chart in charts:
                store.write_atomically(folder / f"{chart.name}.png", chart.png())
            progress.say(f"charts saved in {folder}")


def prepare(flags: dict[str, Any], *inputs: Path) -> tuple[Delivery, Settings]:
    """Reads a command's flags, and checks before any work is done that its report can be delivered."""
    output, charts = (local_path(text) if (text := flags.pop(name, None)) else None for name in ("output", "charts"))
    form = flags.pop("form", None) or FORMAT_OF_SUFFIX.get(output.suffix.lower() if output else "", "markdown")
    destination = Delivery(form, output, charts, flags.pop("direction", "bigger"))
    settings = of_command(flags)
    if output:
        out = settings.out if "out" in flags else None
        _check_output(output, filter(None, [*inputs, out, *settings.files]))
    if charts:
        store.require_writable(charts, "--charts")
    if "comment_on" in flags and settings.comment_on:
        from ..github import publishing

        publishing.require_access(settings.repo)
    return destination, settings


def _check_output(output: Path, needed: Iterable[Path]) -> None:
    """The output must not be one of the needed files, or the results in one of the needed folders."""
    if output.is_dir():
        raise UsageError(f"--output: {output} is a folder; name a file")
    if output.is_file() or not output.exists():
        store.require_writable(output.parent, "--output")
    target = output.resolve()
    for path in map(Path.resolve, needed):
        if (path == target and path.is_file()) or (target.name == store.RESULTS_FILE and path in target.parents):
            raise UsageError(f"--output: {output} would replace a file that this command needs; name another")


def _print(data: bytes) -> None:
    # A reader such as `head` may have seen enough. The exit code must still be the verdict's.
    with contextlib.suppress(BrokenPipeError):
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()


def publish(judge: Callable[[Rules], Judgement], settings: Settings, progress: Progress) -> None:
    """What is published is judged again from redacted results, since redacting a finished report would garble it."""
    if settings.comment_on or "GITHUB_STEP_SUMMARY" in os.environ:
        from ..github import publishing

        report, _ = formats.render(judge(settings.model_copy(update={"redact_hosts": True})), "markdown")
        publishing.add_to_job_summary(report)
        if settings.comment_on:
            publishing.comment(str(settings.repo), settings.comment_on, report, progress.say)
