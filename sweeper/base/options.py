"""Every setting that has a flag is declared here once, in the group that a part of a sweep is handed.

A field is a key of sweeper.toml, a SWEEPER_* variable and a flag. The text below a field is the flag's help.
"""

from collections.abc import Collection
from typing import Annotated, Literal

from pydantic import ConfigDict, Field

from . import values
from .validation import Strict

# These are the headings of --help, in their order.
HEADINGS = (
    START := "To start with",
    VERDICT := "The verdict",
    LOAD := "The load",
    SITE := "Your site",
    CLUSTER := "The cluster",
    EXISTING := "A cluster that is already running",
    SOURCES := "Builds from git and GitHub",
    REACHING := "Reaching the hosts",
    RESULTS := "Results",
    FAILURES := "Limits and failures",
    WATCHING := "Watching",
    OTHER := "Other",
)

# These are the sets of commands that share flags.
RUN, BISECT, CAPACITY, DOCTOR, HISTORY = {"run"}, {"bisect"}, {"capacity"}, {"doctor"}, {"history"}
JUDGING = RUN | {"compare", "report"}
MEASURING = RUN | BISECT | CAPACITY
NAMING_BUILDS = RUN | CAPACITY | DOCTOR
PLANNING = MEASURING | DOCTOR
CONNECTING = PLANNING | {"clean"}

# These are the traits that a setting can have.
MAY_DIFFER = "A resumed sweep may give it another value."
BY_CONTENT = "It only says where something is, so a resumed sweep checks the thing itself."
CARRIED = "The bisect that a history suggests repeats it from the run's command."
DEPLOYS = "It is about a cluster that sweeper deploys, so --existing refuses it."
MERGED = "Its values from the file, a variable and a flag combine key by key."
PATH = "It may be a path that need not exist, which sweeper.toml gives relative to itself."


class Flag:
    """This describes a setting's flag and its traits. A switch has no `metavar`."""

    def __init__(
        self,
        metavar: str | None,
        heading: str,
        commands: set[str],
        *traits: str,
        displaces: Collection[str] = (),  # Given at a higher level, the setting removes these.
        also_read_by: Collection[str] = (),  # These searches read the setting, though they have no flag for it.
        if_bare: str | None = None,  # The flag has this value if it is given without one.
    ) -> None:
        self.metavar, self.heading, self.commands, self.traits = metavar, heading, commands, traits
        self.displaces, self.also_read_by, self.if_bare = displaces, also_read_by, if_bare


BUILD = "[LABEL=]BUILD"
OneOrMore = str | list[str]
File = values.ExistingFile | None
Pairs = values.SchedulerSettings
Count = Annotated[int, Field(ge=1, le=10_000)]
Positive = Annotated[float, Field(gt=0)]
NotNegative = Annotated[float, Field(ge=0)]
Url = Annotated[str, Field(pattern=r"^https?://")]
Repository = Annotated[str, Field(pattern=r"^[\w.-]+/[\w.-]+$")]


class Group(Strict):
    model_config = ConfigDict(use_attribute_docstrings=True, populate_by_name=True)


class DeploymentOptions(Group):
    scenario: Annotated[str, Flag("NAME|FILE", LOAD, RUN | BISECT, PATH, BY_CONTENT, CARRIED)] = "burst"
    """checkup, burst, busy, backfill, replay, cancel, mixed, fill-churn, workload, or a TOML file.
    [default: checkup for a comparison, else burst]"""
    capacity: Annotated[Literal["cpus", "devices"] | None, Flag("cpus|devices", LOAD, RUN | BISECT, CARRIED)] = None
    """What jobs take of a node."""
    partition: Annotated[str | None, Flag("NAME", LOAD, PLANNING, CARRIED)] = None
    """The partition to submit to."""
    account: Annotated[str | None, Flag("NAME", LOAD, PLANNING, CARRIED)] = None
    """The account to submit under."""
    submit_arg: Annotated[values.Arguments, Flag("ARGUMENT", LOAD, PLANNING, CARRIED)] = []
    """One more argument for each submit. Repeatable."""
    slots: Annotated[Count | None, Flag("N", CLUSTER, PLANNING, CARRIED, DEPLOYS)] = None
    """CPUs that a node offers.  [default: enough for jobs that only sleep]"""
    nodes: Annotated[Count | None, Flag("N", CLUSTER, PLANNING, CARRIED, DEPLOYS)] = None
    """Nodes, spread over the hosts.  [default: one a host; 100 simulated for Kubernetes]"""
    existing: Annotated[bool, Flag(None, EXISTING, NAMING_BUILDS, also_read_by=BISECT)] = False
    """Measure the cluster that is already running, and deploy nothing."""


