"""The command line: a module a command. Each imports the rest of sweeper only when it runs."""

import contextlib
import importlib
import sys

import click

from ..base import __version__

COMMANDS = {
    "run": "Measure one build, or compare two, on fresh clusters.",
    "compare": "Compare stored results or KEY=VALUE logs.",
    "report": "Render stored results again, in any format.",
    "check": "Hold results to absolute limits, or suggest some.",
    "history": "Show metrics over many runs, and where they shifted.",
    "doctor": "Check that the hosts are fit for a sweep.",
    "clean": "Remove leftovers and old cached builds from the hosts.",
    "init": "Write a sweeper.toml to start from.",
}


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"{__name__}.{cmd_name}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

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
