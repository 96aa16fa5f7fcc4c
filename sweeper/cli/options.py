"""The flags, in the groups that commands share. Values are checked by Settings, as those from TOML are."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

F = TypeVar("F", bound=Callable[..., Any])

FORMATS = ("markdown", "json", "html", "csv", "junit", "bencher", "github-action-benchmark", "perfdash", "benchstat")
PATH = click.Path()  # For shell completion; the file is checked where it is read.


def value(name: str, metavar: str, help: str, **more: Any) -> Callable[[F], F]:
    return click.option(name, metavar=metavar, help=help, **more)


def switch(name: str, help: str) -> Callable[[F], F]:
    return click.option(name, is_flag=True, default=None, help=help)


def group(*options: Callable[[Any], Any]) -> Callable[[F], F]:
    def decorate(command: F) -> F:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


config = group(value("--config", "FILE", "Settings file.  [default: ./sweeper.toml]", type=PATH))
redaction = group(switch("--redact-hosts", "Keep host and user names out of everything written."))

tiers = group(value("--tiers", "N,N,...", "Job counts, as in 100,1000,10k.", multiple=True))

rounds = group(
    value(
        "--budget", "TIME", "Add rounds until the verdict is decided or this is spent, as in 90s or 2h.  [default: 15m]"
    ),
    value("--repeat", "N", "Run exactly N trials a tier and build.  [default: 1, or --budget with two builds]"),
    value("--max-repeat", "N", "Add rounds until the verdict is decided or a tier has had N."),
)

job_length = group(
    value("--sleep", "SECONDS", "How long each job runs.  [default: 0]"),
)

timeouts = group(
    value("--timeout", "SECONDS", "For each milestone, hook or script.  [default: grows with the tier]"),
    value("--call-timeout", "SECONDS", "For one client call.  [default: 60]"),
    value("--settle", "SECONDS", "Flush the disk and idle this long before the clock starts.  [default: 2]"),
)

load = group(
    value("--parallel", "N", "Submitters, on each submit host.  [default: 32]"),
    job_length,
    timeouts,
    value(
        "--scenario",
        "NAME|FILE",
        "burst, busy, backfill, replay, cancel, mixed, fill-churn, workload, or a TOML file.  [default: burst]",
        type=PATH,
    ),
    value("--trace", "FILE", "A job log to replay: `sacct -P` output, or the Standard Workload Format.", type=PATH),
    value("--speedup", "N", "Divide the log's times by this.  [default: so that a trial takes a few minutes]"),
    value("--capacity", "cpus|devices", "What jobs take of a node."),
    value("--script", "FILE", "Run FILE N SLEEP PAR on the controller's host, in place of the scenario.", type=PATH),
    value("--interval", "SECONDS", "Between samples of the time series.  [default: 1]"),
    value("--prometheus-series", "SERIES", "Add a Prometheus series to the time series. Repeatable.", multiple=True),
    value("--prometheus-url", "URL", "Where to read them, as seen from the controller's host."),
)

builds = group(
    value(
        "--build",
        "[LABEL=]BUILD",
        "A folder, an archive, an https URL, pr:NUMBER, release:TAG or git:REV.  [default: this machine's Slurm]",
        type=PATH,
    ),
    value(
        "--baseline", "[LABEL=]BUILD", "The build to compare against; base for what a pr: was merged into.", type=PATH
    ),
    value("--candidate", "[LABEL=]BUILD", "The build under test. Repeatable.", type=PATH, multiple=True),
    value("--baseline-set", "KEY=VALUE", "As --set, for the baseline only.", multiple=True),
    value("--candidate-set", "KEY=VALUE", "As --set, for the candidate only.", multiple=True),
    value(
        "--vary", "KEY=VALUE", "Repeated, compares every combination of these settings with the first.", multiple=True
    ),
    switch("--existing", "Measure the cluster that is already running, and deploy nothing."),
)

deployment = group(
    value("--scheduler", "NAME", "slurm, spur, kubernetes, or one from sweeper.toml.  [default: detected]"),
    value(
        "--set",
        "KEY=VALUE",
        "Replace a scheduler setting, or with KEY.OPTION one option of its list. Repeatable.",
        multiple=True,
    ),
    value(
        "--scheduler-config",
        "FILE",
        "Start from what bears on scheduling in a site's slurm.conf or spur.conf.",
        type=PATH,
    ),
    value("--slots", "N", "CPUs that a node offers.  [default: enough for jobs that only sleep]"),
    value("--nodes", "N", "Nodes, spread over the hosts.  [default: one a host; 100 simulated for Kubernetes]"),
    value("--build-command", "COMMAND", "For git: builds a checkout, and installs it into $SWEEPER_PREFIX."),
    value("--build-timeout", "TIME", "For git: the most that one build may take.  [default: 2h]"),
    value("--workflow", "NAME", "For pr: the workflow that builds it.  [default: ci.yml]"),
    value("--artifact", "PATTERN", "For pr: its artifact.  [default: the only one]"),
    value("--asset", "PATTERN", "For release: its asset.  [default: *.tar.gz]"),
)

hosts = group(
    value(
        "--hosts",
        "HOSTS",
        "As in node[01-08] or user@host:port; the first runs the controller.  [default: this machine]",
        multiple=True,
    ),
    value(
        "--submit-hosts",
        "HOSTS",
        "Run the clients there, and not beside the controller.",
        multiple=True,
    ),
    value("--ssh-config", "FILE", "In place of ~/.ssh/config.", type=PATH),
    value("--ssh-client", "auto|paramiko|openssh", "What to log in with.  [default: auto, by each host's settings]"),
    value("--identity", "FILE", "A private key to log in with.", type=PATH),
    switch("--accept-new-host-keys", "Trust and record hosts that are not yet known. A changed key is still refused."),
    value("--remote-dir", "DIR", "Where to work on the hosts.  [default: /var/tmp/sweeper-UID]"),
    value("--python", "PROGRAM", "Python 3.9 or later on the hosts.  [default: python3]"),
)

network = group(
    value("--address", "HOST=ADDRESS", "The address that daemons use for a host. Repeatable.", multiple=True),
    value("--ports", "LOW-HIGH", "Ports that daemons may use.  [default: 20000-32000]"),
)

folder = group(
    value("--out", "DIR", "Where the results go.  [default: sweeper-results/DATE-TIME]", type=PATH),
    switch("--resume", "Go on with the work in --out. It may be given more rounds or time."),
    value("--wait", "SECONDS", "Wait this long for hosts or an --out that another sweep holds."),
)

out_and_rounds = group(
    folder,
    switch("--apart", "Run a comparison's trials one after another, and not in turns."),
    switch("--profile/--no-profile", "Sample the controller in further rounds.  [default: after a regression]"),
)

sweep_conduct = group(
    switch("--keep-going", "Go on after a failed trial."),
    value(
        "--keep-cluster",
        "[MINUTES]",
        "Leave a failed trial's cluster up.  [default: 60]",
        is_flag=False,
        flag_value="60",
    ),
    switch("--warm", "Keep each build's controller between trials. Quicker, but trials are not independent."),
    switch("--yes", "With --existing, do not ask first."),
)

submitting = group(
    switch("--allow-unauthenticated", "Run Spur on the hosts' own network, where anyone can run commands through it."),
    value("--partition", "NAME", "The partition to submit to."),
    value("--account", "NAME", "The account to submit under."),
    value("--submit-arg", "ARGUMENT", "One more argument for each submit. Repeatable.", multiple=True),
)

repository = group(value("--repo", "OWNER/NAME", "The GitHub repository for pr:, release: and --comment-on."))

gating = group(
    value(
        "--threshold", "[METRIC=]PERCENT", "The smallest change that counts. Repeatable.  [default: 10]", multiple=True
    ),
    value("--gate", "METRIC,...", "The metrics that decide the verdict.", multiple=True),
)

judging = group(
    gating,
    switch("--fail-on-regression", "Exit 1 if the verdict is regressed."),
    switch("--strict", "Exit 1 if it is regressed or inconclusive."),
    value("--limits", "FILE", "Exit 1 if a bound in this file is breached.", type=PATH),
    value("--comment-on", "PR", "Post the report on this PR, or update the last one."),
    repository,
    redaction,
)


def output(*forms: str) -> Callable[[F], F]:
    directions = click.Choice(["bigger", "smaller"])
    direction = click.option(
        "--direction",
        type=directions,
        default="bigger",
        help="For github-action-benchmark: which metrics, by what is better.",
    )
    return group(
        click.option(
            "--format",
            "form",
            type=click.Choice(forms or FORMATS),
            default="markdown",
            envvar="SWEEPER_FORMAT",
            show_envvar=True,
            show_default=True,
        ),
        value("--output", "FILE", "Write the report here, not to stdout.", type=PATH),
        value(
            "--charts", "DIR", "Save the charts here as PNG images.  [default for html: beside the report]", type=PATH
        ),
        *([] if forms else [direction]),
    )