class SweepOptions(Group):
    tiers: Annotated[values.Tiers, Flag("N,N,...", START, RUN | BISECT | DOCTOR)] = []
    """Job counts, as in 100,1000,10k."""
    baseline: Annotated[str | None, Flag(BUILD, START, NAMING_BUILDS, BY_CONTENT, DEPLOYS, displaces=["build"])] = None
    """The build to compare against."""
    candidate: Annotated[OneOrMore | None, Flag(BUILD, START, NAMING_BUILDS, BY_CONTENT, displaces=["build"])] = None
    """The build under test. Repeatable."""
    build: Annotated[
        str | None, Flag(BUILD, START, NAMING_BUILDS, BY_CONTENT, DEPLOYS, displaces=["baseline", "candidate"])
    ] = None
    """A folder, an archive, an https URL, pr:NUMBER, release:TAG or git:REV.  [default: this machine's Slurm]"""
    budget: Annotated[values.Duration | None, Flag("TIME", START, RUN | BISECT, MAY_DIFFER, displaces=["repeat"])] = (
        None
    )
    """Add rounds until the verdict is decided or this is spent, as in 90s or 2h.  [default: 15m]"""
    repeat: Annotated[int | None, Field(ge=1, le=1000), Flag("N", VERDICT, RUN, displaces=["budget"])] = None
    """Run exactly N trials a tier and build.  [default: 1, or --budget with two builds]"""
    max_repeat: Annotated[int | None, Field(ge=2, le=1000), Flag("N", VERDICT, RUN)] = None
    """Add rounds until the verdict is decided or a tier has had N."""
    apart: Annotated[bool, Flag(None, VERDICT, RUN | BISECT, MAY_DIFFER, CARRIED)] = False
    """Run a comparison's trials one after another, and not in turns."""
    profile: Annotated[bool | None, Flag(None, VERDICT, RUN | BISECT, MAY_DIFFER)] = None
    """Look for the cause in further, profiled rounds.  [default: after a regression]"""

    trace: Annotated[File, Flag("FILE", SITE, RUN | BISECT, BY_CONTENT, CARRIED, DEPLOYS)] = None
    """A job log to replay: `sacct -P` output, or the Standard Workload Format."""
    from_: Annotated[values.Moment | None, Field(alias="from"), Flag("TIME", SITE, RUN | BISECT, CARRIED)] = None
    """Replay from here: a date and time, or the log's own seconds.  [default: its busiest stretch]"""
    speedup: Annotated[float | None, Field(ge=0.001), Flag("N", SITE, RUN | BISECT, CARRIED)] = None
    """Replay this many times as fast as the site.  [default: so that a trial takes about a minute]"""
    script: Annotated[File, Flag("FILE", LOAD, RUN | BISECT, BY_CONTENT, CARRIED)] = None
    """Run FILE N SLEEP PAR on the controller's host, in place of the scenario."""

    scheduler: Annotated[str | None, Flag("NAME", CLUSTER, PLANNING, CARRIED)] = None
    """slurm, spur, kubernetes, or one from sweeper.toml.  [default: detected]"""
    scheduler_config: Annotated[File, Flag("FILE", SITE, PLANNING, BY_CONTENT, CARRIED, DEPLOYS)] = None
    """Start from what bears on scheduling in a site's slurm.conf or spur.conf."""
    baseline_config: Annotated[File, Flag("FILE", SITE, NAMING_BUILDS, BY_CONTENT, DEPLOYS)] = None
    """As --scheduler-config, for the baseline only."""
    candidate_config: Annotated[File, Flag("FILE", SITE, NAMING_BUILDS, BY_CONTENT, DEPLOYS)] = None
    """As --scheduler-config, for the candidate only."""
    site_file: Annotated[
        list[values.ExistingFile], Flag("FILE", SITE, PLANNING, PATH, BY_CONTENT, CARRIED, DEPLOYS)
    ] = []
    """Ship a file that the config needs, such as job_submit.lua, and let it run. Repeatable."""
    accounting: Annotated[bool | None, Flag(None, SITE, PLANNING, CARRIED, DEPLOYS)] = None
    """Give each cluster its own slurmdbd and MariaDB.  [default: if the config uses slurmdbd]"""
    associations: Annotated[File, Flag("FILE", SITE, PLANNING, BY_CONTENT, CARRIED, DEPLOYS)] = None
    """Accounts, shares, QOS and limits, from `sacctmgr dump`.  [default: made up from the log]"""
    set: Annotated[Pairs, Flag("KEY=VALUE", CLUSTER, PLANNING, MERGED, CARRIED)] = {}
    """Replace a scheduler setting, or with KEY.OPTION one option of its list. Repeatable."""
    vary: Annotated[values.Varied, Flag("KEY=VALUE", CLUSTER, NAMING_BUILDS, DEPLOYS)] = {}
    """Repeated, compares every combination of these settings with the first."""
    baseline_set: Annotated[Pairs, Flag("KEY=VALUE", CLUSTER, NAMING_BUILDS, MERGED, DEPLOYS)] = {}
    """As --set, for the baseline only."""
    candidate_set: Annotated[Pairs, Flag("KEY=VALUE", CLUSTER, NAMING_BUILDS, MERGED, DEPLOYS)] = {}
    """As --set, for the candidate only."""
    warm: Annotated[bool, Flag(None, CLUSTER, RUN, DEPLOYS, also_read_by=BISECT)] = False
    """Keep each variant's cluster between trials. Quicker, but trials are not independent."""
    yes: Annotated[bool, Flag(None, EXISTING, RUN, MAY_DIFFER, also_read_by=BISECT | CAPACITY)] = False
    """With --existing, do not ask first."""

    out: Annotated[values.LocalPath | None, Flag("DIR", RESULTS, MEASURING, PATH, MAY_DIFFER)] = None
    """Where the results go.  [default: sweeper-results/DATE-TIME]"""
    resume: Annotated[bool, Flag(None, RESULTS, MEASURING, MAY_DIFFER)] = False
    """Go on with the work in --out. It may be given more rounds or time."""
    comment_on: Annotated[int | None, Field(ge=1), Flag("PR", RESULTS, JUDGING, MAY_DIFFER)] = None
    """Post the report on this PR, or update the last one."""


