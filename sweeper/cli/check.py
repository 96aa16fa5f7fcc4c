import sys
from pathlib import Path
from typing import Any

import click

from . import options


@click.command("check")
@click.argument("results", type=click.Path(path_type=Path))
@click.option("--suggest", is_flag=True, help="Write a limits file from the trials and their spread.")
@click.option("--output", metavar="FILE", help="Write here, not to stdout.", type=options.PATH)
@options.shared("check", limits="The bounds to hold the results to.")
def command(results: Path, suggest: bool, **flags: Any) -> None:
    """Hold RESULTS to absolute limits, or suggest some. Exits 1 on a breach."""
    from ..analysis import judging, limits
    from ..base.errors import GATE_FAILED, UsageError
    from ..report.document import Document
    from ..report.documents import sections
    from ..report.rendering import markdown
    from ..results import model, store
    from ..running.progress import Progress
    from . import delivery

    if suggest and flags.pop("limits"):
        raise UsageError("--suggest writes a limits file and --limits reads one; pass one of them")
    destination, settings = delivery.prepare(flags, results)
    if suggest:
        (declared,) = judging.prepared([store.load(results)], settings)
        destination.write(limits.suggest(declared), [], Progress())
        return
    if not settings.limits:
        raise UsageError("pass --limits FILE, or --suggest to write one")
    breaches = limits.check(model.candidates(store.load(results)), limits.load(settings.limits))
    headline = f"Limits breached: {len(breaches)}" if breaches else "Every limit is met"
    document = Document(headline, "failed" if breaches else "ok", sections=list(sections.limits(breaches or None)))
    destination.write(markdown.render(document, fit=False), [], Progress())
    sys.exit(GATE_FAILED if breaches else 0)
