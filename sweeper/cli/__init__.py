"""Each command is a module, which is imported only when it is chosen, so that `sweeper --help` starts quickly."""

import contextlib
import importlib
import os
import sys
from typing import Any, NoReturn

import click

from ..base import __version__, errors, interrupts

COMMANDS = {
    "run": "Measure one build, or compare two, on fresh clusters.",
    "bisect": "Find the commit or build that brought a slowdown.",
    "capacity": "Find the highest rate of arrivals that a cluster sustains.",
    "compare": "Compare stored results or KEY=VALUE logs.",
    "report": "Render stored results again, in any format.",
    "check": "Hold results to absolute limits, or suggest some.",
    "history": "Show metrics over many runs, and where they shifted.",
    "doctor": "Check that the hosts are fit for a sweep.",
    "clean": "Remove leftovers and old cached builds from the hosts.",
    "init": "Write a sweeper.toml to start from.",
}


class Commands(click.Group):
    def main(self, *args: Any, **kwargs: Any) -> Any:
        _stand_in_for_closed_streams()
        try:
            return super().main(*args, **kwargs)
        finally:
            _drop_unwritable_output()

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)  # Click would sort them by name.

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        """The group holds only each command's name and summary, so this imports the command itself."""
        name, listed, rest = super().resolve_command(ctx, args)
        return name, listed and importlib.import_module(f"{__name__}.{name}").command, rest

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta["arguments"] = list(args)
        try:
            return super().parse_args(ctx, args)
        except BrokenPipeError:  # The reader of the help has gone, for which click would exit 1.
            _exit(0)

    def invoke(self, ctx: click.Context) -> object:
        try:
            with interrupts.immediate():
                return super().invoke(ctx)
        except click.exceptions.Exit:
            raise
        except click.ClickException as error:
            with contextlib.suppress(OSError):
                click.UsageError(errors.shortened(error.format_message()), getattr(error, "ctx", None)).show()
            _exit(errors.BAD_USAGE)
        except errors.SweeperError as error:
            _exit(error.exit_code, f"error: {error}")
        except KeyboardInterrupt:
            _exit(errors.INTERRUPTED, "interrupted")
        except BrokenPipeError:
            _exit(errors.NOT_MEASURED)
        except OSError as error:
            _exit(errors.NOT_MEASURED, errors.shortened(f"error: {error}"))
        except Exception as error:  # Python would exit 1, which a pipeline reads as a regression.
            _exit(errors.NOT_MEASURED, f"error: {errors.unexpected(error)}")


def _stand_in_for_closed_streams() -> None:
    """A stream that was closed, as by `>&-`, takes its descriptor back, which a later file would otherwise get."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            descriptor = os.open(os.devnull, os.O_RDWR)
            os.set_inheritable(descriptor, True)
            setattr(sys, name, os.fdopen(descriptor, mode, errors="replace"))


def _drop_unwritable_output() -> None:
    """Python flushes once more as it ends, and would exit 120 if that failed."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _exit(code: int, message: str | None = None) -> NoReturn:
    if message:
        with contextlib.suppress(OSError):
            click.echo(message, err=True)
    sys.exit(code)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="sweeper")
def main() -> None:
    """Did this build of a batch scheduler get slower, where, and how sure are we?

    Try: sweeper run --tiers 100,1000
    """


for name, summary in COMMANDS.items():
    main.add_command(click.Command(name, short_help=summary))