class RedactionOptions(Group):
    redact_hosts: Annotated[bool, Flag(None, RESULTS, CONNECTING | JUDGING | HISTORY, CARRIED)] = False
    """Keep host and user names out of everything written."""


class HostOptions(RedactionOptions):
    hosts: Annotated[values.Hosts, Flag("HOSTS", START, CONNECTING, CARRIED)] = []
    """As in node[01-08] or user@host:port; the first runs the controller.  [default: this machine]"""
    submit_hosts: Annotated[values.Hosts, Flag("HOSTS", LOAD, CONNECTING, CARRIED)] = []
    """Run the clients there, and not beside the controller."""
    ssh_config: Annotated[File, Flag("FILE", REACHING, CONNECTING, MAY_DIFFER, CARRIED)] = None
    """In place of ~/.ssh/config."""
    ssh_client: Annotated[
        Literal["auto", "paramiko", "openssh"], Flag("auto|paramiko|openssh", REACHING, CONNECTING, MAY_DIFFER, CARRIED)
    ] = "auto"
    """What to log in with.  [default: auto, by each host's settings]"""
    identity: Annotated[File, Flag("FILE", REACHING, CONNECTING, MAY_DIFFER, CARRIED)] = None
    """A private key to log in with."""
    accept_new_host_keys: Annotated[bool, Flag(None, REACHING, CONNECTING, MAY_DIFFER, CARRIED)] = False
    """Trust and record hosts that are not yet known. A changed key is still refused."""
    remote_dir: Annotated[str | None, Flag("DIR", REACHING, CONNECTING, CARRIED)] = None
    """Where to work on the hosts.  [default: /var/tmp/sweeper-UID]"""
    python: Annotated[str | None, Flag("PROGRAM", REACHING, CONNECTING, CARRIED)] = None
    """Python 3.9 or later on the hosts.  [default: python3]"""
    address: Annotated[Pairs, Flag("HOST=ADDRESS", REACHING, PLANNING, MERGED, CARRIED)] = {}
    """The address that daemons use for a host. Repeatable."""
    # The default is below Linux's ephemeral range, where the clients' own sockets would collide with a daemon's.
    ports: Annotated[values.PortRange, Flag("LOW-HIGH", REACHING, PLANNING, MAY_DIFFER, CARRIED)] = (20000, 32000)
    """Ports that daemons may use.  [default: 20000-32000]"""
    wait: Annotated[NotNegative, Flag("SECONDS", REACHING, MEASURING, MAY_DIFFER)] = 0
    """Wait this long for hosts or an --out that another sweep holds."""
    allow_unauthenticated: Annotated[bool, Flag(None, FAILURES, PLANNING, MAY_DIFFER, CARRIED)] = False
    """Run Spur on the hosts' own network, where anyone can run commands through it."""

    @property
    def all_hosts(self) -> list[values.HostName]:
        """The cluster's hosts come first, and then those that only submit."""
        return list(dict.fromkeys(self.hosts + self.submit_hosts))


