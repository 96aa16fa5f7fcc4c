"""The command line: a module a command. Each imports the rest of sweeper only when it runs."""

import contextlib
import sys

import click

from ..base import __version__
from . import check, clean, compare, doctor, history, init, report, run


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)  # As they were added, not by name.

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta["arguments"] = list(args)
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> object:
        from ..base import errors, interrupts

        try:
            with interrupts.immediate():
                return super().invoke(ctx)
        except errors.SweeperError as error:
            click.echo(f"error: {error}", err=True)
            sys.exit(error.exit_code)
        except KeyboardInterrupt:
            with contextlib.suppress(OSError):
                click.echo("interrupted", err=True)
            sys.exit(errors.INTERRUPTED)
        except BrokenPipeError:
            raise  # click ends quietly.
        except OSError as error:
            click.echo(f"error: {error}", err=True)
            sys.exit(errors.NOT_MEASURED)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="sweeper")
def main() -> None:
    """Did this build of a batch scheduler get slower, where, and how sure are we?

    Try: sweeper run --tiers 100,1000
    """


for module in (run, compare, report, check, history, doctor, clean, init):
    main.add_command(module.command)
