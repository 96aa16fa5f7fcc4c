"""--help for the commands with many flags: under headings, with the few that everyone needs first."""

import click

HEADINGS = {
    "To start with": "tiers hosts baseline candidate build good bad builds max-wait budget fail-on-regression",
    "The verdict": "threshold gate strict limits repeat max-repeat apart profile",
    "The load": "scenario trace speedup parallel submit-hosts sleep capacity script partition account submit-arg",
    "The cluster": "scheduler scheduler-config set vary baseline-set candidate-set slots nodes warm",
    "A cluster that is already running": "existing yes",
    "Builds from git and GitHub": "build-command build-timeout repo workflow artifact asset",
    "Reaching the hosts": "ssh-config ssh-client identity accept-new-host-keys remote-dir python address ports wait",
    "Results": "out resume format output charts direction comment-on redact-hosts",
    "Limits and failures": "timeout call-timeout keep-going keep-cluster allow-unauthenticated",
    "Watching": "settle interval prometheus-series prometheus-url",
}


class Command(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        options = [param for param in self.get_params(ctx) if isinstance(param, click.Option)]
        records = {param.opts[-1].lstrip("-"): param.get_help_record(ctx) for param in options}
        groups = {heading: [records.pop(name, None) for name in names.split()] for heading, names in HEADINGS.items()}
        for heading, group in (groups | {"Other": list(records.values())}).items():
            if rows := list(filter(None, group)):
                with formatter.section(heading):
                    formatter.write_dl(rows)