class LoadOptions(Group):
    parallel: Annotated[int, Field(ge=1, le=512), Flag("N", LOAD, RUN | BISECT, CARRIED, also_read_by=CAPACITY)] = 32
    """Submitters, on each submit host.  [default: 32]"""
    sleep: Annotated[NotNegative, Flag("SECONDS", LOAD, MEASURING, CARRIED)] = 0
    """How long each job runs.  [default: 0]"""
    timeout: Annotated[Positive | None, Flag("SECONDS", FAILURES, MEASURING, MAY_DIFFER, CARRIED)] = None
    """For each milestone, hook or script.  [default: grows with the tier]"""
    call_timeout: Annotated[Positive, Flag("SECONDS", FAILURES, MEASURING, MAY_DIFFER, CARRIED)] = 60
    """For one client call.  [default: 60]"""
    settle: Annotated[NotNegative, Flag("SECONDS", WATCHING, MEASURING, CARRIED)] = 2
    """Flush the disk and idle this long before the clock starts.  [default: 2]"""
    interval: Annotated[float, Field(ge=0.05), Flag("SECONDS", WATCHING, RUN | BISECT, also_read_by=CAPACITY)] = 1
    """Between samples of the time series.  [default: 1]"""
    prometheus_series: Annotated[values.Selectors, Flag("SERIES", WATCHING, RUN | BISECT, also_read_by=CAPACITY)] = []
    """Add a Prometheus series to the time series. Repeatable."""
    prometheus_url: Annotated[Url | None, Flag("URL", WATCHING, RUN | BISECT, also_read_by=CAPACITY)] = None
    """Where to read them, as seen from the controller's host."""


