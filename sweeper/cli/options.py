"""Makes the commands' flags from the settings' declarations. Their values are checked later, as those from TOML are."""

import typing
from collections.abc import Callable, Sequence
from typing import Any

import click

from ..base.options import BUILDS, FLAGS, HEADINGS, OTHER, PATHS, RESULTS, Options, flag_of

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

BASIC_FORMATS = ("markdown", "json", "html")
ALL_FORMATS = (*BASIC_FORMATS, "csv", "junit", "bencher", "github-action-benchmark", "perfdash", "benchstat")
# The short help has one line for each of these flags, so that it fits a terminal of 24 lines.
MOST_NEEDED = {
    "tiers": "Job counts, as in 100,1000,10k.",
    "baseline": "The build to compare against.",
    "candidate": "The build under test. Repeatable.",
    "build": "One build. By default, this machine's Slurm.",
    "hosts": "As in node[01-08]. By default, this machine.",
    "scenario": "The load. burst is quicker than checkup.",
    "scheduler_config": "Your site's slurm.conf, or its like.",
    "trace": "A job log to replay.",
    "budget": "The time allowed for a verdict. By default, 15m.",
    "fail_on_regression": "Exit 1 if the verdict is regressed.",
    "out": "Where the results go.",
    "dry_run": "Print the plan, and touch no host.",
}
PATH = click.Path()  # This type is for shell completion. The file is checked where it is read.


class Option(click.Option):
    def __init__(self, *args: Any, heading: str, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.heading = heading


class CommandWithHeadings(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        options = [param for param in self.get_params(ctx) if isinstance(param, click.Option)]
        for heading in HEADINGS:
            records = [each.get_help_record(ctx) for each in options if getattr(each, "heading", OTHER) == heading]
            if records:
                with formatter.section(heading):
                    formatter.write_dl(list(filter(None, records)))


class CommandWithShortHelp(CommandWithHeadings):
    """--help shows the flags that most people need, and --help-all shows them all."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        shown: dict[str, Any] = {"is_flag": True, "is_eager": True, "expose_value": False, "callback": _show_all}
        self.params.append(click.Option(["--help-all"], help="Show every flag and exit.", **shown))

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        if ctx.meta.get("shows_all"):
            super().format_options(ctx, formatter)
            formatter.write_paragraph()
            formatter.write_text("Most flags are also keys in sweeper.toml, and SWEEPER_* variables.")
            return
        spellings = {each.name: record[0] for each in self.params if (record := each.get_help_record(ctx))}
        with formatter.section("The flags that most people need"):
            formatter.write_dl([(spellings[name], text) for name, text in MOST_NEEDED.items()])
        formatter.write_paragraph()
        formatter.write_text(f"`{ctx.command_path} --help-all` lists all {len(self.params) - 1} flags.")


def _show_all(context: click.Context, _: click.Parameter, is_given: bool) -> None:
    if is_given and not context.resilient_parsing:
        context.meta["shows_all"] = True
        click.echo(context.get_help())
        context.exit()


def option(*names: str, heading: str = OTHER, **more: Any) -> Decorator:
    return click.option(*names, cls=Option, heading=heading, **more)


def shared(command: str, formats: Sequence[str] = (), **own_help: str) -> Decorator:
    """Adds the flags of the command's settings, and of its report. `own_help` replaces a setting's usual help."""
    flags = [_of_setting(name, own_help.get(name)) for name, flag in FLAGS.items() if command in flag.commands]
    if formats:
        flags += _of_report(formats)
    flags.append(option("--config", metavar="FILE", type=PATH, help="Settings file.  [default: ./sweeper.toml]"))

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        for add in reversed(flags):
            function = add(function)
        return function

    return decorate


def _of_setting(name: str, own_help: str | None) -> Decorator:
    field, flag, spelling = Options.model_fields[name], FLAGS[name], flag_of(name)
    more: dict[str, Any] = {"metavar": flag.metavar, "help": own_help or field.description}
    if flag.metavar is None:
        more |= {"is_flag": True, "default": None}
    if flag.if_bare:
        more |= {"is_flag": False, "flag_value": flag.if_bare}
    if name in PATHS or name in BUILDS:
        more["type"] = PATH
    if field.annotation == bool | None:
        spelling += "/" + flag_of(f"no_{name}")
    containers = {typing.get_origin(each) for each in (field.annotation, *typing.get_args(field.annotation))}
    return option(spelling, name, heading=flag.heading, multiple=list in containers or dict in containers, **more)


def _of_report(formats: Sequence[str]) -> list[Decorator]:
    form: dict[str, Any] = {
        "type": click.Choice(formats),
        "help": "By default markdown, or what --output's name says: .html or .json.",
    }
    charts = "Save the charts here as PNG images.  [default for html: beside the report]"
    flags = [
        option("--format", "form", heading=RESULTS, envvar="SWEEPER_FORMAT", show_envvar=True, **form),
        option("--output", heading=RESULTS, metavar="FILE", type=PATH, help="Write the report here, not to stdout."),
        option("--charts", heading=RESULTS, metavar="DIR", type=PATH, help=charts),
    ]
    if "github-action-benchmark" in formats:
        directions = click.Choice(["bigger", "smaller"])
        text = "For github-action-benchmark: which metrics, by what is better."
        flags.append(option("--direction", heading=RESULTS, type=directions, default="bigger", help=text))
    return flags
