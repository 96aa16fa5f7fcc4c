from typing import Any

import click

from . import headings, options


@click.command("bisect", cls=headings.Command, short_help="Find the commit or build that brought a slowdown.")
@options.value("--good", "REV", "A commit that is not slow.")
@options.value("--bad", "REV", "A later one that is.")
@click.option(
    "--builds", "has_builds", is_flag=True, help="Search the BUILDs that follow, oldest first, and not commits."
)
@click.argument("references", metavar="[BUILD]...", nargs=-1, type=options.PATH)
@options.tiers
@options.value("--budget", "TIME", "How long to measure for, building aside.  [default: 1h]")
@options.gating
@options.deployment
@options.load
@options.hosts
@options.network
@options.conduct
@options.submitting
@options.repository
@options.redaction
@options.output("markdown", "json", "html")
@options.config
def command(good: str | None, bad: str | None, has_builds: bool, references: tuple[str, ...], **flags: Any) -> None:
    """Find the commit or build that brought a slowdown, and confirm it against the one before.

    \b
    sweeper bisect --tiers 300 --good v1.0 --bad main --build-command 'make install PREFIX=$SWEEPER_PREFIX'
    sweeper bisect --tiers 300 --builds nightly-*.tar.gz
    """
    from ..base.errors import UsageError
    from ..planning.settings import of_command
    from ..report import bisection, charts, markdown, page
    from ..results import store
    from ..running import entry
    from ..running.outdir import REPORT_FILE
    from ..searching import bisect
    from .delivery import Delivery

    destination, settings = Delivery.take_from(flags), of_command(flags)
    if (bool(good), bool(bad), has_builds, bool(references)) not in (
        (True, True, False, False),
        (False, False, True, True),
    ):
        raise UsageError("name commits with --good and --bad, or builds with --builds A B C")
    if not settings.tiers:
        raise UsageError("--tiers is needed, as in --tiers 300")
    entries = bisect.of_commits(good, bad) if good and bad else bisect.of_builds(references)
    if flags["build_command"] and not any(each.source.startswith("git:") for each in entries):
        raise UsageError("--build-command is for commits, and builds named git:REV")
    destination.spare(settings.out, *settings.files)
    with entry.progress_for(settings) as progress:
        folder, found, stopped_by = bisect.run(entries, settings, progress)
        document, drawn = bisection.document(found), charts.of_bisection(found)
        texts = {
            "markdown": markdown.render(document),
            "json": found.model_dump_json(indent=2) + "\n",
            "html": page.render(document, [], drawn),
        }
        for name, form in ((REPORT_FILE, "markdown"), ("bisect.json", "json"), ("report.html", "html")):
            store.write_atomically(folder / name, texts[form].encode(errors="replace"))
        progress.say(f"results saved in {folder}")
        destination.write(texts[destination.form], drawn, progress, folder)
        if stopped_by:
            raise stopped_by