class FailureOptions(Group):
    keep_going: Annotated[bool, Flag(None, FAILURES, RUN, MAY_DIFFER)] = False
    """Go on after a failed trial."""
    keep_cluster: Annotated[Positive | None, Flag("[MINUTES]", FAILURES, RUN, MAY_DIFFER, DEPLOYS, if_bare="60")] = None
    """Leave a failed trial's cluster up.  [default: 60]"""


class GitHubOptions(Group):
    repo: Annotated[Repository | None, Flag("OWNER/NAME", SOURCES, PLANNING | JUDGING, BY_CONTENT, CARRIED)] = None
    """The GitHub repository for pr:, release: and --comment-on."""
    workflow: Annotated[str, Flag("NAME", SOURCES, PLANNING, BY_CONTENT, CARRIED)] = "ci.yml"
    """For pr: the workflow that builds it.  [default: ci.yml]"""
    artifact: Annotated[str, Flag("PATTERN", SOURCES, PLANNING, BY_CONTENT, CARRIED)] = "*"
    """For pr: its artifact.  [default: the only one]"""
    asset: Annotated[str, Flag("PATTERN", SOURCES, PLANNING, BY_CONTENT, CARRIED)] = "*.tar.gz"
    """For release: its asset.  [default: *.tar.gz]"""


class SourceOptions(GitHubOptions):
    build_command: Annotated[str | None, Flag("COMMAND", SOURCES, PLANNING, BY_CONTENT, CARRIED)] = None
    """For git: builds a checkout, and installs it into $SWEEPER_PREFIX."""
    build_timeout: Annotated[values.Duration, Flag("TIME", SOURCES, PLANNING, MAY_DIFFER, CARRIED)] = 2 * 3600
    """For git: the most that one build may take.  [default: 2h]"""


class VerdictOptions(RedactionOptions):
    threshold: Annotated[
        values.Thresholds, Flag("[METRIC=]PERCENT", VERDICT, JUDGING | BISECT | HISTORY, MERGED, also_read_by=CAPACITY)
    ] = {}
    """The smallest change that counts. Repeatable.  [default: 10]"""
    gate: Annotated[
        values.MetricNames, Flag("METRIC,...", VERDICT, JUDGING | BISECT | HISTORY, also_read_by=CAPACITY)
    ] = []
    """The metrics that decide the verdict."""
    fail_on_regression: Annotated[bool, Flag(None, START, JUDGING | HISTORY, MAY_DIFFER, also_read_by=BISECT)] = False
    """Exit 1 if the verdict is regressed."""
    strict: Annotated[bool, Flag(None, VERDICT, JUDGING, MAY_DIFFER, also_read_by=BISECT)] = False
    """Exit 1 if it is regressed or inconclusive."""
    limits: Annotated[File, Flag("FILE", VERDICT, JUDGING | {"check"}, MAY_DIFFER)] = None
    """Exit 1 if a bound in this file is breached."""


class Options(FailureOptions, SourceOptions, LoadOptions, VerdictOptions, HostOptions, SweepOptions, DeploymentOptions):
    """Under each heading, --help lists the flags of the last of these groups first."""


FLAGS = {name: flag for name, field in Options.model_fields.items() for flag in field.metadata if type(flag) is Flag}
BUILDS = [name for name, flag in FLAGS.items() if flag.metavar == BUILD]
FILES = [name for name, field in Options.model_fields.items() if field.annotation == File]
PATHS = [name for name, flag in FLAGS.items() if name in FILES or PATH in flag.traits]


def having(trait: str) -> list[str]:
    return [name for name, flag in FLAGS.items() if trait in flag.traits]


def ignored_by(search: str) -> list[str]:
    """Returns the settings that sweeper.toml may hold for `sweeper run`, and that the search has no use for."""
    return [name for name, flag in FLAGS.items() if search not in (*flag.commands, *flag.also_read_by)]


def flag_of(name: str) -> str:
    return "--" + name.rstrip("_").replace("_", "-")


def variable_of(name: str) -> str:
    return f"SWEEPER_{name.rstrip('_').upper()}"
